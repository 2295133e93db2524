//! What each cluster should have, before a rollout or a move holds any of it back.

use std::collections::BTreeMap;
use std::sync::Arc;

use towline_api::binding::BindingSpec;
use towline_api::content::Deletion;
use towline_api::drift::{ApplyStrategy, TakeOver};
use towline_api::failover::{EvictionTask, PurgeMode};
use towline_api::keys::SKIP_NAMESPACE;
use towline_api::manifest::Manifest;
use towline_api::overrides::OverridePolicy;
use towline_kinds::Share;

use super::dependencies::with_earlier_dependencies;
use super::form::Form;
use super::manifest::{Rendered, Renderer};
use super::restart::with_configs;
use super::scripts::with_scripts;
use super::switches::with_switches;
use crate::application::needs::{Need, Needs};
use crate::binding::replacements::{may_shrink, surplus};
use crate::model::{
    APPLICATION_FAILURE, CopySpec, Revision, Role, Situation, Template, Wait, default_spec, facts,
    interpreter, replicas_in,
};
use crate::schedule::completions::{completions_in, job_shares};

pub(crate) enum Desired {
    Spec(Box<CopySpec>),
    /// Another revision than the current one, and what that waits for.
    Earlier(Box<CopySpec>, Wait),
    /// The cluster's release has the template's deletion.
    Deleted(Deletion, Wait),
    /// The release that added the object was rolled back.
    RolledBack(Wait),
    /// The cluster keeps the manifest that it has.
    Waiting(Wait),
    /// No policy says what it should have.
    AsItIs,
}

/// By cluster. A cluster that is not here should have no copy.
pub(crate) type DesiredCopies = BTreeMap<String, Desired>;

pub(crate) fn desired_copies(
    situation: &Situation,
    template: &Template,
    overrides: &[Arc<OverridePolicy>],
    binding: Option<&BindingSpec>,
    needs: &Needs,
) -> DesiredCopies {
    let mut renderer = Renderer::new(situation, template, overrides, binding);
    let mut desired = DesiredCopies::new();
    if let Some(binding) = binding {
        let job_shares = job_shares(situation, template, binding);
        let form = Form::for_all(situation, template);
        let may_shrink = may_shrink(situation, binding);
        for target in &binding.clusters {
            let job_share =
                job_shares.iter().find(|share| share.cluster == target.name && !share.done);
            let surplus = if may_shrink { None } else { surplus(situation, target) };
            let share = Share {
                replicas: surplus.or(target.replicas),
                completions: job_share.map(|share| share.completions),
            };
            let cluster = target.name.as_str();
            let copy =
                for_binding(&mut renderer, binding, cluster, Some(share), needs.get(cluster), form);
            desired.insert(cluster.into(), copy);
        }
        for (cluster, need) in needs {
            let required = || for_binding(&mut renderer, binding, cluster, None, Some(need), form);
            desired.entry((*cluster).into()).or_insert_with(required);
        }
    }
    if follows_contents(situation) {
        for cluster in &situation.contents_on {
            desired.entry(cluster.clone()).or_insert_with(|| for_contents(&mut renderer, cluster));
        }
    }
    desired
}

fn follows_contents(situation: &Situation) -> bool {
    situation.key.is_namespace() && situation.key.name != "default"
}

/// What a Namespace would be on this cluster if no policy placed it, where it has contents there.
pub(crate) fn contents_only(
    situation: &Situation,
    template: &Template,
    cluster: &str,
) -> Option<Desired> {
    (follows_contents(situation) && situation.contents_on.contains(cluster)).then(|| {
        for_contents(&mut Renderer::new(situation, template, &situation.overrides, None), cluster)
    })
}

/// A Namespace on a cluster that has objects in it.
fn for_contents(renderer: &mut Renderer, cluster: &str) -> Desired {
    let skip = renderer.template.labels.get(SKIP_NAMESPACE);
    if skip.is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Desired::AsItIs;
    }
    match renderer.render(cluster, Form::Written, Share::default()) {
        Ok(rendered) => {
            let spec = spec_of(rendered, Role::NamespaceOfContents, ApplyStrategy::default());
            Desired::Spec(Box::new(spec))
        }
        Err(wait) => Desired::Waiting(wait),
    }
}

fn spec_of(rendered: Rendered, role: Role, strategy: ApplyStrategy) -> CopySpec {
    CopySpec {
        apply_strategy: rendered.strategy(strategy),
        dependencies: rendered.dependencies.into_iter().collect(),
        ..default_spec(rendered.manifest, role)
    }
}

