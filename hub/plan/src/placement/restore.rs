//! A Service that was restored from a YAML backup has the node ports and other values that the hub's
//! API server had allocated, as if a user had written them. They must not reach the members.

use std::collections::BTreeSet;

use towline_api::object::Manifest;

use crate::model::{Situation, Template, interpreter};

/// The allocated values that the template's annotation must list, if it does not yet. The restored
/// Works tell: they have what the user wrote, and nothing that was allocated.
pub(super) fn allocated(situation: &Situation, template: &Template) -> Option<BTreeSet<String>> {
    let stored = situation.stored_spec();
    let is_new = stored.is_none_or(|spec| spec.resource.uid != template.uid);
    if template.restored.is_none() || !is_new {
        return None;
    }
    let values =
        |manifest: &Manifest| interpreter(manifest.key()).allocatable_values(&manifest.to_value());
    let in_template = values(&template.manifest);
    let mut never_sent = BTreeSet::new();
    for copy in situation.own_copies() {
        let is_current =
            stored.is_none_or(|spec| spec.towline.content_hash == copy.spec.content_hash);
        if is_current && !in_template.is_empty() {
            never_sent.extend(&in_template - &values(&copy.spec.manifest));
        }
    }
    (!never_sent.is_empty()).then(|| &never_sent | &template.allocated)
}
