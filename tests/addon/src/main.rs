//! The program in the chart beside it. It runs only in a pod on the sandbox's real nodes.
//!
//! As an operator it lights Lamps, and holds each with a finalizer. Its webhook refuses black ones.

use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch};
use kube::{Api, Client, ResourceExt};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

const METRICS: &str = "metrics.lantern.example.com/v1";

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let client = towline_kube::api::connect(None, None).await?;
    tokio::spawn(async move {
        loop {
            if let Err(error) = tend_lamps(&client).await {
                eprintln!("{error}");
            }
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    });

    let identity = (
        CertificateDer::from_pem_file("/tls/tls.crt")?,
        PrivateKeyDer::from_pem_file("/tls/tls.key")?,
    );
    let settings = rustls::ServerConfig::builder_with_provider(
        rustls::crypto::aws_lc_rs::default_provider().into(),
    );
    let settings = settings.with_safe_default_protocol_versions()?.with_no_client_auth();
    let tls = TlsAcceptor::from(Arc::new(settings.with_single_cert(vec![identity.0], identity.1)?));
    let listener = TcpListener::bind("0.0.0.0:8443").await?;
    loop {
        let handshake = tls.accept(listener.accept().await?.0);
        tokio::spawn(async move {
            let (stream, service) =
                (TokioIo::new(handshake.await?), hyper::service::service_fn(answer));
            anyhow::Ok(
                hyper::server::conn::http1::Builder::new()
                    .serve_connection(stream, service)
                    .await?,
            )
        });
    }
}

async fn tend_lamps(client: &Client) -> anyhow::Result<()> {
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("lantern.example.com", "v1", "Lamp"));
    let lamps = Api::<DynamicObject>::default_namespaced_with(client.clone(), &kind);
    for lamp in lamps.list(&Default::default()).await? {
        let (name, params) = (lamp.name_any(), Default::default());
        let holding =
            |finalizers: Value| Patch::Merge(json!({"metadata": {"finalizers": finalizers}}));
        if lamp.metadata.deletion_timestamp.is_some() {
            lamps.patch(&name, &params, &holding(Value::Null)).await?;
        } else if lamp.data["status"]["observedGeneration"] != json!(lamp.metadata.generation) {
            lamps.patch(&name, &params, &holding(json!(["lantern.example.com/put-out"]))).await?;
            let lit = json!({"status": {"observedGeneration": lamp.metadata.generation}});
            lamps.patch_status(&name, &params, &Patch::Merge(lit)).await?;
        }
    }
    Ok(())
}

async fn answer(request: Request<Incoming>) -> anyhow::Result<Response<String>> {
    let body = match request.uri().path() {
        "/validate" => {
            let review: Value = serde_json::from_slice(&request.collect().await?.to_bytes())?;
            let allowed = review["request"]["object"]["spec"]["colour"] != "black";
            let response = json!({"uid": review["request"]["uid"], "allowed": allowed, "status": {"message": "a lamp cannot be black"}});
            json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response})
        }
        path if path.strip_prefix("/apis/") == Some(METRICS) => {
            let glow = json!({"name": "glows", "singularName": "glow", "kind": "Glow", "namespaced": false, "verbs": ["get"]});
            json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": METRICS, "resources": [glow]})
        }
        _ => return Ok(Response::builder().status(404).body(String::new())?),
    };
    Ok(Response::builder().header("Content-Type", "application/json").body(body.to_string())?)
}
