//! The commands that only look.

pub(crate) mod diff;
pub(crate) mod explain;
pub(crate) mod preview;
pub(crate) mod status;
pub(crate) mod ui;
pub(crate) mod wait;

use kube::Client;
use towline_api::object::ResourceIdentifier;
use towline_plan::view::Change;

use crate::hub;
use crate::page::{GREEN, Page, RED, plain, styled, warn};

const MAX_NAMED: usize = 8;
const HUB_STOPPED: &str = "no replica of the hub is running, so every status is as it was left";

/// As kubectl names it.
fn short(template: &ResourceIdentifier) -> String {
    format!("{}/{}", template.kind.to_lowercase(), template.name)
}

fn command(verb: &str, template: &ResourceIdentifier) -> String {
    let group =
        if template.group.contains('.') { format!(".{}", template.group) } else { String::new() };
    let namespace = if template.namespace.is_empty() {
        String::new()
    } else {
        format!(" -n {}", template.namespace)
    };
    let object = crate::sandbox::quoted(&format!(
        "{}{group}/{}",
        template.kind.to_lowercase(),
        template.name
    ));
    format!("towline {verb} {object}{namespace}")
}

fn names(all: &[String]) -> String {
    match all.split_at_checked(MAX_NAMED) {
        Some((first, rest @ [_, _, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => all.join(", "),
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn changes(page: &mut Page, indent: &str, changes: &[Change]) {
    for Change { path, from, to } in changes {
        let side = |style, value: &Option<String>| {
            value.as_ref().map_or(plain("(none)"), |value| styled(style, value))
        };
        page.line([
            plain(format_args!("{indent}{path}: ")),
            side(RED, from),
            plain(" → "),
            side(GREEN, to),
        ]);
    }
}

async fn warn_if_hub_is_stopped(client: &Client) {
    if matches!(hub::is_hub_running(client).await, Ok(false)) {
        warn(HUB_STOPPED);
    }
}
