//! Lays out the explanation of a template, a policy or a cluster as text.

use std::collections::BTreeSet;
use std::fmt::Display;

use towline_api::crd::{CLUSTER, RESOURCE_BINDING};
use towline_explain::explain::{ClusterExplanation, Explanation, Overriding, PolicyExplanation};
use towline_explain::overview::{Outlook, State};
use towline_explain::release::{ClusterStage, Staging};

use crate::terminal::command_line;
use crate::terminal::page::{BOLD, DIM, GREEN, Page, Span, YELLOW, plain, state, styled};
use crate::terminal::phrases::{counted, names, split_ready_message, write_changes, write_copies};
use crate::terminal::release::{release_state, write_stages};

pub(in crate::inspect) fn write_template(page: &mut Page, explanation: &Explanation) {
    let Explanation { template, notices, policies, clusters, overrides, .. } = explanation;
    let copies = clusters.iter().filter_map(|choice| Some((&choice.name, choice.copy.as_ref()?)));
    let mut copies: Vec<_> = copies.collect();
    let mut outlook = explanation.outlook.clone();
    // The clusters that the message goes on to name have their own lines below.
    if !copies.is_empty()
        && let Some((count, _)) = split_ready_message(&outlook.message)
    {
        outlook.message = count.into();
    }
    write_headline(page, template.key(), &outlook);
    if let Some(arguments) = explanation.closer_look() {
        let lead = if outlook.next.is_some() { "      " } else { "Next: " };
        page.line([styled(BOLD, lead), plain(command_line(&arguments))]);
    }
    for notice in notices {
        page.gap();
        page.line([styled(YELLOW, &notice.reason), plain(format_args!(": {}", notice.message))]);
        write_next_step(page, notice.next);
    }

    copies.retain(|(_, copy)| copy.state != State::Ready);
    if !copies.is_empty() {
        page.heading("Waiting for");
    }
    write_copies(page, &copies);

    write_release(page, explanation.release.as_ref());

    page.heading("Policies");
    if policies.is_empty() && explanation.unseen.is_empty() {
        page.text("  None reaches it. A PropagationPolicy reaches only its own namespace.");
    } else if policies.is_empty() {
        page.text("  Unknown: none shows in what you may read.");
    }
    page.rows(policies.iter().map(|policy| {
        let otherwise = if policy.selects { "lost" } else { "no match" };
        [mark(policy.governs, "governs", otherwise), plain(&policy.policy), plain(&policy.why)]
    }));

    page.heading("Clusters");
    let may_list_clusters = !explanation.unseen.contains(CLUSTER.plural);
    if clusters.is_empty() && may_list_clusters {
        page.text(if explanation.unseen.is_empty() { "  None." } else { "  Unknown." });
    }
    page.rows(clusters.iter().map(|choice| {
        let copy = choice.copy.as_ref().map_or(plain(""), |copy| state(copy.state));
        let chosen = mark(choice.chosen, "chosen", "rejected");
        [chosen, plain(&choice.name), copy, stage(choice.stage.as_ref()), plain(&choice.why)]
    }));
    if !may_list_clusters {
        page.text("  Which clusters were rejected, and why, is unknown.");
    }

    if let Some(rule) = &explanation.replicas {
        page.heading("Replicas");
        page.text(format_args!("  {rule}"));
        let mut by_name = Vec::from_iter(clusters);
        by_name.sort_by_key(|choice| &choice.name);
        page.rows(by_name.iter().filter_map(|choice| {
            let arithmetic = choice.arithmetic.as_ref()?;
            Some([plain(&choice.name), plain(choice.replicas.unwrap_or(0)), plain(arithmetic)])
        }));
    }

    if !overrides.is_empty() {
        page.heading("Overrides");
    }
    for rule in overrides {
        write_override(page, rule);
    }
    write_unseen(page, &explanation.unseen);
}

fn write_release(page: &mut Page, staging: Option<&Staging>) {
    let Some(Staging { title, latest, unknown, .. }) = staging else { return };
    page.heading(format_args!("Releases of {title}"));
    if let Some(release) = latest {
        let message = plain(format_args!(": {}", release.message));
        let start = plain(format_args!("  Release {} is ", release.number));
        page.line([start, release_state(release), message]);
        write_stages(page, release);
        if release.outdated {
            page.text("  The templates have changed since, and a newer release follows.");
        }
    }
    if let Some(why) = unknown {
        page.text(format_args!("  {why}"));
    }
}

fn stage(stage: Option<&ClusterStage>) -> Span {
    plain(match stage {
        Some(ClusterStage { name, release: Some(number) }) => {
            format!("stage {name}, release {number}")
        }
        Some(ClusterStage { name, release: None }) => format!("stage {name}"),
        None => String::new(),
    })
}

fn write_override(page: &mut Page, rule: &Overriding) {
    let effect = if rule.clusters.is_empty() {
        "runs on none of its clusters".into()
    } else if rule.changes.is_empty() {
        format!("changes nothing on {}", names(&rule.clusters))
    } else {
        format!("on {}", names(&rule.clusters))
    };
    page.text(format_args!("  {}, rule {}, {effect}", rule.policy, rule.rule));
    write_changes(page, "    ", &rule.changes);
}

