//! Finds the bindings that `towline activate` or `rebalance` was asked for.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{bail, ensure};
use kube::Client;
use tokio::time::{Instant, sleep};
use towline_api::binding::Binding;
use towline_api::crd::{CLUSTER_PROPAGATION_POLICY, PROPAGATION_POLICY};
use towline_api::policy::Policy;
use towline_api::status::{SCHEDULED, Truth};
use towline_client::{self as hub, Kinds};
use towline_explain::overview::Placement;
use towline_kube::discovery::Discovered;

use crate::terminal::POLL;

/// How long the hub may take to notice a change to a policy.
const CATCH_UP: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true).multiple(true))]
pub(super) struct Filter {
    /// A template, as KIND/NAME or KIND NAME; a policy (pp/NAME or cpp/NAME) stands for all that it governs
    #[arg(value_name = "KIND/NAME", num_args = 1..=2, group = "which")]
    object: Vec<String>,
    /// Only templates with these labels
    #[arg(long, short = 'l', group = "which")]
    selector: Option<String>,
    /// All that this policy governs: the namespace's, or else the cluster-wide one of this name
    #[arg(long, group = "which", conflicts_with = "object", value_name = "NAME")]
    policy: Option<String>,
    /// The namespace (default: the kubeconfig's)
    #[arg(long, short)]
    namespace: Option<String>,
    /// All namespaces
    #[arg(long, short = 'A', conflicts_with = "namespace")]
    all_namespaces: bool,
}

pub(super) struct Selection {
    pub(super) bindings: Vec<Binding>,
    /// Whether the user named one template, or a policy that is not Lazy. Only that counts as an
    /// order to move a workload away from its data. A routine activation of many does not.
    pub(super) may_move_data: bool,
}

impl Filter {
    /// Returns the bindings once their status reflects the latest change to their policies.
    pub(super) async fn select(&self, client: &Client) -> anyhow::Result<Selection> {
        let began = Instant::now();
        loop {
            let (mut bindings, policy) = self.find(client).await?;
            let is_lazy = policy.iter().any(|policy| policy.spec.activation_preference.is_some());
            let is_named = self.selector.is_none() && (policy.is_some() || bindings.len() == 1);
            if has_hub_caught_up(client, &bindings, policy).await? {
                bindings.sort_by_key(Binding::key);
                return Ok(Selection { bindings, may_move_data: is_named && !is_lazy });
            }
            ensure!(
                began.elapsed() < CATCH_UP,
                "the hub has not caught up with the policy; check that it is running"
            );
            sleep(POLL).await;
        }
    }

    /// Returns the bindings, and the policy if one was named.
    async fn find(&self, client: &Client) -> anyhow::Result<(Vec<Binding>, Option<Policy>)> {
        let given = self.namespace.as_deref().filter(|name| !name.is_empty());
        let namespace =
            if self.all_namespaces { "" } else { given.unwrap_or(client.default_namespace()) };
        let kinds = Kinds::discover(client).await?;
        let words: Vec<_> = self.object.iter().flat_map(|word| word.splitn(2, '/')).collect();
        let (kind, name) = match words[..] {
            [] => (None, self.policy.as_deref()),
            [kind] if self.selector.is_some() => (Some(kinds.find(kind)?), None),
            [kind, name] => (Some(kinds.find(kind)?), Some(name)),
            _ => bail!("name a template as KIND/NAME, or give --selector or --policy"),
        };
        let policy = match name {
            Some(name) => find_policy(client, kind, namespace, name).await?,
            None => None,
        };
        let mut bindings = match (&policy, kind) {
            (Some(policy), _) => {
                let mut all = hub::bindings(client, given.unwrap_or(policy.namespace())).await?;
                all.retain(|binding| binding.spec.towline.policy == Some(policy.reference()));
                all
            }
            (None, Some(kind)) => find_bindings(client, kind, namespace, name).await?,
            (None, None) => hub::bindings(client, namespace).await?,
        };
        if let Some(selector) = &self.selector {
            let template = |binding: &Binding| Placement::of(binding).template;
            kinds.retain_matching(client, &mut bindings, template, selector).await?;
        }
        Ok((bindings, policy))
    }
}

/// `None` if `kind` is a template's. With no kind, a namespace's policy wins over a cluster-wide one.
async fn find_policy(
    client: &Client,
    kind: Option<&Discovered>,
    namespace: &str,
    name: &str,
) -> anyhow::Result<Option<Policy>> {
    let mut candidates = vec![&PROPAGATION_POLICY, &CLUSTER_PROPAGATION_POLICY];
    candidates.retain(|candidate| kind.is_none_or(|kind| kind.kind == candidate.kind));
    candidates.retain(|candidate| !candidate.namespaced || !namespace.is_empty());
    if candidates.is_empty() {
        return Ok(None);
    }
    for candidate in candidates {
        if let Some(policy) = hub::get(client, candidate, namespace, name).await? {
            return Ok(Some(policy));
        }
    }
    bail!("there is no policy {name}; `kubectl get pp,cpp -A` lists them")
}

async fn find_bindings(
    client: &Client,
    kind: &Discovered,
    namespace: &str,
    name: Option<&str>,
) -> anyhow::Result<Vec<Binding>> {
    let mut bindings = hub::bindings_of_kind(client, kind, namespace).await?;
    if let Some(name) = name {
        bindings.retain(|binding| binding.key().name == name);
        let is_namespaced = kind.namespaced && !namespace.is_empty();
        let place = if is_namespaced { format!(" in namespace {namespace}") } else { "".into() };
        ensure!(
            !bindings.is_empty(),
            "{} {name} has no binding{place}: it does not exist, or no policy selects it",
            kind.kind
        );
    }
    Ok(bindings)
}

/// Whether the hub has acted on the named policy, and on the policy of each binding.
async fn has_hub_caught_up(
    client: &Client,
    bindings: &[Binding],
    named: Option<Policy>,
) -> anyhow::Result<bool> {
    let mut policies = Vec::from_iter(named);
    let governing = bindings.iter().filter_map(|binding| binding.spec.towline.policy.as_ref());
    for policy in governing.collect::<HashSet<_>>() {
        let kind = hub::policy_kind(&policy.namespace);
        policies.extend(hub::get(client, kind, &policy.namespace, &policy.name).await?);
    }
    let is_judged = |binding: &Binding| {
        let Some(reference) = &binding.spec.towline.policy else { return true };
        match policies.iter().find(|policy| policy.reference() == *reference) {
            Some(policy) => towline_plan::binding::activation::is_judged(binding, policy),
            // The policy was deleted, and its successor may have a change to hold back.
            None => binding.status.common.truth(SCHEDULED, binding.generation()) != Truth::True,
        }
    };
    Ok(policies.iter().all(Policy::is_observed) && bindings.iter().all(is_judged))
}
