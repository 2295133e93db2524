//! Runs the decisions that call users' scripts, so that a slow script delays only its own kind.

use std::time::Duration;

use towline_kube::queue::Turnstiles;
use towline_plan::model::Situation;

pub(crate) struct ScriptRunner(Turnstiles);

impl ScriptRunner {
    pub(crate) fn new() -> Self {
        Self(Turnstiles::new(1))
    }

    /// An error says when to try again.
    pub(super) async fn decide<T>(
        &self,
        situation: &mut Situation,
        decide: impl FnOnce(&mut Situation) -> T,
    ) -> Result<T, Duration> {
        if situation.rules.as_ref().is_none_or(Vec::is_empty) {
            return Ok(decide(situation));
        }
        let key = &situation.key;
        let _turn = self.0.enter(format!("{}.{}", key.kind, key.group)).await?;
        Ok(tokio::task::block_in_place(|| decide(situation)))
    }
}
