//! `restartOnChange`: an annotation on a copy's pod template stands for the data of its configs, as
//! the member has applied them. So a config's own rollout decides when each cluster restarts.
//!
//! A workload waits only for a config's Work to be made and applied, and never for the config's turn in
//! a rollout, which may be waiting for the workload.

use std::sync::Arc;

use serde_json::{Value, json};
use towline_api::binding::BindingSpec;
use towline_api::keys::CONFIG_HASH;
use towline_api::manifest::Manifest;
use towline_api::object::LocalReference;
use towline_api::release::ReleaseState;
use towline_api::status::{DRIFTED, Truth};
use towline_api::work::{ConfigMark, CopyState};
use towline_kinds::json::{remove, remove_if_empty};

use crate::model::{
    ClusterCopy, Config, ConfigDelay, ConfigWait, CopySpec, Releases, Situation, WorkChange,
    content_mark, facts, hash_of, interpreter, needs_seal, released, short_hash,
};

/// A newly rendered copy, with the annotation if its policy asks for that.
pub(super) fn with_configs(
    situation: &Situation,
    binding: &BindingSpec,
    cluster: &str,
    spec: CopySpec,
) -> CopySpec {
    let is_on = binding.towline.rules.restart_on_change
        && facts(&situation.key).rolls_pods
        && !spec.apply_strategy.only_compares();
    if is_on { Place { situation, binding, cluster }.annotate(spec).0 } else { spec }
}

/// Any copy, of whichever revision, with its annotation up to date, and the config that it waits for.
pub(crate) fn restarted(
    situation: &Situation,
    binding: &BindingSpec,
    cluster: &str,
    spec: CopySpec,
) -> (CopySpec, Option<ConfigWait>) {
    if spec.is_removal() || spec.configs.iter().all(|config| config.upcoming) {
        return (spec, None);
    }
    Place { situation, binding, cluster }.annotate(spec)
}

/// A copy that is leaving still runs, and its config's rollout waits for it as for any other.
pub(crate) fn restart_of_leaving(
    situation: &Situation,
    binding: &BindingSpec,
    copy: &ClusterCopy,
) -> Option<(String, WorkChange)> {
    let (spec, _) = restarted(situation, binding, copy.cluster(), CopySpec::clone(&copy.spec));
    (spec != *copy.spec && situation.fleet.contains_key(copy.cluster()))
        .then(|| (copy.cluster().into(), WorkChange::Write(Box::new(spec))))
}

/// Whether the two differ in more of their pod template than the annotation.
pub(crate) fn has_other_pods(one: &CopySpec, other: &CopySpec) -> bool {
    let pods = |spec: &CopySpec| {
        let mut object = spec.manifest.to_value();
        let mut pods = pod_template(&spec.manifest, &mut object)?.take();
        set_annotation(&mut pods, None);
        Some(pods)
    };
    one.manifest != other.manifest && pods(one) != pods(other)
}

/// A copy that stays as it is for now, and asks for what `next` needs.
pub(crate) fn preparing_for(mut held: CopySpec, next: &CopySpec) -> CopySpec {
    held.dependencies.extend(next.dependencies.iter().cloned());
    held.dependencies.sort();
    held.dependencies.dedup();
    for ConfigMark { config, .. } in &next.configs {
        if held.configs.iter().all(|known| known.config != *config) {
            held.configs.push(ConfigMark { upcoming: true, ..unmarked(config) });
        }
    }
    held
}

struct Place<'a> {
    situation: &'a Situation,
    binding: &'a BindingSpec,
    cluster: &'a str,
}

