//! Unchanged kubectl through the hub, against pods that really run. The tests in `install` and `pods` call these.

use std::process::{Command, Stdio};

use serde_json::json;

use crate::harness::*;

/// From now on nothing on member1's node, which hosts the hub, can connect to member2's node, pods or API server.
pub(super) fn wall_off_member2(fleet: &RealFleet) {
    let api_port =
        fleet.members[1].list("endpoints", "default")[0]["subsets"][0]["ports"][0]["port"].clone();
    let on_hubs_node = |script: &str| {
        let kubelet = fleet
            .node_processes()
            .into_iter()
            .find(|process| process.command.contains("--hostname-override member1-node"));
        let mut nsenter = Command::new("nsenter");
        nsenter.arg(format!("--target={}", kubelet.unwrap().pid));
        nsenter
            .args(["--user", "--net", "sh", "-c", script])
            .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
        nsenter
    };
    let probes = [format!("10.250.0.254:{api_port}"), "10.250.0.2:10250".into()]
        .map(|address| format!("curl --silent --insecure --max-time 20 https://{address}/healthz"));
    probes.iter().for_each(|probe| drop(run(&mut on_hubs_node(probe))));
    let rules = format!(
        "ct state new ip daddr {{ 10.250.0.2, 10.251.2.0/24 }} reject; ct state new ip daddr 10.250.0.254 tcp dport {api_port} reject;"
    );
    let chains = ["output", "forward"]
        .map(|hook| format!("chain {hook} {{ type filter hook {hook} priority 0; {rules} }};"));
    run(&mut on_hubs_node(&format!("echo 'table ip wall {{ {} }}' | nft -f -", chains.concat())));
    probes.iter().for_each(|probe| drop(run_failing(&mut on_hubs_node(probe))));
}

