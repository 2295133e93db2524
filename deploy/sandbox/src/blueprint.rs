//! The processes of a fleet, and their arguments.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::credentials::{self, Credentials};
use crate::process::Process;
use crate::programs::Programs;
use crate::readiness::Readiness;
use crate::{Shape, ports};

/// No workload controllers, so that a Deployment on the hub is only a template.
const HUB_CONTROLLERS: &str = "namespace,garbagecollector,serviceaccount,serviceaccount-token";
/// Without the node lifecycle controller, which would need heartbeats from the stand-in kubelet.
const WORKLOAD_CONTROLLERS: &str = "deployment,replicaset,replicationcontroller,statefulset,daemonset,job,cronjob,\
    ttl-after-finished,podgc,disruption,resourcequota,clusterrole-aggregation,endpoint,endpointslice,\
    persistentvolume-binder,pvc-protection,pv-protection,root-ca-cert-publisher,horizontalpodautoscaling";

pub(crate) const MONITOR_FLAG: &str = "--metrics-listen=";

fn monitor_flag() -> anyhow::Result<String> {
    Ok(format!("{MONITOR_FLAG}127.0.0.1:{}", ports::next_free()?))
}

pub(crate) struct Blueprint {
    pub(crate) gateway: String,
    pub(crate) processes: Vec<Process>,
}

struct Draft<'a> {
    dir: &'a str,
    programs: &'a Programs,
    credentials: Credentials,
    processes: Vec<Process>,
}

impl Blueprint {
    /// Also writes the certificates and kubeconfigs that the processes need.
    pub(crate) fn draw(dir: &Path, shape: &Shape, programs: &Programs) -> anyhow::Result<Self> {
        let credentials = Credentials::write(dir).context("writing the sandbox's credentials")?;
        let mut draft = Draft {
            dir: dir.to_str().context("the folder's name is not UTF-8")?,
            programs,
            credentials,
            processes: Vec::new(),
        };

        let etcd = draft.etcd("hub-etcd")?;
        // Nothing on the hub would ever clear these plugins' finalizers or use their tokens.
        let hub_only = "--disable-admission-plugins=StorageObjectInUseProtection,ServiceAccount";
        draft.control_plane("hub", &etcd, Some(hub_only), HUB_CONTROLLERS)?;
        let mut gateways = Vec::new();
        for number in 1..=shape.hubs.max(1) {
            let name = if number == 1 { "hub".into() } else { format!("hub{number}") };
            let gateway = format!("127.0.0.1:{}", ports::next_free()?);
            let args = [
                "hub".into(),
                format!("--listen={gateway}"),
                format!("--replica-name={name}"),
                monitor_flag()?,
                draft.kubeconfig_flag("hub", "towline"),
            ];
            let args = args.into_iter().chain(shape.hub_args.clone());
            draft.add(&name, &shape.towline, args, Readiness::Listens(gateway.clone()));
            gateways.push(gateway);
        }
        let gateway = gateways.join(",");

        let etcd = draft.etcd("members-etcd")?;
        for member in (1..=shape.members).map(|number| format!("member{number}")) {
            draft.control_plane(
                &member,
                &etcd,
                None,
                &format!("{HUB_CONTROLLERS},{WORKLOAD_CONTROLLERS}"),
            )?;
            let args = [
                "sandbox".into(),
                "kubelet".into(),
                format!("--node={member}-node"),
                draft.kubeconfig_flag(&member, "kubelet"),
            ];
            draft.add(
                &format!("{member}-kubelet"),
                &shape.towline,
                args,
                Readiness::Logs(crate::kubelet::RUNNING.into()),
            );
            let args = [
                "agent".into(),
                format!("--hub={}", gateways.join(",")),
                format!("--cluster={member}"),
                monitor_flag()?,
                draft.kubeconfig_flag(&member, "towline"),
            ];
            // There is no load balancer, so each member tries another replica first.
            gateways.rotate_left(1);
            let args = args.into_iter().chain(shape.agent_args.clone());
            draft.add(
                &format!("{member}-agent"),
                &shape.towline,
                args,
                Readiness::Joined(member.clone()),
            );
        }
        Ok(Self { gateway, processes: draft.processes })
    }
}

