//! The API servers' certificates, and a token and kubeconfig for each of their users.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::layout::MACHINE;

/// Each user of the hub: the name of its kubeconfig, and its columns in the token file. They are the chart's.
const HUB_USERS: [(&str, &str); 4] = [
    ("admin", "admin,admin,system:masters"),
    ("towline", "system:towline:hub,hub"),
    ("controllers", "system:towline:controllers,controllers"),
    ("warden", "system:towline:warden,warden"),
];
/// All are administrators. They differ so that an audit or an admission policy can tell them apart.
const MEMBER_USERS: [(&str, &str); 4] = [
    ("admin", "admin,admin,system:masters"),
    ("towline", "towline,towline,system:masters"),
    ("controllers", "controllers,controllers,system:masters"),
    ("kubelet", "kubelet,kubelet,system:masters"),
];

pub(crate) fn admin_kubeconfig(dir: &Path, cluster: &str) -> PathBuf {
    dir.join(format!("{cluster}.kubeconfig"))
}

pub(super) fn kubeconfig(dir: &Path, cluster: &str, user: &str) -> PathBuf {
    match user {
        "admin" => admin_kubeconfig(dir, cluster),
        _ => dir.join(format!("pki/{cluster}-{user}.kubeconfig")),
    }
}

fn write_private(path: PathBuf, contents: &str) -> std::io::Result<()> {
    let mut file =
        OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)?;
    file.write_all(contents.as_bytes())
}

/// Writes the certificate that all API servers share, and returns its CA's, in PEM.
pub(super) fn write_certificates(dir: &Path) -> anyhow::Result<String> {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "Towline sandbox CA");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let ca = CertifiedIssuer::self_signed(params, KeyPair::generate()?)?;

    let key = KeyPair::generate()?;
    let from_pods = [&MACHINE.to_string(), "10.96.0.1", "kubernetes.default.svc"];
    let names = ["127.0.0.1", "localhost"].into_iter().chain(from_pods).map(String::from);
    let mut params = CertificateParams::new(Vec::from_iter(names))?;
    // An API server also shows it to the hub, as its front proxy, and to real kubelets.
    params.distinguished_name.push(DnType::CommonName, "towline-apiserver");
    params.distinguished_name.push(DnType::OrganizationName, "system:masters");
    params.use_authority_key_identifier_extension = true;
    write_private(dir.join("pki/apiserver.crt"), &params.signed_by(&key, &ca)?.pem())?;
    write_private(dir.join("pki/apiserver.key"), &key.serialize_pem())?;
    write_private(dir.join("pki/ca.crt"), &ca.pem())?;
    Ok(ca.pem())
}

pub(super) fn write_users(dir: &Path, cluster: &str, port: u16, ca: &str) -> anyhow::Result<()> {
    let accounts = KeyPair::generate()?;
    write_private(dir.join(format!("pki/{cluster}-accounts.key")), &accounts.serialize_pem())?;
    write_private(dir.join(format!("pki/{cluster}-accounts.pub")), &accounts.public_key_pem())?;

    let mut tokens = String::new();
    for (user, columns) in if cluster == "hub" { HUB_USERS } else { MEMBER_USERS } {
        // The private key is random, so its hash makes a token that cannot be guessed.
        let hash = Sha256::new().chain_update(accounts.serialized_der()).chain_update(user);
        let token = hex::encode(hash.finalize());
        tokens += &format!("{token},{columns}\n");
        let server = json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority-data": STANDARD.encode(ca)});
        let config = kubeconfig_text(cluster, server, user, json!({"token": token}))?;
        write_private(kubeconfig(dir, cluster, user), &config)?;
    }
    Ok(write_private(dir.join(format!("pki/{cluster}-tokens.csv")), &tokens)?)
}

pub(super) fn kubeconfig_text(
    cluster: &str,
    server: Value,
    user: &str,
    credentials: Value,
) -> anyhow::Result<String> {
    let login = format!("{cluster}-{user}");
    Ok(serde_saphyr::to_string(&json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": cluster, "cluster": server}],
        "users": [{"name": login, "user": credentials}],
        "contexts": [{"name": cluster, "context": {"cluster": cluster, "user": login}}],
        "current-context": cluster,
    }))?)
}

/// The kubelet's kubeconfig, with the API server's address on the nodes' network.
pub(super) fn node_kubeconfig(dir: &Path, member: &str) -> std::io::Result<String> {
    let on_loopback = std::fs::read_to_string(kubeconfig(dir, member, "kubelet"))?;
    Ok(on_loopback.replace("https://127.0.0.1:", &format!("https://{MACHINE}:")))
}
