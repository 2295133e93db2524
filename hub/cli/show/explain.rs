//! `towline explain`.

use std::collections::BTreeSet;
use std::fmt::Display;

use anyhow::{Context, bail};
use kube::Client;
use towline_api::cluster::Cluster;
use towline_api::crd;
use towline_api::overrides::OverridePolicy;
use towline_api::policy::Policy;
use towline_plan::view::explain::{
    Choice, ClusterExplanation, Explanation, PolicyExplanation, explain, explain_cluster,
    explain_override, explain_policy,
};
use towline_plan::view::overview::{Outlook, State};
use towline_reader::Reader;

use super::{changes, counted, names, warn_if_hub_is_stopped};
use crate::hub;
use crate::naming::{self, Namespace, is, missing};
use crate::output::Output;
use crate::page::{BOLD, DIM, GREEN, Page, Span, YELLOW, plain, state, styled};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A template, a policy or a cluster, as KIND/NAME or KIND NAME
    #[arg(value_name = "KIND/NAME", num_args = 1..=2, required = true)]
    object: Vec<String>,
    #[command(flatten)]
    within: Namespace,
    #[command(flatten)]
    output: Output,
}

pub(crate) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    let (reader, output) = (Reader::new(client.clone()).await?, options.output);
    let [(kind, Some(name))] = naming::parse(&reader.kinds, &options.object)?[..] else {
        bail!("name one object, as KIND/NAME; `towline status` lists them");
    };
    let key = naming::resolve(client, kind, options.within.get(client), name).await?;
    let own = crd::ALL.into_iter().find(|own| is(&key, &[own]));
    match own {
        Some(own) if is(&key, &[&crd::CLUSTER]) => {
            let cluster: Cluster =
                hub::get(client, own, "", name).await?.with_context(|| missing(&key))?;
            output.show(&explain_cluster(&reader.holdings().await?, &cluster), self::cluster)?;
        }
        Some(own) if is(&key, &[&crd::PROPAGATION_POLICY, &crd::CLUSTER_PROPAGATION_POLICY]) => {
            let policy: Policy = hub::get(client, own, &key.namespace, name)
                .await?
                .with_context(|| missing(&key))?;
            let snapshot =
                reader.selection(&key.namespace, &policy.spec.resource_selectors).await?;
            output.show(&explain_policy(&snapshot, &policy), self::policy)?;
        }
        Some(own) if is(&key, &[&crd::OVERRIDE_POLICY, &crd::CLUSTER_OVERRIDE_POLICY]) => {
            let policy: OverridePolicy = hub::get(client, own, &key.namespace, name)
                .await?
                .with_context(|| missing(&key))?;
            let snapshot =
                reader.selection(&key.namespace, &policy.spec.resource_selectors).await?;
            output.show(&explain_override(&snapshot, &policy), self::policy)?;
        }
        _ => {
            let explanation =
                explain(&reader.template(&key).await?, &key).with_context(|| missing(&key))?;
            output.show(&explanation, template)?;
        }
    }
    warn_if_hub_is_stopped(client).await;
    Ok(())
}

fn headline(page: &mut Page, subject: impl Display, outlook: &Outlook) {
    let reason = if outlook.reason == format!("{:?}", outlook.state) || outlook.is_ready() {
        String::new()
    } else {
        format!(" ({})", outlook.reason)
    };
    page.line([
        styled(BOLD, subject),
        plain(" is "),
        state(outlook.state),
        plain(format_args!("{reason}: {}", outlook.message)),
    ]);
    next(page, outlook.next);
}

fn next(page: &mut Page, step: Option<&str>) {
    if let Some(step) = step {
        page.line([styled(BOLD, "Next: "), plain(step)]);
    }
}

fn unseen(page: &mut Page, resources: &BTreeSet<String>) {
    if !resources.is_empty() {
        page.gap();
        page.text(format_args!(
            "You may not read {}, so what depends on them is left out.",
            Vec::from_iter(resources.clone()).join(", ")
        ));
    }
}

fn mark(holds: bool, yes: &str, no: &str) -> Span {
    if holds { styled(GREEN, yes) } else { styled(DIM, no) }
}

fn number(replicas: Option<i32>) -> Span {
    plain(replicas.map(|replicas| replicas.to_string()).unwrap_or_default())
}

