use serde_json::{Value, json};
use towline_api::object::NamespacedName;
use towline_api::policy::Rollout;
use towline_api::release::{Release, ReleaseState, StageState};
use towline_plan::model::{Original, StoredManifest};
use towline_plan::testing::{deployment, object};

use super::*;

/// A release of the policy shop/p that the hub has acted on.
pub(crate) fn release(number: u32, state: ReleaseState) -> Release {
    let spec = json!({"policy": "p", "number": number, "id": format!("id{number}")});
    let mut release: Release = object("shop", &format!("p-{number}"), spec);
    let stages = ["canary", "europe", "(rest)"].map(|name| json!({"name": name}));
    let mut status = json!({"observedGeneration": 1, "state": state, "stages": stages});
    if state == ReleaseState::Succeeded {
        status["succeededAt"] = "2026-01-01T00:00:00Z".into();
    }
    release.status = serde_json::from_value(status).unwrap();
    release
}

pub(crate) fn history(releases: impl IntoIterator<Item = Release>) -> History {
    History::new(NamespacedName { namespace: "shop".into(), name: "p".into() }, releases)
}

fn rollout() -> Rollout {
    let window = json!({"schedule": "0 1 * * *", "duration": "4h"});
    let europe = json!({"name": "europe", "approval": true, "window": window, "soak": "1h"});
    serde_json::from_value(json!({"stages": [{"name": "canary"}, europe]})).unwrap()
}

#[track_caller]
fn refused<T: std::fmt::Debug>(answer: Result<T, String>, why: &str) {
    let error = answer.unwrap_err();
    assert!(error.contains(why), "{error}");
}

#[test]
fn the_latest_is_the_policys_own_with_the_highest_number() {
    let mut foreign = release(11, ReleaseState::Progressing);
    foreign.spec.policy = "other".into();
    let own = [10, 9].map(|number| release(number, ReleaseState::Succeeded));
    let history = history(own.into_iter().chain([foreign]));
    assert_eq!(history.find(None).unwrap().spec.number, 10);
    refused(history.find(Some(11)), "has no release 11; it has 10, 9");

    let views = ReleaseView::all(&history, Some(&rollout()));
    assert!(views[0].stages[1].gates.is_empty());
    let gates = ["approval", "window \"0 1 * * *\" for 4h (UTC)", "soak 1h"];
    assert_eq!(views[1].stages[1].gates, gates);
}

#[test]
fn an_undo_goes_only_to_an_earlier_good_release() {
    let mut undone = release(3, ReleaseState::Succeeded);
    undone.status.state = ReleaseState::RolledBack;
    let mut latest = release(5, ReleaseState::Succeeded);
    latest.spec.last_good = Some(2);
    let good = [1, 2].map(|number| release(number, ReleaseState::Succeeded));
    let all = history(good.into_iter().chain([undone, release(4, ReleaseState::Halted), latest]));
    let undo = |number| edit(&all, Request::Undo(number));
    assert_eq!(undo(None), Ok(Some(json!({"undoTo": 2}))));
    assert_eq!(undo(Some(1)), Ok(Some(json!({"undoTo": 1}))));
    refused(undo(Some(3)), "was rolled back");
    refused(undo(Some(4)), "never passed");
    refused(undo(Some(5)), "is the latest");
    refused(undo(Some(6)), "has no release 6");
    let first = history([release(1, ReleaseState::Halted)]);
    refused(edit(&first, Request::Undo(None)), "none to go back to");
}

#[test]
fn only_a_release_that_is_known_to_have_failed_is_retried() {
    let retry = |release| edit(&history([release]), Request::Retry);
    let mut halted = release(1, ReleaseState::Halted);
    assert_eq!(retry(halted.clone()), Ok(Some(json!({"retry": true}))));
    refused(retry(release(1, ReleaseState::Succeeded)), "is Succeeded");
    halted.metadata.generation = Some(2);
    refused(retry(halted.clone()), "has not acted");
    halted.spec.retry = true;
    assert_eq!(retry(halted), Ok(None));
}

#[test]
fn an_approval_is_for_the_stage_that_waits_or_one_ahead() {
    let approve = |latest: &Release, number, stage| {
        let all = history([release(1, ReleaseState::Superseded), latest.clone()]);
        stage_to_approve(&all, number, stage, Some(&rollout())).map(|(_, stage)| stage.name.clone())
    };
    let mut latest = release(2, ReleaseState::Progressing);
    refused(approve(&latest, None, None), "no stage of release 2 waits");
    assert_eq!(approve(&latest, None, Some("europe")).unwrap(), "europe");
    refused(approve(&latest, None, Some("canary")), "needs no approval");
    refused(approve(&latest, None, Some("(rest)")), "needs no approval");
    refused(approve(&latest, None, Some("asia")), "has no stage asia");

    latest.status.stages[1].state = StageState::WaitingForApproval;
    assert_eq!(approve(&latest, None, None).unwrap(), "europe");
    refused(approve(&latest, Some(1), None), "because 2 came after it");
    latest.status.outdated = true;
    refused(approve(&latest, None, None), "is outdated");
    refused(approve(&release(2, ReleaseState::Halted), None, Some("europe")), "is Halted");
}

