//! `towline activate`. It asks on the binding for what is held back, and edits no template.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use kube::Client;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use tokio::time::{Instant, sleep};
use towline_api::binding::Binding;
use towline_api::crd::{CLUSTER_PROPAGATION_POLICY, PROPAGATION_POLICY};
use towline_api::object::{ObjectKey, split_api_version};
use towline_api::policy::Policy;
use towline_api::status::{DEGRADED, EVICTION_SUPPRESSED, READY, SCHEDULED, Truth};
use towline_plan::moving::awaits_order;
use towline_plan::view::overview::Placement;
use towline_runtime::api::call;

use crate::{POLL, hub, say_plainly};

/// How long the hub may take to notice a change to a policy.
const CATCH_UP: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true).multiple(true))]
pub(crate) struct Options {
    /// A template, as KIND/NAME or KIND NAME; a policy (pp/NAME or cpp/NAME) stands for all that it governs
    #[arg(value_name = "KIND/NAME", num_args = 1..=2, group = "which")]
    object: Vec<String>,
    /// Only templates with these labels
    #[arg(long, short = 'l', group = "which")]
    selector: Option<String>,
    /// All that this policy governs: the namespace's, or else the cluster-wide one of this name
    #[arg(long, group = "which", conflicts_with = "object", value_name = "NAME")]
    policy: Option<String>,
    #[arg(long, short)]
    namespace: Option<String>,
    #[arg(long, short = 'A', conflicts_with = "namespace")]
    all_namespaces: bool,
    /// Show the moves, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Activate this many at a time, wait for them to be Ready, and stop at a failure
    #[arg(long, visible_alias = "batch", value_name = "COUNT")]
    batch_size: Option<std::num::NonZeroUsize>,
    /// How long a batch may take
    #[arg(long, default_value = "10m", value_parser = humantime::parse_duration, value_name = "DURATION")]
    timeout: Duration,
}

pub(crate) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    let Selection { bindings, may_move_data } = select(client, &options).await?;
    let (pending, done): (Vec<_>, Vec<_>) =
        bindings.into_iter().partition(|binding| !binding.spec.towline.pending.is_empty());
    let staying: Vec<_> = done.iter().filter(|binding| awaits_order(binding)).collect();
    if pending.is_empty() && may_move_data && !staying.is_empty() {
        return order_moves(client, &staying, options.dry_run).await;
    }
    // What stopped an earlier run must not be stepped over by the next.
    if options.batch_size.is_some() && !options.dry_run {
        let stopped = done.into_iter().filter(|binding| binding.spec.towline.activated_by_request);
        until_ready(client, stopped.collect(), options.timeout, pending.len()).await?;
    }
    if pending.is_empty() {
        say_plainly("Nothing is pending.");
        return Ok(());
    }
    if options.dry_run {
        pending.iter().for_each(|binding| {
            say_plainly(format_args!("{}: {}", binding.key(), binding.status.pending_change))
        });
        say_plainly(format_args!("{} would be activated.", pending.len()));
        return Ok(());
    }

    let mut left = pending.len();
    for batch in pending.chunks(options.batch_size.map_or(usize::MAX, Into::into)) {
        for binding in batch {
            let request = Patch::Merge(
                json!({"spec": {"towline": {"activate": binding.spec.towline.pending}}}),
            );
            let api = hub::api(client, hub::binding_kind(binding.namespace()), binding.namespace());
            call(api.patch(binding.name(), &PatchParams::default(), &request))
                .await
                .with_context(|| format!("activating {}", binding.key()))?;
            say_plainly(format_args!("{}: {}", binding.key(), binding.status.pending_change));
        }
        left -= batch.len();
        if options.batch_size.is_some() {
            until_ready(client, batch.to_vec(), options.timeout, left).await?;
            say_plainly(format_args!("{} of {} are Ready.", pending.len() - left, pending.len()));
        }
    }
    say_plainly(format_args!("Activated {}.", pending.len()));
    Ok(())
}

