//! Writes the manifest to the member, and remembers what came back.

use serde_json::Value;
use towline_proto::v1::Report;
use towline_resources::builtin::is_made_by_kubernetes;
use towline_runtime::mirror::{Update, Version};

use super::{Attempt, kubernetes_own};
use crate::drift::fields::Managers;
use crate::drift::{content, take_live_values, without_clashes};
use crate::live::Live;
use crate::marks::is_karmadas_key;
use crate::reconcile::{Failure, prerequisite_account};
use crate::watches::name_of;
use crate::writer::{Run, has_repeated_keys, has_version_clash, invalid_fields};

impl Attempt<'_> {
    pub(super) async fn create(&mut self) -> Result<Report, Failure> {
        let body = self.body(None)?;
        if is_made_by_kubernetes(&self.id.group, &self.id.kind, &body["metadata"]) {
            return Ok(kubernetes_own());
        }
        prerequisite_account(self.agent, self.id, &body).await?;
        // If the answer is lost, the new object must still be recognised.
        let was_sure = self.memory.sure_of.take();
        match self.writer.create(body).await {
            Ok(answer) => self.took(answer),
            Err(error) if error.is_not_found() => return Err(Failure::Missing(error.to_string())),
            Err(error) => {
                self.memory.sure_of = was_sure.filter(|_| error.is_conflict());
                return Err(error.into());
            }
        }
        self.applied().await
    }

    /// Writes a new manifest. That takes one request, unless the object's present state matters.
    pub(super) async fn update(&mut self, live: &Live) -> Result<(), Failure> {
        let clean = self.memory.checked.as_ref().is_some_and(|checked| {
            checked.content_hash == live.content_hash && !checked.repairable
        });
        // A refusal may quote a Secret's present values, which must be known to be hidden.
        if clean && !live.merged && self.ignored().is_empty() && self.id.kind != "Secret" {
            match self.writer.apply(self.body(None)?, &live.uid).await {
                Err(error)
                    if has_repeated_keys(&error)
                        || has_version_clash(&error)
                        || !invalid_fields(&error).is_empty() => {}
                outcome => {
                    self.took(outcome?);
                    return Ok(());
                }
            }
        }
        self.overwrite().await
    }

    /// Writes the manifest onto the object as it was read.
    pub(super) async fn overwrite(&mut self) -> Result<(), Failure> {
        let object = self.object().await?.clone();
        let (live, body) = (content(&object), self.body(Some(&object))?);
        let (owned, manifest) =
            (self.live.as_ref().is_some_and(|live| self.memory.owns(live)), content(&body));
        let mut restored =
            if owned { self.without_key_edits(&object, &live, &manifest) } else { live.clone() };
        if restored == live {
            match self.writer.overwrite(body, &object, self.is_merged(), Run::Real).await {
                Ok(answer) => {
                    self.took(answer);
                    return Ok(());
                }
                Err(error) => {
                    restored = without_clashes(&live, &manifest, &invalid_fields(&error));
                    take_live_values(&mut restored, &live, self.ignored());
                    if restored == live {
                        return Err(error.into());
                    }
                }
            }
        }
        self.memory.stored.shared = true;
        let edited = self.writer.edit(&object, &live, &restored, Run::Real).await?;
        // The member's controllers answer the edit at once, so a guard by version would often fail.
        let answer = match self.is_merged() || !self.ignored().is_empty() {
            true => {
                self.writer
                    .overwrite(self.body(Some(&edited))?, &edited, self.is_merged(), Run::Real)
                    .await?
            }
            false => {
                self.writer
                    .apply(self.body(None)?, edited["metadata"]["uid"].as_str().unwrap_or_default())
                    .await?
            }
        };
        self.took(answer);
        Ok(())
    }

    /// Leaves the agent sole manager of its fields, and takes Karmada's marks off, so that what is
    /// left of Karmada does not delete the object.
    pub(super) async fn unshare(&mut self) -> Result<(), Failure> {
        let (object, manifest) = (self.object().await?.clone(), self.manifest()?);
        let mut unshared = object.clone();
        unshared["metadata"]["managedFields"] = Managers::of(&object).unshared().into();
        for map in ["labels", "annotations"] {
            if let Some(Value::Object(keys)) = unshared["metadata"].get_mut(map) {
                keys.retain(|key, _| {
                    !is_karmadas_key(key) || !manifest["metadata"][map][key].is_null()
                });
            }
        }
        if unshared != object {
            let answer = self.writer.edit(&object, &object, &unshared, Run::Real).await?;
            self.see(answer);
        }
        self.memory.stored.shared = false;
        Ok(())
    }

    /// Takes the answer to a write of the manifest as the new baseline.
    fn took(&mut self, answer: Value) {
        let stored = &mut self.memory.stored;
        stored.baseline = content(&answer).to_string().as_bytes().into();
        stored.uid = answer["metadata"]["uid"].as_str().unwrap_or_default().into();
        (stored.applied_hash, stored.ending) = (self.order.manifest_hash.clone(), None);
        self.see(answer);
        (self.memory.sure_of, self.memory.checked) =
            (self.live.as_ref().map(|live| live.age), None);
    }

    fn see(&mut self, answer: Value) {
        let live = Live::new(self.id, &answer);
        let version = Version::new(name_of(self.id), Some(&live.resource_version));
        self.agent.record(&self.watched.scope, Update::Written(version, Some(live.clone())));
        (self.live, *self.object) = (Some(live), Some(answer));
    }
}
