//! A user who keeps creating, editing and deleting templates.
//!
//! Each write carries a revision that is higher than all before it. ConfigMaps go to every member.
//! Deployments go to one, so failover moves them, and some of their revisions can never be healthy.

use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};
use tokio::time::sleep;
use towline_runtime::api::{ApiError, found};

use super::NAMESPACE;
use super::judge::REVISION;
use super::witness::Witness;
use crate::objects::*;
use crate::rig::until;
use crate::server::Server;

const CONFIG_MAP_COUNT: usize = 24;
const DEPLOYMENT_COUNT: usize = 8;
const BETWEEN_CHANGES: Duration = Duration::from_millis(150);

pub(super) struct Traffic<'a> {
    hub: &'a Server,
    witness: &'a Witness,
    random: Rng,
    revision: u64,
    templates: Vec<Value>,
}

impl<'a> Traffic<'a> {
    pub(super) async fn start(
        hub: &'a Server,
        witness: &'a Witness,
        random: Rng,
    ) -> anyhow::Result<Self> {
        let pinned = (0..CONFIG_MAP_COUNT)
            .map(|number| config_map(NAMESPACE, &format!("pinned-{number}"), "pinned"));
        let moving = (0..DEPLOYMENT_COUNT)
            .map(|number| deployment(NAMESPACE, &format!("moving-{number}"), "moving"));
        let templates: Vec<_> = pinned.chain(moving).collect();
        let anywhere = json!({"spreadConstraints": [{"spreadByField": "cluster", "minGroups": 1, "maxGroups": 1}]});
        hub.create(&namespace(NAMESPACE)).await?;
        hub.create(&policy(&templates[0], json!({}))).await?;
        hub.create(&policy(&templates[CONFIG_MAP_COUNT], anywhere)).await?;
        let mut traffic = Self { hub, witness, random, revision: 0, templates };
        for number in 0..traffic.templates.len() {
            traffic.write(number, false).await?;
        }
        Ok(traffic)
    }

    /// Returns how many changes the hub's API server accepted.
    pub(super) async fn flow(&mut self, is_over: impl Fn() -> bool) -> usize {
        let mut changes = 0;
        while !is_over() {
            let (number, roll) = (self.random.usize(..self.templates.len()), self.random.u8(..20));
            // A Deployment is deleted less often, so that it lives to be moved.
            let deletes = roll < if number < CONFIG_MAP_COUNT { 4 } else { 1 };
            let outcome = if deletes {
                self.delete(number).await
            } else {
                self.write(number, roll >= 17).await
            };
            changes += usize::from(outcome.is_ok());
            sleep(BETWEEN_CHANGES).await;
        }
        changes
    }

    /// Leaves no Deployment broken.
    pub(super) async fn mend(&mut self) -> anyhow::Result<()> {
        for number in CONFIG_MAP_COUNT..self.templates.len() {
            until("a last edit", BETWEEN_CHANGES, async || {
                Ok(self.write(number, false).await.map(|()| true)?)
            })
            .await?;
        }
        Ok(())
    }

    /// Guarded by resource version, so that a request which lands late cannot undo a newer one.
    async fn write(&mut self, number: usize, broken: bool) -> Result<(), ApiError> {
        let address = address_of(&self.templates[number]);
        let stored = found(self.hub.get(&address).await)?;
        let mut object = stored.clone().unwrap_or_else(|| self.templates[number].clone());
        if object["metadata"]["deletionTimestamp"].is_string() {
            return Err(ApiError::Unreachable("the template is being deleted".into()));
        }
        self.revision += 1;
        object["metadata"]["annotations"][REVISION] = self.revision.to_string().into();
        match object.pointer_mut("/spec/template/spec/containers/0/image") {
            Some(image) => {
                *image = format!(
                    "example.com/{}:{}",
                    if broken { "broken" } else { "app" },
                    self.revision
                )
                .into()
            }
            None => object["data"]["value"] = self.revision.to_string().into(),
        }
        let written = match stored {
            Some(_) => self.hub.replace(&address, &object).await?,
            None => self.hub.create(&object).await?,
        };
        self.witness.judge().saw_template(&written);
        Ok(())
    }

    async fn delete(&self, number: usize) -> Result<(), ApiError> {
        let template = &self.templates[number];
        self.witness.judge().will_delete(name_of(template), self.revision);
        self.hub.delete(&address_of(template)).await.map(drop)
    }
}
