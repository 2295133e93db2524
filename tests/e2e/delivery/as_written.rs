//! A template arrives as it was written, and what is the member's own stays.

use serde_json::{Value, json};

use crate::harness::*;

fn sent_spec(fleet: &Fleet, kind: &str, ns: &str, name: &str) -> Value {
    fleet.work("member1", kind, ns, name)["spec"]["workload"]["manifests"][0]["spec"].take()
}

#[test]
fn a_pod_is_sent_without_the_hubs_defaults_and_can_be_edited() {
    let (fleet, ns) = (shared(), "unstamped");
    let tolerations = json!([{"key": "gpu", "operator": "Exists"}]);
    let fields = with(pod_template("solo"), json!({"spec": {"tolerations": tolerations}}));
    fleet.send(ns, &[object("v1", "Pod", ns, "solo", fields)], json!({}));
    fleet.until_ready(ns, "solo-pod");
    let sent = sent_spec(fleet, "Pod", ns, "solo");
    assert_eq!(
        [&sent["priority"], &sent["preemptionPolicy"], &sent["tolerations"]],
        [&Value::Null, &Value::Null, &tolerations]
    );
    let pod = at("pods", ns, "solo");
    fleet.hub.patch(&pod, json!({"metadata": {"labels": {"edit": "1"}}}));
    fleet.members[0].until(&pod, |pod| pod["metadata"]["labels"]["edit"] == "1");
}

#[test]
fn a_written_address_is_for_a_new_service_and_an_existing_one_keeps_its_own() {
    let (fleet, ns) = (shared(), "addressed");
    let member = &fleet.members[0];
    let at_address =
        |name, address: &str| with(service(ns, name), json!({"spec": {"clusterIP": address}}));
    member.apply(&[namespace(ns), at_address("old", "10.96.0.241")]);
    let dual = json!({"spec": {"ipFamilyPolicy": "PreferDualStack"}});
    let services = [with(at_address("new", "10.96.0.242"), dual), at_address("old", "10.96.0.243")];
    fleet.send(ns, &services, json!({"whenToTakeOver": "IfNoDiff", "whenImmutable": "Recreate"}));
    for (name, address) in [("new", "10.96.0.242"), ("old", "10.96.0.241")] {
        let copy = at("services", ns, name);
        fleet.until_ready(ns, &format!("{name}-service"));
        fleet.hub.patch(&copy, json!({"metadata": {"labels": {"edit": "1"}}}));
        let edited = member.until(&copy, |copy| copy["metadata"]["labels"]["edit"] == "1");
        assert_eq!(edited["spec"]["clusterIP"], address);
        fleet.until_ready(ns, &format!("{name}-service"));
    }
    let [new, old] = ["new", "old"].map(|name| sent_spec(fleet, "Service", ns, name));
    assert_eq!(new["ipFamilyPolicy"], "PreferDualStack");
    assert_eq!([&new["ipFamilies"], &old["ipFamilies"], &old["ipFamilyPolicy"]], [&Value::Null; 3]);
}

#[test]
fn secrets_that_a_member_adds_to_an_account_stay_and_those_that_the_template_drops_go() {
    let (fleet, ns) = (shared(), "puller");
    let copy = at("serviceaccounts", ns, "puller");
    let listing = |names: &[&str]| {
        let list: Value = names.iter().map(|name| json!({"name": name})).collect();
        json!({"imagePullSecrets": list, "secrets": list})
    };
    let account = [object("v1", "ServiceAccount", ns, "puller", listing(&["company", "old"]))];
    fleet.hub.apply(&[
        namespace(ns),
        account[0].clone(),
        policy(ns, with(selecting(&account), on(&BOTH))),
    ]);
    let members = &fleet.members[..2];
    let until_listed = |names: &[&str]| {
        for member in members {
            member.until(&copy, |copy| {
                ["imagePullSecrets", "secrets"]
                    .iter()
                    .all(|list| copy[list] == listing(names)[list])
            });
        }
    };
    until_listed(&["company", "old"]);
    for member in members {
        member.patch(&copy, listing(&["company", "old", "local"]));
    }
    fleet.hub.patch(&copy, listing(&["company"]));
    until_listed(&["company", "local"]);
    fleet.hub.patch(&copy, listing(&[]));
    until_listed(&["local"]);
    fleet.until_ready(ns, "puller-serviceaccount");
}
