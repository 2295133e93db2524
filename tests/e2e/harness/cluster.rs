//! One API server, as a test sees it.

use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

use futures::{AsyncBufReadExt, StreamExt};
use http::Method;
use kube::Client;
use serde_json::{Value, json};
use towline_kube::api::{call, connect, found};
use towline_sandbox::Sandbox;

use super::fixtures::{hub_only, list_of, namespace, object, ref_to, without_managed_fields};
use super::paths::{Ref, at};
use super::programs::{TOWLINE, run_with_input, text};
use super::waiting::{block_on, eventually};

pub(crate) struct Cluster {
    pub(crate) kubeconfig: PathBuf,
    pub(super) kubectl: PathBuf,
    pub(super) client: Client,
}

/// Every state that an object goes through. Null is its deletion.
pub(crate) struct History {
    states: Arc<Mutex<Vec<Value>>>,
    task: tokio::task::JoinHandle<()>,
}

impl History {
    pub(crate) fn all(&self) -> Vec<Value> {
        self.states.lock().unwrap().clone()
    }

    /// All states up to the first for which `done` holds.
    #[track_caller]
    pub(crate) fn until(&self, done: impl Fn(&Value) -> bool) -> Vec<Value> {
        eventually(|| {
            let states = self.states.lock().unwrap();
            let end = states
                .iter()
                .position(&done)
                .ok_or_else(|| format!("{:#}", json!(states.last())))?;
            Ok(states[..=end].to_vec())
        })
    }
}

impl Drop for History {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Cluster {
    pub(crate) fn new(sandbox: &Sandbox, name: &str) -> Self {
        Self::at(sandbox, sandbox.kubeconfig(name))
    }

    pub(crate) fn at(sandbox: &Sandbox, kubeconfig: PathBuf) -> Self {
        Self {
            client: block_on(connect(Some(&kubeconfig), None)).unwrap(),
            kubeconfig,
            kubectl: sandbox.kubectl().into(),
        }
    }

    /// A kubeconfig with only this user's rights.
    pub(crate) fn as_user(&self, user: &str) -> PathBuf {
        let mut config: Value =
            serde_saphyr::from_str(&std::fs::read_to_string(&self.kubeconfig).unwrap()).unwrap();
        config["users"][0]["user"]["as"] = user.into();
        let path = self.kubeconfig.with_file_name("pki").join(format!("as-{user}.kubeconfig"));
        std::fs::write(&path, config.to_string()).unwrap();
        path
    }

    /// A kubeconfig for a user who has the namespace's name, and may read only these resources in it.
    pub(crate) fn as_reader_of(&self, ns: &str, resources: &[&str]) -> PathBuf {
        let rule =
            json!({"apiGroups": ["*"], "resources": resources, "verbs": ["get", "list", "watch"]});
        let grant = json!({"roleRef": {"kind": "Role", "name": "reader"}, "subjects": [{"kind": "User", "name": ns}]});
        let rbac = |kind, fields| {
            hub_only(object("rbac.authorization.k8s.io/v1", kind, ns, "reader", fields))
        };
        self.apply(&[rbac("Role", json!({"rules": [rule]})), rbac("RoleBinding", grant)]);
        eventually(|| self.try_kubectl(&format!("-n {ns} get {} --as={ns}", resources[0]), ""));
        self.as_user(ns)
    }