/// `share` is `None` for a cluster that is no target, and only needs the object for a workload.
fn for_binding(
    renderer: &mut Renderer,
    binding: &BindingSpec,
    cluster: &str,
    share: Option<Share>,
    need: Option<&Need>,
    form: Option<Form>,
) -> Desired {
    let Renderer { situation, template, .. } = *renderer;
    let extras = &binding.towline;
    let stored = situation.copy(cluster);
    let inherits_from = need.filter(|need| !binding.has_own_rules() && !need.dependents.is_empty());
    // Without a policy, edits do not flow: the template serves only to make a lost Work again, and
    // only if it has not changed.
    let edits_flow = extras.policy.is_some()
        || inherits_from.is_some()
        || stored.is_none() && extras.content_hash == template.content_hash;
    if !edits_flow || template.too_deep {
        return Desired::AsItIs;
    }
    if let Some(wait) = need.and_then(|need| need.wait_for_overrides(situation)) {
        return Desired::Waiting(wait);
    }

    if share.is_none() && extras.basis.divided && binding.has_own_rules() {
        return Desired::Waiting(Wait::NoShare);
    }

    let role = if share.is_some() { Role::Target } else { Role::Required };
    let share = share.unwrap_or_default();
    // A Duplicated copy has the template's own count.
    let to_set = if extras.basis.divided { share } else { Share { replicas: None, ..share } };
    let form =
        form.unwrap_or_else(|| Form::choose(situation, template, &Revision::of(binding), cluster));
    let mut rendered = match renderer.render(cluster, form, to_set) {
        Ok(rendered) => rendered,
        Err(wait) => return Desired::Waiting(wait),
    };
    // An upgrade changes nothing on a member, so such a copy stays until its next revision.
    if let Some(old) = stored.map(|copy| &copy.spec)
        && old.revision == Revision::of(binding)
        && old.manifest != rendered.manifest
        && renderer.was_reprinted(cluster, form, to_set, &old.manifest)
    {
        rendered.manifest = old.manifest.clone();
    }
    let strategy = match inherits_from {
        Some(need) => need.strategy(),
        None => ApplyStrategy {
            // Every member has a default account, so it can only be placed by taking that over.
            when_to_take_over: binding
                .take_over()
                .or(situation.key.is_default_account().then_some(TakeOver::Always)),
            ..extras.rules.apply_strategy.clone()
        },
    };
    let mut spec = CopySpec {
        revision: Revision::of(binding),
        basis: extras.basis.clone(),
        content_hash: extras.content_hash.clone(),
        replicas: share.replicas,
        ..spec_of(rendered, role, strategy)
    };
    spec = with_earlier_dependencies(spec, stored.map(|old| &*old.spec), binding);
    spec = with_switches(situation, spec, binding, cluster, need);
    if facts(&situation.key).has_claims_per_replica
        && stored.map_or(extras.keeps_claims, |old| must_keep_claims(&old.spec, &spec, binding))
    {
        spec = keeping_claims(spec);
    }
    Desired::Spec(Box::new(with_configs(situation, binding, cluster, spec)))
}

/// Whether a StatefulSet has ever shrunk here for another reason than that its user scaled it: by its
/// share, or by an override that no longer matches the cluster.
fn must_keep_claims(old: &CopySpec, new: &CopySpec, binding: &BindingSpec) -> bool {
    // Where an override sets the count, no edit of the template's count is what lowers it.
    let has_its_share = |spec: &CopySpec| replicas_in(&spec.manifest) == spec.replicas;
    let is_only_scaled = || {
        old.content_hash != new.content_hash
            && old.basis == new.basis
            && binding.towline.replacements.is_empty()
            && has_its_share(old)
            && has_its_share(new)
    };
    let shrinks =
        || old.manifest != new.manifest && replicas_in(&new.manifest) < replicas_in(&old.manifest);
    old.keeps_claims || shrinks() && !is_only_scaled()
}

fn keeping_claims(mut spec: CopySpec) -> CopySpec {
    retain_claims(&mut spec);
    CopySpec { keeps_claims: true, ..spec }
}

/// Makes the manifest keep its claims when it is scaled down.
pub(crate) fn retain_claims(spec: &mut CopySpec) {
    let kind = interpreter(spec.manifest.key());
    let mut object = spec.manifest.to_value();
    if kind.scaling_down_deletes_claims(&object) {
        kind.retain_claims(&mut object);
        spec.manifest = Manifest::new(object);
    }
}

/// The current revision, for a copy that is being moved because it is unhealthy. An edit may cure
/// it, and its replacement may never start.
pub(crate) fn update_for_unhealthy(
    situation: &Situation,
    template: &Template,
    binding: &BindingSpec,
    task: &EvictionTask,
) -> Option<CopySpec> {
    let copy = situation.kept_copy(&task.from_cluster)?;
    if task.reason != APPLICATION_FAILURE
        || binding.is_staged()
        || task.purge_mode != PurgeMode::Gracefully
        || copy.spec.revision == Revision::of(binding)
    {
        return None;
    }
    let replicas =
        if binding.towline.basis.divided { copy.spec.replicas } else { template.replicas };
    let share = Share { replicas, completions: completions_in(&copy.spec.manifest) };
    let mut renderer = Renderer::new(situation, template, &situation.overrides, Some(binding));
    let form = Form::for_all(situation, template);
    match for_binding(&mut renderer, binding, copy.cluster(), Some(share), None, form) {
        Desired::Spec(mut spec) => {
            spec.recreated.clone_from(&copy.spec.recreated);
            Some(with_scripts(situation, copy.cluster(), *spec))
        }
        _ => None,
    }
}
