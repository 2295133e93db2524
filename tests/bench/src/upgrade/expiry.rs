//! Keeps a recording usable after its credentials' year is over.
//!
//! A release issues no agent certificate or join token for longer. So their dates are moved, and
//! each certificate is signed again by its own CA. Every other byte stays as it was recorded.

use anyhow::{Context, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use rcgen::{KeyPair, SigningKey};
use serde_json::Value;

use crate::objects::{name_of, text};

/// In X.509's UTCTime, which ends with 2049.
const VALIDITY: [&str; 2] = ["200101000000Z", "491231235959Z"];
const SEQUENCE: u8 = 0x30;
const BIT_STRING: u8 = 0x03;

fn field(secret: &Value, key: &str) -> anyhow::Result<String> {
    Ok(String::from_utf8(STANDARD.decode(text(&secret["data"][key]))?)?)
}

/// `clusters` holds the hub's objects first.
pub(super) fn extend_credentials(clusters: &mut [Vec<Value>]) -> anyhow::Result<()> {
    let ca = clusters[0].iter().find(|object| name_of(object) == "towline-ca");
    let ca = ca.context("the recording has no CA")?.clone();
    for secret in clusters.iter_mut().flatten() {
        if secret["type"] == "towline.dev/join-token" {
            let mut grant: Value = serde_json::from_str(&field(secret, "grant.json")?)?;
            ensure!(grant["expires"].is_string(), "a token has no expiry");
            grant["expires"] = "2049-12-31T23:59:59Z".into();
            secret["data"]["grant.json"] = STANDARD.encode(grant.to_string()).into();
        } else if secret["type"] == "towline.dev/agent-identity" {
            let key = key_of(&ca, &field(secret, "ca.crt")?)?;
            let certificate = extend(&field(secret, "tls.crt")?, &key)?;
            secret["data"]["tls.crt"] = STANDARD.encode(certificate).into();
        }
    }
    Ok(())
}

fn key_of(ca: &Value, certificate: &str) -> anyhow::Result<KeyPair> {
    for stem in ["tls", "earlier-1"] {
        if field(ca, &format!("{stem}.crt"))? == certificate {
            return Ok(KeyPair::from_pem(&field(ca, &format!("{stem}.key"))?)?);
        }
    }
    anyhow::bail!("an agent's CA is not among the hub's")
}

fn extend(pem: &str, ca_key: &KeyPair) -> anyhow::Result<String> {
    let (_, pem) = x509_parser::pem::parse_x509_pem(pem.as_bytes())?;
    let certificate = pem.parse_x509()?;
    let mut signed = certificate.tbs_certificate.as_ref().to_vec();
    // After the outer header come the signed part, the algorithm, and the signature with its header.
    let signature_at = pem.contents.len() - certificate.signature_value.data.len() - 3;
    let algorithm = &pem.contents[4 + signed.len()..signature_at];

    let validity = certificate.validity();
    for (old, new) in [validity.not_before, validity.not_after].into_iter().zip(VALIDITY) {
        let old = Timestamp::from_second(old.timestamp())?.strftime("%y%m%d%H%M%SZ").to_string();
        let at = signed.windows(old.len()).position(|bytes| bytes == old.as_bytes());
        signed[at.context("a date is not in UTCTime")?..][..new.len()]
            .copy_from_slice(new.as_bytes());
    }

    let signature = ca_key.sign(&signed)?;
    let header = [BIT_STRING, u8::try_from(signature.len() + 1)?, 0];
    let body = [&signed, algorithm, &header, &signature].concat();
    let length = u16::try_from(body.len())?.to_be_bytes();
    let encoded = STANDARD.encode([&[SEQUENCE, 0x82], &length[..], &body].concat());
    Ok(format!("-----BEGIN CERTIFICATE-----\n{encoded}\n-----END CERTIFICATE-----\n"))
}
