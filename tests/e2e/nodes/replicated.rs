//! A hub with a replicated etcd and two API servers, installed as Argo CD would on OpenShift, and an agent whose node is lost.
//!
//! One cluster of two nodes plays both the host and the member.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::{Value, json};

use crate::harness::*;

const NS: &str = "towline";
/// Neither the images' own user, nor one that has a name.
const ASSIGNED_ID: u32 = 54321;

#[test]
fn a_replicated_hub_under_assigned_ids_outlives_its_pods_and_the_agents_node() {
    let fleet = with_real_nodes("replicated hub", 1, 2).without_towline();
    let cluster = &fleet.members[0];
    let control_plane = fleet.control_plane_images();
    fleet.load("member1", &control_plane);
    fleet.load("member1", &towline_images());
    fleet.load("member1", &[busybox_image(BUSYBOX)]);

    cluster.kubectl("cordon member1-node2");
    let [make_secrets] = commands_under("install.md", "Install with Argo CD or Flux");
    run(&mut fleet.shell(cluster, &make_secrets));
    let endpoints = start_etcd(cluster, &control_plane[0].name);
    let values = json!({"advertise": GATEWAY, "replicas": 1, "apiServer": {"dedicated": {
        "replicas": 2,
        "externalEtcd": {"endpoints": endpoints, "tlsSecret": "etcd"},
        "credentialsSecret": "towline-apiserver",
        "encryptionSecret": "towline-encryption",
    }}});
    std::fs::write(fleet.desk().join("values.json"), values.to_string()).unwrap();
    let render = "helm template towline deploy/charts/towline-hub -n towline -f values.json --api-versions security.openshift.io/v1";
    apply_with_assigned_ids(cluster, &run(&mut fleet.shell(cluster, render)));
    fleet.balance_load(NS);
    let [_, get_kubeconfig, forward] = commands_under("install.md", "1. Install the hub");
    run(&mut fleet.shell(cluster, &get_kubeconfig));
    let forwarded = fleet.forward(cluster, &forward);

    // Only the agent runs on the second node.
    cluster.kubectl("uncordon member1-node2");
    cluster.kubectl("cordon member1-node");
    let token = forwarded.hub.token(&[]);
    let join = format!(
        "towline join --dry-run --openshift --hub {GATEWAY} --cluster east --token {token}"
    );
    apply_with_assigned_ids(cluster, &run(&mut fleet.shell(cluster, &join)));
    forwarded.hub.until(&at("clusters", "", "east"), is_ready);
    cluster.kubectl("uncordon member1-node");
    cluster.kubectl("cordon member1-node2");
    place_web_server(&forwarded.hub, "shop", json!({}));
    let undisturbed = lives(cluster, "shop");

    // While Kubernetes waits for the lost node, the hub loses a member of etcd, and each API server in turn.
    fleet.sandbox.kill("member1-node2-kubelet").unwrap();
    cluster.kubectl("-n towline scale statefulset etcd --replicas=2");
    cluster.kubectl("-n towline rollout restart deployment/towline-apiserver");
    cluster.kubectl("-n towline rollout status deployment/towline-apiserver --timeout=4m");
    eventually(|| match cluster.list("pods", NS).len() {
        6 => Ok(()),
        count => Err(format!(
            "there are {count} pods, not two of etcd, two API servers, a hub and a warden"
        )),
    });
    let forwarded = fleet.forward(cluster, &forward);
    pass_a_change(&forwarded.hub, cluster, "shop", "a node was lost");

    // The old agent's pod can never end, and an upgrade does not wait for it.
    cluster.kubectl("-n towline-system rollout restart deployment/towline-agent");
    cluster.kubectl("-n towline-system rollout status deployment/towline-agent --timeout=2m");
    pass_a_change(&forwarded.hub, cluster, "shop", "the agent was upgraded");
    assert_eq!(lives(cluster, "shop"), undisturbed);
    until_web_server_answers(cluster, "shop");
}

/// OpenShift refuses a pod that names its own ids, and gives the others some.
fn apply_with_assigned_ids(cluster: &Cluster, rendered: &str) {
    let mut objects: Vec<Value> = serde_saphyr::from_multiple(rendered).unwrap();
    for object in &mut objects {
        let Some(context) = object.pointer_mut("/spec/template/spec/securityContext") else {
            continue;
        };
        for (field, id) in [("runAsUser", ASSIGNED_ID), ("runAsGroup", 0), ("fsGroup", ASSIGNED_ID)]
        {
            assert!(context[field].is_null(), "{context}");
            context[field] = id.into();
        }
    }
    cluster.apply(&objects);
}

/// Three members, which serve only clients with a certificate. Returns their endpoints.
fn start_etcd(cluster: &Cluster, image: &str) -> [String; 3] {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(rcgen::DnType::CommonName, "etcd CA");
    let ca = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let params = CertificateParams::new(["*.etcd.towline.svc".into()]).unwrap();
    let files = json!({"ca.crt": ca.pem(), "tls.crt": params.signed_by(&key, &ca).unwrap().pem(), "tls.key": key.serialize_pem()});

    let peers = [0, 1, 2].map(|n| format!("etcd-{n}=http://etcd-{n}.etcd.towline.svc:2380"));
    let container = json!({
        "image": image,
        "env": [{"name": "NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        "args": [
            "--name=$(NAME)", "--data-dir=/data/etcd",
            "--listen-peer-urls=http://0.0.0.0:2380", "--initial-advertise-peer-urls=http://$(NAME).etcd.towline.svc:2380",
            "--listen-client-urls=https://0.0.0.0:2379", "--advertise-client-urls=https://$(NAME).etcd.towline.svc:2379",
            format!("--initial-cluster={}", peers.join(",")),
            "--client-cert-auth", "--trusted-ca-file=/tls/ca.crt", "--cert-file=/tls/tls.crt", "--key-file=/tls/tls.key",
            // Two busy cores would otherwise cause elections.
            "--election-timeout=5000", "--heartbeat-interval=500",
        ],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}, {"name": "tls", "mountPath": "/tls"}],
    });
    let volumes = json!([{"name": "data", "emptyDir": {}}, {"name": "tls", "secret": {"secretName": "etcd"}}]);
    let more = json!({"kind": "StatefulSet", "spec": {"serviceName": "etcd", "podManagementPolicy": "Parallel", "template": {"spec": {"volumes": volumes}}}});
    let headless = json!({"spec": {"clusterIP": "None", "publishNotReadyAddresses": true, "selector": {"app": "etcd"}}});
    cluster.apply(&[
        object("v1", "Secret", NS, "etcd", json!({"stringData": files})),
        with(service(NS, "etcd"), headless),
        with_container(with(deployment(NS, "etcd", 3), more), container),
    ]);
    cluster.kubectl("-n towline rollout status statefulset/etcd --timeout=4m");
    [0, 1, 2].map(|n| format!("https://etcd-{n}.etcd.towline.svc:2379"))
}
