//! `towline rollout diff`: shows how two releases differ.

use std::fmt::Display;

use anyhow::{Context, Error, bail};
use kube::Client;
use towline_api::keys::SYSTEM_NAMESPACE;
use towline_api::release::ChangeKind;
use towline_client::{self as hub, View, unless_forbidden};
use towline_explain::Change;
use towline_explain::release::{Comparison, compare, manifests_to_compare};

use super::target::{Target, split_numbers};
use crate::arguments::Namespace;
use crate::terminal::Output;
use crate::terminal::page::{BOLD, Page, plain, styled};
use crate::terminal::phrases::write_changes;
use crate::terminal::release::change_label;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The policy, as pp/NAME or cpp/NAME. Then one release's number (default: the latest), or two to compare
    #[arg(value_name = "POLICY [[FROM] TO]", required = true)]
    words: Vec<String>,
    /// The release to show, in place of TO
    #[arg(long, value_name = "N")]
    revision: Option<u32>,
    /// Compare it with its last good release, and not with the one before it
    #[arg(long)]
    last_good: bool,
    #[command(flatten)]
    within: Namespace,
    #[command(flatten)]
    output: Output,
}

pub(super) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    let (policy, mut numbers) = split_numbers(&options.words, 2)?;
    numbers.extend(options.revision.filter(|number| *number > 0));
    let target = Target::find(client, policy, &options.within).await?;
    let history = target.history().await?;
    let to = history.find(numbers.last().copied()).map_err(Error::msg)?;
    let from = match (&numbers[..], options.last_good) {
        ([from, _], false) => Some(*from),
        ([] | [_], false) => to.spec.number.checked_sub(1).filter(|number| *number > 0),
        ([] | [_], true) => {
            let none = || format!("no release before {} is good", to.spec.number);
            Some(to.spec.last_good.with_context(none)?)
        }
        _ => bail!("give two numbers, or one and --last-good, but no more"),
    };
    let from = from.map(|number| history.find(Some(number))).transpose().map_err(Error::msg)?;
    let view = View::new(client, to.namespace());
    let manifests = hub::manifests(&view, manifests_to_compare(from, to)).await;
    if let Some(failure) = view.failure() {
        bail!("{failure}");
    }
    let Some(manifests) = unless_forbidden(manifests)? else {
        bail!(
            "you may not read the stored manifests, which are Secrets in {SYSTEM_NAMESPACE}; `towline rollout history --revision {}` names the objects that changed",
            to.spec.number
        );
    };
    options.output.show(&compare(from, to, &manifests).map_err(Error::msg)?, write)?;
    Ok(())
}

fn write(page: &mut Page, Comparison { from, to, templates, overrides }: &Comparison) {
    match from {
        None => page.text(format_args!("Release {to} is the first.")),
        Some(from) if templates.is_empty() && overrides.is_empty() => {
            page.text(format_args!("Releases {from} and {to} do not differ."));
        }
        Some(from) => page.text(format_args!("From release {from} to {to}:")),
    }
    for one in templates {
        write_object(page, one.template.key(), one.change, &one.changes, one.omitted);
        write_unseen(page, one.unseen.as_deref());
    }
    for one in overrides {
        write_object(page, &one.policy, one.change, &one.changes, one.omitted);
        write_unseen(page, one.unseen.as_deref());
    }
}

fn write_unseen(page: &mut Page, resource: Option<&str>) {
    if let Some(resource) = resource {
        page.text(format_args!("  You may not read {resource}, so its content is not shown."));
    }
}

fn write_object(
    page: &mut Page,
    title: impl Display,
    change: ChangeKind,
    changes: &[Change],
    omitted: usize,
) {
    let (style, label) = change_label(change);
    page.gap();
    page.line([styled(BOLD, title), plain(" is "), styled(style, label)]);
    write_changes(page, "  ", changes);
    if omitted > 0 {
        page.text(format_args!("  … and {omitted} more"));
    }
}