    /// A new join token, from a hub.
    #[track_caller]
    pub(crate) fn token(&self, terms: &[&str]) -> String {
        let mut create = Command::new(TOWLINE);
        let output = create
            .args(["token", "create"])
            .args(terms)
            .env("KUBECONFIG", &self.kubeconfig)
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", text(&output));
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    /// The `towline` command, with this kubeconfig.
    pub(crate) fn towline(&self, line: &str) -> Command {
        let mut command = Command::new(TOWLINE);
        command.args(line.split(' ')).env("KUBECONFIG", &self.kubeconfig);
        command
    }

    /// What kubectl printed, as an error if it failed.
    pub(crate) fn try_kubectl(&self, line: &str, input: &str) -> Result<String, String> {
        let mut command = Command::new(&self.kubectl);
        command
            .args(line.split(' '))
            .env("KUBECACHEDIR", self.kubeconfig.with_file_name("data").join("kubectl"));
        command.env("KUBECONFIG", &self.kubeconfig).current_dir(env!("CARGO_MANIFEST_DIR"));
        run_with_input(&mut command, input)
    }

    #[track_caller]
    pub(crate) fn kubectl(&self, line: &str) -> String {
        self.try_kubectl(line, "").unwrap()
    }

    /// With the server's strict validation. For a List, kubectl would fetch the whole OpenAPI v2 schema.
    pub(crate) fn try_apply(&self, objects: &[Value]) -> Result<String, String> {
        let stream: Vec<_> = objects.iter().map(Value::to_string).collect();
        self.try_kubectl("apply --openapi-patch=false -f -", &stream.join("\n"))
    }

    /// One `kubectl apply`, in this order. It does without the OpenAPI schema, which takes seconds to read.
    #[track_caller]
    pub(crate) fn apply(&self, objects: &[Value]) {
        self.try_kubectl("apply --validate=false --openapi-patch=false -f -", &list_of(objects))
            .unwrap();
    }

    #[track_caller]
    fn request(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: Option<&Value>,
    ) -> Option<String> {
        let request =
            http::Request::builder().method(method).uri(path).header("Content-Type", content_type);
        let request = request
            .body(body.map(|body| body.to_string().into_bytes()).unwrap_or_default())
            .unwrap();
        found(block_on(call(self.client.request_text(request)))).unwrap()
    }

    #[track_caller]
    fn read(&self, path: &str) -> Value {
        self.request(Method::GET, path, "", None)
            .map(|json| serde_json::from_str(&json).unwrap())
            .unwrap_or_default()
    }

    /// Null if it does not exist.
    #[track_caller]
    pub(crate) fn get(&self, object: &Ref) -> Value {
        self.read(&object.path())
    }

    pub(crate) fn list(&self, resource: &str, namespace: &str) -> Vec<Value> {
        let mut list = self.read(&at(resource, namespace, "").collection);
        std::mem::take(list["items"].as_array_mut().unwrap())
    }

    /// For an object that kubectl would make too large.
    #[track_caller]
    pub(crate) fn create(&self, object: &Value) {
        let resource = format!("{}s", object["kind"].as_str().unwrap().to_lowercase());
        let collection = ref_to(&resource, object).collection;
        self.request(Method::POST, &collection, "application/json", Some(object)).unwrap();
    }

    /// How many lists of this resource in all namespaces the server has answered.
    pub(crate) fn lists_of(&self, resource: &str) -> u64 {
        let parts = [&format!(r#",resource="{resource}""#), r#"scope="cluster""#, r#"verb="LIST""#];
        let series =
            self.requests().into_iter().filter(|line| parts.iter().all(|part| line.contains(part)));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }

    /// A merge patch, or a JSON patch if it is a list, by the field manager `tester`.
    #[track_caller]
    pub(crate) fn patch(&self, object: &Ref, patch: Value) -> Value {
        self.patch_path(&format!("{}?fieldManager=tester", object.path()), &patch)
    }

    #[track_caller]
    pub(crate) fn patch_status(&self, object: &Ref, status: Value) -> Value {
        self.patch_path(&format!("{}/status", object.path()), &json!({"status": status}))
    }

    #[track_caller]
    fn patch_path(&self, path: &str, patch: &Value) -> Value {
        let content_type = if patch.is_array() {
            "application/json-patch+json"
        } else {
            "application/merge-patch+json"
        };
        serde_json::from_str(
            &self
                .request(Method::PATCH, path, content_type, Some(patch))
                .expect("the object exists"),
        )
        .unwrap()
    }

    #[track_caller]
    pub(crate) fn delete(&self, object: &Ref) {
        self.request(Method::DELETE, &object.path(), "application/json", None)
            .expect("the object exists");
    }

    #[track_caller]
    pub(crate) fn until(&self, object: &Ref, done: impl Fn(&Value) -> bool) -> Value {
        eventually(|| match self.get(object) {
            state if done(&state) => Ok(state),
            state => Err(format!("{} is {:#}", object.path(), without_managed_fields(state))),
        })
    }

    #[track_caller]
    pub(crate) fn until_present(&self, object: &Ref) -> Value {
        self.until(object, Value::is_object)
    }

    #[track_caller]
    pub(crate) fn until_gone(&self, object: &Ref) {
        self.until(object, Value::is_null);
    }

    /// The UID and resource version: equal only if nothing has touched the object.
    #[track_caller]
    pub(crate) fn version(&self, object: &Ref) -> (String, String) {
        let metadata = self.get(object)["metadata"].take();
        let field = |name: &str| metadata[name].as_str().expect("the object exists").to_owned();
        (field("uid"), field("resourceVersion"))
    }

    /// Waits for the objects. Their UIDs stay equal only if none is deleted or made anew.
    #[track_caller]
    pub(crate) fn uids(&self, objects: &[Ref]) -> Vec<Value> {
        let uid = |object| {
            let mut metadata = self.until_present(object)["metadata"].take();
            assert!(metadata["deletionTimestamp"].is_null(), "{object:?} is being deleted");
            metadata["uid"].take()
        };
        objects.iter().map(uid).collect()
    }

    /// Applies a CRD, and waits until its kind is served.
    pub(crate) fn install(&self, crd: Value) -> Ref {
        let place = ref_to("customresourcedefinitions", &crd);
        self.apply(&[crd]);
        self.until(&place, |crd| crd["status"]["conditions"].to_string().contains("Established"));
        place
    }

    /// Makes volumes for the claims of this namespace.
    pub(crate) fn offer_volumes(&self, ns: &str, count: usize) {
        let spec = json!({"spec": {
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "hostPath": {"path": "/data"},
            "storageClassName": ns,
        }});
        let volume = |n| object("v1", "PersistentVolume", "", &format!("{ns}-{n}"), spec.clone());
        self.apply(&(0..count).map(volume).collect::<Vec<_>>());
    }

    /// Keeps any workload in this namespace from becoming ready.
    pub(crate) fn forbid_pods(&self, ns: &str) -> Ref {
        let spec = json!({"spec": {"hard": {"pods": "0"}}});
        self.apply(&[namespace(ns), object("v1", "ResourceQuota", ns, "no-pods", spec)]);
        let quota = at("resourcequotas", ns, "no-pods");
        self.until(&quota, |quota| quota["status"]["hard"].is_object());
        quota
    }

    /// Waits for an Event about an object with this in its message.
    #[track_caller]
    pub(crate) fn until_event(&self, namespace: &str, name: &str, part: &str) {
        eventually(|| match self.events(namespace, name).join("\n") {
            all if all.contains(part) => Ok(()),
            all => Err(all),
        });
    }

    /// Records changes from now on.
    pub(crate) fn history(&self, object: &Ref) -> History {
        let selected =
            format!("{}?fieldSelector=metadata.name%3D{}", object.collection, object.name);
        let now = self.read(&selected)["metadata"]["resourceVersion"].take();
        let request = http::Request::get(format!(
            "{selected}&watch=true&resourceVersion={}",
            now.as_str().unwrap()
        ));
        let states = Arc::<Mutex<Vec<Value>>>::default();
        let (client, recorded) = (self.client.clone(), states.clone());
        let record = async move {
            let mut lines = std::pin::pin!(
                client.request_stream(request.body(Vec::new()).unwrap()).await.unwrap().lines()
            );
            while let Some(Ok(line)) = lines.next().await {
                let mut event: Value = serde_json::from_str(&line).unwrap();
                recorded.lock().unwrap().push(if event["type"] == "DELETED" {
                    Value::Null
                } else {
                    event["object"].take()
                });
            }
        };
        History { states, task: block_on(async { Some(tokio::spawn(record)) }).unwrap() }
    }

    /// The messages of an object's Events, oldest first.
    pub(crate) fn events(&self, namespace: &str, name: &str) -> Vec<String> {
        let about = self
            .list("events", namespace)
            .into_iter()
            .filter(|event| event["involvedObject"]["name"] == name);
        about.map(|event| event["message"].as_str().unwrap().into()).collect()
    }

    pub(crate) fn health_checks(&self) -> u64 {
        let metrics = self.request(Method::GET, "/metrics", "", None).unwrap();
        let checks = metrics
            .lines()
            .filter(|line| line.starts_with("apiserver_request_total") && line.contains("/readyz"));
        checks.filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok()).sum()
    }

    /// The server's own count of requests for objects, by verb and resource, apart from watches and
    /// from what Kubernetes does by itself.
    pub(crate) fn requests(&self) -> Vec<String> {
        let metrics = self.request(Method::GET, "/metrics", "", None).unwrap();
        let background = [
            "",
            "leases",
            "endpoints",
            "endpointslices",
            "services",
            "servicecidrs",
            "ipaddresses",
            "resourcequotas",
        ];
        let counted = |line: &&str| {
            let read = line.contains(r#"verb="GET""#) || line.contains(r#"verb="LIST""#);
            let routine = |resource: &&str| {
                line.contains(&format!(r#",resource="{resource}""#))
                    && (read || ["", "leases"].contains(resource))
            };
            // Kubernetes' controllers repeat an Event by a patch, as for a claim that stays pending. Towline only creates them.
            let is_repeated_event =
                line.contains(r#",resource="events""#) && line.contains(r#"verb="PATCH""#);
            line.starts_with("apiserver_request_total")
                && !line.contains(r#"verb="WATCH""#)
                && !is_repeated_event
                && !background.iter().any(routine)
        };
        metrics.lines().filter(counted).map(Into::into).collect()
    }
}
