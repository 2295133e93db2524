//! Reading a template by its kind's rules, before it is scheduled and before it is sent.

use std::borrow::Cow;

use serde::Deserialize;
use towline_api::binding::BindingSpec;
use towline_api::interpretation::DependencyLookup;
use towline_api::selectors::LabelSelector;
use towline_kinds::{Function, Needed, RuleError, Which};

use crate::model::{Situation, Template, kind_rules, named_dependencies};
use crate::schedule::request::divides;
use crate::select::policies::governing;

const MAX_LOOKUPS: usize = 32;

/// The template, with the replicas that its kind's scripts or CRD give it.
pub fn with_replicas<'a>(
    situation: &Situation,
    template: &'a Template,
) -> Result<Cow<'a, Template>, RuleError> {
    let interpretation = situation.interpretation(template.manifest.api_version());
    let rules = kind_rules(template.key(), &interpretation);
    let mut template = Cow::Borrowed(template);
    if template.too_deep {
        return Ok(template);
    }
    if rules.has(Function::GetReplicas) || rules.scale_path.is_some() {
        let object = template.manifest.to_value();
        let replicas = rules.replicas(&object)?;
        let template = template.to_mut();
        template.replicas = replicas.count;
        template.requests = replicas.requests;
        template.indivisible = rules.why_indivisible(&object);
    }
    // An upgrade that learns a kind must not cut what runs to a fraction. A user's rule is an order.
    if !rules.has(Function::GetReplicas) && runs_whole_everywhere(situation, &template) {
        let why = "it was placed whole on each cluster before Towline knew its replicas, and its next edit divides it";
        let template = template.to_mut();
        template.replicas = None;
        template.indivisible.get_or_insert_with(|| why.into());
    }
    Ok(template)
}

fn runs_whole_everywhere(situation: &Situation, template: &Template) -> bool {
    let is_divided = || match situation.live_spec() {
        Some(spec) if !spec.towline.dormant => divides(&spec.rules.placement),
        _ => governing(situation).is_some_and(|(policy, _)| divides(&policy.spec.rules.placement)),
    };
    template.replicas.is_some()
        && situation.placed_copies().any(|copy| {
            copy.spec.replicas.is_none() && copy.spec.content_hash == template.content_hash
        })
        && situation.placed_copies().all(|copy| copy.spec.replicas.is_none())
        && is_divided()
}

/// The template with the dependencies that its kind's scripts give it, and where the hub must look
/// for them. Those that go by labels are as the stored binding's lookups found them.
pub(super) fn with_dependencies<'a>(
    situation: &Situation,
    template: &'a Template,
    binding: &BindingSpec,
) -> Result<(Cow<'a, Template>, Vec<DependencyLookup>), RuleError> {
    let rules = kind_rules(template.key(), &binding.towline.interpretation);
    if !binding.rules.propagate_deps || !rules.has(Function::GetDependencies) || template.too_deep {
        return Ok((Cow::Borrowed(template), Vec::new()));
    }
    let needed = rules.dependencies(&template.manifest.to_value())?;
    let mut lookups = Vec::new();
    for needed in &needed {
        lookups.extend(lookup(needed)?.filter(|lookup| !lookups.contains(lookup)));
    }
    if lookups.len() > MAX_LOOKUPS {
        let why =
            format!("its rule seeks dependencies by more than {MAX_LOOKUPS} kinds and selectors");
        return Err(RuleError::new(why));
    }
    let dependencies = &named_dependencies(&needed) | &situation.looked_up.found;
    Ok((Cow::Owned(Template { dependencies, ..template.clone() }), lookups))
}

/// `None` for a named object of the core group, whose Work says all that the hub needs to find it.
fn lookup(needed: &Needed) -> Result<Option<DependencyLookup>, RuleError> {
    let Needed { api_version, kind, which } = needed;
    let label_selector = match which {
        Which::Name(_) if api_version == "v1" => return Ok(None),
        Which::Name(_) => None,
        Which::Labels(selector) => Some(label_selector(selector).map_err(|why| {
            RuleError::new(format!("its rule seeks a {kind} by a labelSelector that {why}"))
        })?),
    };
    let (api_version, kind) = (api_version.clone(), kind.clone());
    Ok(Some(DependencyLookup { api_version, kind, label_selector }))
}

/// A selector that is misread would match every object of its kind.
fn label_selector(written: &serde_json::Value) -> Result<LabelSelector, String> {
    let mut fields = written.as_object().into_iter().flat_map(|fields| fields.keys());
    if let Some(field) =
        fields.find(|field| !["matchLabels", "matchExpressions"].contains(&field.as_str()))
    {
        return Err(format!("has the unknown field {field}"));
    }
    LabelSelector::deserialize(written).map_err(|error| format!("is malformed: {error}"))
}
