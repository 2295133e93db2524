//! Finds the policy that a `rollout` command names, and reads its releases.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use kube::Client;
use tokio::time::{Instant, sleep};
use towline_api::crd::{CLUSTER_PROPAGATION_POLICY, PROPAGATION_POLICY};
use towline_api::object::{NamespacedName, ObjectKey};
use towline_api::policy::{Policy, Rollout};
use towline_client::{self as hub, Kinds, is_any_of, key_of, unless_forbidden};
use towline_explain::release::History;

use crate::arguments::{Namespace, objects};
use crate::terminal::{POLL, warn};

/// How long the hub is given to act on a release that has just been made or edited.
const HUB_DEADLINE: Duration = Duration::from_secs(10);

pub(super) struct Target<'a> {
    pub(super) client: &'a Client,
    key: ObjectKey,
    /// `None` if the user may not read it. An approver need not.
    policy: Option<Policy>,
}

impl<'a> Target<'a> {
    pub(super) async fn find(
        client: &'a Client,
        words: &[String],
        within: &Namespace,
    ) -> Result<Self> {
        let kinds = Kinds::discover(client).await?;
        let [(kind, Some(name))] = objects::parse(&kinds, words)?[..] else {
            bail!("name one policy, as pp/NAME or cpp/NAME");
        };
        let key = key_of(kind, within.get(client), name);
        ensure!(
            is_any_of(&key, &[&PROPAGATION_POLICY, &CLUSTER_PROPAGATION_POLICY]),
            "a {} has no releases; name its policy, as pp/NAME or cpp/NAME",
            key.kind
        );
        let mut target = Self { client, key, policy: None };
        target.policy = unless_forbidden(target.read_policy().await)?;
        Ok(target)
    }

    /// The policy as it is now. It must have stages.
    pub(super) async fn read_policy(&self) -> Result<Policy> {
        let key = &self.key;
        let policy: Policy =
            objects::get(self.client, hub::policy_kind(&key.namespace), key).await?;
        ensure!(
            policy.staged_rollout().is_some(),
            "{key} has no stages, so it has no releases; set spec.towline.rollout.stages, or follow it with `towline wait`"
        );
        Ok(policy)
    }

    pub(super) fn rollout(&self) -> Option<&Rollout> {
        self.policy.as_ref()?.staged_rollout()
    }

    /// A stage that is shown with no gate must not be taken to have none.
    pub(super) fn warn_if_gates_are_unknown(&self) {
        if self.policy.is_none() {
            warn("you may not read the policy, so the stages' gates are unknown");
        }
    }

    pub(super) async fn history(&self) -> Result<History> {
        let ObjectKey { namespace, name, .. } = self.key.clone();
        hub::history(self.client, &NamespacedName { namespace, name }).await
    }

    /// Reads the releases until they are as wanted, or the hub has had its time.
    pub(super) async fn history_once(&self, wanted: impl Fn(&History) -> bool) -> Result<History> {
        let began = Instant::now();
        loop {
            let history = self.history().await?;
            if wanted(&history) || began.elapsed() > HUB_DEADLINE {
                return Ok(history);
            }
            sleep(POLL).await;
        }
    }
}

/// Splits `pp/NAME 3 4` or `pp NAME 3 4` into the policy and the numbers of releases.
pub(super) fn split_numbers(words: &[String], most: usize) -> Result<(&[String], Vec<u32>)> {
    let is_joined = words.first().is_some_and(|first| first.contains('/'));
    let (policy, rest) = words.split_at(words.len().min(if is_joined { 1 } else { 2 }));
    ensure!(rest.len() <= most, "name one policy and at most {most} of its releases");
    let number =
        |word: &String| word.parse().ok().with_context(|| format!("{word} is no release's number"));
    Ok((policy, rest.iter().map(number).collect::<Result<_>>()?))
}
