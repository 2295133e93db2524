//! A user who keeps creating, editing and deleting templates, and now and then a policy or a rule.
//!
//! Each write carries a revision that is higher than all before it. Some of a workload's revisions
//! can never be healthy.

use std::time::Duration;

use fastrand::Rng;
use serde_json::Value;
use tokio::time::sleep;
use towline_kube::api::{ApiError, found};

use super::applications::{APPLICATIONS, Data, Id, REVISION, Role, pinned, pinning, rule};
use super::names::NAMESPACE;
use crate::objects::*;
use crate::operator;
use crate::rig::{Rig, eventually};
use crate::server::Server;

const BETWEEN_CHANGES: Duration = Duration::from_millis(150);
/// Once in so many changes the rule is edited, and one policy of pinned ConfigMaps is deleted for a tenth of them.
const POLICY_CYCLE: usize = 100;

pub(super) struct Traffic<'a> {
    hub: &'a Server,
    random: Rng,
    revision: u64,
    templates: Vec<Value>,
    pinning: Value,
}

impl<'a> Traffic<'a> {
    pub(super) async fn start(rig: &'a Rig, random: Rng) -> anyhow::Result<Self> {
        let hub = &rig.hub;
        for server in rig.members.iter().chain([hub]) {
            server.create(&operator::definition()).await?;
            eventually("the custom kind", async || Ok(server.get(DATABASES).await.map(drop)?))
                .await?;
        }
        hub.create(&namespace(NAMESPACE)).await?;
        let mut templates = pinned();
        hub.apply_all(&[pinning(false), pinning(true), rule(0)]).await?;
        for application in &APPLICATIONS {
            if application.data == Data::SharedClaim {
                for member in &rig.members {
                    member.create(&volume(NAMESPACE, application.name)).await?;
                }
            }
            hub.create(&application.policy()).await?;
            templates.extend(application.templates());
        }
        let mut traffic = Self { hub, random, revision: 0, templates, pinning: pinning(false) };
        for number in 0..traffic.templates.len() {
            traffic.write(number, false).await?;
        }
        Ok(traffic)
    }

    /// Returns how many changes the hub's API server accepted.
    pub(super) async fn flow(&mut self, is_over: impl Fn() -> bool) -> usize {
        let (mut step, mut changes) = (0, 0);
        while !is_over() {
            step += 1;
            let outcome = match step % POLICY_CYCLE {
                50 => self.hub.delete(&address_of(&self.pinning)).await.map(drop),
                60 => self.hub.create(&self.pinning).await.map(drop),
                0 => self.hub.apply(&rule(self.revision)).await.map(drop),
                _ => self.change_a_template().await,
            };
            changes += usize::from(outcome.is_ok());
            sleep(BETWEEN_CHANGES).await;
        }
        changes
    }

    async fn change_a_template(&mut self) -> Result<(), ApiError> {
        let (number, roll) = (self.random.usize(..self.templates.len()), self.random.u8(..20));
        let template = &self.templates[number];
        let deletes = match Id::of(template).role() {
            Some(Role::Pinned) => roll < 5,
            // Less often, so that it lives to be moved.
            Some(Role::Workload(application)) => roll < 2 && application.data == Data::None,
            _ => false,
        };
        if deletes {
            return self.hub.delete(&address_of(template)).await.map(drop);
        }
        // A StatefulSet never gets past a pod that does not start.
        let broken = roll >= 16 && template["kind"] != "StatefulSet";
        self.write(number, broken).await
    }

    /// Leaves no workload broken or deleted, and no policy missing.
    pub(super) async fn mend(&mut self) -> anyhow::Result<()> {
        eventually("the policy", async || Ok(self.hub.apply(&self.pinning).await.map(drop)?))
            .await?;
        for number in 0..self.templates.len() {
            if let Some(Role::Workload(_)) = Id::of(&self.templates[number]).role() {
                eventually("a last edit", async || Ok(self.write(number, false).await?)).await?;
            }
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
        let image =
            format!("example.com/{}:{}", if broken { "broken" } else { "app" }, self.revision);
        for pointer in ["/spec/template/spec/containers/0/image", "/spec/image", "/data/value"] {
            if let Some(field) = object.pointer_mut(pointer) {
                *field = image.clone().into();
            }
        }
        match stored {
            Some(_) => self.hub.replace(&address, &object).await.map(drop),
            None => self.hub.create(&object).await.map(drop),
        }
    }
}
