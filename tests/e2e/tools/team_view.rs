//! What the commands and the console tell a user who has only a ready-made role in one namespace.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::*;

const OWN: &str = "florist";
/// Every name and value of the other namespace has this word in it.
const OTHER: &str = "vault";
const PASSWORD: &str = "hunter";
/// The password's start, in base64.
const ENCODED: &str = "aHVudGVy";
const RBAC: &str = "rbac.authorization.k8s.io/v1";

struct User<'a> {
    fleet: &'a Fleet,
    api: Cluster,
}

impl<'a> User<'a> {
    fn with_role(fleet: &'a Fleet, role: &str) -> Self {
        let name = format!("{OWN}-{role}");
        let grant = json!({"roleRef": {"kind": "ClusterRole", "name": format!("towline-{role}")}, "subjects": [{"kind": "User", "name": name}]});
        fleet.hub.apply(&[hub_only(object(RBAC, "RoleBinding", OWN, &name, grant))]);
        let api = Cluster::at(&fleet.sandbox, fleet.hub.as_user(&name));
        api.until_answered(&view(OWN, "works"), 200, "items");
        Self { fleet, api }
    }

    /// Whether the command succeeded, and all that it printed.
    #[track_caller]
    fn try_run(&self, line: &str) -> (bool, String) {
        let line = format!("{line} -n {OWN} --kubeconfig {}", self.api.kubeconfig.display());
        let output = self.fleet.towline(&Vec::from_iter(line.split(' ')));
        let said = text(&output);
        assert!(!said.contains(OTHER), "{line}: {said}");
        (output.status.success(), said)
    }

    #[track_caller]
    fn run(&self, line: &str) -> String {
        let (has_succeeded, said) = self.try_run(line);
        assert!(has_succeeded, "{line}: {said}");
        said
    }

    /// Returns the answer, once it is the administrator's. It must come with no warning.
    #[track_caller]
    fn same_as_administrator(&self, line: &str) -> Value {
        let line = format!("{line} -o json");
        eventually(|| {
            let own = self.try_run(&line).1;
            let own = serde_json::from_str(&own).map(comparable).map_err(|_| own)?;
            let whole = self.fleet.towline(&Vec::from_iter(format!("{line} -n {OWN}").split(' ')));
            let whole = comparable(serde_json::from_slice(&whole.stdout).unwrap());
            if own == whole { Ok(own) } else { Err(format!("{line}:\n{own}\nand not\n{whole}")) }
        })
    }
}

/// Without what the administrator alone is told: other namespaces' policies, orphans and parts of a release.
fn comparable(mut answer: Value) -> Value {
    let mut retain = |pointer, keep: fn(&Value) -> bool| {
        if let Some(list) = answer.pointer_mut(pointer).and_then(Value::as_array_mut) {
            list.retain(keep);
        }
    };
    retain("/policies", |policy| policy["selects"] == true);
    retain("/release/latest/changes", |change| change["namespace"] == OWN);
    if answer.get("placements").is_some() {
        let clusters = answer["clusters"].as_array_mut().unwrap();
        clusters.iter_mut().for_each(|cluster| cluster["orphans"] = 0.into());
        clusters.sort_by_key(|cluster| cluster["name"].to_string());
    }
    answer
}

fn view(namespace: &str, resource: &str) -> String {
    format!(
        "/apis/access.towline.dev/v1alpha1/namespaces/{namespace}/views?fieldSelector=resource={resource}"
    )
}

fn in_cart(object: Value) -> Value {
    with(object, json!({"metadata": {"labels": {"app": "cart"}}}))
}

fn cluster_override(name: &str, selectors: Value, label: &str) -> Value {
    let overriders = json!({"labelsOverrider": [{"operator": "add", "value": {name: label}}]});
    let spec =
        json!({"resourceSelectors": selectors, "overrideRules": [{"overriders": overriders}]});
    object("policy.karmada.io/v1alpha1", "ClusterOverridePolicy", "", name, json!({"spec": spec}))
}

