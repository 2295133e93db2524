//! The Work that each cluster should have: its share, its overrides, and how to apply them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use towline_api::binding::{BindingSpec, TargetCluster};
use towline_api::drift::{ApplyStrategy, TakeOver};
use towline_api::failover::{EvictionTask, PurgeMode};
use towline_api::keys::{CONFLICT_RESOLUTION, RETAIN_REPLICAS, SKIP_NAMESPACE};
use towline_api::object::{LocalReference, Manifest};
use towline_api::overrides::OverridePolicy;
use towline_api::work::{WorkExtras, WorkSpec, Workload};

use crate::failover::APPLICATION_FAILURE;
use crate::needs::{Need, Needs};
use crate::schedule::divide::divide;
use crate::schedule::filter::by_affinity;
use crate::situation::Situation;
use crate::template::Template;
use crate::works::{may_shrink, surplus};
use crate::{overrides, pod, replicas};

/// Why a cluster is not sent the current revision.
#[derive(Debug, Clone, PartialEq)]
pub enum Withheld {
    OverrideFailed(String),
    /// A workload that needs it waits for override policies.
    MissingOverrides(String),
    /// The Work of this name, which a person wrote, is for the same object.
    HandWritten(String),
    /// The copy on this other cluster must be gone first.
    Purge(String),
    Rollout {
        until: String,
        /// The replicas that it must run meanwhile, if it takes over from another cluster.
        share: Option<i32>,
    },
}

pub(crate) enum Wanted {
    Spec(Box<WorkSpec>),
    /// It keeps the manifest that it has.
    Withheld(Withheld),
    /// No policy says what it should have.
    AsItIs,
}

/// One cluster's manifest, and what it says about itself.
#[derive(Clone)]
struct Rendered {
    manifest: Manifest,
    dependencies: BTreeSet<LocalReference>,
    take_over: Option<TakeOver>,
    retains_replicas: bool,
}

/// A share of the replicas, and of a Job's completions.
type Share = (Option<i32>, Option<i32>);

struct Renderer<'a> {
    situation: &'a Situation,
    template: &'a Template,
    /// Empty if none selects the template.
    policies: &'a [Arc<OverridePolicy>],
    /// Clusters with the same share, that the same rules are for, get the same manifest.
    done: HashMap<(Share, Vec<bool>), Result<Rendered, String>>,
}

impl<'a> Renderer<'a> {
    fn new(situation: &'a Situation, template: &'a Template) -> Self {
        let is_overridden = !overrides::of(&situation.overrides, template).is_empty();
        let policies = if is_overridden { &situation.overrides[..] } else { &[] };
        Self { situation, template, policies, done: HashMap::new() }
    }

    fn render(&mut self, cluster: &str, share: Share) -> Result<Rendered, String> {
        let (template, policies) = (self.template, self.policies);
        let traits = self
            .situation
            .fleet
            .get(cluster)
            .map(|member| member.traits.clone())
            .unwrap_or_default();
        let targets =
            policies.iter().flat_map(|policy| policy.spec.rules()).filter_map(|(target, _)| target);
        let is_targeted =
            targets.map(|target| by_affinity(target, cluster, &traits).is_none()).collect();
        let render = || {
            let (key, changes) = (template.key(), share != (None, None) || !policies.is_empty());
            let mut object = match changes
                || [CONFLICT_RESOLUTION, RETAIN_REPLICAS]
                    .iter()
                    .any(|name| template.manifest.json().contains(name))
            {
                true => template.manifest.to_value(),
                false => serde_json::Value::Null,
            };
            if changes {
                replicas::set_share(key, &mut object, share.0, share.1);
                overrides::apply(policies, template, (cluster, &traits), &mut object)?;
            }
            Ok(Rendered {
                dependencies: &pod::dependencies(key, &object) | &template.dependencies,
                take_over: match object["metadata"]["annotations"][CONFLICT_RESOLUTION].as_str() {
                    Some("abort") => Some(TakeOver::Never),
                    Some("overwrite") => Some(TakeOver::Always),
                    _ => None,
                },
                retains_replicas: key.is("apps", "Deployment")
                    && object["metadata"]["labels"][RETAIN_REPLICAS] == "true",
                manifest: if changes { Manifest::new(object) } else { template.manifest.clone() },
            })
        };
        self.done.entry((share, is_targeted)).or_insert_with(render).clone()
    }