impl Place<'_> {
    /// While any config is on its way, all keep their marks, so that the pods restart once.
    fn annotate(&self, spec: CopySpec) -> (CopySpec, Option<ConfigWait>) {
        let mut object = spec.manifest.to_value();
        let stored = self.situation.copy(self.cluster);
        let (mut old, mut new, mut waits) = (Vec::new(), Vec::new(), Vec::new());
        for named in interpreter(&self.situation.key).configs(&object) {
            let config =
                LocalReference { group: String::new(), kind: named.kind.into(), name: named.name };
            let mut recorded = stored.iter().flat_map(|copy| &copy.spec.configs);
            let recorded = recorded.find(|mark| mark.config == config && !mark.upcoming);
            let recorded = recorded.cloned().unwrap_or_else(|| unmarked(&config));
            match self.mark(&recorded, spec.dependencies.contains(&config)) {
                Ok(mark) => new.push(mark),
                Err(delay) => {
                    waits.push(ConfigWait { config, delay });
                    new.push(recorded.clone());
                }
            }
            old.push(recorded);
        }
        let holds_nothing_up = new == old
            && stored
                .is_some_and(|copy| !copy.is_unstarted() && !has_other_pods(&copy.spec, &spec));
        let wait = waits.into_iter().min_by_key(|wait| wait.delay);
        let configs = if wait.is_some() { old } else { new };

        let marked = configs.iter().filter(|config| !config.mark.is_empty());
        let marks: Vec<_> = marked.map(|config| (&config.config, &config.mark)).collect();
        if let Some(pods) =
            pod_template(&spec.manifest, &mut object).filter(|_| !configs.is_empty())
        {
            set_annotation(pods, (!marks.is_empty()).then(|| hash_of(&marks)));
        }
        // A config that is not sent may prove to be unchanged, or to be the member's own.
        let wait = wait.filter(|wait| wait.delay != ConfigDelay::Unsent || !holds_nothing_up);
        (CopySpec { manifest: Manifest::new(object), configs, ..spec }, wait)
    }

    /// What the pods should have of one config. One that is deleted restarts nothing.
    fn mark(&self, recorded: &ConfigMark, is_dependency: bool) -> Result<ConfigMark, ConfigDelay> {
        let name = &recorded.config;
        // The next plan has it, because this one records its name.
        let config = self.situation.configs.get(name).ok_or(ConfigDelay::Unsent)?;
        let found = config.copies.get(self.cluster);
        let in_release = self.in_release(name, config);
        let Some((copy, digest)) = found.filter(|(copy, _)| !copy.spec.is_removal()) else {
            return match in_release {
                InRelease::RolledBack if found.is_none_or(|(copy, _)| copy.is_removed()) => {
                    Ok(unmarked(name))
                }
                InRelease::RolledBack => Err(ConfigDelay::Unapplied),
                InRelease::As(_) => Err(ConfigDelay::Unsent),
                InRelease::Unknown if self.is_coming(config, is_dependency) => {
                    Err(ConfigDelay::Unsent)
                }
                InRelease::Unknown => Ok(recorded.clone()),
            };
        };
        if matches!(&in_release, InRelease::As(content) if *content != copy.spec.content) {
            return Err(ConfigDelay::Unsent);
        }
        if *digest == recorded.digest || copy.only_compares() {
            return Ok(recorded.clone());
        }
        if let Some(delay) = delay_of(copy) {
            return Err(delay);
        }
        let mark = self.mark_for(name, config, copy, digest)?;
        Ok(ConfigMark { digest: digest.clone(), mark, ..unmarked(name) })
    }

    /// A Secret's digest is keyed. The key can be lost, so a mark that another cluster has comes first.
    fn mark_for(
        &self,
        name: &LocalReference,
        config: &Config,
        copy: &ClusterCopy,
        digest: &str,
    ) -> Result<String, ConfigDelay> {
        if !needs_seal(copy.key()) {
            return Ok(digest.into());
        }
        let mut known = self.situation.own_copies().flat_map(|other| &other.spec.configs);
        if let Some(same) = known.find(|other| other.config == *name && other.digest == digest) {
            return Ok(same.mark.clone());
        }
        let key = match config.template.as_ref().and_then(|secret| secret.seal_key.as_deref()) {
            Some(key) => key,
            None if config.is_loading => return Err(ConfigDelay::Unsent),
            // It is random too, and no binding or Deployment shows it.
            None => copy.uid(),
        };
        Ok(short_hash(&[CONFIG_HASH, key, digest]))
    }

    /// Whether the hub is about to make a Work for a config that has none here.
    fn is_coming(&self, config: &Config, is_dependency: bool) -> bool {
        let Some(theirs) = config.binding.as_ref().map(|binding| &binding.spec) else {
            return config.is_loading
                || config.awaits_binding
                || is_dependency && (config.is_on_hub || config.is_unwatched);
        };
        let is_target = theirs.clusters.iter().any(|target| target.name == self.cluster);
        let is_supporting = theirs.towline.policy == self.binding.towline.policy;
        config.is_on_hub
            && (!theirs.is_left_out_on(self.cluster) || self.starts_with_release_of(theirs))
            && (is_dependency || theirs.has_own_rules() && (is_target || is_supporting))
    }

    /// Whether the workload is new here, and another policy's release is on its way with the config.
    fn starts_with_release_of(&self, theirs: &BindingSpec) -> bool {
        let policy = theirs.towline.policy.as_ref();
        let other = policy.filter(|_| policy != self.binding.towline.policy.as_ref());
        let is_under_way = |releases: &Arc<Releases>| {
            releases.latest().is_none_or(|latest| latest.status.state == ReleaseState::Progressing)
        };
        self.situation.copy(self.cluster).is_none_or(ClusterCopy::is_unstarted)
            && other.and_then(|other| self.situation.releases.get(other)).is_some_and(is_under_way)
    }

    /// The objects of a release are planned one by one, so a config's Work may not have its part yet.
    fn in_release(&self, name: &LocalReference, config: &Config) -> InRelease {
        let policy = self.binding.towline.policy.as_ref();
        let Some(releases) = policy.and_then(|policy| self.situation.releases.get(policy)) else {
            return InRelease::Unknown;
        };
        let theirs = config.binding.as_ref().map(|binding| &binding.spec);
        let follows_releases = match theirs.filter(|theirs| theirs.has_own_rules()) {
            Some(theirs) => theirs.towline.policy.as_ref() == policy,
            None => self.binding.rules.propagate_deps && !config.is_shared,
        };
        let assignment = releases.assignment(self.cluster);
        let is_moving = assignment.started.is_some() || assignment.returned;
        if !follows_releases || !is_moving || !config.is_on_hub {
            return InRelease::Unknown;
        }
        let key = name.key(&self.situation.key.namespace);
        let assigned = releases.release_on(self.cluster);
        let is_in_latest = releases.latest().is_some_and(|latest| released(latest, &key).is_some());
        match assigned.and_then(|release| released(release, &key)) {
            Some(object) => InRelease::As(content_mark(&object.content)),
            None if assignment.returned && is_in_latest => InRelease::RolledBack,
            None => InRelease::Unknown,
        }
    }
}

