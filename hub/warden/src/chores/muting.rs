//! Towline's own admission policies need the plugin that would also enforce a template. So a template
//! gets a match condition that is false, which the hub leaves out of its copies.

use k8s_openapi::api::admissionregistration::v1::ValidatingAdmissionPolicy;
use kube::api::Patch;
use kube::{Api, Client};
use serde_json::{Value, json};
use towline_api::keys::MUTED;
use towline_kube::api::{call, found};

use crate::mirror::Mirror;
use crate::own::{FIELD_MANAGER, is_hubs_own, patch_params};

/// Kubernetes takes no more.
const MAX_CONDITIONS: usize = 64;

pub(super) async fn run(client: &Client) {
    let api = &Api::<ValidatingAdmissionPolicy>::all(client.clone());
    let patches = Mirror::new();
    let send = patches.after_each_change(async |patches| {
        let mut is_finished = true;
        for ((_, name), patch) in patches.iter() {
            match found(call(api.patch(name, &patch_params(), &Patch::<&Value>::Merge(patch))).await) {
                // After a conflict, the watch brings the newer policy.
                Err(error) if !error.is_conflict() => {
                    tracing::warn!(name, %error, "cannot mute or unmute an admission policy; trying again");
                    is_finished = false;
                }
                _ => {}
            }
        }
        is_finished
    });
    tokio::join!(patches.follow(api.clone(), |policy| next_patch(&policy)), send);
}

/// The merge patch that the policy needs next, if any.
fn next_patch(policy: &ValidatingAdmissionPolicy) -> Option<Value> {
    let is_template = !is_hubs_own(&policy.metadata);
    let spec = json!(policy.spec);
    let condition = json!({"name": MUTED, "expression": "false"});
    let has_room =
        with_mark(&spec["matchConditions"], "name", None).get(MAX_CONDITIONS - 1).is_none();
    let conditions =
        with_mark(&spec["matchConditions"], "name", (is_template && has_room).then_some(condition));
    // Missing parameters refuse a request before any condition is read. Only a selector comes earlier.
    let needs_selector = is_template && !(has_room && spec["paramKind"].is_null());
    let selector = needs_selector.then(|| json!({"key": MUTED, "operator": "Exists"}));
    let stored = &spec["matchConstraints"]["objectSelector"]["matchExpressions"];
    let expressions = with_mark(stored, "key", selector);

    let mut patch = json!({"metadata": {"resourceVersion": policy.metadata.resource_version}});
    if conditions != spec["matchConditions"] || expressions != *stored {
        let constraints = json!({"objectSelector": {"matchExpressions": expressions}});
        patch["spec"] = json!({"matchConditions": conditions, "matchConstraints": constraints});
        return Some(patch);
    }
    // `matchConstraints` is owned as a whole. While the warden owns it, its user's next apply would conflict.
    let writers = policy.metadata.managed_fields.as_ref().filter(|_| needs_selector)?;
    let is_another = |manager: &Option<String>| manager.as_deref() != Some(FIELD_MANAGER);
    let others = Vec::from_iter(writers.iter().filter(|entry| is_another(&entry.manager)));
    patch["metadata"]["managedFields"] = json!(others);
    (others.len() < writers.len()).then_some(patch)
}

/// The list with this item as its only one that has the warden's mark in `field`. Null if that is empty.
fn with_mark(list: &Value, field: &str, wanted: Option<Value>) -> Value {
    let mut items = list.as_array().cloned().unwrap_or_default();
    items.retain(|item| item[field] != MUTED || Some(item) == wanted.as_ref());
    items.extend(wanted.filter(|wanted| !items.contains(wanted)));
    if items.is_empty() { Value::Null } else { items.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patch_for(policy: Value) -> Option<Value> {
        next_patch(&serde_json::from_value(policy).unwrap())
    }

    #[test]
    fn a_template_is_muted_once_and_the_label_undoes_it() {
        let (own, mute) = (
            json!({"name": "own", "expression": "true"}),
            json!({"name": MUTED, "expression": "false"}),
        );
        let patch = patch_for(json!({"spec": {"matchConditions": [own]}})).unwrap();
        assert_eq!(patch["spec"]["matchConditions"], json!([own, mute]));
        let mut muted = json!({"spec": {"matchConditions": [mute, own]}});
        assert_eq!(patch_for(muted.clone()), None);
        muted["metadata"] = json!({"labels": {"towline.dev/hub-only": "true"}});
        assert_eq!(patch_for(muted).unwrap()["spec"]["matchConditions"], json!([own]));
    }

    #[test]
    fn one_with_no_room_for_a_condition_selects_nothing() {
        let full = vec![json!({"name": "own", "expression": "true"}); MAX_CONDITIONS];
        let patch = patch_for(json!({"spec": {"matchConditions": full}})).unwrap();
        assert_eq!(patch["spec"]["matchConditions"], json!(full));
        assert!(patch["spec"]["matchConstraints"].to_string().contains(MUTED));
    }

    #[test]
    fn one_with_parameters_selects_nothing_and_stays_its_users() {
        let writers = json!([{"manager": "helm"}, {"manager": FIELD_MANAGER}]);
        let mut policy = json!({"metadata": {"managedFields": writers}, "spec": {"paramKind": {}}});
        policy["spec"] = patch_for(policy.clone()).unwrap()["spec"].take();
        policy["spec"]["paramKind"] = json!({});
        assert_eq!(
            policy["spec"]["matchConstraints"]["objectSelector"]["matchExpressions"][0]["key"],
            MUTED
        );
        policy["metadata"] = patch_for(policy.clone()).unwrap()["metadata"].take();
        assert_eq!(policy["metadata"]["managedFields"], json!([{"manager": "helm"}]));
        assert_eq!(patch_for(policy), None);
    }
}
