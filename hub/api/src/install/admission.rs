//! Admission policies, for the rules that a CRD cannot hold: those about an object's namespace, about
//! other kinds, and about lists and maps whose size a CRD's cost budget cannot bound.

use serde_json::{Value, json};

use crate::keys::{DELETION_PROTECTED, FINALIZER, HUB_ONLY};

/// Every ValidatingAdmissionPolicy that the hub installs, each followed by its binding.
pub fn objects() -> Vec<Value> {
    let specs = [
        ("towline-policies", policies()),
        ("towline-overrides", overrides()),
        ("towline-deletion-protection", deletion_protection()),
        ("towline-orphaning", orphaning()),
        ("towline-releases", releases()),
        ("towline-access", access_requests()),
    ];
    specs.into_iter().flat_map(|(name, spec)| enforced(name, spec)).collect()
}

/// A policy of the hub's own, and its binding.
pub fn enforced(name: &str, spec: Value) -> [Value; 2] {
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    [
        object("ValidatingAdmissionPolicy", name, spec),
        object("ValidatingAdmissionPolicyBinding", name, binding),
    ]
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    let api_version = "admissionregistration.k8s.io/v1";
    let metadata = json!({"name": name, "labels": {HUB_ONLY: "true"}});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

fn on_writes(resources: &[&str]) -> Value {
    json!({"resourceRules": [{"apiGroups": ["policy.karmada.io"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": resources}]})
}

pub fn rule(expression: &str, message: &str) -> Value {
    json!({"expression": expression, "message": message})
}

fn policies() -> Value {
    json!({
        "matchConstraints": on_writes(&["propagationpolicies", "overridepolicies"]),
        "validations": [rule(
            "object.spec.?resourceSelectors.orValue([]).all(s, s.?namespace.orValue('') in ['', request.namespace])",
            "a namespaced policy selects only in its own namespace; leave resourceSelectors[].namespace out, or use the cluster-wide kind",
        )],
    })
}

fn overrides() -> Value {
    let each = |list: &str, check: &str, message| {
        let all = format!("variables.overriders.all(o, o.?{list}.orValue([]).all(x, {check}))");
        rule(&all, message)
    };
    let is_key = "!format.qualifiedName().validate(string(k)).hasValue()";
    // The planner checks a value once its placeholders are filled.
    let is_value = "(variables.substitutes && string(x.value[k]).contains('${cluster.') \
        || !format.labelValue().validate(string(x.value[k])).hasValue())";
    let is_annotation_key = "!format.qualifiedName().validate(string(k).lowerAscii()).hasValue()";
    let not_towlines = "x.value.all(k, !k.startsWith('towline.dev/'))";
    let reserved =
        "an override cannot change apiVersion, kind, namespace, name or keys under towline.dev/";
    json!({
        "matchConstraints": on_writes(&["overridepolicies", "clusteroverridepolicies"]),
        "variables": [{
            "name": "overriders",
            "expression": "object.spec.?overrideRules.orValue([]).map(r, dyn(r.overriders)) + [dyn(object.spec.?overriders.orValue({}))]",
        }, {
            "name": "substitutes",
            "expression": "object.spec.?towline.?substitute.orValue(false) == true",
        }],
        "validations": [
            each("labelsOverrider", &format!("x.value.all(k, {is_key} && {is_value})"), "labelsOverrider holds a key or value that is not valid in a label"),
            each("annotationsOverrider", &format!("x.value.all(k, {is_annotation_key})"), "annotationsOverrider holds a key that is not valid in an annotation"),
            each("fieldOverrider", "(size(x.?json.orValue([])) == 0) != (size(x.?yaml.orValue([])) == 0)", "a fieldOverrider needs exactly one of json and yaml"),
            each(
                "fieldOverrider",
                "(x.?json.orValue([]) + x.?yaml.orValue([])).all(p, has(p.value) == (p.operator != 'remove'))",
                "in a fieldOverrider, add and replace need a value, and remove takes none",
            ),
            each("labelsOverrider", not_towlines, reserved),
            each("annotationsOverrider", not_towlines, reserved),
            each(
                "plaintext",
                "!x.path.matches('^/(apiVersion|kind|metadata/(name|namespace|(labels|annotations)/towline[.]dev~1.*))$')",
                reserved,
            ),
        ],
    })
}

/// For Towline's own kinds.
fn on(operation: &str, resources: &[&str]) -> Value {
    json!({"apiGroups": ["towline.dev"], "apiVersions": ["*"], "operations": [operation], "resources": resources})
}

/// Nobody asks or decides in another's name, and what has ended stays so. An approver writes only the decision, or an
/// earlier end. The rest of the status takes the verb `grant`, which the hub has.
fn access_requests() -> Value {
    let stored = |field: &str| {
        format!("oldObject == null ? null : oldObject.?status.?{field}.orValue(null)")
    };
    let written = |field: &str| format!("object.?status.?{field}.orValue(null)");
    let kept = [("phase", "'Pending'"), ("observedGeneration", "0"), ("conditions", "[]")].map(|(field, default)| {
        format!("object.?status.?{field}.orValue({default}) == oldObject.?status.?{field}.orValue({default})")
    });
    let only_answers = format!(
        "(variables.oldExpiry != null || variables.expiry == null) && {}",
        kept.join(" && ")
    );
    let is_hub = "authorizer.group('towline.dev').resource('accessrequests').namespace(request.namespace).check('grant').allowed()";
    json!({
        "matchConstraints": {"resourceRules": [
            on("CREATE", &["accessrequests"]),
            on("UPDATE", &["accessrequests/status"]),
        ]},
        "variables": [
            {"name": "decision", "expression": written("decision")},
            {"name": "oldDecision", "expression": stored("decision")},
            {"name": "expiry", "expression": written("expiresAt")},
            {"name": "oldExpiry", "expression": stored("expiresAt")},
            {"name": "decides", "expression": "variables.decision != variables.oldDecision"},
        ],
        "validations": [
            rule(
                "request.operation != 'CREATE' || object.spec.user == request.userInfo.username",
                "spec.user must be your own user name, as `kubectl auth whoami` prints it",
            ),
            // A header loses such white space, so the tunnel would take the name for another's.
            rule(
                "request.operation != 'CREATE' || ([request.userInfo.username] + request.userInfo.?groups.orValue([])).all(name, name.trim() == name)",
                "your user name or one of your groups begins or ends with white space, which the tunnel cannot carry",
            ),
            rule(
                &format!("request.operation == 'CREATE' || {only_answers} || {is_hub}"),
                "only the hub grants a request; set status.decision, as `towline approve` does",
            ),
            rule(
                "!variables.decides || variables.decision != null && variables.decision.by == request.userInfo.username",
                "status.decision.by must be your own user name, as `kubectl auth whoami` prints it",
            ),
            rule(
                "!variables.decides || variables.oldDecision == null \
                 || variables.oldDecision.approved && variables.decision != null && !variables.decision.approved",
                "a decision can be changed only from approved to denied; make another request",
            ),
            rule(
                "variables.oldExpiry == null || variables.expiry != null && timestamp(variables.expiry) <= timestamp(variables.oldExpiry)",
                "status.expiresAt can only be brought forward; make another request",
            ),
        ],
    })
}

/// Nobody approves in another's name, or changes what an approval was given for.
fn releases() -> Value {
    let is_approval = "request.operation == 'CREATE'";
    let fixed = ["policy", "number", "id", "lastGood", "retryOf", "changes", "objects", "deleted"];
    let unchanged = fixed.map(|field| format!("object.spec.?{field} == oldObject.spec.?{field}"));
    json!({
        "matchConstraints": {"resourceRules": [
            on("CREATE", &["releaseapprovals", "clusterreleaseapprovals"]),
            on("UPDATE", &["releases", "clusterreleases"]),
        ]},
        "validations": [
            rule(
                &format!("!({is_approval}) || dyn(object.spec).approver == request.userInfo.username"),
                "spec.approver must be your own user name, as `kubectl auth whoami` prints it",
            ),
            rule(
                &format!("{is_approval} || {}", unchanged.join(" && ")),
                "only paused, undoTo and retry can be changed on a release",
            ),
        ],
    })
}

fn deletion_protection() -> Value {
    json!({
        "matchConstraints": {
            "objectSelector": {"matchLabels": {DELETION_PROTECTED: "Always"}},
            "resourceRules": [{"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["DELETE"], "resources": ["*"]}],
        },
        "validations": [{
            "expression": "false",
            "reason": "Forbidden",
            "message": format!("This resource is protected, please make sure to remove the label: {DELETION_PROTECTED}"),
        }],
    })
}

/// The finalizer `orphan` is the only record of `--cascade=orphan`, and the garbage collector drops it
/// within moments. This refuses that update until the hub has read the finalizer. The collector retries
/// by itself.
fn orphaning() -> Value {
    let updates = |groups: &[&str]| json!([{"apiGroups": groups, "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["*"]}]);
    let has = |object: &str, finalizer: &str| {
        format!("'{finalizer}' in {object}.metadata.?finalizers.orValue([])")
    };
    json!({
        "matchConstraints": {
            "resourceRules": updates(&["*"]),
            "excludeResourceRules": updates(&["work.karmada.io", "cluster.karmada.io", "coordination.k8s.io"]),
        },
        "matchConditions": [{
            "name": "is-being-orphaned",
            "expression": format!("has(oldObject.metadata.deletionTimestamp) && {}", has("oldObject", "orphan")),
        }],
        "validations": [rule(
            &format!("{} || !({})", has("object", "orphan"), has("object", FINALIZER)),
            &format!("the finalizer orphan stays until Towline has passed the order on, and has dropped {FINALIZER}"),
        )],
    })
}