fn stock(fleet: &Fleet) {
    let selector =
        |api_version, kind, ns| json!({"apiVersion": api_version, "kind": kind, "namespace": ns});
    let services = json!([selector("v1", "Service", OWN), selector("v1", "Service", OTHER)]);
    let every_kind = json!([selector("*", "*", OWN), selector("*", "*", OTHER)]);
    let by_label = json!([{"apiVersion": "*", "kind": "*", "labelSelector": {"matchLabels": {"app": "cart"}}}]);
    let staged = with(
        on(&BOTH),
        json!({"towline": {"rollout": {"stages": [{"name": "canary", "clusters": {"clusterNames": ["member1"]}}]}}}),
    );
    let keeping = json!({"resourceSelectors": by_label, "towline": {"applyStrategy": {"whenToApply": "IfNotDrifted"}}});
    let limit = json!({"namespaces": [OWN, OTHER], "clusters": {"clusterNames": BOTH}});
    let released = [secret(OWN, "login", "hunter1"), config_map(OWN, "prices")];
    fleet.hub.apply(&[
        namespace(OWN),
        namespace(OTHER),
        cluster_override("both-teams", every_kind, "one"),
        cluster_override("vault-only", json!([selector("*", "*", OTHER)]), "vault-value"),
        cluster_policy("both-teams", with(staged.clone(), json!({"resourceSelectors": services}))),
        object("towline.dev/v1alpha1", "PlacementLimit", "", "both-teams", json!({"spec": limit})),
        policy(OWN, keeping),
        named("staged", policy(OWN, with(staged, selecting(&released)))),
    ]);
    // More than the commands read one by one.
    let pages = (0..20).map(|number| in_cart(config_map(OWN, &format!("page{number}"))));
    let others =
        [in_cart(deployment(OWN, "cart", 1)), service(OWN, "web"), service(OTHER, "vault-door")];
    fleet.hub.apply(&Vec::from_iter(pages.chain(released).chain(others)));
}

fn the_teams_answers_are_the_administrators(team: &User) {
    for target in ["pp/all", "pp/staged", "svc/web"] {
        let said = team.run(&format!("wait {target} --timeout=90s"));
        assert!(!said.contains("warning"), "{said}");
    }
    for object in ["deploy/cart", "secret/login", "pp/all", "pp/staged", "ns/florist"] {
        assert_eq!(team.same_as_administrator(&format!("explain {object}"))["unseen"], json!([]));
    }
    assert_has(&team.run("explain deploy/cart"), "PlacementLimit both-teams");
    let web = team.same_as_administrator("explain svc/web");
    assert_eq!(web["overrides"][0]["policy"], "ClusterOverridePolicy both-teams");
    assert_eq!(web["release"]["latest"]["changes"][0]["name"], "web");
    assert_eq!(team.same_as_administrator("status")["clusters"].as_array().unwrap().len(), 3);
    assert_has(
        &team.run("explain cluster/member1"),
        "It holds 24 templates of the namespace florist",
    );
    assert_has(&team.try_run("diff --cluster typo").1, "the hub has no cluster typo");

    let (member, page) = (&team.fleet.members[0], at("configmaps", OWN, "page0"));
    member.patch(&page, colour("blue"));
    team.fleet.hub.until(&binding(OWN, "page0-configmap"), reason_is("Ready", "Drifted"));
    assert_eq!(team.same_as_administrator("diff")["groups"][0]["patch"][0]["path"], "/data/colour");
    member.patch(&page, colour("red"));
}