pub(super) fn write_policy(page: &mut Page, explanation: &PolicyExplanation) {
    write_headline(page, &explanation.policy, &explanation.outlook);
    write_release(page, explanation.release.as_ref());
    page.heading("Templates");
    if explanation.templates.is_empty() && explanation.unseen.is_empty() {
        page.text("  It selects none.");
    } else if explanation.templates.is_empty() {
        page.text("  It selects none that you may read.");
    }
    page.rows(explanation.templates.iter().map(|selected| {
        let (state, why) = match (&selected.lost, &selected.placement) {
            (Some(why), _) => (plain(""), plain(why)),
            (None, Some(placed)) => (state(placed.outlook.state), plain(&placed.outlook.message)),
            (None, None) => (plain(""), plain("")),
        };
        let applies = mark(selected.lost.is_none(), "applies", "lost");
        [applies, plain(selected.template.key()), state, why]
    }));
    page.heading("Clusters");
    if explanation.unseen.contains(CLUSTER.plural) {
        page.text("  Unknown.");
    }
    page.rows(explanation.clusters.iter().map(|cluster| {
        let allowed = mark(cluster.fits, "allowed", "rejected");
        [allowed, plain(&cluster.name), stage(cluster.stage.as_ref()), plain(&cluster.why)]
    }));
    write_unseen(page, &explanation.unseen);
}

pub(super) fn write_cluster(page: &mut Page, explanation: &ClusterExplanation) {
    let member = &explanation.member;
    write_headline(page, format_args!("Cluster {}", member.name), &member.outlook);
    page.gap();
    let conditions = explanation.conditions.iter().map(|condition| {
        (condition.type_.as_str(), format!("{}: {}", condition.status, condition.message))
    });
    let expiry = member.certificate_expiry.as_ref().map(|time| format!("expires {}", time.0));
    let nodes =
        member.nodes.map(|nodes| format!("{} of {} ready", nodes.ready_num, nodes.total_num));
    let usage = member.usage.iter();
    let usage =
        usage.map(|used| format!("{}% of {} {}", used.percent, used.allocatable, used.resource));
    let labels = member.labels.iter().map(|(key, value)| format!("{key}={value}"));
    let facts = conditions.chain([
        ("Hub replica", member.replica.clone()),
        ("Agent", member.agent_version.clone()),
        ("Certificate", expiry.unwrap_or_default()),
        ("Kubernetes", member.kubernetes_version.clone()),
        ("Nodes", nodes.unwrap_or_default()),
        ("Requested", Vec::from_iter(usage).join(", ")),
        ("Provider", member.provider.clone()),
        ("Region", member.region.clone()),
        ("Labels", Vec::from_iter(labels).join(", ")),
        ("Taints", member.taints.join(", ")),
    ]);
    let known = facts.filter(|(_, value)| !value.is_empty());
    page.rows(known.map(|(name, value)| [styled(DIM, name), plain(value)]));

    let held = counted(explanation.holds.len(), "template");
    page.heading(match &explanation.only_namespace {
        Some(namespace) => {
            format!("It holds {held} of the namespace {namespace}. What else is unknown")
        }
        None if explanation.unseen.is_empty() => format!("It holds {held}"),
        None if explanation.unseen.contains(RESOURCE_BINDING.plural) => {
            "What it holds is unknown".into()
        }
        None => format!("It holds {held} in namespaces. What else is unknown"),
    });
    page.rows(explanation.holds.iter().map(|held| {
        let replicas =
            plain(held.replicas.map_or(String::new(), |count| counted(count, "replica")));
        [plain(held.template.key()), state(held.copy.state), replicas, plain(&held.copy.message)]
    }));
    if member.orphans > 0 {
        page.heading(format_args!("Orphans: {}. `towline prune` removes them", member.orphans));
        for orphan in &explanation.orphan_objects {
            let colon = if orphan.reason.is_empty() { "" } else { ": " };
            page.text(format_args!("  {}{colon}{}", orphan.object.key(), orphan.reason));
        }
    }
    write_unseen(page, &explanation.unseen);
}

fn write_headline(page: &mut Page, subject: impl Display, outlook: &Outlook) {
    let repeats_state = outlook.is_ready() || outlook.reason == format!("{:?}", outlook.state);
    let reason = if repeats_state { String::new() } else { format!(" ({})", outlook.reason) };
    let why = plain(format_args!("{reason}: {}", outlook.message));
    page.line([styled(BOLD, subject), plain(" is "), state(outlook.state), why]);
    write_next_step(page, outlook.next);
}

fn write_next_step(page: &mut Page, step: Option<&str>) {
    if let Some(step) = step {
        page.line([styled(BOLD, "Next: "), plain(step)]);
    }
}

fn write_unseen(page: &mut Page, resources: &BTreeSet<String>) {
    if !resources.is_empty() {
        let list = Vec::from_iter(resources.clone()).join(", ");
        page.gap();
        page.text(format_args!("You may not read {list}, so what depends on them is unknown."));
    }
}

fn mark(holds: bool, yes: &str, no: &str) -> Span {
    if holds { styled(GREEN, yes) } else { styled(DIM, no) }
}
