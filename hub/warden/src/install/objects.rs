//! The warden's own objects.

use serde_json::{Value, json};
use towline_api::admission::{enforced, rule};
use towline_api::keys::{HUB_ONLY, WARDEN_GROUP};

use crate::own::HUB_USER;

pub(crate) const GRANTS: &str = "towline-grants";
const RBAC: &str = "rbac.authorization.k8s.io";

pub(super) fn fixed() -> Vec<Value> {
    let mut objects = vec![every_address(), no_queueing()];
    objects.extend(enforced(GRANTS, grants()));
    objects.extend(enforced("towline-own-apis", own_apis()));
    objects.extend(enforced("towline-stored-versions", stored_versions()));
    objects
}

/// A Service may ask for an address in any member's range.
fn every_address() -> Value {
    json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "ServiceCIDR",
        "metadata": {"name": "towline-any-address", "labels": {HUB_ONLY: "true"}},
        "spec": {"cidrs": ["0.0.0.0/0"]},
    })
}

/// Otherwise Towline's parts would queue with people, and a busy team could cost the hub its Lease.
fn no_queueing() -> Value {
    let users = [HUB_USER, "system:towline:controllers", "system:towline:warden"];
    let subjects = users.map(|name| json!({"kind": "User", "user": {"name": name}}));
    let everything = json!({"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"], "clusterScope": true});
    let every_path = json!({"verbs": ["*"], "nonResourceURLs": ["*"]});
    json!({
        "apiVersion": "flowcontrol.apiserver.k8s.io/v1",
        "kind": "FlowSchema",
        "metadata": {"name": "towline", "labels": {HUB_ONLY: "true"}},
        "spec": {
            "matchingPrecedence": 2,
            "priorityLevelConfiguration": {"name": "exempt"},
            "rules": [{"subjects": subjects, "resourceRules": [everything], "nonResourceRules": [every_path]}],
        },
    })
}

/// Kubernetes lets users grant only the rights that they hold, but it counts templates among those.
/// This makes the same check again, and asks the warden what they hold.
///
/// The hub has `bind` and `escalate` only so that it can annotate templates, so they do not count here.
fn grants() -> Value {
    let ask = |group: &str, resource: &str, name: &str, verb: &str| {
        format!(
            "authorizer.group('{group}').resource({resource}).namespace(variables.place).name({name}).check('{verb}').allowed()"
        )
    };
    let role = "object.roleRef.kind == 'Role' ? 'roles' : 'clusterroles'";
    let may_bind = ask(RBAC, role, "object.roleRef.name", "bind");
    let holds_role = ask(WARDEN_GROUP, role, "object.roleRef.name", "hold");
    let may_escalate = ask(RBAC, "request.resource.resource", "object.metadata.name", "escalate");
    let holds_rules = ask(WARDEN_GROUP, "'rules'", "variables.rulesAsJson", "hold");
    let list_as_json = "'[' + rule[field].map(word, strings.quote(word)).join(',') + ']'";
    let rule_as_json = format!(
        "'{{' + rule.map(field, strings.quote(field) + ':' + {list_as_json}).join(',') + '}}'"
    );
    let fields = ["?subjects", "?rules", "?aggregationRule", "metadata.?labels"];
    let changes = fields.map(|field| format!("object.{field} != oldObject.{field}")).join(" || ");
    // Anyone may write under that name, and it makes an object with Kubernetes' label the hub's own.
    let by_kubernetes = |object: &str| {
        format!(
            "{object}.metadata.?managedFields.orValue([]).exists(entry, entry.?manager.orValue('') == 'kube-apiserver')"
        )
    };
    let changes =
        format!("{changes} || {} && !{}", by_kubernetes("object"), by_kubernetes("oldObject"));
    let message =
        "you may grant only rights that you hold on the hub, and templates give you none there";
    json!({
        "matchConstraints": {"resourceRules": [{"apiGroups": [RBAC], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": ["*"]}]},
        "matchConditions": [{"name": "grants-something-new", "expression": format!("oldObject == null || {changes}")}],
        "variables": [
            {"name": "isHub", "expression": format!("request.userInfo.username == '{HUB_USER}'")},
            {"name": "place", "expression": "request.?namespace.orValue('')"},
            {"name": "rules", "expression": "object.?rules.orValue(null) == null ? [] : object.rules"},
            {"name": "rulesAsJson", "expression": format!("'[' + variables.rules.map(rule, {rule_as_json}).join(',') + ']'")},
        ],
        "validations": [
            rule(&format!("!has(object.roleRef) || !variables.isHub && {may_bind} || {holds_role}"), message),
            rule(&format!("has(object.roleRef) || !variables.isHub && {may_escalate} || !has(object.aggregationRule) && {holds_rules}"), message),
        ],
    })
}

/// An APIService with the name of an API that the hub serves would turn that API off.
fn own_apis() -> Value {
    let automanaged =
        json!({"key": "kube-aggregator.kubernetes.io/automanaged", "operator": "Exists"});
    json!({
        "matchConstraints": {
            "objectSelector": {"matchExpressions": [automanaged]},
            "resourceRules": [{"apiGroups": ["apiregistration.k8s.io"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["apiservices"]}],
        },
        "validations": [rule("!has(object.spec.service)", "the hub serves this API itself, so it cannot hold a template that sends it to a Service")],
    })
}

/// Without its conversion webhook, the API server could neither read nor delete what it has stored in the
/// former version.
fn stored_versions() -> Value {
    let storage =
        |crd: &str| format!("{crd}.spec.versions.filter(version, version.storage)[0].name");
    let moves = format!(
        "object.spec.conversion.strategy == 'Webhook' && {} != {}",
        storage("object"),
        storage("oldObject")
    );
    let is_unused = format!(
        "authorizer.serviceAccount('towline-system', 'admission').group('{WARDEN_GROUP}').resource('objects')\
         .name(object.metadata.name).subresource({}).check('lack').allowed()",
        storage("oldObject")
    );
    let is_template = format!("object.metadata.?labels[?'{HUB_ONLY}'].orValue('') != 'true'");
    let message = "the hub calls no conversion webhook, so a kind's storage version can change only while the hub holds no object \
                   of it; delete those under preserveResourcesOnDeletion, and apply them again in the new version";
    json!({
        "matchConstraints": {"resourceRules": [{"apiGroups": ["apiextensions.k8s.io"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["customresourcedefinitions"]}]},
        "matchConditions": [{"name": "moves-a-templates-storage", "expression": format!("{is_template} && {moves}")}],
        "validations": [rule(&is_unused, message)],
    })
}
