//! Asks the member's API server what a write would change.

use serde_json::Value;
use towline_proto::v1::Finding;
use towline_runtime::api::ApiError;

use crate::converge::Attempt;
use crate::drift::fields::Managers;
use crate::drift::{
    Sides, content, count_items, finding, keep_defaults, take_live_values, without_clashes,
};
use crate::reconcile::Failure;
use crate::writer::{Run, invalid_fields};

/// `None` if the server will not have the change, as with an immutable field or a webhook that
/// allows no dry run. The comparison then does without.
fn proposal(answer: Result<Value, ApiError>) -> Result<Option<Value>, Failure> {
    match answer {
        Ok(object) => Ok(Some(content(&object))),
        Err(error) if matches!(error.code(), Some(400 | 403 | 413 | 422 | 500)) => Ok(None),
        Err(error) if error.is_not_found() => Err(Failure::Overtaken),
        Err(error) => Err(error.into()),
    }
}

impl Attempt<'_> {
    fn baseline(&self) -> Option<Value> {
        serde_json::from_slice(&self.memory.stored.baseline).ok()
    }

    /// Notes the items that others have added to an object without drift, so that none is later
    /// taken for one of ours with its key edited.
    fn learn_additions(&mut self, live: &Value, baseline: &Value) {
        let mut learned = live.clone();
        take_live_values(&mut learned, baseline, self.ignored());
        if count_items(&learned) != count_items(baseline) {
            self.memory.stored.baseline = learned.to_string().into();
        }
    }

    pub(crate) fn without_key_edits(
        &self,
        object: &Value,
        live: &Value,
        manifest: &Value,
    ) -> Value {
        let mut restored = Managers::of(object).without_key_edits(
            live,
            self.baseline().as_ref().unwrap_or(manifest),
            manifest,
        );
        take_live_values(&mut restored, live, self.ignored());
        restored
    }

    /// What differs, and whether a write would put any of it right.
    pub(crate) async fn compare(&mut self, own: bool) -> Result<(Option<Finding>, bool), Failure> {
        let object = self.object().await?.clone();
        let (live, body, mut baseline) =
            (content(&object), self.body(Some(&object))?, self.baseline().filter(|_| own));
        let (manifest, reclaimed) = (content(&body), self.no_longer_ignored());
        // The last write took these from the member, so its answer says nothing about them.
        baseline.iter_mut().for_each(|baseline| take_live_values(baseline, &manifest, &reclaimed));

        // A dry run would show an item with an edited key doubled, so that case does without one.
        let mut restored =
            if own { self.without_key_edits(&object, &live, &manifest) } else { live.clone() };
        let mut proposed = None;
        if restored == live && baseline.as_ref() != Some(&live) {
            let answer = self.writer.overwrite(body, &object, self.is_merged(), Run::Dry).await;
            if let Err(error) = &answer {
                restored = without_clashes(&live, &manifest, &invalid_fields(error));
            }
            proposed = proposal(answer)?;
        }
        if proposed.is_none() {
            restored = Managers::of(&object).without_atomic_edits(
                &restored,
                baseline.as_ref().unwrap_or(&manifest),
                &manifest,
            );
        }
        let mut target = Sides {
            live: &restored,
            manifest: &manifest,
            baseline: baseline.as_ref(),
            proposed: proposed.as_ref(),
        }
        .target();
        take_live_values(&mut target, &live, self.ignored());
        let trust_own_fields = own && baseline.is_none() && reclaimed.is_empty();
        let partial = finding(&object, &live, &target, trust_own_fields);
        let repairable = partial.is_some();
        if let Some(baseline) = baseline.filter(|_| !repairable && proposed.is_some()) {
            self.learn_additions(&live, &baseline);
        }
        if !self.compares_fully() {
            return Ok((partial, repairable));
        }

        let mut bare = Managers::of(&object).without_additions(&target, &manifest);
        if bare != target
            && let Some(refilled) =
                proposal(self.writer.edit(&object, &live, &bare, Run::Dry).await)?
        {
            // What the server puts straight back is a default, whoever is on record for it.
            keep_defaults(&mut bare, &target, &refilled);
        }
        take_live_values(&mut bare, &live, self.ignored());
        Ok((finding(&object, &live, &bare, trust_own_fields), repairable))
    }
}
