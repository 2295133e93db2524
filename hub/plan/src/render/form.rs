//! Whether a cluster gets a template as it was written, or in its earlier form.
//!
//! The first release sent the stamps of the hub's admission, and never a Service's address. A copy that has that
//! form keeps it until its next revision, so that an upgrade changes nothing. One that was applied with stamps keeps
//! them for good: a member refuses to take them off a Pod or a claim, and an Ingress would be left without a class.

use serde_json::Value;
use towline_api::manifest::Manifest;

use crate::model::{ClusterCopy, Revision, Situation, Template, interpreter};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Form {
    Written,
    Earlier,
}

impl Form {
    /// The form for every cluster, if they have no choice. The address of a restored Service is the user's
    /// only if a restored Work has it too.
    pub(super) fn for_all(situation: &Situation, template: &Template) -> Option<Self> {
        if !template.has_doubtful_address || template.earlier_form.is_none() {
            return None;
        }
        let address = |manifest: &Manifest| manifest.to_value()["spec"]["clusterIP"].clone();
        let written = address(&template.manifest);
        let is_sent = situation.own_copies().any(|copy| address(&copy.spec.manifest) == written);
        (!is_sent).then_some(Self::Earlier)
    }

    /// For the copy of this revision on this cluster.
    pub(super) fn choose(
        situation: &Situation,
        template: &Template,
        revision: &Revision,
        cluster: &str,
    ) -> Self {
        let Some(earlier) = &template.earlier_form else { return Self::Written };
        let forms = Forms { written: template.manifest.to_value(), earlier: earlier.to_value() };
        let has_stamps = !interpreter(template.key()).stamped_fields().is_empty();
        let keeps_its_form = |copy: &&ClusterCopy| {
            !copy.is_removed()
                && (copy.spec.revision == *revision || has_stamps && copy.was_applied())
        };
        match situation.copy(cluster).filter(keeps_its_form) {
            Some(copy) if forms.has_earlier_form(copy) => Self::Earlier,
            _ => Self::Written,
        }
    }

    pub(super) fn of(self, template: &Template) -> &Manifest {
        match (self, &template.earlier_form) {
            (Self::Earlier, Some(earlier)) => earlier,
            _ => &template.manifest,
        }
    }
}

struct Forms {
    written: Value,
    earlier: Value,
}

impl Forms {
    /// Any one of the differences between the forms shows it, since overrides may have changed others.
    fn has_earlier_form(&self, copy: &ClusterCopy) -> bool {
        let Self { written, earlier } = self;
        let sent = copy.spec.manifest.to_value();
        let shows_it = |part: &str, field: &str| {
            earlier[part][field] != written[part][field]
                && earlier[part][field] == sent[part][field]
        };
        let specs = [written, earlier].into_iter().filter_map(|form| form["spec"].as_object());
        specs.flat_map(|spec| spec.keys()).any(|field| shows_it("spec", field))
            || shows_it("metadata", "annotations")
    }
}
