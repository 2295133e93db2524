//! Naming the policy on an object.

use towline_proto::v1::PolicyName;

use super::*;
use crate::ownership::POLICY_ANNOTATIONS;

fn own() -> PolicyName {
    PolicyName { namespace: "shop".into(), name: "own".into() }
}

fn governed(case: Case) -> Case {
    case.ordered(|order| order.policy = Some(own()))
}

fn naming(name: &str) -> Value {
    let [namespace_key, name_key, _] = POLICY_ANNOTATIONS;
    json!({"metadata": {"annotations": {namespace_key: "shop", name_key: name}}})
}

#[test]
fn the_name_is_patched_in_once_and_is_never_drift_or_a_reason_to_apply() {
    let plain = || governed(settled(&config("a")));
    let with_strategy =
        |case: Case, strategy| case.ordered(|order| order.strategy = Some(strategy));
    let deployment = manifest("apps/v1", "Deployment", json!({"spec": {}}));
    let job = manifest("batch/v1", "Job", json!({"spec": {}}));
    let tried =
        |policy| plain().and(|case| case.task.state.annotated = Some(("ours".into(), policy)));
    check([
        (plain(), "annotate"),
        (plain().edited(naming("former")), "annotate"),
        (plain().edited(naming("own")), "Applied"),
        (settled(&config("a")).edited(naming("former")), "Applied"),
        (governed(settled(&deployment)), "annotate through status"),
        (
            with_strategy(
                governed(settled(&job)),
                Strategy { recreate: true, ..Strategy::default() },
            ),
            "annotate",
        ),
        (
            with_strategy(
                governed(drifted(Intent::Apply)),
                Strategy { leave_drift: true, ..Strategy::default() },
            ),
            "read, dry run, annotate",
        ),
        (governed(settled(&manifest("example.com/v1", "Database", json!({})))), "Applied"),
        (tried(own()), "Applied"),
        (tried(PolicyName::default()), "annotate"),
        (plain().and(|case| case.observed.has_annotated = true), "Applied"),
        (plain().and(unconfirmed), "Applied"),
        (plain().edited(terminating()), "Applied"),
        (governed(Case::new(Intent::Suspend, &config("a")).after(&config("a"))), "Applied"),
    ]);
}

#[test]
fn a_write_names_the_policy_and_a_patch_also_takes_off_the_other_kinds_name() {
    let mut new = governed(apply(&config("a")));
    new.run();
    let Some(Step::Write { write: Write::Create(body), .. }) = &new.last else {
        panic!("it is new")
    };
    assert_eq!(LiveObject::new(&new.task.id, body).policy, Some(own()));

    let wide = PolicyName { namespace: String::new(), name: "all".into() };
    let mut taken =
        settled(&config("a")).edited(naming("own")).ordered(|order| order.policy = Some(wide));
    taken.run();
    let Some(Step::Annotate { patch, .. }) = &taken.last else { panic!("it needs a patch") };
    let [namespace, name, cluster_wide_name] = POLICY_ANNOTATIONS;
    let annotations = json!({namespace: null, name: null, cluster_wide_name: "all"});
    assert_eq!(*patch, json!({"metadata": {"uid": "ours", "annotations": annotations}}));
}