fn a_preview_needs_no_other_right(team: &User) {
    let file = team.fleet.sandbox.dir().join("team-preview.json");
    let line = format!("preview -f {}", file.display());
    let edits =
        [in_cart(deployment(OWN, "cart", 3)), secret(OWN, "login", "hunter9"), service(OWN, "api")];
    std::fs::write(&file, list_of(&edits)).unwrap();
    let preview = team.same_as_administrator(&line);
    assert_eq!(
        (preview["templates"].as_array().unwrap().len(), &preview["warnings"]),
        (3, &json!([])),
        "{preview}"
    );
    assert_eq!(preview["releases"].as_array().unwrap().len(), 2, "{preview}");
    std::fs::write(
        &file,
        list_of(&[in_cart(deployment(OWN, "cart", 1)), config_map(OWN, "prices")]),
    )
    .unwrap();
    assert_has(&team.run(&line), "Nothing would change on any cluster.");
    std::fs::write(&file, list_of(&[cluster_policy("mine", selecting(&edits))])).unwrap();
    assert_has(
        &team.try_run(&line).1,
        "mine is in no namespace, so its preview needs the right to list works",
    );
}

fn releases_show_secrets_only_to_their_readers(team: &User) {
    team.api.apply(&[
        secret(OWN, "login", "hunter2"),
        with(config_map(OWN, "prices"), colour("green")),
    ]);
    assert!(!team.run("rollout status pp/staged --timeout=90s").contains("warning"));
    team.same_as_administrator("rollout history pp/staged");
    assert_eq!(
        team.same_as_administrator("rollout diff pp/staged")["templates"][1]["changes"][0]["path"],
        "/data/password"
    );
    assert_has(&team.run("rollout pause pp/staged"), "is paused");
    assert_has(&team.run("rollout resume pp/staged"), "is resumed");

    let approver = User::with_role(team.fleet, "release-approver");
    let diff = approver.run("rollout diff pp/staged");
    assert_has(&diff, "/data/colour: red → green");
    assert_has(
        &diff,
        "Secret florist/login is changed\n  You may not read secrets, so its content is not shown.",
    );
    assert_has(&approver.run("explain secret/login"), "You may not read secrets, so");

    let work = team.fleet.work("member1", "Secret", OWN, "login");
    let by_name = format!("works,metadata.name={}", work["metadata"]["name"].as_str().unwrap());
    for resource in ["works", &by_name] {
        assert_has(&team.api.ask(&view(OWN, resource)).1, ENCODED);
        let (status, shown) = approver.api.ask(&view(OWN, resource));
        assert!(status == 200 && !shown.contains(ENCODED) && !shown.contains(PASSWORD), "{shown}");
    }
}

fn the_view_has_nothing_of_another_namespace(team: &User) {
    let hub = &team.fleet.hub;
    let work = team.fleet.work("member1", "Service", OTHER, "vault-door");
    let content =
        hub.get(&binding(OTHER, "vault-door-service"))["spec"]["towline"]["history"]["current"]
            .take();
    let ids = content["overrides"].as_array().unwrap().iter().chain([&content["template"]]);
    let manifests =
        ids.map(|id| format!("manifests,metadata.name=towline-manifest-{}", id.as_str().unwrap()));
    let is_shown = |resource: &str| {
        let (status, shown) = team.api.ask(&view(OWN, resource));
        assert!(status == 200 && !shown.contains(OTHER), "{resource}: {shown}");
        serde_json::from_str::<Value>(&shown).unwrap()["items"] != json!([])
    };
    // The first is the override that both namespaces have.
    assert_eq!(Vec::from_iter(manifests.map(|manifest| is_shown(&manifest))), [true, false, false]);
    assert!(!is_shown("manifests,metadata.name=towline-ca"));
    assert!(!is_shown(&format!(
        "works,metadata.name={}",
        work["metadata"]["name"].as_str().unwrap()
    )));
    for resource in [
        "works",
        "clusters",
        "clusterpropagationpolicies",
        "clusteroverridepolicies",
        "clusterreleases",
        "placementlimits",
        "namespaces",
    ] {
        assert!(is_shown(resource), "{resource}");
    }
    assert_eq!(team.api.ask(&view(OTHER, "works")).0, 403);
}