/// What the release that the cluster is moving to says of a config.
enum InRelease {
    /// Its Work is to have this `content`.
    As(String),
    /// The release that added it was rolled back.
    RolledBack,
    Unknown,
}

/// `None` if the member has the data of the config's Work.
fn delay_of(copy: &ClusterCopy) -> Option<ConfigDelay> {
    match copy.state() {
        Some(CopyState::Failed) => Some(ConfigDelay::Refused),
        _ if copy.spec.suspended => Some(ConfigDelay::Suspended),
        _ if copy.truth(DRIFTED) == Truth::True => Some(ConfigDelay::Drifted),
        Some(state) if state.is_carried_out() && !copy.is_missing_from_member() => None,
        _ => Some(ConfigDelay::Unapplied),
    }
}

fn unmarked(config: &LocalReference) -> ConfigMark {
    let (digest, mark, upcoming) = Default::default();
    ConfigMark { config: config.clone(), digest, mark, upcoming }
}

fn pod_template<'a>(manifest: &Manifest, object: &'a mut Value) -> Option<&'a mut Value> {
    object.pointer_mut(facts(manifest.key()).pod_spec?.strip_suffix("/spec")?)
}

/// A custom resource may have anything in the place of a map. The member will refuse that.
fn set_annotation(pods: &mut Value, value: Option<String>) {
    let Some(value) = value else {
        remove(pods, "/metadata/annotations", &[CONFIG_HASH]);
        remove_if_empty(pods, "/metadata", "annotations");
        remove_if_empty(pods, "", "metadata");
        return;
    };
    let mut place = pods;
    for field in ["metadata", "annotations", CONFIG_HASH] {
        if !place.is_object() && !place.is_null() {
            return;
        }
        place = &mut place[field];
    }
    *place = json!(value);
}
