//! Works out the processes of a fleet, and the command line of each.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Context;

use super::programs::NodePrograms;
use super::shape::{Programs, Shape};
use super::{credentials, hub_settings, ports};
use crate::kubelet;
use crate::layout::{MACHINE, NETWORK, Node};
use crate::nodes::files::{self, Common, EGRESS, Own};
use crate::nodes::run::RELAYING;
use crate::process::{Process, Readiness};
use crate::record::{FORMAT, Record};

/// Without the node lifecycle controller, which would need heartbeats from the stand-in kubelet.
const STAND_IN_CONTROLLERS: &str = "namespace,garbagecollector,serviceaccount,serviceaccount-token,\
    deployment,replicaset,replicationcontroller,statefulset,daemonset,job,cronjob,\
    ttl-after-finished,podgc,disruption,resourcequota,clusterrole-aggregation,endpoint,endpointslice,\
    persistentvolume-binder,pvc-protection,pv-protection,root-ca-cert-publisher,horizontalpodautoscaling";

/// In MiB. Nothing enforces them here, but Go is told of them as it is in the chart.
const CHARTS_MEMORY_LIMITS: [(&str, u32); 3] =
    [("hub-apiserver", 4096), ("hub-controllers", 1024), ("hub-etcd", 2048)];

pub(crate) const MONITOR_FLAG: &str = "--metrics-listen=";
pub(crate) const ACCESS_VARIABLE: &str = "TOWLINE_ACCESS_LISTEN";

/// Also writes the certificates and kubeconfigs that the processes need.
pub(crate) fn build(dir: &Path, shape: &Shape, programs: &Programs) -> anyhow::Result<Record> {
    let ca = credentials::write_certificates(dir).context("writing the sandbox's credentials")?;
    let path = dir.to_str().context("the folder's name is not UTF-8")?;
    let (processes, ports_for_nodes) = Default::default();
    let mut fleet = Builder { dir: path, shape, programs, ca, processes, ports_for_nodes };

    let etcd = fleet.etcd("hub-etcd")?;
    fleet.hub_control_plane(&etcd)?;
    let mut gateways = vec![fleet.hub("hub")?];
    for number in 2..=shape.hubs {
        gateways.push(fleet.hub(&format!("hub{number}"))?);
    }
    let gateway = gateways.join(",");

    let etcd = fleet.etcd("members-etcd")?;
    for member in shape.member_names() {
        fleet.member_control_plane(&member, &etcd)?;
        match programs.for_nodes {
            Some(_) => fleet.scheduler(&member)?,
            None => fleet.stand_in_kubelet(&member),
        }
        fleet.agent(&member, &gateways)?;
        // There is no load balancer, so each member tries another replica first.
        gateways.rotate_left(1);
    }
    let nodes = shape.nodes();
    if let Some(for_nodes) = &programs.for_nodes {
        fleet.real_nodes(&nodes, for_nodes)?;
    }
    let (kubectl, processes) = (programs.usual.program("kubectl")?.into(), fleet.processes);
    Ok(Record { dir: dir.into(), format: FORMAT, kubectl, gateway, processes, nodes })
}

fn free_address() -> anyhow::Result<String> {
    Ok(format!("127.0.0.1:{}", ports::next_free()?))
}

struct Builder<'a> {
    dir: &'a str,
    shape: &'a Shape,
    programs: &'a Programs,
    ca: String,
    processes: Vec<Process>,
    /// Those of the hub's gateways and the members' API servers.
    ports_for_nodes: Vec<u16>,
}