/// Lets workloads change cluster that the hub would not move by itself.
async fn order_moves(client: &Client, bindings: &[&Binding], dry_run: bool) -> anyhow::Result<()> {
    for binding in bindings {
        let condition = binding.status.common.condition(EVICTION_SUPPRESSED);
        let reason = condition.map_or("", |condition| &condition.reason);
        say_plainly(format_args!(
            "{}: held for {reason}; it is scheduled afresh, and no data moves with it",
            binding.key()
        ));
        if dry_run {
            continue;
        }
        // It must be later than the last such order, whatever this machine's clock says.
        let last = binding.spec.towline.rescheduled_for.as_ref().map(|time| time.0.as_second());
        let second = Timestamp::now().as_second().max(last.unwrap_or(0) + 1);
        let order =
            json!({"spec": {"rescheduleTriggeredAt": Timestamp::from_second(second)?.to_string()}});
        let api = hub::api(client, hub::binding_kind(binding.namespace()), binding.namespace());
        call(api.patch(binding.name(), &PatchParams::default(), &Patch::Merge(order)))
            .await
            .with_context(|| format!("activating {}", binding.key()))?;
    }
    match dry_run {
        true => say_plainly(format_args!("{} would be activated.", bindings.len())),
        false => say_plainly(format_args!("Activated {}.", bindings.len())),
    }
    Ok(())
}

async fn until_ready(
    client: &Client,
    batch: Vec<Binding>,
    timeout: Duration,
    left: usize,
) -> anyhow::Result<()> {
    let began = Instant::now();
    for asked in batch {
        while let Some(binding) = reread(client, &asked).await? {
            let (status, pending) = (&binding.status.common, &binding.spec.towline.pending);
            let says = |kind| status.truth(kind, binding.generation());
            let summary = binding.status.summary.clone().unwrap_or_default();
            let why = match pending.is_empty() {
                true if says(READY) == Truth::True => break,
                true if says(SCHEDULED) == Truth::False || says(DEGRADED) == Truth::True => {
                    Some(status.message(READY))
                }
                true if says(READY) == Truth::False
                    && summary.failed > 0
                    && began.elapsed() > PATIENCE =>
                {
                    Some(status.message(READY))
                }
                false if *pending != asked.spec.towline.pending => Some("its policy changed again"),
                _ => (began.elapsed() > timeout).then(|| {
                    if pending.is_empty() {
                        status.message(READY)
                    } else {
                        "the hub has not acted on the request"
                    }
                }),
            };
            if let Some(why) = why {
                bail!(
                    "{} is not Ready: {}\n{left} are left as they were; put this one right, and run the command again",
                    asked.key(),
                    towline_proto::tidy(why)
                );
            }
            sleep(POLL).await;
        }
    }
    Ok(())
}

/// A member's refusal may pass, as when a CRD is still on its way.
const PATIENCE: Duration = Duration::from_secs(10);

async fn reread(client: &Client, binding: &Binding) -> anyhow::Result<Option<Binding>> {
    hub::get(client, hub::binding_kind(binding.namespace()), binding.namespace(), binding.name())
        .await
}

struct Selection {
    bindings: Vec<Binding>,
    /// One template was named, or a policy that is not Lazy. A routine activation of many orders no move.
    may_move_data: bool,
}

