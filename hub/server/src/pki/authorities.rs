//! The hub's certificate authorities: the one that signs, and earlier ones that are still accepted.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, ResourceExt};
use rustls::pki_types::CertificateDer;
use tokio::sync::watch;
use towline_api::keys;
use towline_kube::api::{ApiError, call, found};
use towline_kube::secret;
use towline_kube::watch::Watcher;
use towline_plan::join::how_to_rejoin;
use towline_proto::tidy;

use super::authority::{Authority, Facts, to_pem};
use crate::field_manager::post_params;

const SECRET: &str = "towline-ca";
const FORMAT: &str = "1";
const CA_LIFE: Duration = Duration::from_secs(3650 * 24 * 3600);
/// Each adds two certificates to every handshake.
const MAX_EARLIER: usize = 4;

#[derive(Clone)]
pub(crate) struct Authorities {
    pub(crate) current: Arc<Authority>,
    /// The newest first.
    pub(crate) earlier: Vec<Arc<Authority>>,
    metadata: ObjectMeta,
}

/// An agent's certificate, once it is verified.
#[derive(Clone)]
pub(crate) struct Credential {
    pub(crate) facts: Facts,
    /// The fingerprint of the CA that signed it.
    pub(crate) authority: String,
}

/// An agent's new certificate, and the CA that signed it.
pub(crate) struct Issued {
    pub(crate) certificate_pem: String,
    pub(crate) ca_pem: String,
}

/// The CAs as they are now.
pub(crate) type CurrentAuthorities = watch::Receiver<Arc<Authorities>>;

pub(super) fn system_secrets(client: &Client) -> Api<Secret> {
    Api::namespaced(client.clone(), keys::SYSTEM_NAMESPACE)
}

/// The Secret's fields for the current CA, and for each earlier one.
fn fields(age: usize) -> [String; 2] {
    let stem = if age == 0 { "tls".into() } else { format!("earlier-{age}") };
    [format!("{stem}.crt"), format!("{stem}.key")]
}

impl Authorities {
    pub(crate) fn of(current: Authority) -> Self {
        Self { current: current.into(), earlier: Vec::new(), metadata: ObjectMeta::default() }
    }

    pub(crate) async fn load(client: &Client) -> anyhow::Result<Option<Self>> {
        let reading = || format!("reading the CA in Secret {}/{SECRET}", keys::SYSTEM_NAMESPACE);
        let secret = found(call(system_secrets(client).get(SECRET)).await).with_context(reading)?;
        secret.map(Self::from_secret).transpose().with_context(reading)
    }

    pub(crate) async fn require(client: &Client) -> anyhow::Result<Self> {
        let loaded = Self::load(client).await?;
        loaded.context("this API server has no Towline CA; start `towline hub` on it first")
    }

    pub(crate) async fn load_or_create(client: &Client) -> anyhow::Result<Self> {
        if let Some(authorities) = Self::load(client).await? {
            return Ok(authorities);
        }
        match Self::of(Authority::generate(CA_LIFE)?).save(client).await {
            Ok(()) => tracing::info!("created the hub's CA"),
            // Another replica was first.
            Err(error) if error.is_conflict() => {}
            Err(error) => return Err(error).context("storing a new CA"),
        }
        Self::require(client).await
    }

    fn from_secret(mut secret: Secret) -> anyhow::Result<Self> {
        // A user's own Secret has no version.
        secret.annotations_mut().entry(keys::FORMAT.into()).or_insert_with(|| FORMAT.into());
        let read = |age| {
            let [certificate, key] = fields(age).map(|field| secret::text(&secret, FORMAT, &field));
            Authority::from_pem(certificate?, key?).map(Arc::new)
        };
        let is_there =
            |age: &usize| secret.data.iter().any(|data| data.contains_key(&fields(*age)[0]));
        let earlier =
            (1..=MAX_EARLIER).filter(is_there).map(read).collect::<anyhow::Result<_>>()?;
        Ok(Self { current: read(0)?, earlier, metadata: secret.metadata })
    }

    fn to_secret(&self) -> Secret {
        let named: Vec<_> = (self.all().enumerate())
            .flat_map(|(age, ca)| fields(age).into_iter().zip([&ca.certificate_pem, &ca.key_pem]))
            .collect();
        let data: Vec<_> =
            named.iter().map(|(field, pem)| (field.as_str(), pem.as_bytes())).collect();
        let secret = secret::versioned(SECRET, "kubernetes.io/tls", FORMAT, &data);
        match self.metadata.resource_version {
            Some(_) => Secret { metadata: self.metadata.clone(), ..secret },
            None => secret,
        }
    }

