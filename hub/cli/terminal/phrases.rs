//! Wording that several commands share.

use std::collections::{BTreeSet, HashMap};

use kube::Client;
use towline_api::object::ResourceIdentifier;
use towline_explain::Change;
use towline_explain::explain::object_argument;
use towline_explain::overview::CopyOverview;
use towline_plan::model::some_of;
use towline_plan::status::grouping::{Remark, by_cause};

use super::page::warn;
use super::page::{GREEN, Page, RED, plain, state, styled};
use super::suggestion::command_line;

const MAX_NAMED: usize = 8;
pub(crate) const HUB_STOPPED: &str =
    "no replica of the hub is running, so every status is as it was left";

/// The command line that explains a template.
pub(crate) fn explain_command(template: &ResourceIdentifier) -> String {
    let object = object_argument(template);
    match template.namespace.as_str() {
        "" => command_line(&["explain", &object]),
        namespace => command_line(&["explain", &object, "-n", namespace]),
    }
}

/// Lists names, and only counts the rest of a long list.
pub(crate) fn names(all: &[String]) -> String {
    match all.split_at_checked(MAX_NAMED) {
        Some((first, rest @ [_, _, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => all.join(", "),
    }
}

/// Such as "1 orphan" or "2 orphans".
pub(crate) fn counted(count: impl TryInto<usize>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(0);
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Splits a binding's Ready message into its count of clusters and the details that follow.
pub(crate) fn split_ready_message(message: &str) -> Option<(&str, &str)> {
    message.split_once("; ").filter(|(count, _)| count.starts_with("ready on "))
}

/// One row for each cluster, or for all those that have the same cause.
pub(crate) fn write_copies(page: &mut Page, copies: &[(&String, &CopyOverview)]) {
    let remarks = copies.iter().map(|(cluster, copy)| Remark {
        cluster,
        cause: &copy.cause,
        message: &copy.message,
    });
    let states: HashMap<_, _> =
        copies.iter().map(|(name, copy)| (name.as_str(), copy.state)).collect();
    page.rows(by_cause(remarks).iter().filter_map(|group| {
        let shared_state = states.get(group.clusters.first()?)?;
        Some([plain(some_of(&group.clusters, ", ")), state(*shared_state), plain(group.message)])
    }));
}

pub(crate) fn write_changes(page: &mut Page, indent: &str, changes: &[Change]) {
    let side = |style, value: &Option<String>| {
        value.as_ref().map_or(plain("(none)"), |value| {
            // Other white space shows as an escape, or by the text around it.
            let is_padded = value.is_empty() || value.starts_with(' ') || value.ends_with(' ');
            if is_padded {
                styled(style, format_args!("\"{value}\""))
            } else {
                styled(style, value)
            }
        })
    };
    for Change { path, from, to } in changes {
        let path = plain(format_args!("{indent}{path}: "));
        page.line([path, side(RED, from), plain(" → "), side(GREEN, to)]);
    }
}

pub(crate) async fn warn_if_hub_is_stopped(client: &Client) {
    if matches!(towline_client::is_hub_running(client).await, Ok(false)) {
        warn(HUB_STOPPED);
    }
}

pub(crate) fn warn_of_unseen(unseen: &BTreeSet<String>) {
    if !unseen.is_empty() {
        let unseen = names(&Vec::from_iter(unseen.iter().cloned()));
        warn(format_args!("you may not read {unseen}, so a change to those was not waited for"));
    }
}
