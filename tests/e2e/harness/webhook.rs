//! A real admission webhook, on loopback, for one namespace of one member.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::{Cluster, at, block_on, config_map, eventually, namespace, object};

/// From an AdmissionRequest to a JSON patch, or to the reason for a refusal.
type Judge = fn(&Value) -> Result<Value, String>;

const PROBE: &str = "webhook-probe";

pub(crate) struct Webhook<'a> {
    member: &'a Cluster,
    name: String,
    server: tokio::task::JoinHandle<()>,
}

impl<'a> Webhook<'a> {
    /// Returns once the member's API server calls it for ConfigMaps, Secrets and Deployments.
    pub(crate) fn start(member: &'a Cluster, ns: &str, judge: Judge) -> Self {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let tls = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.der().clone()], key.into())
            .unwrap();
        let (address, server) = block_on(async {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            (
                listener.local_addr().unwrap(),
                tokio::spawn(serve(listener, Arc::new(tls).into(), judge)),
            )
        });

        let hook = json!({
            "name": "test.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "NoneOnDryRun",
            "clientConfig": {"url": format!("https://{address}/"), "caBundle": STANDARD.encode(identity.cert.pem())},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns}},
            "rules": [{"apiGroups": ["", "apps"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["configmaps", "secrets", "deployments"]}],
        });
        let configuration = object(
            "admissionregistration.k8s.io/v1",
            "MutatingWebhookConfiguration",
            "",
            ns,
            json!({"webhooks": [hook]}),
        );
        member.apply(&[namespace(ns), configuration]);
        eventually(|| {
            match member
                .try_kubectl("create --dry-run=server -f -", &config_map(ns, PROBE).to_string())
            {
                Err(refusal) if refusal.contains("listening") => Ok(()),
                other => Err(format!("{other:?}")),
            }
        });
        Self { member, name: ns.into(), server }
    }
}

impl Drop for Webhook<'_> {
    fn drop(&mut self) {
        self.member.delete(&at(
            "mutatingwebhookconfigurations.admissionregistration.k8s.io",
            "",
            &self.name,
        ));
        self.server.abort();
    }
}

async fn serve(listener: TcpListener, tls: TlsAcceptor, judge: Judge) {
    while let Ok((connection, _)) = listener.accept().await {
        let handshake = tls.accept(connection);
        tokio::spawn(async move {
            let service = hyper::service::service_fn(|request| review(request, judge));
            let stream = TokioIo::new(handshake.await.ok()?);
            hyper::server::conn::http1::Builder::new().serve_connection(stream, service).await.ok()
        });
    }
}

async fn review(
    request: http::Request<Incoming>,
    judge: Judge,
) -> hyper::Result<http::Response<String>> {
    let mut review: Value = serde_json::from_slice(&request.collect().await?.to_bytes()).unwrap();
    let request = review["request"].take();
    let verdict = if request["name"] == PROBE { Err("listening".into()) } else { judge(&request) };
    review["response"] = match verdict {
        Ok(patch) => {
            json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": STANDARD.encode(patch.to_string())})
        }
        Err(why) => {
            json!({"uid": request["uid"], "allowed": false, "status": {"code": 403, "message": why}})
        }
    };
    Ok(http::Response::builder()
        .header("Content-Type", "application/json")
        .body(review.to_string())
        .unwrap())
}
