//! What the soak's user runs: whole applications on one member each, and ConfigMaps on every member.

use serde_json::{Value, json};

use super::names::{MEMBERS, NAMESPACE};
use crate::objects::*;

/// The annotation that holds a template's revision.
pub(super) const REVISION: &str = "soak/revision";
pub(super) const CLAIM: &str = "PersistentVolumeClaim";
const PINNED_COUNT: usize = 8;
/// The application that goes out as releases.
const IN_STAGES: &str = "web-2";

/// A kind, and a name in the soak's namespace.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Id {
    pub(super) kind: String,
    pub(super) name: String,
}

/// Where a workload keeps its data.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Data {
    None,
    /// In a claim that is a template on the hub.
    SharedClaim,
    /// In a claim that Kubernetes deletes together with the workload.
    OwnedClaim,
}

/// A workload, with a ConfigMap that it names and a Service. All have the application's name.
#[derive(Debug, PartialEq)]
pub(super) struct Application {
    pub(super) name: &'static str,
    kind: &'static str,
    pub(super) data: Data,
    /// If it has data, this sets its failover mode to Always.
    pub(super) moves: bool,
}

pub(super) const APPLICATIONS: [Application; 8] = [
    Application { name: "web-0", kind: "Deployment", data: Data::None, moves: true },
    Application { name: "web-1", kind: "Deployment", data: Data::None, moves: true },
    Application { name: "web-2", kind: "Deployment", data: Data::None, moves: true },
    Application { name: "files", kind: "Deployment", data: Data::SharedClaim, moves: true },
    Application { name: "ledger", kind: "StatefulSet", data: Data::OwnedClaim, moves: false },
    Application { name: "search", kind: "StatefulSet", data: Data::OwnedClaim, moves: true },
    Application { name: "orders", kind: "Database", data: Data::OwnedClaim, moves: false },
    Application { name: "cache", kind: "Database", data: Data::OwnedClaim, moves: true },
];

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Role {
    Workload(&'static Application),
    Supporting(&'static Application),
    Claim,
    /// A ConfigMap for every member.
    Pinned,
}

impl Id {
    pub(super) fn new(kind: &str, name: &str) -> Self {
        Self { kind: kind.into(), name: name.into() }
    }

    pub(super) fn of(object: &Value) -> Self {
        Self::new(text(&object["kind"]), name_of(object))
    }

    /// `None` for what is not the soak's, such as `kube-root-ca.crt`.
    pub(super) fn role(&self) -> Option<Role> {
        let application = APPLICATIONS.iter().find(|application| application.name == self.name);
        match application {
            _ if self.kind == CLAIM => Some(Role::Claim),
            Some(application) if application.kind == self.kind => Some(Role::Workload(application)),
            Some(application) => Some(Role::Supporting(application)),
            None => self.name.starts_with("pinned-").then_some(Role::Pinned),
        }
    }

    pub(super) fn is_in_stages(&self) -> bool {
        let number = self.name.strip_prefix("pinned-").and_then(|number| number.parse().ok());
        self.name == IN_STAGES || number.is_some_and(is_pinned_in_stages)
    }
}

impl std::fmt::Display for Id {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

impl Application {
    pub(super) fn workload(&self) -> Id {
        Id::new(self.kind, self.name)
    }

    /// What must be wherever the workload is.
    pub(super) fn needs(&self) -> Vec<Id> {
        self.templates().iter().map(Id::of).filter(|id| *id != self.workload()).collect()
    }

    pub(super) fn templates(&self) -> Vec<Value> {
        let name = self.name;
        let service = json!({
            "apiVersion": "v1", "kind": "Service",
            "metadata": {"namespace": NAMESPACE, "name": name},
            "spec": {"selector": {"app": name}, "ports": [{"port": 80}]},
        });
        let mut templates = vec![config_map(NAMESPACE, name, name), service];
        if self.data == Data::SharedClaim {
            templates.push(claim(NAMESPACE, name));
        }
        templates.push(self.workload_template());
        for template in &mut templates {
            template["metadata"]["labels"] = json!({LABEL: name});
        }
        templates
    }

    fn workload_template(&self) -> Value {
        let mut workload = deployment(NAMESPACE, self.name, self.name);
        workload["kind"] = self.kind.into();
        let spec = &mut workload["spec"];
        spec["template"]["spec"]["containers"][0]["envFrom"] =
            json!([{"configMapRef": {"name": self.name}}]);
        match (self.kind, self.data) {
            ("StatefulSet", _) => {
                let data = json!({"metadata": {"name": "data"}, "spec": claim("", "")["spec"]});
                spec["serviceName"] = self.name.into();
                spec["volumeClaimTemplates"] = json!([data]);
                spec["persistentVolumeClaimRetentionPolicy"] = json!({"whenDeleted": "Delete"});
            }
            ("Database", _) => {
                *spec = json!({"image": "example.com/app:1"});
                workload["apiVersion"] = "example.com/v1".into();
            }
            (_, Data::SharedClaim) => {
                spec["template"]["spec"]["volumes"] =
                    json!([{"name": "data", "persistentVolumeClaim": {"claimName": self.name}}]);
            }
            _ => {}
        }
        workload
    }

    /// Selects all of the application, for any one member.
    pub(super) fn policy(&self) -> Value {
        let templates = self.templates();
        let anywhere = json!({"spreadConstraints": [{"spreadByField": "cluster", "minGroups": 1, "maxGroups": 1}]});
        let selector =
            |template| policy(template, json!({}))["spec"]["resourceSelectors"][0].take();
        let mut policy = policy(&templates[0], anywhere);
        policy["spec"]["resourceSelectors"] = templates.iter().map(selector).collect();
        policy["spec"]["propagateDeps"] = true.into();
        if self.moves && self.data != Data::None {
            policy["spec"]["towline"] = json!({"failover": {"mode": "Always"}});
        }
        if self.name == IN_STAGES {
            policy["spec"]["towline"] = stages();
        }
        policy
    }
}

fn stages() -> Value {
    json!({"rollout": {"stages": [{"name": "first", "clusters": {"clusterNames": [MEMBERS[0]]}}]}})
}

/// Places the pinned ConfigMaps whose number is even at once, or the others in stages.
pub(super) fn pinning(in_stages: bool) -> Value {
    let mut pinning = policy(&pinned()[usize::from(in_stages)], json!({}));
    if in_stages {
        pinning["spec"]["towline"] = stages();
    }
    pinning
}

/// Judges a Database as its operator does. Each edition is another script for every agent to be sent.
pub(super) fn rule(edition: u64) -> Value {
    let health = format!(
        "-- edition {edition}
        function InterpretHealth(database)
          local conditions = (database.status or {{}}).conditions or {{}}
          return conditions[1] ~= nil and conditions[1].status == 'True'
        end"
    );
    let dependencies = "function GetDependencies(database)
          return {{apiVersion = 'v1', kind = 'ConfigMap', name = database.metadata.name}}
        end";
    json!({
        "apiVersion": "config.karmada.io/v1alpha1", "kind": "ResourceInterpreterCustomization",
        "metadata": {"name": "databases"},
        "spec": {
            "target": {"apiVersion": "example.com/v1", "kind": "Database"},
            "customizations": {
                "healthInterpretation": {"luaScript": health},
                "dependencyInterpretation": {"luaScript": dependencies},
            },
        },
    })
}

fn is_pinned_in_stages(number: usize) -> bool {
    !number.is_multiple_of(2)
}

pub(super) fn pinned() -> Vec<Value> {
    let group = |number| if is_pinned_in_stages(number) { "pinned-in-stages" } else { "pinned" };
    let one = |number| config_map(NAMESPACE, &format!("pinned-{number}"), group(number));
    (0..PINNED_COUNT).map(one).collect()
}

pub(super) fn revision(object: &Value) -> u64 {
    text(&object["metadata"]["annotations"][REVISION]).parse().unwrap_or(0)
}

/// By the soak's own reading of the status, not by Towline's.
pub(super) fn is_healthy(object: &Value) -> bool {
    let status = &object["status"];
    let is_current = status["observedGeneration"] == object["metadata"]["generation"];
    match text(&object["kind"]) {
        "Deployment" | "StatefulSet" => {
            let counts = ["replicas", "updatedReplicas", "availableReplicas"];
            is_current && counts.iter().all(|count| status[count] == 1)
        }
        "Database" => is_current && status["conditions"][0]["status"] == "True",
        CLAIM => status["phase"] == "Bound",
        _ => true,
    }
}
