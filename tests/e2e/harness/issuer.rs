//! An OIDC issuer on loopback, which the hub of every fleet trusts, and signing in through it.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use serde_json::{Value, json};
use towline_kube::api::connect;
use towline_sandbox::Oidc;

use super::cluster::Cluster;
use super::fixtures::{hub_only, object, with};
use super::mocks::MockServer;
use super::waiting::{block_on, eventually};

const CLIENT_ID: &str = "towline";
const RBAC: &str = "rbac.authorization.k8s.io";

pub(crate) static ISSUER: LazyLock<Issuer> = LazyLock::new(Issuer::start);

pub(crate) struct Issuer {
    server: MockServer,
    key: EcdsaKeyPair,
}

impl Issuer {
    fn start() -> Self {
        let key = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
        // The point follows one byte, which says that it is not compressed.
        let (x, y) = key.public_key().as_ref()[1..].split_at(32);
        let [x, y] = [x, y].map(|half| URL_SAFE_NO_PAD.encode(half));
        let keys = json!({"keys": [{"kty": "EC", "crv": "P-256", "alg": "ES256", "use": "sig", "x": x, "y": y}]});
        let server = MockServer::start(move |asked| {
            let url = format!("https://{}", asked.host);
            match asked.path.as_str() {
                "/.well-known/openid-configuration" => {
                    (200, json!({"issuer": url, "jwks_uri": format!("{url}/keys")}).to_string())
                }
                "/keys" => (200, keys.to_string()),
                _ => (404, String::new()),
            }
        });
        Self { server, key }
    }

    pub(crate) fn settings(&self) -> Oidc {
        let issuer_url = format!("https://{}", self.server.address);
        Oidc { issuer_url, client_id: CLIENT_ID.into(), ca: self.server.ca_pem() }
    }

    /// A valid one, unless these claims say otherwise.
    pub(crate) fn id_token(&self, claims: Value) -> String {
        let (issuer, expiry) = (self.settings().issuer_url, Timestamp::now().as_second() + 3600);
        let usual = json!({"iss": issuer, "aud": CLIENT_ID, "sub": "someone", "exp": expiry, "email_verified": true});
        let parts = [json!({"alg": "ES256"}), with(usual, claims)];
        let signed = parts.map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature = self.key.sign(&SystemRandom::new(), signed.as_bytes()).unwrap();
        format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature))
    }
}

/// The token of a kubeconfig's first user.
pub(crate) fn token_in(kubeconfig: &str) -> String {
    let config: Value = serde_saphyr::from_str(kubeconfig).unwrap();
    config["users"][0]["user"]["token"].as_str().unwrap().into()
}

impl Cluster {
    /// This hub, as one who has signed in. It knows them as `oidc:EMAIL`, and each group as `oidc:GROUP`.
    #[track_caller]
    pub(crate) fn sign_in(&self, email: &str, groups: &[&str]) -> Self {
        let user = self.with_token(&ISSUER.id_token(json!({"email": email, "groups": groups})));
        // The API server fetches the issuer's keys a moment after it has started.
        eventually(|| user.try_kubectl("get --raw=/api", ""));
        user
    }

    /// This cluster, with a kubeconfig that has no other credential.
    pub(crate) fn with_token(&self, token: &str) -> Self {
        static MADE: AtomicUsize = AtomicUsize::new(1);
        let mut config: Value =
            serde_saphyr::from_str(&std::fs::read_to_string(&self.kubeconfig).unwrap()).unwrap();
        config["users"][0]["user"] = json!({"token": token});
        let name = format!("user{}.kubeconfig", MADE.fetch_add(1, Ordering::Relaxed));
        let kubeconfig = self.kubeconfig.with_file_name(name);
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        let client = block_on(connect(Some(&kubeconfig), None)).unwrap();
        Self { kubeconfig, kubectl: self.kubectl.clone(), client }
    }

    /// Gives one of the issuer's groups a ready-made role in a namespace, or everywhere if that is empty.
    /// Returns once it holds, provided that the group had no role there.
    #[track_caller]
    pub(crate) fn give_role(&self, ns: &str, role: &str, group: &str) {
        let (kind, scope) = match ns {
            "" => ("ClusterRoleBinding", "-A".into()),
            _ => ("RoleBinding", format!("-n {ns}")),
        };
        let fields = json!({
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
            "subjects": [{"apiGroup": RBAC, "kind": "Group", "name": format!("oidc:{group}")}],
        });
        let name = format!("{role}-{group}");
        self.apply(&[hub_only(object(&format!("{RBAC}/v1"), kind, ns, &name, fields))]);
        let ask =
            format!("auth can-i list configmaps {scope} --as=someone --as-group=oidc:{group}");
        eventually(|| self.try_kubectl(&ask, ""));
    }
}