/// The bindings that the options name, once the hub has judged them against their policies.
async fn select(client: &Client, options: &Options) -> anyhow::Result<Selection> {
    let began = Instant::now();
    loop {
        let (mut bindings, mut policies) = named(client, options).await?;
        let may_move_data = options.selector.is_none()
            && policies.iter().all(|named| named.spec.activation_preference.is_none());
        let governing: HashSet<_> =
            bindings.iter().filter_map(|binding| binding.spec.towline.policy.clone()).collect();
        for policy in governing {
            let kind = if policy.namespace.is_empty() {
                &CLUSTER_PROPAGATION_POLICY
            } else {
                &PROPAGATION_POLICY
            };
            policies.extend(hub::get(client, kind, &policy.namespace, &policy.name).await?);
        }
        let is_judged = |binding: &Binding| {
            let policy = policies
                .iter()
                .find(|policy| binding.spec.towline.policy == Some(policy.reference()));
            match policy {
                Some(policy) => towline_plan::activation::is_judged(binding, policy),
                // A deleted policy's successor may have a change to hold back.
                None => {
                    binding.spec.towline.policy.is_none()
                        || binding.status.common.truth(SCHEDULED, binding.generation())
                            != Truth::True
                }
            }
        };
        if policies
            .iter()
            .all(|policy| policy.status.common.observed_generation == policy.generation())
            && bindings.iter().all(is_judged)
        {
            bindings.sort_by_key(Binding::key);
            return Ok(Selection { bindings, may_move_data });
        }
        ensure!(
            began.elapsed() < CATCH_UP,
            "the hub has not caught up with the policy; check that it is running"
        );
        sleep(POLL).await;
    }
}

/// The bindings, and the policy if one was named.
async fn named(client: &Client, options: &Options) -> anyhow::Result<(Vec<Binding>, Vec<Policy>)> {
    let namespace = if options.all_namespaces {
        ""
    } else {
        options.namespace.as_deref().unwrap_or(client.default_namespace())
    };
    let kinds = hub::Kinds::discover(client).await?;
    let words: Vec<_> = options.object.iter().flat_map(|word| word.splitn(2, '/')).collect();
    let (kind, name) = match words[..] {
        [] => (None, options.policy.as_deref()),
        [kind] if options.selector.is_some() => (Some(kinds.find(kind)?), None),
        [kind, name] => (Some(kinds.find(kind)?), Some(name)),
        _ => bail!("name a template as KIND/NAME, or give --selector or --policy"),
    };
    let policy_kinds: Vec<_> = [&PROPAGATION_POLICY, &CLUSTER_PROPAGATION_POLICY]
        .into_iter()
        .filter(|policy| {
            kind.as_ref().map_or(name.is_some(), |kind| kind.kind == policy.kind)
                && !(policy.namespaced && namespace.is_empty())
        })
        .collect();

    let (mut bindings, mut policies) = (Vec::new(), Vec::<Policy>::new());
    if let Some(name) = name.filter(|_| !policy_kinds.is_empty()) {
        for kind in policy_kinds {
            policies.extend(hub::get(client, kind, namespace, name).await?);
        }
        policies.truncate(1);
        let policy = policies.first().with_context(|| {
            format!("there is no policy {name}; `kubectl get pp,cpp -A` lists them")
        })?;
        bindings.extend(
            hub::bindings(client, options.namespace.as_deref().unwrap_or(policy.namespace()))
                .await?,
        );
        bindings.retain(|binding| binding.spec.towline.policy == Some(policy.reference()));
    } else {
        let namespace =
            if kind.as_ref().is_some_and(|kind| !kind.namespaced) { "" } else { namespace };
        let is_named = |key: ObjectKey| {
            kind.as_ref()
                .is_none_or(|kind| key.is(split_api_version(&kind.group_version).0, &kind.kind))
                && name.is_none_or(|name| key.name == name)
        };
        bindings.extend(
            hub::bindings(client, namespace)
                .await?
                .into_iter()
                .filter(|binding| is_named(binding.key())),
        );
        if let (Some(kind), Some(name), true) = (&kind, name, bindings.is_empty()) {
            let place = if namespace.is_empty() {
                String::new()
            } else {
                format!(" in namespace {namespace}")
            };
            bail!(
                "{} {name} has no binding{place}: it does not exist, or no policy selects it",
                kind.kind
            );
        }
    }
    if let Some(selector) = &options.selector {
        let templates: Vec<_> =
            bindings.iter().map(|binding| Placement::of(binding).template).collect();
        let labelled = kinds.labelled(client, &templates, selector).await?;
        bindings.retain(|binding| labelled.contains(&binding.key()));
    }
    Ok((bindings, policies))
}