#[test]
fn an_approvals_name_is_valid_and_tells_releases_of_one_number_apart() {
    let mut long = release(1, ReleaseState::Progressing);
    long.metadata.name = Some("a.".repeat(126) + "a");
    let name = approval_name(&long, &"s".repeat(63));
    assert!(name.len() <= 253 && !name.contains(".-"), "{name}");
    long.spec.id = "another".into();
    assert_ne!(approval_name(&long, &"s".repeat(63)), name);
}

fn stored(id: &str, original: Original) -> (String, StoredManifest) {
    (id.into(), StoredManifest { id: id.into(), digest: String::new(), original })
}

fn template(id: &str, manifest: Value) -> (String, StoredManifest) {
    let declared = towline_plan::model::Template::new(manifest.clone()).declared;
    let fields = json!({"manifest": manifest, "hasDoubtfulAddress": false, "labels": {}, "declared": declared});
    stored(id, Original::Template(serde_json::from_value(fields).unwrap()))
}

fn overriding(id: &str, name: &str, value: &str) -> (String, StoredManifest) {
    let patch = json!({"path": "/x", "operator": "add", "value": value});
    let spec = json!({"overrideRules": [{"overriders": {"plaintext": [patch]}}]});
    stored(id, Original::Override(std::sync::Arc::new(object("shop", name, spec))))
}

#[test]
fn a_comparison_covers_overrides_hides_secrets_and_leaves_out_counts() {
    let secret = |value| json!({"apiVersion": "v1", "kind": "Secret", "data": {"key": value}});
    let mut paused = deployment(9);
    paused["spec"]["paused"] = true.into();
    let read = std::collections::BTreeMap::from([
        template("cart1", deployment(2)),
        template("cart2", paused),
        template("login1", secret("hunter1")),
        template("login2", secret("hunter2")),
        template("old", json!({"apiVersion": "v1", "kind": "ConfigMap"})),
        overriding("site1", "site", "a"),
        overriding("site2", "site", "b"),
        overriding("key1", "key", "hunter3"),
        overriding("key2", "key", "hunter4"),
    ]);
    let mut manifests = Manifests { read, ..Manifests::default() };
    let [mut from, to] = [1, 2].map(|n| {
        let content = |template, by| json!({"template": format!("{template}{n}"), "overrides": [format!("{by}{n}")], "replicas": n});
        let objects = json!([
            {"group": "apps", "version": "v1", "kind": "Deployment", "name": "cart", "content": content("cart", "site")},
            {"version": "v1", "kind": "Secret", "name": "login", "content": content("login", "key")},
        ]);
        let mut release = release(n, ReleaseState::Succeeded);
        release.spec.objects = serde_json::from_value(objects).unwrap();
        release
    });
    let old = json!({"version": "v1", "kind": "ConfigMap", "name": "old", "content": {"template": "old"}});
    from.spec.objects.push(serde_json::from_value(old).unwrap());
    assert_eq!(manifests_to_compare(Some(&from), &to), manifests.read.keys().cloned().collect());

    let compared = json!(compare(Some(&from), &to, &manifests).unwrap());
    let hidden = |path| json!([{"path": path, "from": "(redacted)", "to": "(redacted)"}]);
    let value = "/spec/overrideRules/0/overriders/plaintext/0/value";
    assert_eq!(compared["templates"][0]["change"], "Dropped");
    assert_eq!(compared["templates"][1]["changes"], hidden("/data/key"));
    assert_eq!(
        compared["templates"][2]["changes"],
        json!([{"path": "/spec/paused", "to": "true"}])
    );
    assert_eq!(compared["overrides"][0]["changes"], hidden(value));
    assert_eq!(
        compared["overrides"][1]["changes"],
        json!([{"path": value, "from": "a", "to": "b"}])
    );
    let first = json!(compare(None, &to, &manifests).unwrap()).to_string();
    assert!(first.contains("/data/key") && !first.contains("hunter"), "{first}");

    manifests.withheld =
        ["login1", "login2", "key1", "key2"].map(|id| (id.into(), "secrets".into())).into();
    let partly = json!(compare(Some(&from), &to, &manifests).unwrap());
    assert_eq!(partly["templates"][1]["unseen"], "secrets");
    assert_eq!(
        (&partly["overrides"][0]["unseen"], &partly["overrides"][0]["changes"]),
        (&json!("secrets"), &json!([]))
    );
    assert_eq!(partly["templates"][2], compared["templates"][2]);

    manifests.read.remove("cart1");
    refused(
        compare(Some(&from), &to, &manifests),
        "no longer has the manifest towline-manifest-cart1",
    );
}
