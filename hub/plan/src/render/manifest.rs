//! One cluster's manifest: the template with that cluster's share and overrides.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::Value;
use towline_api::binding::BindingSpec;
use towline_api::drift::{ApplyStrategy, TakeOver};
use towline_api::keys::{CONFLICT_RESOLUTION, RETAIN_REPLICAS};
use towline_api::manifest::Manifest;
use towline_api::object::LocalReference;
use towline_api::overrides::OverridePolicy;
use towline_kinds::{KindRules, Share, callers};

use super::form::Form;
use super::overrides::{Scalars, Site, Variable, run_policies};
use crate::model::{
    Situation, Template, Traits, Wait, facts, is_caller, kind_rules, named_dependencies,
};
use crate::select::clusters::takes;
use crate::select::overrides::{allowed_overrides, overrides_for};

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

/// Clusters that agree in all of this get the same manifest.
#[derive(PartialEq, Eq, Hash)]
struct Inputs {
    form: Form,
    share: Share,
    /// Whether each override rule with a target is for the cluster.
    targeted: Vec<bool>,
    /// At least those that the manifest's placeholders read.
    values: Vec<(Variable, Option<String>)>,
}

/// Renders each distinct manifest once.
pub(super) struct Renderer<'a> {
    pub(super) situation: &'a Situation,
    pub(super) template: &'a Template,
    /// Empty if none selects the template.
    overrides: Vec<Arc<OverridePolicy>>,
    rules: KindRules<'a>,
    propagates_deps: bool,
    /// What any manifest has read so far.
    read: BTreeSet<Variable>,
    done: HashMap<Inputs, Result<Rendered, Wait>>,
}

impl<'a> Renderer<'a> {
    pub(super) fn new(
        situation: &'a Situation,
        template: &'a Template,
        overrides: &[Arc<OverridePolicy>],
        binding: Option<&'a BindingSpec>,
    ) -> Self {
        let is_selected = !overrides_for(overrides, template).is_empty();
        let overrides = allowed_overrides(situation, if is_selected { overrides } else { &[] });
        let key = template.key();
        let rules = match binding {
            Some(binding) => kind_rules(key, &binding.towline.interpretation),
            None => KindRules::of(&key.group, &key.kind),
        };
        let propagates_deps = binding.is_some_and(|binding| binding.rules.propagate_deps);
        Self {
            situation,
            template,
            overrides,
            rules,
            propagates_deps,
            read: BTreeSet::new(),
            done: HashMap::new(),
        }
    }

    pub(super) fn render(
        &mut self,
        cluster: &str,
        form: Form,
        share: Share,
    ) -> Result<Rendered, Wait> {
        let traits = self.traits(cluster);
        let mut site = Site::new(cluster, &traits);
        if let Some(done) = self.done.get(&self.inputs(&site, form, share)) {
            return done.clone();
        }
        let rendered = self.render_anew(&mut site, form, share, Scalars::AsWritten);
        self.read.append(&mut site.read);
        self.done.insert(self.inputs(&site, form, share), rendered.clone());
        rendered
    }

    fn inputs(&self, site: &Site, form: Form, share: Share) -> Inputs {
        let rules = self.overrides.iter().flat_map(|policy| policy.spec.rules());
        let targets = rules.filter_map(|(target, _)| target);
        let value =
            |variable: &Variable| (variable.clone(), site.value(variable).map(String::from));
        Inputs {
            form,
            share,
            targeted: targets.map(|target| takes(target, site.name, site.traits)).collect(),
            values: self.read.iter().map(value).collect(),
        }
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
        let traits = self.traits(cluster);
        let mut rules = self.overrides.iter().flat_map(|policy| policy.spec.rules());
        self.situation.fleet.contains_key(cluster)
            && rules.any(|(_, overriders)| !overriders.field_overrider.is_empty())
            && self
                .render_anew(&mut Site::new(cluster, &traits), form, share, Scalars::Reprinted)
                .is_ok_and(|old| old.manifest == *manifest)
    }

    fn traits(&self, cluster: &str) -> Arc<Traits> {
        self.situation.fleet.get(cluster).map(|member| member.traits.clone()).unwrap_or_default()
    }

    fn render_anew(
        &self,
        site: &mut Site,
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
            run_policies(overrides, template, site, scalars, &mut object, |_, _, _| {})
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
