//! The page on add-ons, followed command by command with the chart in `tests/addon`.

use std::path::Path;

use serde_json::json;
use towline_images::Image;

use crate::harness::*;

const NS: &str = "lantern";

pub(super) fn the_manual_installs_upgrades_and_removes_a_chart(fleet: &RealFleet, hub: &Cluster) {
    let follow = |heading: &str| {
        let [commands] = commands_under("add-ons.md", heading);
        run(&mut fleet.shell(hub, &commands))
    };
    let chart = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/addon/chart");
    std::os::unix::fs::symlink(chart, fleet.desk().join("lantern")).unwrap();
    let program = Path::new(TOWLINE).with_file_name("lantern");
    for member in ["member1", "member2"] {
        fleet.load(member, &[Image::of("example.com/lantern:v1", "lantern", &program)]);
    }
    let member = &fleet.members[0];
    let (operator, lamp) =
        (at("deployments", NS, NS), at("lamps.lantern.example.com", NS, "porch"));
    let webhook = at("validatingwebhookconfigurations.admissionregistration.k8s.io", "", NS);
    let api = at("apiservices.apiregistration.k8s.io", "", "v1.metrics.lantern.example.com");
    let rights = at("clusterrolebindings.rbac.authorization.k8s.io", "", NS);
    let in_kube_system = at("rolebindings.rbac.authorization.k8s.io", "kube-system", NS);
    let [of_operator, of_webhook, of_api] =
        [&operator, &webhook, &api].map(|it| member.history(it));

    follow("Install an add-on");
    let black = object(
        "lantern.example.com/v1",
        "Lamp",
        NS,
        "cellar",
        json!({"spec": {"colour": "black"}}),
    );
    let create = |cluster: &Cluster| {
        cluster.try_kubectl("create --dry-run=server --validate=false -f -", &black.to_string())
    };
    create(hub).unwrap();
    for member in &fleet.members {
        assert_has(&create(member).unwrap_err(), "a lamp cannot be black");
        assert_has(&member.kubectl("get --raw /apis/metrics.lantern.example.com/v1"), "glows");
        assert_eq!(member.get(&lamp)["status"]["observedGeneration"], 1);
        assert!(member.get(&in_kube_system).is_object());
        assert_eq!(member.kubectl("-n lantern get secrets,jobs -o name"), "secret/lantern\n");
        member.until_event(NS, "lantern-after", "Job completed");
    }
    let ready = of_operator.until(|operator| operator["status"]["readyReplicas"] == 1);
    // A member's kinds share one etcd, so their versions can be compared.
    for history in [&of_webhook, &of_api] {
        assert!(
            version_of(&history.all()[0]) > version_of(ready.last().unwrap()),
            "it came before its server"
        );
    }

    follow("Upgrade it");
    for member in &fleet.members {
        assert_eq!(member.get(&lamp)["spec"]["colour"], "green");
        assert_eq!(member.get(&operator)["status"]["observedGeneration"], 2);
    }

    // The Lamp's finalizer needs the operator and its rights, and its deletion passes the webhook.
    follow("Remove it");
    for member in &fleet.members {
        for object in [&lamp, &operator, &webhook, &api, &rights, &in_kube_system] {
            assert!(member.get(object).is_null(), "{object:?}");
        }
    }

    // The shop's image is not on these nodes.
    let cart = busybox_image("example.com/cart:v1");
    for member in ["member1", "member2"] {
        fleet.load(member, std::slice::from_ref(&cart));
    }
    follow("Use a GitOps tool");
    follow("What the hub cannot hold");
    let door = [service("shop", "door")];
    hub.apply(&[policy("shop", selecting(&door))]);
    member.until(&at("services", "shop", "door"), |door| {
        door["spec"]["ports"][0]["nodePort"] == 30080
    });

    let [grant] = commands_under("security.md", "Give rights on the hub");
    run(&mut fleet.shell(hub, &grant));
    eventually(|| hub.try_kubectl("-n shop get deployments --as=jo --as-group=shop-team", ""));
}
