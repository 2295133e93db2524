//! What a fleet is to have, and the programs for that.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::programs::{Kubernetes, NodePrograms};
use crate::layout::{MAX_NODES, Node};

/// What to start.
#[derive(Debug, Clone)]
pub struct Shape {
    /// The `towline` program, which runs the hub, the agents and the kubelets.
    pub towline: PathBuf,
    /// The one that runs the warden and the guard. It differs only if the other is of an earlier release.
    pub current_towline: PathBuf,
    /// The `towline-agent` program, if the agents are to run as they do in their image.
    pub agent: Option<PathBuf>,
    pub members: usize,
    /// How many replicas of the hub: at least one.
    pub hubs: usize,
    pub hub_args: Vec<String>,
    pub agent_args: Vec<String>,
    /// Whether the hub's API server calls admission webhooks.
    pub hub_webhooks: bool,
    /// The issuer whose ID tokens the hub's API server takes, with the chart's default claims and prefixes.
    pub oidc: Option<Oidc>,
    /// Whether the hub's API server writes the chart's audit log, into its own log.
    pub audit: bool,
    /// How many real nodes each member has. With none, it has a stand-in kubelet.
    pub real_nodes: usize,
    /// The members that run another version of Kubernetes, such as `1.30.3`.
    pub versions: BTreeMap<String, String>,
}

#[derive(Debug, Clone)]
pub struct Oidc {
    pub issuer_url: String,
    pub client_id: String,
    /// The issuer's CA, in PEM.
    pub ca: String,
}

pub(crate) struct Programs {
    pub(super) usual: Kubernetes,
    by_member: BTreeMap<String, Kubernetes>,
    /// `None` for a fleet with no real node.
    pub(super) for_nodes: Option<NodePrograms>,
}

impl Programs {
    pub(super) fn of(&self, cluster: &str) -> &Kubernetes {
        self.by_member.get(cluster).unwrap_or(&self.usual)
    }
}

impl Shape {
    /// One hub, and members with stand-in kubelets.
    pub fn new(towline: PathBuf, members: usize) -> Self {
        let (hub_args, agent_args, versions, hub_webhooks) = Default::default();
        Self {
            current_towline: towline.clone(),
            towline,
            agent: None,
            members,
            hubs: 1,
            hub_args,
            agent_args,
            hub_webhooks,
            oidc: None,
            audit: false,
            real_nodes: 0,
            versions,
        }
    }

    pub(crate) fn member_names(&self) -> impl Iterator<Item = String> {
        (1..=self.members).map(|number| format!("member{number}"))
    }

    /// A member's first node is `member1-node`, run by `member1-kubelet`. Its second is `member1-node2`,
    /// run by `member1-node2-kubelet`.
    pub(super) fn nodes(&self) -> Vec<Node> {
        let places = self
            .member_names()
            .flat_map(|member| (1..=self.real_nodes).map(move |place| (member.clone(), place)));
        let node = |((member, place), number)| {
            let (name, process) = match place {
                1 => (format!("{member}-node"), format!("{member}-kubelet")),
                _ => (format!("{member}-node{place}"), format!("{member}-node{place}-kubelet")),
            };
            Node { name, member, process, number }
        };
        places.zip(1..=u8::MAX).map(node).collect()
    }

    /// Finds or installs all that the fleet needs, before anything is started.
    pub(crate) async fn programs(&self) -> Result<Programs> {
        let nodes = self.members * self.real_nodes;
        ensure!(nodes <= MAX_NODES, "a sandbox has at most {MAX_NODES} real nodes, not {nodes}");
        let for_nodes = if nodes > 0 { Some(NodePrograms::find().await?) } else { None };
        let mut by_member = BTreeMap::new();
        for (member, version) in &self.versions {
            ensure!(self.member_names().any(|name| name == *member), "there is no {member:?}");
            let numbers = Vec::from_iter(version.split('.').map(str::parse::<u16>));
            let is_release = matches!(numbers[..], [Ok(1), Ok(_), Ok(_)]);
            ensure!(is_release, "{version:?} is not a version of Kubernetes, such as 1.30.3");
            by_member.insert(member.clone(), Kubernetes::of_version(version, nodes > 0).await?);
        }
        Ok(Programs { usual: Kubernetes::find(nodes > 0).await?, by_member, for_nodes })
    }
}
