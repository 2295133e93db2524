//! Installs the rights of Towline's own parts, and the ready-made roles, and keeps them as the chart has them.

use std::time::Duration;

use kube::api::DynamicObject;
use kube::{Client, ResourceExt};
use serde_json::Value;

use crate::dynamic::{api_of, apply};
use crate::mirror::Mirror;

const FILES: [&str; 2] = [
    include_str!("../../../../deploy/charts/towline-hub/files/components.yaml"),
    include_str!("../../../../deploy/charts/towline-hub/files/roles.yaml"),
];
/// During an upgrade, two wardens that disagree undo each other's writes. This paces them.
const PAUSE: Duration = Duration::from_secs(1);

pub(crate) struct Roles {
    /// ClusterRoles and ClusterRoleBindings.
    objects: Vec<Value>,
}

impl Roles {
    pub(crate) fn read() -> anyhow::Result<Self> {
        let mut objects = Vec::new();
        for file in FILES {
            objects.extend(serde_saphyr::from_multiple::<Value>(file)?);
        }
        Ok(Self { objects })
    }

    pub(super) async fn install(&self, client: &Client) -> anyhow::Result<()> {
        for object in &self.objects {
            apply(client, object).await?;
        }
        Ok(())
    }

    /// Puts back what an edit, a deletion or a restore has changed. The hub would stop without its role.
    pub(super) async fn keep_installed(&self, client: &Client) {
        tokio::join!(self.keep(client, "ClusterRole"), self.keep(client, "ClusterRoleBinding"));
    }

    async fn keep(&self, client: &Client, kind: &str) {
        let wanted = || self.objects.iter().filter(|object| object["kind"] == kind);
        let as_wanted = Mirror::new();
        let put_back = as_wanted.after_each_change(async |found| {
            let is_found =
                |object: &&Value| found.keys().any(|(_, name)| object["metadata"]["name"] == *name);
            let mut is_finished = true;
            for object in wanted().filter(|object| !is_found(object)) {
                if let Err(error) = apply(client, object).await {
                    tracing::warn!("{error:#}; trying again");
                    is_finished = false;
                }
            }
            tokio::time::sleep(PAUSE).await;
            is_finished
        });
        let only_as_wanted =
            |stored: DynamicObject| wanted().any(|object| agrees(&stored, object)).then_some(());
        let api = api_of(client, "rbac.authorization.k8s.io/v1", kind);
        tokio::join!(as_wanted.follow(api, only_as_wanted), put_back);
    }
}

/// The stored object may have more, such as the rules that Kubernetes has aggregated.
fn agrees(stored: &DynamicObject, wanted: &Value) -> bool {
    let has_label = |(key, value): (&String, &Value)| {
        stored.labels().get(key).is_some_and(|label| value == label)
    };
    let has_field = |field: &str| wanted[field].is_null() || wanted[field] == stored.data[field];
    wanted["metadata"]["name"] == stored.name_any()
        && wanted["metadata"]["labels"].as_object().into_iter().flatten().all(has_label)
        && ["rules", "aggregationRule", "subjects"].into_iter().all(has_field)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_role_is_put_back_when_it_loses_a_rule_or_a_label_and_not_when_it_is_aggregated() {
        let roles = Roles::read().unwrap();
        let agrees_after = |name: &str, edit: fn(&mut Value)| {
            let named = |object: &&Value| object["metadata"]["name"] == name;
            let wanted = roles.objects.iter().find(named).unwrap();
            let mut stored = wanted.clone();
            edit(&mut stored);
            agrees(&from_value(stored).unwrap(), wanted)
        };
        assert!(agrees_after("system:towline:hub", |_| ()));
        assert!(!agrees_after("system:towline:hub", |role| role["rules"] = json!([])));
        assert!(agrees_after("towline-team", |role| role["rules"] = json!([{"verbs": ["get"]}])));
        assert!(!agrees_after("towline-team", |role| role["metadata"]["labels"] = json!({})));
    }
}