/// The hub's administrator looks, asks for `edit`, and then uses it.
pub(super) fn every_command_works(fleet: &RealFleet, hub: &Cluster, cluster: &str, ns: &str) {
    let talk = "echo started; while true; do cat /tmp/note 2>/dev/null && rm /tmp/note; sleep 0.2; done & exec httpd -f -p 8080 -h /tmp";
    let container = json!({"image": BUSYBOX, "command": ["sh", "-c", talk], "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}]});
    let pod =
        json!({"volumes": [{"name": "tmp", "emptyDir": {}}], "terminationGracePeriodSeconds": 1});
    let talker = with(deployment(ns, "talker", 1), json!({"spec": {"template": {"spec": pod}}}));
    let objects = [with_container(talker, container)];
    hub.apply(&[
        namespace(ns),
        objects[0].clone(),
        policy(ns, with(selecting(&objects), on(&[cluster]))),
    ]);

    let pod = eventually(|| {
        let pods = hub.until_through(cluster, None).list("pods", ns);
        let running = pods.iter().find(|pod| pod["status"]["phase"] == "Running");
        running
            .map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned())
            .ok_or(json!(pods).to_string())
    });
    let folder = fleet.desk().join(ns);
    std::fs::create_dir(&folder).unwrap();
    let on_hub = |script: &str| fleet.shell(hub, &format!("cd {ns}; {script}"));
    let kubectl = |line: &str| format!("kubectl --kubeconfig member.kubeconfig {line}");
    let start = |script: String| Running::start(on_hub(&format!("exec {script}")));
    run(&mut on_hub(&format!("towline kubeconfig {cluster} -n {ns} > member.kubeconfig")));

    assert_has(&run(&mut on_hub(&kubectl(&format!("describe pod {pod}")))), "Started container");
    let watching = start(kubectl("get configmaps --watch"));
    let following = start(kubectl(&format!("logs -f {pod}")));
    let across = start(format!("towline logs deployment/talker -n {ns} -f"));
    watching.until_logged("kube-root-ca.crt");
    following.until_logged("started");
    assert_has(&run_failing(&mut on_hub(&kubectl(&format!("exec {pod} -- sleep 0")))), "Forbidden");

    run(&mut on_hub(&format!(
        "towline access request {cluster} -n {ns} --role edit --reason test --name mend; towline approve mend -n {ns}"
    )));
    eventually(|| run_with_input(&mut on_hub(&kubectl("create configmap later")), ""));
    watching.until_logged("later");
    for websockets in ["true", "false"] {
        let with_protocol = |line: &str| {
            format!(
                "env KUBECTL_REMOTE_COMMAND_WEBSOCKETS={websockets} KUBECTL_PORT_FORWARD_WEBSOCKETS={websockets} {}",
                kubectl(line)
            )
        };
        let note = format!("noted-{websockets}");
        let exec = with_protocol(&format!(
            "exec -i {pod} -- sh -c 'cat > /tmp/new; mv /tmp/new /tmp/note; echo done; exit 7'"
        ));
        let said = run_with_input(&mut on_hub(&exec), &format!("{note}\n")).unwrap_err();
        assert_has(&said, "done\ncommand terminated with exit code 7");
        following.until_logged(&note);
        let log = across.until_logged(&note);
        let line = log.lines().find(|line| line.ends_with(&note)).unwrap();
        assert!(line.contains(cluster) && line.contains(&pod), "{line}");

        // Larger than every window and buffer on its way.
        run(&mut on_hub(&format!(
            "head -c 5000000 /dev/urandom > sent; {}; {}; cmp sent back",
            with_protocol(&format!("cp sent {pod}:/tmp/file")),
            with_protocol(&format!("cp {pod}:/tmp/file back")),
        )));
        let forward = start(with_protocol(&format!("port-forward {pod} :8080")));
        let said = forward.until_logged(" -> 8080");
        let address = said.split(' ').find(|word| word.starts_with("127.0.0.1:")).unwrap();
        run(&mut on_hub(&format!(
            "curl --silent --noproxy '*' http://{address}/file | cmp sent -"
        )));
    }

    // A shell ends with its AccessRequest.
    let shell = Running::start(on_hub(&format!(
        "{} || true; echo the shell ended",
        kubectl(&format!("exec {pod} -- sh -c 'echo inside; sleep inf'"))
    )));
    assert!(!shell.until_logged("inside").contains("the shell ended"));
    hub.delete(&at("accessrequests", ns, "mend"));
    shell.until_logged("the shell ended");
}

/// Call it after `every_command_works`. The streams stop in the pod, and hold up neither another request nor a Work.
pub(super) fn stalled_readers_hold_up_nothing(
    fleet: &RealFleet,
    hub: &Cluster,
    cluster: &str,
    ns: &str,
) {
    let ask = format!(
        "towline access request {cluster} -n {ns} --role edit --reason test --name flood; towline approve flood -n {ns}"
    );
    run(&mut fleet.shell(hub, &ask));
    let member = hub.until_through(cluster, None);
    let exec = |script: &str| {
        fleet
            .shell(&member, &format!("exec kubectl -n {ns} exec deploy/talker -- sh -c '{script}'"))
    };
    eventually(|| run_with_input(&mut exec("sleep 0"), ""));

    let flood = "while head -c 1000000 /dev/urandom; do echo -n . >> /tmp/sent; done";
    let floods = [(); 5].map(|()| exec(flood).stdout(Stdio::piped()).spawn().unwrap());
    let has_stopped = "before=$(cat /tmp/sent) && sleep 2 && test $before = $(cat /tmp/sent)";
    patiently(|| run_with_input(&mut exec(has_stopped), ""));

    let talker = at("deployments", ns, "talker");
    hub.patch(&talker, json!({"metadata": {"labels": {"passed": "yes"}}}));
    member.until(&talker, |copy| copy["metadata"]["labels"]["passed"] == "yes");
    hub.until(&binding(ns, "talker-deployment"), is_ready);
    for mut flood in floods {
        assert!(flood.try_wait().unwrap().is_none(), "a stalled stream has ended");
        flood.kill().unwrap();
        flood.wait().unwrap();
    }
}