pub(super) fn template(page: &mut Page, explanation: &Explanation) {
    let Explanation { template, outlook, notices, policies, replicas, clusters, overrides, .. } =
        explanation;
    // The clusters that the message goes on to name have their own lines below.
    let is_listed = outlook.message.starts_with("ready on ")
        && clusters.iter().any(|choice| choice.copy.is_some());
    let message = outlook
        .message
        .split_once("; ")
        .filter(|_| is_listed)
        .map_or(&*outlook.message, |(count, _)| count);
    headline(page, template.key(), &Outlook { message: message.into(), ..outlook.clone() });
    for notice in notices {
        page.gap();
        page.line([styled(YELLOW, &notice.reason), plain(format_args!(": {}", notice.message))]);
        next(page, notice.next);
    }
    let waits: Vec<_> = clusters
        .iter()
        .filter_map(|choice| {
            Some((&choice.name, choice.copy.as_ref().filter(|copy| copy.state != State::Ready)?))
        })
        .collect();
    if !waits.is_empty() {
        page.heading("Waiting for");
        page.table(
            2,
            None,
            waits.iter().map(|(name, copy)| [plain(name), state(copy.state), plain(&copy.message)]),
        );
    }

    page.heading("Policies");
    if policies.is_empty() {
        page.text("  None reaches it. A PropagationPolicy reaches only its own namespace.");
    }
    page.table(
        2,
        None,
        policies.iter().map(|other| {
            [
                mark(other.governs, "governs", if other.selects { "lost" } else { "no match" }),
                plain(&other.policy),
                plain(&other.why),
            ]
        }),
    );

    page.heading("Clusters");
    if clusters.is_empty() {
        page.text("  None.");
    }
    page.table(
        2,
        None,
        clusters.iter().map(|choice| {
            let copy = choice.copy.as_ref().map_or(plain(""), |copy| state(copy.state));
            [
                mark(choice.chosen, "chosen", "rejected"),
                plain(&choice.name),
                copy,
                plain(&choice.why),
            ]
        }),
    );

    if let Some(rule) = replicas {
        page.heading("Replicas");
        page.text(format_args!("  {rule}"));
        let mut shared: Vec<&Choice> =
            clusters.iter().filter(|choice| choice.arithmetic.is_some()).collect();
        shared.sort_by_key(|choice| &choice.name);
        page.table(
            2,
            None,
            shared.iter().map(|choice| {
                [
                    plain(&choice.name),
                    number(choice.replicas.or(Some(0))),
                    plain(choice.arithmetic.as_deref().unwrap_or_default()),
                ]
            }),
        );
    }
    if !overrides.is_empty() {
        page.heading("Overrides");
    }
    for rule in overrides {
        let effect = match (rule.clusters.is_empty(), rule.changes.is_empty()) {
            (true, _) => "runs on none of its clusters".into(),
            (false, true) => format!("changes nothing on {}", names(&rule.clusters)),
            (false, false) => format!("on {}", names(&rule.clusters)),
        };
        page.text(format_args!("  {}, rule {}, {effect}", rule.policy, rule.rule));
        changes(page, "    ", &rule.changes);
    }
    unseen(page, &explanation.unseen);
}

fn policy(page: &mut Page, explanation: &PolicyExplanation) {
    headline(page, &explanation.policy, &explanation.outlook);
    page.heading("Templates");
    if explanation.templates.is_empty() {
        page.text("  It selects none.");
    }
    page.table(
        2,
        None,
        explanation.templates.iter().map(|selected| {
            let outlook = selected
                .placement
                .as_ref()
                .map(|placement| &placement.outlook)
                .filter(|_| selected.lost.is_none());
            let why = selected.lost.as_deref().or(outlook.map(|outlook| outlook.message.as_str()));
            [
                mark(selected.lost.is_none(), "applies", "lost"),
                plain(selected.template.key()),
                outlook.map_or(plain(""), |outlook| state(outlook.state)),
                plain(why.unwrap_or_default()),
            ]
        }),
    );
    page.heading("Clusters");
    page.table(
        2,
        None,
        explanation
            .clusters
            .iter()
            .map(|fit| [mark(fit.fits, "allowed", "rejected"), plain(&fit.name), plain(&fit.why)]),
    );
    unseen(page, &explanation.unseen);
}

fn cluster(page: &mut Page, explanation: &ClusterExplanation) {
    let member = &explanation.member;
    headline(page, format_args!("Cluster {}", member.name), &member.outlook);
    page.gap();
    let labels = member.labels.iter().map(|(key, value)| format!("{key}={value}"));
    let usage = member
        .usage
        .iter()
        .map(|usage| format!("{}% of {} {}", usage.percent, usage.allocatable, usage.resource));
    let conditions = explanation.conditions.iter().map(|condition| {
        (condition.type_.as_str(), format!("{}: {}", condition.status, condition.message))
    });
    let facts = conditions.chain([
        ("Hub replica", member.replica.clone()),
        ("Agent", member.agent_version.clone()),
        (
            "Certificate",
            member
                .certificate_expiry
                .as_ref()
                .map(|time| format!("expires {}", time.0))
                .unwrap_or_default(),
        ),
        ("Kubernetes", member.kubernetes_version.clone()),
        (
            "Nodes",
            member
                .nodes
                .map(|nodes| format!("{} of {} ready", nodes.ready_num, nodes.total_num))
                .unwrap_or_default(),
        ),
        ("Requested", usage.collect::<Vec<_>>().join(", ")),
        ("Provider", member.provider.clone()),
        ("Region", member.region.clone()),
        ("Labels", labels.collect::<Vec<_>>().join(", ")),
        ("Taints", member.taints.join(", ")),
    ]);
    page.table(
        2,
        None,
        facts
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| [styled(DIM, name), plain(value)]),
    );

    page.heading(format_args!("It holds {}", counted(explanation.holds.len(), "template")));
    page.table(
        2,
        None,
        explanation.holds.iter().map(|held| {
            let replicas =
                held.replicas.map(|replicas| counted(replicas.try_into().unwrap_or(0), "replica"));
            [
                plain(held.template.key()),
                state(held.copy.state),
                plain(replicas.unwrap_or_default()),
                plain(&held.copy.message),
            ]
        }),
    );
    if member.orphans > 0 {
        page.heading(format_args!("Orphans: {}. `towline prune` removes them", member.orphans));
        for orphan in &explanation.orphan_objects {
            let colon = if orphan.reason.is_empty() { "" } else { ": " };
            page.text(format_args!("  {}{colon}{}", orphan.object.key(), orphan.reason));
        }
    }
    unseen(page, &explanation.unseen);
}