impl Draft<'_> {
    fn add(
        &mut self,
        name: &str,
        program: &Path,
        args: impl IntoIterator<Item = String>,
        readiness: Readiness,
    ) {
        let (program, args) = (PathBuf::from(program), args.into_iter().collect());
        // The logs are for looking into, and readiness is read from them, whatever the caller's RUST_LOG.
        let env = BTreeMap::from([("RUST_LOG".into(), "info,towline=debug".into())]);
        self.processes.push(Process { name: name.into(), program, args, env, readiness });
    }

    fn kubeconfig_flag(&self, cluster: &str, user: &str) -> String {
        format!(
            "--kubeconfig={}",
            credentials::kubeconfig(self.dir.as_ref(), cluster, user).display()
        )
    }

    fn etcd(&mut self, name: &str) -> anyhow::Result<String> {
        let address = format!("127.0.0.1:{}", ports::next_free()?);
        let peer = format!("http://127.0.0.1:{}", ports::next_free()?);
        let args = [
            format!("--data-dir={}/data/{name}", self.dir),
            format!("--listen-client-urls=http://{address}"),
            format!("--advertise-client-urls=http://{address}"),
            format!("--listen-peer-urls={peer}"),
            format!("--initial-advertise-peer-urls={peer}"),
            format!("--initial-cluster=default={peer}"),
        ];
        self.add(name, &self.programs.etcd, args, Readiness::EtcdHealthy(address.clone()));
        Ok(format!("http://{address}"))
    }

    fn control_plane(
        &mut self,
        cluster: &str,
        etcd: &str,
        extra: Option<&str>,
        controllers: &str,
    ) -> anyhow::Result<()> {
        let (port, pki) = (ports::next_free()?, format!("{}/pki", self.dir));
        self.credentials
            .write_for(self.dir.as_ref(), cluster, port)
            .with_context(|| format!("writing {cluster}'s kubeconfigs"))?;
        let args = [
            format!("--etcd-servers={etcd}"),
            format!("--etcd-prefix=/{cluster}"),
            "--bind-address=127.0.0.1".into(),
            "--advertise-address=127.0.0.1".into(),
            format!("--secure-port={port}"),
            format!("--tls-cert-file={pki}/apiserver.crt"),
            format!("--tls-private-key-file={pki}/apiserver.key"),
            format!("--client-ca-file={pki}/ca.crt"),
            format!("--token-auth-file={pki}/{cluster}-tokens.csv"),
            format!("--service-account-issuer=https://{cluster}.sandbox.invalid"),
            format!("--service-account-key-file={pki}/{cluster}-accounts.pub"),
            format!("--service-account-signing-key-file={pki}/{cluster}-accounts.key"),
            "--service-cluster-ip-range=10.96.0.0/16".into(),
            "--authorization-mode=RBAC".into(),
            "--endpoint-reconciler-type=none".into(),
            // Otherwise open watches hold up a stop for a minute.
            "--shutdown-watch-termination-grace-period=1s".into(),
        ];
        let args = args.into_iter().chain(extra.map(Into::into));
        self.add(
            &format!("{cluster}-apiserver"),
            &self.programs.api_server,
            args,
            Readiness::ApiServer(cluster.into()),
        );

        let args = [
            self.kubeconfig_flag(cluster, "controllers"),
            format!("--controllers={controllers}"),
            format!("--service-account-private-key-file={pki}/{cluster}-accounts.key"),
            format!("--root-ca-file={pki}/ca.crt"),
            "--horizontal-pod-autoscaler-sync-period=1s".into(),
            "--secure-port=0".into(),
            "--leader-elect=false".into(),
            "--kube-api-qps=200".into(),
            "--kube-api-burst=400".into(),
        ];
        self.add(
            &format!("{cluster}-controllers"),
            &self.programs.controller_manager,
            args,
            Readiness::Controllers(cluster.into()),
        );
        Ok(())
    }
}
