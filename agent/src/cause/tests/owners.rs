//! Whose trouble a pod's is.

use super::*;

const UNPULLED: &str = "cannot pull image example.com/web:2";

fn owned(uid: &str, owner: &str, status: Value) -> Value {
    let mut pod = pod(status);
    pod["metadata"] = metadata(uid, owner);
    pod
}

fn unpulled(owner: &str) -> Value {
    owned("unpulled", owner, waiting("ImagePullBackOff", ""))
}

fn replica_set(uid: &str, owner: &str, revision: &str) -> Value {
    let mut metadata = metadata(uid, owner);
    metadata["annotations"] = json!({"deployment.kubernetes.io/revision": revision});
    json!({"kind": "ReplicaSet", "metadata": metadata})
}

#[test]
fn only_the_latest_revision_of_the_workload_itself_is_blamed() {
    let sets = [
        replica_set("old", "app", "9"),
        replica_set("new", "app", "10"),
        replica_set("theirs", "other", "11"),
    ];
    for (owner, expected) in [("new", UNPULLED), ("old", ""), ("theirs", ""), ("", "")] {
        assert_eq!(cause(&[&sets[..], &[unpulled(owner)]].concat()), expected, "{owner}");
    }
}

#[test]
fn a_bare_pod_and_an_operators_resource_have_their_causes_too() {
    assert_eq!(cause(&[owned("app", "", waiting("ErrImagePull", ""))]), UNPULLED);
    let made = json!({"kind": "Deployment", "metadata": metadata("made", "app")});
    assert_eq!(cause(&[made, replica_set("set", "made", "1"), unpulled("set")]), UNPULLED);
    assert_eq!(cause(&[replica_set("a", "b", "1"), replica_set("b", "a", "1"), unpulled("a")]), "");
}

#[test]
fn the_worst_pod_wins_and_a_stateful_sets_old_pod_comes_last() {
    let crashing = |uid, restarts| owned(uid, "app", backing_off(restarts, ended("Error", 1)));
    let crash = "container web keeps exiting with code 1 (5+ restarts)";
    assert_eq!(cause(&[crashing("a", 1), crashing("b", 7)]), crash);
    assert_eq!(cause(&[crashing("a", 7), unpulled("app")]), UNPULLED);

    let set = Workload { revision: "web-new".into(), ..app() };
    let (mut old, mut new) = (unpulled("app"), crashing("a", 7));
    old["metadata"]["labels"] = json!({"controller-revision-hash": "web-old"});
    new["metadata"]["labels"] = json!({"controller-revision-hash": "web-new"});
    assert_eq!(cause_for(&set, &[old.clone(), new]), crash);
    assert_eq!(cause_for(&set, &[old]), format!("in a pod of an earlier revision, {UNPULLED}"));
}

#[test]
fn a_refusal_counts_until_a_pod_is_made_or_the_controller_stops_trying() {
    for (why, expected) in [
        (
            "exceeded quota: team, requested: pods=1,requests.cpu=1, used: pods=4,requests.cpu=4, limited: pods=4,requests.cpu=4",
            "quota team has no room for pods, requests.cpu",
        ),
        (
            r#"error looking up service account shop/web: serviceaccount "web" not found"#,
            "ServiceAccount web does not exist",
        ),
        (
            r#"violates PodSecurity "restricted:latest": runAsNonRoot != true"#,
            "they violate PodSecurity restricted:latest",
        ),
        (
            r#"admission webhook "a.example.com" denied the request: hunter2"#,
            "webhook a.example.com denies them",
        ),
        ("hunter2", "the member refuses them"),
    ] {
        let message = format!(r#"Error creating: pods "web-x2v7q" is forbidden: {why}"#);
        let refused = |second| event("app", second, "FailedCreate", &message);
        let mut made = pod(waiting("ContainerCreating", ""));
        assert_eq!(
            cause(&[made.clone(), refused(3500)]),
            format!("cannot create pods: {expected}")
        );
        assert_eq!(cause(&[refused(100)]), "");
        made["metadata"]["creationTimestamp"] = json!(at(3500));
        assert_eq!(cause(&[made, refused(3500)]), "");
    }
}

#[test]
fn healthy_pods_crowd_no_trouble_out() {
    let well = json!({"restartCount": 0, "ready": true, "state": {"running": {}}});
    let mut pods: Vec<_> =
        (0..5000).map(|n| owned(&n.to_string(), "other", well.clone())).collect();
    pods.push(unpulled("app"));
    assert_eq!(cause(&pods), UNPULLED);
}
