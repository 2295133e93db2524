//! What `towline status` prints, and the rows of its two tables.

use serde::Serialize;
use towline_explain::overview::{Member, Outlook, Placement};
use towline_explain::unselected::Unselected;

use crate::terminal::page::{Span, plain, state};
use crate::terminal::phrases::{counted, split_ready_message};

const MAX_WHY_CHARS: usize = 100;

#[derive(Serialize)]
pub(super) struct Status {
    pub(super) clusters: Vec<Member>,
    pub(super) placements: Vec<Placement>,
    /// Left out of the changes that watching prints.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) unselected: Option<Unselected>,
    /// The resources that the user may not list, so that an empty `clusters` is not taken for none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) unseen: Vec<&'static str>,
    /// While watching: what is gone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) deleted: Vec<String>,
}

impl Status {
    /// Sorts trouble first.
    pub(super) fn new(mut clusters: Vec<Member>, mut placements: Vec<Placement>) -> Self {
        clusters.sort_by_cached_key(Member::order);
        placements.sort_by_cached_key(Placement::order);
        Self { clusters, placements, unselected: None, unseen: Vec::new(), deleted: Vec::new() }
    }
}

/// The namespace has a column only if all namespaces are shown, that is, if `namespace` is empty.
pub(super) fn placement_row(placement: &Placement, namespace: &str) -> [Span; 5] {
    let Placement { template, outlook, notices, .. } = placement;
    [
        plain(if namespace.is_empty() { &template.namespace } else { "" }),
        plain(format_args!("{}/{}", template.kind.to_lowercase(), template.name)),
        state(outlook.state),
        plain(format_args!("{}/{}", placement.ready, placement.targets)),
        why(outlook, notices.iter().map(|notice| notice.reason.clone()).collect()),
    ]
}

pub(super) fn cluster_row(cluster: &Member) -> [Span; 7] {
    let usage = |resource| {
        let usage = cluster.usage.iter().find(|usage| usage.resource == resource);
        plain(usage.map_or("-".into(), |usage| format!("{}%", usage.percent)))
    };
    let nodes = cluster.nodes.map(|nodes| format!("{}/{}", nodes.ready_num, nodes.total_num));
    let mut remarks = Vec::new();
    if cluster.outlook.is_ready() {
        remarks.extend(cluster.taints.iter().map(|taint| format!("tainted {taint}")));
    }
    if cluster.orphans > 0 {
        remarks.push(counted(cluster.orphans, "orphan"));
    }
    [
        plain(&cluster.name),
        state(cluster.outlook.state),
        plain(&cluster.kubernetes_version),
        plain(nodes.unwrap_or("-".into())),
        usage("cpu"),
        usage("memory"),
        why(&cluster.outlook, remarks),
    ]
}

/// The last column: why it is not Ready, if so, and then the remarks.
fn why(outlook: &Outlook, mut remarks: Vec<String>) -> Span {
    if !outlook.is_ready() {
        // The count has its own column, and `explain` has the whole message.
        let message =
            split_ready_message(&outlook.message).map_or(&*outlook.message, |(_, rest)| rest);
        let end = message.char_indices().nth(MAX_WHY_CHARS);
        remarks.insert(0, end.map_or(message.into(), |(end, _)| format!("{}…", &message[..end])));
    }
    plain(remarks.join("; "))
}