    /// `complete` fills in the rest of the Work.
    fn wanted(
        &mut self,
        cluster: &str,
        share: Share,
        mut strategy: ApplyStrategy,
        complete: impl FnOnce(&mut WorkSpec),
    ) -> Wanted {
        let rendered = match self.render(cluster, share) {
            Ok(rendered) => rendered,
            Err(why) => return Wanted::Withheld(Withheld::OverrideFailed(why)),
        };
        strategy.when_to_take_over = match rendered.take_over {
            // `abort` is Karmada's default, under which its own objects are adopted. Only an explicit
            // Never spares those.
            Some(TakeOver::Never) => {
                strategy.when_to_take_over.filter(|own| *own == TakeOver::Never)
            }
            annotated => annotated.or(strategy.when_to_take_over),
        };
        if rendered.retains_replicas
            && !strategy.ignore_paths.iter().any(|path| path == "/spec/replicas")
        {
            strategy.ignore_paths.insert(0, "/spec/replicas".into());
        }
        let mut spec = WorkSpec {
            workload: Workload { manifests: [rendered.manifest] },
            preserve_resources_on_deletion: false,
            suspend_dispatching: false,
            towline: WorkExtras {
                apply_strategy: strategy,
                dependencies: rendered.dependencies.into_iter().collect(),
                ..WorkExtras::default()
            },
        };
        complete(&mut spec);
        Wanted::Spec(Box::new(spec))
    }

    /// `target` is `None` for a cluster that only needs the object as a dependency.
    fn for_binding(
        &mut self,
        binding: &BindingSpec,
        cluster: &str,
        target: Option<(&TargetCluster, Option<i32>)>,
        need: Option<&Need>,
    ) -> Wanted {
        let (rules, extras, stored) =
            (&binding.rules, &binding.towline, self.situation.works.get(cluster));
        let inherited = need.filter(|need| !binding.has_own_rules() && !need.dependents.is_empty());
        // Without a policy, edits do not flow: the template serves only to make a lost Work again, and
        // only if it has not changed.
        let flows = extras.policy.is_some()
            || inherited.is_some()
            || stored.is_none() && extras.content_hash == self.template.content_hash;
        if !flows || self.template.too_deep {
            return Wanted::AsItIs;
        }
        if let Some(why) = need.and_then(|need| need.missing_overrides(self.situation)) {
            return Wanted::Withheld(Withheld::MissingOverrides(why));
        }
        let own = || ApplyStrategy {
            when_to_take_over: binding.take_over(),
            ..extras.rules.apply_strategy.clone()
        };
        let strategy = inherited.map_or_else(own, Need::strategy);
        let replicas = target.and_then(|(target, _)| target.replicas);
        let share = (
            replicas.filter(|_| extras.basis.divided),
            target.and_then(|(_, completions)| completions),
        );
        let situation = self.situation;
        self.wanted(cluster, share, strategy, |spec| {
            (spec.towline.revision, spec.towline.basis) =
                (extras.revision.clone(), extras.basis.clone());
            spec.towline.content_hash.clone_from(&extras.content_hash);
            (spec.towline.replicas, spec.towline.only_required) = (replicas, target.is_none());
            if !rules.propagate_deps {
                spec.towline.dependencies.clear();
            }
            set_switches(situation, spec, binding, cluster, need);
            if stored
                .map_or(extras.keeps_claims, |work| must_keep_claims(&work.spec, spec, binding))
            {
                keep_claims(spec);
            }
        })
    }
}

const WHEN_SCALED: &str = "/spec/persistentVolumeClaimRetentionPolicy/whenScaled";

/// Whether a StatefulSet has ever shrunk here for another reason than that its user scaled it: by its
/// share, or by an override that no longer matches the cluster.
fn must_keep_claims(old: &WorkSpec, new: &WorkSpec, binding: &BindingSpec) -> bool {
    let count =
        |spec: &WorkSpec| replicas::count(spec.manifest().key(), &spec.manifest().to_value());
    let is_only_scaled = old.towline.content_hash != new.towline.content_hash
        && old.towline.basis == new.towline.basis
        && binding.towline.replacements.is_empty();
    let shrinks = || old.manifest() != new.manifest() && count(new) < count(old);
    old.towline.keeps_claims
        || new.manifest().key().is("apps", "StatefulSet") && !is_only_scaled && shrinks()
}

fn keep_claims(spec: &mut WorkSpec) {
    if !spec.manifest().key().is("apps", "StatefulSet") {
        return;
    }
    let mut object = spec.manifest().to_value();
    if let Some(when_scaled) = object.pointer_mut(WHEN_SCALED).filter(|value| **value == "Delete") {
        *when_scaled = "Retain".into();
        spec.workload.manifests = [Manifest::new(object)];
    }
    spec.towline.keeps_claims = true;
}

/// What reaches a Work at once, whichever manifest it has.
pub(crate) fn set_switches(
    situation: &Situation,
    spec: &mut WorkSpec,
    binding: &BindingSpec,
    cluster: &str,
    need: Option<&Need>,
) {
    let is_target = !spec.towline.only_required;
    spec.suspend_dispatching = binding.rules.suspension.covers(cluster)
        || need.is_some_and(|need| need.is_suspended(situation, cluster, is_target));
    spec.preserve_resources_on_deletion =
        binding.rules.preserve_resources_on_deletion || need.is_some_and(Need::preserves);
    spec.towline.serves_unmanaged = need.is_some_and(|need| need.serves_unmanaged);
    spec.towline.needs_status = situation.needs_status(spec.manifest().api_version());
    note_served(spec, binding, need);
}

