//! Timing a write until a watch shows its effect.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::objects::*;
use crate::report::Samples;
use crate::rig::Rig;
use crate::watch::{Detail, Watch};

/// Between two timed writes, so that each finds the system at rest.
const GAP: Duration = Duration::from_millis(250);

/// Times each write, from just before it is sent until a watch shows its effect.
pub(crate) async fn sample<T: Send + Sync + 'static>(
    count: usize,
    watch: &Watch<T>,
    write: impl AsyncFn(usize) -> anyhow::Result<Value>,
    shows: impl Fn(&T, usize) -> bool,
) -> anyhow::Result<Samples> {
    let mut samples = Samples::default();
    for round in 1..=count {
        sleep(GAP).await;
        let began = Instant::now();
        let (_, seen) =
            tokio::try_join!(write(round), watch.until_any(|object| shows(object, round)))?;
        samples.0.push(seen - began);
    }
    Ok(samples)
}

/// Creates templates of one namespace, and then times their policies until every binding is Ready.
pub(crate) async fn until_placed(
    rig: &Rig,
    templates: &[Value],
    policies: &[Value],
) -> anyhow::Result<(Duration, Watch<Value>)> {
    let name = text(&templates[0]["metadata"]["namespace"]);
    rig.hub.apply(&namespace(name)).await?;
    rig.hub.apply_all(templates).await?;
    let keep = |binding: &Value| is_ready(binding).then(|| binding.clone());
    let ready = Watch::keeping(&rig.hub, &within(BINDINGS, name), Detail::Whole, keep).await?;
    let (earlier, began) = (ready.view().kept.len(), Instant::now());
    rig.hub.apply_all(policies).await?;
    Ok((ready.until_count(earlier + templates.len()).await? - began, ready))
}

/// One object whose edits are timed while other things go on.
pub(crate) struct Probe {
    object: Value,
    ready: Watch<Value>,
    samples: usize,
}

impl Probe {
    pub(crate) async fn place(rig: &Rig, cluster: &str, samples: usize) -> anyhow::Result<Self> {
        let object = config_map("probe", "probe", "all");
        let (_, ready) =
            until_placed(rig, std::slice::from_ref(&object), &[policy(&object, on(&[cluster]))])
                .await?;
        Ok(Self { object, ready, samples })
    }

    pub(crate) async fn edits(&self, rig: &Rig) -> anyhow::Result<Samples> {
        self.some_edits(rig, self.samples).await
    }

    /// From each edit until the binding is Ready at its next generation.
    pub(crate) async fn some_edits(&self, rig: &Rig, count: usize) -> anyhow::Result<Samples> {
        let generation =
            |binding: &Value| binding["metadata"]["generation"].as_u64().unwrap_or(0) as usize;
        self.ready.until_count(1).await?;
        let before = self.ready.view().kept.values().map(generation).sum::<usize>();
        let write = async |round: usize| {
            let patch = json!({"data": {"value": (before + round).to_string()}});
            Ok(rig.hub.patch(&address_of(&self.object), &patch).await?)
        };
        sample(count, &self.ready, write, |binding, round| generation(binding) >= before + round)
            .await
    }
}
