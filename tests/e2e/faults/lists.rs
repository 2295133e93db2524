//! While a kind cannot be listed, nothing is deleted or falsely Ready, and an edit made meanwhile is not lost.

use serde_json::{Value, json};

use crate::harness::*;

const CODES: [u16; 2] = [500, 403];
/// The edits change this label, which restarts no pod.
const EDIT: &str = "/metadata/labels/edit";

fn edit(value: &str) -> Value {
    json!({"metadata": {"labels": {"edit": value}}})
}

/// Restarts the process, so that its backoff starts afresh and the next case need not wait for it.
/// Then an edit goes all the way through, which shows that the process is watching again.
fn restart_and_edit(fleet: &Exclusive, process: &str, object: &Ref, value: &str) {
    fleet.stop(process);
    fleet.start(process);
    fleet.hub.patch(object, edit(value));
    fleet.until_copies(object, EDIT, json!([value, value, null]));
}

fn edits_on_members(fleet: &Fleet, object: &Ref) -> [Option<Value>; 3] {
    fleet.copies(object).map(|copy| copy.pointer(EDIT).cloned())
}

fn work_generations(fleet: &Fleet, ns: &str) -> Vec<[Value; 2]> {
    let generation =
        |work: &Value| ["uid", "generation"].map(|field| work["metadata"][field].clone());
    fleet.works_for(ns).iter().map(generation).collect()
}

#[test]
fn the_hub_holds_an_edit_while_a_list_fails_and_delivers_it_afterwards() {
    let fleet = exclusive();
    let ns = "unlisted-on-hub";
    let app = at("deployments", ns, "app");
    fleet.place_app(ns, &BOTH);
    let before = fleet.uids(ns);
    let proxy = FaultyProxy::in_front_of(&fleet.hub);
    let _diverted = fleet.reconfigured("hub", |config| proxy.divert(config));

    for (resource, reason) in [
        ("deployments", "TemplateUnreadable"),
        ("propagationpolicies", "ViewStale"),
        ("resourcebindings", "ViewStale"),
        ("works", "ViewStale"),
        ("clusters", "ViewStale"),
        ("namespaces", "ViewStale"),
    ] {
        for code in CODES {
            let case = format!("{resource}-{code}");
            restart_and_edit(&fleet, "hub", &app, &format!("before-{case}"));
            fleet.until_ready(ns, "app-deployment");
            let edits = edits_on_members(&fleet, &app);
            let generations = work_generations(&fleet, ns);
            proxy.break_watches(resource, code);
            fleet.hub.patch(&app, edit(&case));

            // No marker gets through to a hub in this state, so its next try at the list shows that it has had time.
            proxy.until_refused(1);
            fleet.hub.until(&binding(ns, "app-deployment"), reason_is("Ready", reason));
            assert_eq!(work_generations(&fleet, ns), generations, "{case}");
            assert_eq!(edits_on_members(&fleet, &app), edits, "{case}");
            assert_eq!(fleet.uids(ns), before, "{case}");

            proxy.recover();
            fleet.until_copies(&app, EDIT, json!([case, case, null]));
            fleet.until_ready(ns, "app-deployment");
        }
    }
    until_settled(&fleet, ns);
    fleet.until_ready(ns, "app-deployment");
    assert_eq!(fleet.uids(ns), before);
}

#[test]
fn a_starting_hub_waits_for_its_api_servers_rbac_and_places_nothing_before_it_has_the_limits() {
    let (fleet, ns) = (exclusive(), "unlisted-limit");
    let proxy = FaultyProxy::in_front_of(&fleet.hub);
    let _diverted = fleet.reconfigured("hub", |config| proxy.divert(config));
    fleet.stop("hub");
    let spec = json!({"spec": {"namespaces": [ns], "clusters": {"clusterNames": ["member1"]}}});
    let limit = object("towline.dev/v1alpha1", "PlacementLimit", "", ns, spec);
    fleet.hub.apply(&[limit, namespace(ns), config_map(ns, "app"), policy(ns, json!({}))]);

    proxy.forbid_reads();
    let logged = fleet.log("hub").len();
    fleet.sandbox.launch("hub").unwrap();
    fleet.until_logged("hub", logged, "cannot start; trying again");
    proxy.refuse_lists("placementlimits", 500);
    proxy.until_refused(3);
    assert!(fleet.works_for(ns).is_empty());

    proxy.recover();
    fleet.until_ready(ns, "app-configmap");
    fleet.until_copies(&at("configmaps", ns, "app"), "/data/colour", json!(["red", null, null]));
}

/// The agent can still read and write the object by name. What it holds back is Ready, since it would miss a change.
#[test]
fn an_agent_whose_list_fails_applies_an_edit_but_is_ready_only_afterwards() {
    let fleet = exclusive();
    let ns = "unlisted-on-member";
    fleet.place_app(ns, &BOTH);
    let before = fleet.uids(ns);
    let proxy = FaultyProxy::in_front_of(&fleet.members[0]);
    let _diverted = fleet.reconfigured("member1", |config| proxy.divert(config));

    for (resource, kind, name) in [
        ("deployments", "Deployment", "app-deployment"),
        ("configmaps", "ConfigMap", "app-configmap"),
    ] {
        let object = at(resource, ns, "app");
        for code in CODES {
            let case = format!("{resource}-{code}");
            restart_and_edit(&fleet, "member1-agent", &object, &format!("before-{case}"));
            fleet.until_ready(ns, name);
            proxy.break_watches(resource, code);
            fleet.hub.patch(&object, edit(&case));

            fleet.until_copies(&object, EDIT, json!([case, case, null]));
            let work = fleet.until_work("member1", kind, ns, "app", |work| {
                message(work, "Ready").contains("the agent cannot watch this kind")
            });
            assert!(!is_ready(&work), "{case}");
            fleet.hub.until(&binding(ns, name), |binding| {
                !is_ready(binding)
                    && message(binding, "Ready").contains("the agent cannot watch this kind")
            });
            assert_eq!(fleet.uids(ns), before, "{case}");

            // No watch tells the agent of this edit on the member, so it has to find it in the next list.
            fleet.members[0].patch(&object, edit("drifted"));
            proxy.recover();
            fleet.until_copies(&object, EDIT, json!([case, case, null]));
            fleet.until_ready(ns, name);
        }
    }
    until_settled(&fleet, ns);
    fleet.until_ready(ns, "app-deployment");
    assert_eq!(fleet.uids(ns), before);
}
