//! `towline activate`. It asks on the bindings for what the hub holds back, and edits no template.

mod readiness;

use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use kube::Client;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use towline_api::binding::Binding;
use towline_api::status::EVICTION_SUPPRESSED;
use towline_client as hub;
use towline_kube::api::call;
use towline_plan::schedule::gate::awaits_order;

use self::readiness::wait_until_ready;
use super::select::{Filter, Selection};
use crate::terminal::say_escaped;

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    filter: Filter,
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
    let Selection { bindings, may_move_data } = options.filter.select(client).await?;
    let (pending, mut others): (Vec<_>, Vec<_>) =
        bindings.into_iter().partition(|binding| !binding.spec.towline.pending.is_empty());
    if pending.is_empty() && may_move_data && others.iter().any(awaits_order) {
        others.retain(awaits_order);
        return reschedule(client, &others, &options).await;
    }
    let batch_size = if options.dry_run { None } else { options.batch_size };
    if batch_size.is_some() {
        // An earlier run may have stopped at a failure. This one must not step over it.
        others.retain(|binding| binding.spec.towline.activated_by_request);
        wait_until_ready(client, &others, options.timeout, pending.len()).await?;
    }
    if pending.is_empty() {
        say_escaped("Nothing is pending.");
        return Ok(());
    }

    let mut done = 0;
    for batch in pending.chunks(batch_size.map_or(usize::MAX, Into::into)) {
        for binding in batch {
            if !options.dry_run {
                let request = json!({"towline": {"activate": binding.spec.towline.pending}});
                patch_spec(client, binding, request).await?;
            }
            say_escaped(format_args!("{}: {}", binding.key(), binding.status.pending_change));
        }
        done += batch.len();
        if batch_size.is_some() {
            wait_until_ready(client, batch, options.timeout, pending.len() - done).await?;
            say_escaped(format_args!("{done} of {} are Ready.", pending.len()));
        }
    }
    print_total(done, &options);
    Ok(())
}

/// Orders a new schedule for workloads that the hub would not move by itself.
async fn reschedule(client: &Client, held: &[Binding], options: &Options) -> anyhow::Result<()> {
    for binding in held {
        let condition = binding.status.common.condition(EVICTION_SUPPRESSED);
        let reason = condition.map_or("", |condition| &condition.reason);
        say_escaped(format_args!(
            "{}: held for {reason}; it is scheduled afresh, and no data moves with it",
            binding.key()
        ));
        if !options.dry_run {
            // The time must be later than the last order's, whatever this machine's clock says.
            let last = binding.spec.towline.rescheduled_for.as_ref().map(|time| time.0.as_second());
            let second = Timestamp::now().as_second().max(last.unwrap_or(0) + 1);
            let time = Timestamp::from_second(second)?.to_string();
            patch_spec(client, binding, json!({"rescheduleTriggeredAt": time})).await?;
        }
    }
    print_total(held.len(), options);
    Ok(())
}

async fn patch_spec(client: &Client, binding: &Binding, spec: Value) -> anyhow::Result<()> {
    let api = hub::api(client, hub::binding_kind(binding.namespace()), binding.namespace());
    let patch = Patch::Merge(json!({"spec": spec}));
    let answer = call(api.patch(binding.name(), &PatchParams::default(), &patch)).await;
    answer.map(drop).with_context(|| format!("activating {}", binding.key()))
}

fn print_total(count: usize, options: &Options) {
    if options.dry_run {
        say_escaped(format_args!("{count} would be activated."));
    } else {
        say_escaped(format_args!("Activated {count}."));
    }
}
