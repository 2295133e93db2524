//! A member as a user reaches it, through the hub.

use http::{Request, Response};
use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::{Value, json};
use towline_kube::api::connect;

use super::cluster::Cluster;
use super::fixtures::{hub_only, object};
use super::waiting::{block_on, eventually};

const RBAC: &str = "rbac.authorization.k8s.io";

pub(crate) fn tunnel_path(cluster: &str) -> String {
    format!("/apis/access.towline.dev/v1alpha1/clusters/{cluster}/proxy")
}

/// A response whose body is read only when asked for.
pub(crate) struct Stream(Response<Body>);

impl Stream {
    pub(crate) fn status(&self) -> u16 {
        self.0.status().as_u16()
    }

    /// The next part of the body. `None` at its end.
    pub(crate) fn next(&mut self) -> Result<Option<Vec<u8>>, String> {
        let frame = block_on(async {
            tokio::time::timeout(std::time::Duration::from_secs(90), self.0.frame()).await
        });
        let frame = frame.expect("the stream has neither ended nor sent anything").transpose();
        let frame = frame.map_err(|error| error.to_string())?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default().into()))
    }

    /// An error if the body is cut off.
    pub(crate) fn rest(mut self) -> Result<String, String> {
        let mut body = Vec::new();
        while let Some(part) = self.next()? {
            body.extend(part);
        }
        Ok(String::from_utf8(body).unwrap())
    }
}

impl Cluster {
    /// From a hub. With no user, it is as the administrator.
    pub(crate) fn through(&self, cluster: &str, user: Option<&str>) -> Self {
        let own = user.map_or_else(|| self.kubeconfig.clone(), |user| self.as_user(user));
        let mut config: Value =
            serde_saphyr::from_str(&std::fs::read_to_string(own).unwrap()).unwrap();
        let server = &mut config["clusters"][0]["cluster"]["server"];
        *server = format!("{}{}", server.as_str().unwrap(), tunnel_path(cluster)).into();
        let file = tempfile::Builder::new()
            .prefix("through-")
            .tempfile_in(self.kubeconfig.parent().unwrap());
        let (_, kubeconfig) = file.unwrap().keep().unwrap();
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        let client = block_on(connect(Some(&kubeconfig), None)).unwrap();
        Self { kubeconfig, kubectl: self.kubectl.clone(), client }
    }

    /// The same, once the hub's API server has found the replicas and the agent has connected.
    #[track_caller]
    pub(crate) fn until_through(&self, cluster: &str, user: Option<&str>) -> Self {
        let member = self.through(cluster, user);
        eventually(|| match member.ask("/version") {
            (200, _) => Ok(()),
            other => Err(format!("{other:?}")),
        });
        member
    }

    /// On a hub, gives the user the right to use this cluster's tunnel.
    pub(crate) fn allow_tunnel(&self, cluster: &str, user: &str) {
        let (api_version, name) = (format!("{RBAC}/v1"), format!("tunnel-{cluster}-{user}"));
        let rule = json!({"apiGroups": ["access.towline.dev"], "resources": ["clusters/proxy"], "resourceNames": [cluster], "verbs": ["*"]});
        let binding = json!({
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "User", "name": user}],
        });
        self.apply(&[
            hub_only(object(&api_version, "ClusterRole", "", &name, json!({"rules": [rule]}))),
            hub_only(object(&api_version, "ClusterRoleBinding", "", &name, binding)),
        ]);
    }

    pub(crate) fn kubectl_folder(&self) -> &std::path::Path {
        self.kubectl.parent().unwrap()
    }

    pub(crate) fn send(&self, request: Request<Vec<u8>>) -> Stream {
        Stream(block_on(self.client.send(request.map(Body::from))).unwrap())
    }

    pub(crate) fn open(&self, path: &str) -> Stream {
        self.send(Request::get(path).body(Vec::new()).unwrap())
    }

    /// The status and the body of a GET.
    pub(crate) fn ask(&self, path: &str) -> (u16, String) {
        let stream = self.open(path);
        (stream.status(), stream.rest().unwrap())
    }

    /// Waits until a GET is answered with this status, and with this in its body.
    #[track_caller]
    pub(crate) fn until_answered(&self, path: &str, status: u16, part: &str) {
        eventually(|| match self.ask(path) {
            answer if answer.0 == status && answer.1.contains(part) => Ok(()),
            other => Err(format!("{other:?}")),
        });
    }
}