/// Writes down whom it is there for. Where its own placement keeps it, supporting needs no record.
pub(crate) fn note_served(spec: &mut WorkSpec, binding: &BindingSpec, need: Option<&Need>) {
    let is_for_workloads = spec.towline.only_required || binding.follows_workloads();
    spec.towline.required_by = need.iter().flat_map(|need| &need.by).cloned().collect();
    spec.towline.supports =
        need.filter(|_| is_for_workloads).and_then(|need| need.supports.clone());
}

/// Each target's part of a Divided Job's completions. A Job's cannot be changed, so copies keep theirs
/// where that leaves none undone.
fn completions(
    situation: &Situation,
    template: &Template,
    binding: &BindingSpec,
) -> Option<Vec<i32>> {
    let basis = &binding.towline.basis;
    let total = replicas::completions(&template.manifest).filter(|_| basis.divided)?;
    let of_copy = |target: &TargetCluster| {
        let copy = situation.works.get(&target.name).filter(|work| !work.spec.towline.remove)?;
        replicas::completions(copy.spec.manifest())
    };
    let mut fixed: Vec<_> = binding.clusters.iter().map(of_copy).collect();
    let mut left =
        i64::from(total) - fixed.iter().flatten().map(|part| i64::from(*part)).sum::<i64>();
    if left < 0 || left > 0 && !fixed.contains(&None) {
        (fixed, left) = (vec![None; fixed.len()], total.into());
    }
    // A Job that is paused has no replicas anywhere, and all its completions still to do.
    let weight = |(target, fixed): (&TargetCluster, &Option<i32>)| {
        if fixed.is_some() { 0 } else { target.replicas.unwrap_or(0).max(1).into() }
    };
    let weights: Vec<i64> = binding.clusters.iter().zip(&fixed).map(weight).collect();
    let parts = divide(left as i32, &weights, basis.ties_go_to_last);
    Some(fixed.into_iter().zip(parts).map(|(fixed, part)| fixed.unwrap_or(part)).collect())
}

/// The current revision, for each copy that is being moved because it is unhealthy. An edit may be
/// its cure, and its replacement may never start.
pub(crate) fn remedies(
    situation: &Situation,
    template: &Template,
    binding: &BindingSpec,
) -> BTreeMap<String, WorkSpec> {
    let remedy = |task: &EvictionTask| {
        let copy = situation.works.get(&task.from_cluster).filter(|work| {
            !work.spec.towline.remove && work.spec.towline.revision != binding.towline.revision
        })?;
        let replicas = if binding.towline.basis.divided {
            copy.spec.towline.replicas
        } else {
            template.replicas
        };
        let target = TargetCluster { name: task.from_cluster.clone(), replicas };
        let share = Some((&target, replicas::completions(copy.spec.manifest())));
        match Renderer::new(situation, template).for_binding(binding, &target.name, share, None) {
            Wanted::Spec(spec) => Some((target.name, *spec)),
            _ => None,
        }
    };
    let tasks = binding.graceful_eviction_tasks.iter();
    tasks
        .filter(|task| {
            task.reason == APPLICATION_FAILURE && task.purge_mode == PurgeMode::Gracefully
        })
        .filter_map(remedy)
        .collect()
}

/// By cluster. A cluster that is not here should have no copy.
pub(crate) fn wanted(
    situation: &Situation,
    template: &Template,
    binding: Option<&BindingSpec>,
    needs: &Needs,
) -> BTreeMap<String, Wanted> {
    let (mut renderer, mut wanted) = (Renderer::new(situation, template), BTreeMap::new());
    if let Some(binding) = binding {
        let completions = completions(situation, template, binding);
        let may_shrink = may_shrink(situation, binding);
        for (index, target) in binding.clusters.iter().enumerate() {
            let held = surplus(situation, target).filter(|_| !may_shrink);
            let target = &TargetCluster { replicas: held.or(target.replicas), ..target.clone() };
            let (name, completions) =
                (target.name.as_str(), completions.as_ref().map(|split| split[index]));
            wanted.insert(
                name.into(),
                renderer.for_binding(binding, name, Some((target, completions)), needs.get(name)),
            );
        }
        for (cluster, need) in needs {
            wanted
                .entry((*cluster).into())
                .or_insert_with(|| renderer.for_binding(binding, cluster, None, Some(need)));
        }
    }
    if situation.key.is_namespace() && situation.key.name != "default" {
        let skipped = template
            .labels
            .get(SKIP_NAMESPACE)
            .is_some_and(|value| value.eq_ignore_ascii_case("true"));
        for cluster in &situation.contents_on {
            wanted.entry(cluster.clone()).or_insert_with(|| match skipped {
                true => Wanted::AsItIs,
                false => renderer.wanted(cluster, (None, None), ApplyStrategy::default(), |spec| {
                    spec.towline.follows_contents = true
                }),
            });
        }
    }
    wanted
}