impl Builder<'_> {
    fn add(
        &mut self,
        name: &str,
        program: &Path,
        args: Vec<String>,
        readiness: Readiness,
    ) -> &mut Process {
        let program = program.into();
        // Readiness is read from the logs, so they must not depend on the caller's RUST_LOG.
        let env = BTreeMap::from([("RUST_LOG".into(), "info,towline=debug".into())]);
        self.processes.push_mut(Process { name: name.into(), program, args, env, readiness })
    }

    fn set_env(&mut self, name: &str, env: BTreeMap<String, String>) {
        if let Some(process) = self.processes.iter_mut().find(|process| process.name == name) {
            process.env.extend(env);
        }
    }

    fn kubeconfig_flag(&self, cluster: &str, user: &str) -> String {
        let path = credentials::kubeconfig(self.dir.as_ref(), cluster, user);
        format!("--kubeconfig={}", path.display())
    }

    /// Returns the address of its gateway.
    fn hub(&mut self, name: &str) -> anyhow::Result<String> {
        let port = ports::next_free()?;
        self.ports_for_nodes.push(port);
        let gateway = format!("127.0.0.1:{port}");
        let mut args = vec![
            "hub".into(),
            format!("--listen={gateway}"),
            format!("--replica-name={name}"),
            format!("{MONITOR_FLAG}{}", free_address()?),
            self.kubeconfig_flag("hub", "towline"),
        ];
        args.extend(self.shape.hub_args.clone());
        let hub = self.add(name, &self.shape.towline, args, Readiness::Listens(gateway.clone()));
        // As a variable, which the program of an earlier release ignores.
        hub.env.insert(ACCESS_VARIABLE.into(), free_address()?);
        Ok(gateway)
    }

    fn scheduler(&mut self, member: &str) -> anyhow::Result<()> {
        let kubeconfig = self.kubeconfig_flag(member, "controllers");
        let args = vec![kubeconfig, "--secure-port=0".into(), "--leader-elect=false".into()];
        let program = self.programs.of(member).program("kube-scheduler")?;
        let readiness = Readiness::Logs("Starting Kubernetes Scheduler".into());
        self.add(&format!("{member}-scheduler"), program, args, readiness);
        Ok(())
    }

    /// Their network, and a process for each.
    fn real_nodes(&mut self, nodes: &[Node], programs: &NodePrograms) -> anyhow::Result<()> {
        let (dir, towline) = (Path::new(self.dir), &self.shape.towline);
        let NodePrograms { busybox, coredns, network_plugins } = programs;
        files::write_common(dir, &Common { towline, coredns, busybox, ca: &self.ca }, nodes)?;
        let mut args = vec!["sandbox".into(), "network".into()];
        args.extend(self.ports_for_nodes.iter().map(u16::to_string));
        self.add(NETWORK, towline, args, Readiness::Logs(RELAYING.into()));

        for node in nodes {
            let kubernetes = self.programs.of(&node.member);
            let own = Own {
                kubelet: kubernetes.program("kubelet")?,
                kube_proxy: kubernetes.program("kube-proxy")?,
                network_plugins,
                kubeconfig: &credentials::node_kubeconfig(dir, &node.member)?,
            };
            files::write_node(dir, node, &own)?;
            let args = vec!["sandbox".into(), "node".into(), node.name.clone()];
            let readiness =
                Readiness::Node { member: node.member.clone(), name: node.name.clone() };
            self.add(&node.process, towline, args, readiness);
        }
        Ok(())
    }

    fn stand_in_kubelet(&mut self, member: &str) {
        let node = format!("--node={member}-node");
        let kubeconfig = self.kubeconfig_flag(member, "kubelet");
        let args = vec!["sandbox".into(), "kubelet".into(), node, kubeconfig];
        let readiness = Readiness::Logs(kubelet::RUNNING.into());
        self.add(&format!("{member}-kubelet"), &self.shape.towline, args, readiness);
    }

    fn agent(&mut self, member: &str, gateways: &[String]) -> anyhow::Result<()> {
        let mut args = vec![
            format!("--hub={}", gateways.join(",")),
            format!("--cluster={member}"),
            format!("{MONITOR_FLAG}{}", free_address()?),
            self.kubeconfig_flag(member, "towline"),
        ];
        args.extend(self.shape.agent_args.clone());
        let readiness = Readiness::Joined(member.into());
        let stands_in = self.programs.for_nodes.is_none();
        if self.shape.agent.is_none() {
            args.insert(0, "agent".into());
        }
        let program = self.shape.agent.as_ref().unwrap_or(&self.shape.towline);
        let agent = self.add(&format!("{member}-agent"), program, args, readiness);
        if stands_in {
            // The stand-in's pods never crash.
            agent.env.insert("TOWLINE_SETTLE_TIME".into(), "0s".into());
        }
        Ok(())
    }

    /// Returns the URL for its clients.
    fn etcd(&mut self, name: &str) -> anyhow::Result<String> {
        let address = free_address()?;
        let peer = format!("http://{}", free_address()?);
        let args = vec![
            format!("--data-dir={}/data/{name}", self.dir),
            format!("--listen-client-urls=http://{address}"),
            format!("--advertise-client-urls=http://{address}"),
            format!("--listen-peer-urls={peer}"),
            format!("--initial-advertise-peer-urls={peer}"),
            format!("--initial-cluster=default={peer}"),
            // As the chart's has them.
            "--snapshot-count=10000".into(),
            "--quota-backend-bytes=8589934592".into(),
        ];
        let program = self.programs.usual.program("etcd")?;
        self.add(name, program, args, Readiness::EtcdHealthy(address.clone()));
        Ok(format!("http://{address}"))
    }

    /// With the chart's settings, and with the warden.
    fn hub_control_plane(&mut self, etcd: &str) -> anyhow::Result<()> {
        let (settings, warden) = (hub_settings::Settings::read()?, free_address()?);
        let (pki, controllers) = (format!("{}/pki", self.dir), settings.controllers.join(","));
        let env = settings.env.clone();
        let flags = settings.flags(pki.as_ref(), &warden, self.shape)?;
        self.control_plane("hub", etcd, flags, &controllers)?;
        self.set_env("hub-apiserver", env);
        for (process, mebibytes) in CHARTS_MEMORY_LIMITS {
            self.set_env(process, [("GOMEMLIMIT".into(), format!("{mebibytes}000000B"))].into());
        }

        let monitor = free_address()?;
        let args = vec![
            "warden".into(),
            format!("--listen={warden}"),
            format!("--tls-cert={pki}/apiserver.crt"),
            format!("--tls-key={pki}/apiserver.key"),
            format!("--client-ca={pki}/ca.crt"),
            format!("{MONITOR_FLAG}{monitor}"),
            self.kubeconfig_flag("hub", "warden"),
        ];
        self.add("hub-warden", &self.shape.current_towline, args, Readiness::Ready(monitor));
        Ok(())
    }

    fn member_control_plane(&mut self, member: &str, etcd: &str) -> anyhow::Result<()> {
        let mut flags = vec![
            "--service-cluster-ip-range=10.96.0.0/16".into(),
            "--authorization-mode=RBAC".into(),
            "--allow-privileged".into(),
            "--requestheader-allowed-names=towline-apiserver".into(),
            "--requestheader-username-headers=X-Remote-User".into(),
            // Otherwise open watches hold up a stop for a minute.
            "--shutdown-watch-termination-grace-period=1s".into(),
        ];
        if self.programs.for_nodes.is_none() {
            flags.extend(
                ["--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"]
                    .map(Into::into),
            );
            return self.control_plane(member, etcd, flags, STAND_IN_CONTROLLERS).map(drop);
        }
        flags.extend([
            format!("--advertise-address={MACHINE}"),
            format!("--egress-selector-config-file={EGRESS}"),
            // The tunnel reaches pods and nodes, but no Service's address.
            "--enable-aggregator-routing".into(),
            "--kubelet-preferred-address-types=InternalIP".into(),
            format!("--kubelet-client-certificate={}/pki/apiserver.crt", self.dir),
            format!("--kubelet-client-key={}/pki/apiserver.key", self.dir),
        ]);
        let port = self.control_plane(member, etcd, flags, "*")?;
        self.ports_for_nodes.push(port);
        Ok(())
    }

    /// An API server and a controller manager. Returns the server's port.
    fn control_plane(
        &mut self,
        cluster: &str,
        etcd: &str,
        flags: Vec<String>,
        controllers: &str,
    ) -> anyhow::Result<u16> {
        let port = ports::next_free()?;
        let pki = format!("{}/pki", self.dir);
        let written = credentials::write_users(self.dir.as_ref(), cluster, port, &self.ca);
        written.with_context(|| format!("writing {cluster}'s kubeconfigs"))?;
        let mut args = vec![
            format!("--etcd-servers={etcd}"),
            format!("--etcd-prefix=/{cluster}"),
            "--bind-address=127.0.0.1".into(),
            format!("--secure-port={port}"),
            format!("--tls-cert-file={pki}/apiserver.crt"),
            format!("--tls-private-key-file={pki}/apiserver.key"),
            format!("--client-ca-file={pki}/ca.crt"),
            format!("--proxy-client-cert-file={pki}/apiserver.crt"),
            format!("--proxy-client-key-file={pki}/apiserver.key"),
            format!("--requestheader-client-ca-file={pki}/ca.crt"),
            format!("--token-auth-file={pki}/{cluster}-tokens.csv"),
            format!("--service-account-issuer=https://{cluster}.sandbox.invalid"),
            format!("--service-account-key-file={pki}/{cluster}-accounts.pub"),
            format!("--service-account-signing-key-file={pki}/{cluster}-accounts.key"),
        ];
        args.extend(flags);
        let programs = self.programs.of(cluster);
        let readiness = Readiness::ApiServer(cluster.into());
        let api_server = programs.program("kube-apiserver")?;
        self.add(&format!("{cluster}-apiserver"), api_server, args, readiness);

        let args = vec![
            self.kubeconfig_flag(cluster, "controllers"),
            format!("--controllers={controllers}"),
            format!("--service-account-private-key-file={pki}/{cluster}-accounts.key"),
            format!("--root-ca-file={pki}/ca.crt"),
            "--horizontal-pod-autoscaler-sync-period=1s".into(),
            "--secure-port=0".into(),
            "--leader-elect=false".into(),
            format!("--flex-volume-plugin-dir={}/data/volume-plugins", self.dir),
            "--kube-api-qps=200".into(),
            "--kube-api-burst=400".into(),
        ];
        let name = format!("{cluster}-controllers");
        let readiness = Readiness::Controllers(cluster.into());
        self.add(&name, programs.program("kube-controller-manager")?, args, readiness);
        Ok(port)
    }
}