    /// Fails if the Secret has changed since it was read.
    pub(crate) async fn save(&self, client: &Client) -> Result<(), ApiError> {
        let secrets = system_secrets(client);
        let secret = self.to_secret();
        match self.metadata.resource_version {
            Some(_) => call(secrets.replace(SECRET, &post_params(), &secret)).await.map(drop),
            None => call(secrets.create(&post_params(), &secret)).await.map(drop),
        }
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Arc<Authority>> {
        [&self.current].into_iter().chain(&self.earlier)
    }

    pub(crate) fn rotated(mut self, new: Authority) -> anyhow::Result<Self> {
        ensure!(self.current.fingerprint != new.fingerprint, "that is already the hub's CA");
        self.earlier.retain(|earlier| earlier.fingerprint != new.fingerprint);
        ensure!(
            self.earlier.len() < MAX_EARLIER,
            "the hub already keeps {MAX_EARLIER} earlier CAs; run `towline ca retire` first"
        );
        self.earlier.insert(0, std::mem::replace(&mut self.current, new.into()));
        // No hub could start on a Secret that it cannot read, and no command could replace it.
        Self::from_secret(self.to_secret()).context("this CA could not be read back")?;
        Ok(self)
    }

    /// When the hub's own CA is replaced: with a third of its life left.
    pub(crate) fn rotation_due(&self) -> Option<Timestamp> {
        let Facts { renewal, expiry, .. } = self.current.facts;
        self.current.is_own().then(|| renewal + expiry.duration_since(renewal) / 2)
    }

    /// Without the earlier CAs that have expired and that no cluster uses, and rotated if that is due.
    /// `None` is no change.
    pub(crate) fn maintained(
        &self,
        now: Timestamp,
        in_use: &HashSet<String>,
    ) -> anyhow::Result<Option<Self>> {
        let mut next = self.clone();
        next.earlier
            .retain(|earlier| earlier.facts.expiry > now || in_use.contains(&earlier.fingerprint));
        if self.rotation_due().is_some_and(|due| due <= now) {
            return next.rotated(Authority::generate(CA_LIFE)?).map(Some);
        }
        Ok((next.earlier.len() < self.earlier.len()).then_some(next))
    }

    pub(crate) fn issue(
        &self,
        cluster: &str,
        key: &impl rcgen::PublicKeyData,
        life: Duration,
    ) -> Result<Issued, rcgen::Error> {
        Ok(Issued {
            certificate_pem: to_pem("CERTIFICATE", &self.current.sign(cluster, key, life)?),
            ca_pem: self.current.certificate_pem.clone(),
        })
    }

    /// The handshake has only proved that the caller holds this certificate's key.
    pub(crate) fn verify(&self, certificate: &CertificateDer<'_>) -> Result<Credential, String> {
        let facts = Facts::read(certificate).ok_or("the client certificate cannot be read")?;
        let signer = self.all().find(|authority| authority.verify(certificate).is_ok());
        let authority = signer.map(|signer| signer.fingerprint.clone()).unwrap_or_default();
        let credential = Credential { facts, authority };
        self.still_accepts(&credential).map(|()| credential)
    }

    pub(crate) fn still_accepts(&self, credential: &Credential) -> Result<(), String> {
        let fault = if credential.facts.expiry <= Timestamp::now() {
            format!("expired at {}", credential.facts.expiry)
        } else if self.all().all(|authority| authority.fingerprint != credential.authority) {
            "is not from a CA that this hub accepts".into()
        } else {
            return Ok(());
        };
        let cluster = tidy(&credential.facts.name);
        Err(format!("the certificate of cluster {cluster} {fault}; {}", how_to_rejoin(&cluster)))
    }
}

/// Takes up each change to the Secret. One that is deleted or damaged changes nothing.
pub(crate) async fn follow(client: Client, current: watch::Sender<Arc<Authorities>>) {
    let take_up = |event| {
        let (Event::Apply(secret) | Event::InitApply(secret)) = event else { return };
        match Authorities::from_secret(secret) {
            Ok(authorities) => drop(current.send_replace(authorities.into())),
            Err(error) => tracing::error!(
                "keeping the CA as it was, because Secret {SECRET} cannot be used: {error:#}"
            ),
        }
    };
    let config = watcher::Config::default().fields(&format!("metadata.name={SECRET}"));
    Watcher::new(config).forever(system_secrets(&client), take_up).await;
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;
    use rcgen::KeyPair;

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn authorities() -> Authorities {
        Authorities::of(Authority::generate(3 * HOUR).unwrap())
    }

    #[test]
    fn a_ca_in_an_unknown_format_is_refused() {
        let mut secret = authorities().to_secret();
        secret.annotations_mut().insert(keys::FORMAT.into(), "2".into());
        assert!(Authorities::from_secret(secret).err().unwrap().to_string().contains(r#"is "2""#));
    }

    #[test]
    fn an_own_ca_is_replaced_in_time_and_accepted_until_it_expires() {
        let (first, key) = (authorities(), KeyPair::generate().unwrap());
        let agent = first.current.sign("east", &key, HOUR).unwrap();
        let unused = HashSet::new();
        let after = |minutes| Timestamp::now() + SignedDuration::from_mins(minutes);
        assert!(first.maintained(after(119), &unused).unwrap().is_none());

        let rotated = first.maintained(after(121), &unused).unwrap().unwrap();
        let rotated = Authorities::from_secret(rotated.to_secret()).unwrap();
        assert_ne!(rotated.current.fingerprint, first.current.fingerprint);
        assert_eq!(rotated.verify(&agent).unwrap().authority, first.current.fingerprint);
        assert!(rotated.maintained(after(179), &unused).unwrap().is_none());

        let in_use = [first.current.fingerprint.clone()].into();
        assert!(rotated.maintained(after(181), &in_use).unwrap().is_none());
        let alone = rotated.maintained(after(181), &unused).unwrap().unwrap();
        assert!(
            alone.verify(&agent).err().unwrap().contains("not from a CA that this hub accepts")
        );
    }

    #[test]
    fn a_supplied_ca_may_repeat_an_attribute_in_its_name() {
        const DC: &[u64] = &[0, 9, 2342, 19200300, 100, 1, 25];
        const CN: &[u64] = &[2, 5, 4, 3];
        let supplied = |name: &[&[(&[u64], &str)]], algorithm| {
            let key = KeyPair::generate_for(algorithm).unwrap();
            let certificate = to_pem("CERTIFICATE", &crate::pki::issuer::ca_named(name, &key));
            Authority::from_pem(&certificate, &key.serialize_pem()).unwrap()
        };
        let first = Authorities::of(supplied(
            &[&[(DC, "com")], &[(DC, "example")], &[(CN, "Issuing CA")]],
            &rcgen::PKCS_RSA_SHA256,
        ));
        let key = KeyPair::generate().unwrap();
        let agent = first.current.sign("east", &key, HOUR).unwrap();
        let signer = first.current.fingerprint.clone();
        let second = supplied(&[&[(DC, "org"), (CN, "Next CA")]], &rcgen::PKCS_ED25519);
        let rotated = Authorities::from_secret(first.rotated(second).unwrap().to_secret()).unwrap();
        assert_eq!(rotated.verify(&agent).unwrap().authority, signer);

        // Each CA vouches for the hub's key, to an agent that trusts no other.
        assert_eq!(rotated.all().count(), 2);
        for authority in rotated.all() {
            let mut roots = rustls::RootCertStore::empty();
            roots.add(authority.certificate.clone()).unwrap();
            rustls::client::verify_server_cert_signed_by_trust_anchor(
                &(&authority.sign_hub(&key, HOUR).unwrap()).try_into().unwrap(),
                &roots,
                &[],
                rustls::pki_types::UnixTime::now(),
                crate::pki::authority::provider().signature_verification_algorithms.all,
            )
            .unwrap();
        }
    }

    #[test]
    fn only_a_current_client_certificate_from_the_hubs_ca_is_accepted() {
        let (ours, key) = (authorities(), KeyPair::generate().unwrap());
        for (certificate, cause) in [
            (authorities().current.sign("east", &key, HOUR), "not from a CA"),
            (ours.current.sign_hub(&key, HOUR), "not from a CA"),
            (ours.current.sign("east", &key, Duration::ZERO), "expired at"),
        ] {
            let refusal = ours.verify(&certificate.unwrap()).err().unwrap();
            assert!(refusal.contains(cause), "{refusal}");
        }
        assert!(ours.verify(&ours.current.certificate).is_err());
    }
}
