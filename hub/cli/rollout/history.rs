//! `towline rollout history`: lists a policy's releases, or shows one.

use anyhow::Error;
use kube::Client;
use towline_api::release::Change;
use towline_explain::release::ReleaseView;
use towline_plan::model::some_of;

use super::target::Target;
use crate::arguments::Namespace;
use crate::terminal::Output;
use crate::terminal::page::{BOLD, Page, plain, styled};
use crate::terminal::phrases::warn_if_hub_is_stopped;
use crate::terminal::release::{change_label, release_state, write_changed_objects, write_stages};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// The policy, as pp/NAME or cpp/NAME
    #[arg(value_name = "POLICY", num_args = 1..=2, required = true)]
    policy: Vec<String>,
    /// Show this release, with its stages and changes
    #[arg(long, value_name = "N")]
    revision: Option<u32>,
    #[command(flatten)]
    within: Namespace,
    #[command(flatten)]
    output: Output,
}

pub(super) async fn run(client: &Client, options: Options) -> anyhow::Result<()> {
    let target = Target::find(client, &options.policy, &options.within).await?;
    let history = target.history().await?;
    if let Some(number @ 1..) = options.revision {
        let release = history.find(Some(number)).map_err(Error::msg)?;
        options.output.show(&ReleaseView::new(&history, release, target.rollout()), write_one)?;
        target.warn_if_gates_are_unknown();
    } else {
        options.output.show(&ReleaseView::all(&history, target.rollout())[..], write_all)?;
    }
    warn_if_hub_is_stopped(client).await;
    Ok(())
}

fn write_all(page: &mut Page, releases: &[ReleaseView]) {
    if releases.is_empty() {
        page.text("There is no release yet.");
        return;
    }
    let rows = releases.iter().map(|release| {
        let created = release.created.as_ref().map(|time| time.0.to_string());
        [
            plain(release.number),
            release_state(release),
            plain(&release.stage),
            plain(created.unwrap_or_default()),
            plain(summary(release)),
        ]
    });
    page.table(Some(["REVISION", "STATE", "STAGE", "CREATED", "CHANGES"]), rows);
}

fn summary(release: &ReleaseView) -> String {
    let describe = |Change { object, change }: &Change| {
        format!("{} {}/{}", change_label(*change).1, object.kind.to_lowercase(), object.name)
    };
    let mut parts = vec![some_of(release.changes.iter().map(describe), ", ")];
    parts.extend(release.retry_of.map(|number| format!("a retry of {number}")));
    parts.extend(release.rolled_back_to.map(|number| format!("rolled back to {number}")));
    parts.extend(release.paused.then(|| "paused".into()));
    parts.retain(|part| !part.is_empty());
    parts.join("; ")
}

fn write_one(page: &mut Page, release: &ReleaseView) {
    let title = styled(BOLD, format_args!("Release {}", release.number));
    let message = plain(format_args!(": {}", release.message));
    page.line([title, plain(" is "), release_state(release), message]);
    let facts = [
        ("Name", Some(release.name.clone())),
        ("Created", release.created.as_ref().map(|time| time.0.to_string())),
        ("Last good", release.last_good.map(|number| number.to_string())),
        ("Retry of", release.retry_of.map(|number| number.to_string())),
        ("Failure", Some(release.failure.clone()).filter(|failure| !failure.is_empty())),
    ];
    page.rows(facts.into_iter().filter_map(|(name, value)| Some([plain(name), plain(value?)])));
    page.heading("Stages");
    write_stages(page, release);
    page.heading("Changes");
    write_changed_objects(page, &release.changes);
}
