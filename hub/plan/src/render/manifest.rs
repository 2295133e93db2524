//! One cluster's manifest: the template with that cluster's share and overrides.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::Value;
use towline_api::binding::BindingSpec;
use towline_api::drift::{ApplyStrategy, TakeOver};
use towline_api::keys::{CONFLICT_RESOLUTION, RETAIN_REPLICAS};
use towline_api::object::{LocalReference, Manifest};
use towline_api::overrides::OverridePolicy;
use towline_kinds::{KindRules, Share, callers};

use super::form::Form;
use super::overrides::{Scalars, run_policies};
use crate::model::{
    Situation, Template, Traits, Wait, facts, is_caller, kind_rules, named_dependencies,
};
use crate::select::clusters::takes;
use crate::select::overrides::overrides_for;

/// A manifest, and what it says about itself.
#[derive(Clone)]
pub(super) struct Rendered {
    pub(super) manifest: Manifest,
    pub(super) dependencies: BTreeSet<LocalReference>,
    /// What Karmada's conflict-resolution annotation says.
    take_over: Option<TakeOver>,
    /// Karmada's label leaves its replica count to the member.
    retains_replicas: bool,
    /// The CA bundles that a controller on the member replaces.
    injected: Vec<String>,
}

impl Rendered {
    /// The policy's strategy, changed by the manifest's own annotation and label.
    pub(super) fn strategy(&self, mut strategy: ApplyStrategy) -> ApplyStrategy {
        strategy.when_to_take_over = match self.take_over {
            // `abort` is Karmada's default, under which its own objects are adopted. Only an explicit
            // Never spares those.
            Some(TakeOver::Never) => {
                strategy.when_to_take_over.filter(|own| *own == TakeOver::Never)
            }
            annotated => annotated.or(strategy.when_to_take_over),
        };
        let replicas = String::from("/spec/replicas");
        if self.retains_replicas && !strategy.ignore_paths.contains(&replicas) {
            strategy.ignore_paths.insert(0, replicas);
        }
        for path in &self.injected {
            if !strategy.ignore_paths.contains(path) {
                strategy.ignore_paths.push(path.clone());
            }
        }
        strategy
    }
}

/// Renders each distinct manifest once. Clusters get the same one if they have the same form and share,
/// and the same override rules are for them.
pub(super) struct Renderer<'a> {
    pub(super) situation: &'a Situation,
    pub(super) template: &'a Template,
    /// Empty if none selects the template.
    overrides: &'a [Arc<OverridePolicy>],
    rules: KindRules<'a>,
    propagates_deps: bool,
    done: HashMap<(Form, Share, Vec<bool>), Result<Rendered, Wait>>,
}

impl<'a> Renderer<'a> {
    pub(super) fn new(
        situation: &'a Situation,
        template: &'a Template,
        binding: Option<&'a BindingSpec>,
    ) -> Self {
        let is_overridden = !overrides_for(&situation.overrides, template).is_empty();
        let overrides = if is_overridden { &situation.overrides[..] } else { &[] };
        let key = template.key();
        let rules = match binding {
            Some(binding) => kind_rules(key, &binding.towline.interpretation),
            None => KindRules::of(&key.group, &key.kind),
        };
        let propagates_deps = binding.is_some_and(|binding| binding.rules.propagate_deps);
        Self { situation, template, overrides, rules, propagates_deps, done: HashMap::new() }
    }

    pub(super) fn render(
        &mut self,
        cluster: &str,
        form: Form,
        share: Share,
    ) -> Result<Rendered, Wait> {
        let traits = self.traits(cluster);
        let rules = self.overrides.iter().flat_map(|policy| policy.spec.rules());
        let targets = rules.filter_map(|(target, _)| target);
        let which = (form, share, targets.map(|target| takes(target, cluster, &traits)).collect());
        if let Some(done) = self.done.get(&which) {
            return done.clone();
        }
        let rendered = self.render_anew(cluster, form, share, Scalars::AsWritten);
        self.done.insert(which, rendered.clone());
        rendered
    }

    /// Whether this is the manifest that the first release made, whose `fieldOverrider` spelled
    /// scalars anew.
    pub(super) fn was_reprinted(
        &self,
        cluster: &str,
        form: Form,
        share: Share,
        manifest: &Manifest,
    ) -> bool {
        let mut rules = self.overrides.iter().flat_map(|policy| policy.spec.rules());
        self.situation.fleet.contains_key(cluster)
            && rules.any(|(_, overriders)| !overriders.field_overrider.is_empty())
            && self
                .render_anew(cluster, form, share, Scalars::Reprinted)
                .is_ok_and(|old| old.manifest == *manifest)
    }

    fn traits(&self, cluster: &str) -> Arc<Traits> {
        self.situation.fleet.get(cluster).map(|member| member.traits.clone()).unwrap_or_default()
    }

    fn render_anew(
        &self,
        cluster: &str,
        form: Form,
        share: Share,
        scalars: Scalars,
    ) -> Result<Rendered, Wait> {
        let Self { template, overrides, rules, .. } = self;
        let key = template.key();
        let source = form.of(template);
        let is_changed = share != Share::default() || !overrides.is_empty();
        // Most templates go out as they are, and need not even be parsed.
        let mentions = |name| source.json().contains(name);
        let has_ca_bundles = is_caller(key) || key.is_crd();
        let may_be_injected = has_ca_bundles && callers::may_name_injector(source.json());
        let must_parse = is_changed
            || may_be_injected
            || mentions(CONFLICT_RESOLUTION)
            || mentions(RETAIN_REPLICAS);
        let mut object = if must_parse { source.to_value() } else { Value::Null };
        if is_changed {
            rules.set_share(&mut object, template.replicas, share).map_err(Wait::RuleFailed)?;
            let traits = self.traits(cluster);
            run_policies(overrides, template, cluster, &traits, scalars, &mut object, |_, _, _| {})
                .map_err(Wait::OverrideFailed)?;
        }
        let mut dependencies = BTreeSet::new();
        if self.propagates_deps {
            dependencies.clone_from(&template.dependencies);
            if !overrides.is_empty() {
                let needed = rules.dependencies(&object).map_err(Wait::RuleFailed)?;
                dependencies.extend(named_dependencies(&needed));
            }
        }
        let metadata = &object["metadata"];
        Ok(Rendered {
            dependencies,
            take_over: match metadata["annotations"][CONFLICT_RESOLUTION].as_str() {
                Some("abort") => Some(TakeOver::Never),
                Some("overwrite") => Some(TakeOver::Always),
                _ => None,
            },
            retains_replicas: facts(key).can_retain_replicas
                && metadata["labels"][RETAIN_REPLICAS] == "true",
            injected: if has_ca_bundles {
                callers::placeholder_bundles(&object)
            } else {
                Vec::new()
            },
            manifest: if is_changed { Manifest::new(object) } else { source.clone() },
        })
    }
}