fn the_console_follows_the_clusters(team: &User) {
    let console = Console::start(&team.api.kubeconfig, &["-n", OWN]);
    let (host, token) = console.address.trim_start_matches("http://").split_once('/').unwrap();
    let get = |endpoint: &str| {
        let mut curl = Command::new("curl");
        let answer = run(curl
            .args(["-sS", "--fail-with-body", "--noproxy", "*"])
            .arg(format!("http://{host}/{token}api/{endpoint}")));
        assert!(!answer.contains(OTHER), "{answer}");
        serde_json::from_str::<Value>(&answer).unwrap()
    };
    let until_region = |region: &str| {
        team.fleet.hub.patch(&at("clusters", "", "member3"), json!({"spec": {"region": region}}));
        eventually(|| {
            let fleet = get("fleet");
            let is_live = fleet["sources"]["clusters"]["state"] == "Live"
                && fleet["sources"]["hubUnseen"] == false;
            let shown = fleet["clusters"]["member3"]["region"].as_str().unwrap_or_default();
            if is_live && shown == region { Ok(()) } else { Err(fleet.to_string()) }
        })
    };
    until_region("north");
    let watch = Running::start(team.api.towline(&format!("status -n {OWN} --watch -o json")));
    watch.until_logged("north");
    // The first change may come with the watch's list. The second is an event.
    for region in ["south", "west-coast"] {
        until_region(region);
        let printed = watch.until_logged(region);
        assert!(!printed.contains("warning") && !printed.contains(OTHER), "{printed}");
    }
    until_region("");
    let workload = get(&format!("workload?group=apps&kind=Deployment&namespace={OWN}&name=cart"));
    assert_eq!(
        comparable(workload["explanation"].clone()),
        team.same_as_administrator("explain deploy/cart")
    );
    assert_eq!(get("cluster?name=member1")["explanation"]["name"], "member1");
    assert_eq!(get(&format!("releases?namespace={OWN}&name=staged"))["gatesUnknown"], false);
}

/// A cluster-wide override has changed, and only the view could tell.
fn a_stopped_hub_gives_no_ready(fleet: &Exclusive, team: &User) {
    fleet.stop("hub");
    let label = "/spec/overrideRules/0/overriders/labelsOverrider/0/value/both-teams";
    fleet.hub.patch(
        &at("clusteroverridepolicies", "", "both-teams"),
        json!([{"op": "replace", "path": label, "value": "two"}]),
    );
    let unavailable = "the hub's view of the namespace florist is unavailable";
    for (line, succeeds) in
        [("wait deploy/cart --timeout=0s", false), ("explain deploy/cart", true), ("status", true)]
    {
        let (has_succeeded, said) = team.try_run(line);
        assert!(has_succeeded == succeeds && said.contains(unavailable), "{line}: {said}");
    }
    fleet.start("hub");
    team.run("wait deploy/cart --timeout=90s");
    let copy = fleet.members[0].get(&at("deployments", OWN, "cart"));
    assert_eq!(copy["metadata"]["labels"]["both-teams"], "two");
}

#[test]
fn a_team_sees_all_of_its_namespace_and_nothing_of_another() {
    // The shared fleet's short progress deadline would fail a release on a busy machine.
    let fleet = exclusive();
    stock(&fleet);
    let team = User::with_role(&fleet, "team");
    the_teams_answers_are_the_administrators(&team);
    a_preview_needs_no_other_right(&team);
    releases_show_secrets_only_to_their_readers(&team);
    the_view_has_nothing_of_another_namespace(&team);
    the_console_follows_the_clusters(&team);
    fleet.hub.kubectl(&format!("-n {OWN} delete configmaps -l app=cart --wait=false"));
    a_stopped_hub_gives_no_ready(&fleet, &team);
}
