//! A cluster's copy of an earlier revision, made from stored manifests.
//!
//! It has the placement, the share and the policy's rules of today.

use std::sync::Arc;

use towline_api::binding::BindingSpec;
use towline_api::content::Content;
use towline_api::overrides::OverridePolicy;
use towline_kinds::Function;

use super::content::restarts_on_change;
use crate::application::needs::Needs;
use crate::binding::spec::revision_with;
use crate::model::{
    ClusterCopy, CopySpec, Original, Reason, ReleaseWait, Situation, Template, Wait, kind_rules,
    named_dependencies, target,
};
use crate::render::copies::{Desired, DesiredCopies, desired_copies};

pub(super) struct Earlier<'a> {
    situation: &'a Situation,
    template: &'a Template,
    binding: &'a BindingSpec,
    needs: &'a Needs<'a>,
    /// Each content is rendered once, for all clusters.
    done: Vec<(Content, Result<DesiredCopies, Wait>)>,
}

impl<'a> Earlier<'a> {
    pub(super) fn new(
        situation: &'a Situation,
        template: &'a Template,
        binding: &'a BindingSpec,
        needs: &'a Needs<'a>,
    ) -> Self {
        Self { situation, template, binding, needs, done: Vec::new() }
    }

    /// The copy with this count of replicas. Call it once for a cluster. The error is `None` if no
    /// policy says what the cluster should have.
    pub(super) fn copy(
        &mut self,
        content: &Content,
        replicas: Option<i32>,
        cluster: &str,
    ) -> Result<Box<CopySpec>, Option<Wait>> {
        let content = Content { replicas, ..content.clone() };
        let index = self.done.iter().position(|(done, _)| *done == content).unwrap_or_else(|| {
            self.done.push((content.clone(), self.render(&content, self.binding.clone())));
            self.done.len() - 1
        });
        match self.done[index].1.as_mut().map_err(|wait| wait.clone())?.remove(cluster) {
            Some(Desired::Spec(mut spec)) => {
                spec.recreated = content.recreated;
                Ok(spec)
            }
            Some(Desired::Waiting(wait)) => Err(Some(wait)),
            _ => Err(None),
        }
    }

    /// The same for a cluster that is no target any more, with the share that it has.
    pub(super) fn leaving_copy(&self, content: &Content, copy: &ClusterCopy) -> Option<CopySpec> {
        let mut binding = self.binding.clone();
        binding.clusters = vec![target(copy.cluster(), copy.spec.replicas)];
        let replicas = content.replicas.and(copy.spec.replicas.or(content.replicas));
        let mut copies = self.render(&Content { replicas, ..content.clone() }, binding).ok()?;
        let Desired::Spec(spec) = copies.remove(copy.cluster())? else { return None };
        let (role, basis) = (copy.spec.role, copy.spec.basis.clone());
        Some(CopySpec { role, basis, recreated: content.recreated.clone(), ..*spec })
    }

    fn render(&self, content: &Content, mut binding: BindingSpec) -> Result<DesiredCopies, Wait> {
        let Self { situation, needs, .. } = *self;
        let overrides = content.overrides.iter().map(|id| stored_override(situation, id));
        let overrides = overrides.collect::<Result<Vec<_>, _>>()?;
        let template = self.template_of(content)?;
        binding.towline.content_hash.clone_from(&template.content_hash);
        if content.restart_on_change != restarts_on_change(&binding, &template) {
            binding.towline.rules.restart_on_change = content.restart_on_change;
        }
        binding.towline.revision = revision_with(&template, &overrides, &binding).into();
        Ok(desired_copies(situation, &template, &overrides, Some(&binding), needs))
    }

    fn template_of(&self, content: &Content) -> Result<Template, Wait> {
        let Self { situation, binding, .. } = *self;
        let stored = situation.stored_template(&content.template);
        let stored = stored.ok_or_else(|| unreadable(&content.template))?.clone();
        let rules = kind_rules(&situation.key, &binding.towline.interpretation);
        let stored = stored.with_count(&rules, content.replicas).map_err(Wait::RuleFailed)?;
        let mut template = self.template.with_content(&stored);
        if binding.rules.propagate_deps && rules.has(Function::GetDependencies) {
            let needed = rules.dependencies(&template.manifest.to_value());
            let named = named_dependencies(&needed.map_err(Wait::RuleFailed)?);
            template.dependencies = &named | &situation.looked_up.found;
        }
        Ok(template)
    }
}

fn stored_override(situation: &Situation, id: &str) -> Result<Arc<OverridePolicy>, Wait> {
    match situation.manifests.iter().find(|manifest| manifest.id == id).map(|found| &found.original)
    {
        Some(Original::Override(policy)) => Ok(policy.clone()),
        _ => Err(unreadable(id)),
    }
}

fn unreadable(id: &str) -> Wait {
    let message = format!("it keeps what it has, because the stored manifest {id} cannot be read");
    Wait::Release(ReleaseWait { reason: Reason::ManifestMissing, message, has_its_release: false })
}
