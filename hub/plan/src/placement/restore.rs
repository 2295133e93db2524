//! A Service that was restored from a YAML backup has the node ports and other values that the hub's
//! API server had allocated, as if a user had written them. So has any template the stamps of the
//! hub's admission. They must not reach the members. `render/form.rs` decides on a Service's address.

use std::collections::BTreeSet;

use towline_kinds::unsent_stamps;

use crate::model::{Situation, Template, interpreter};

/// The allocated values that the template's annotation must list, if it does not yet. The restored
/// Works tell: they have what the user wrote, and nothing that was allocated.
pub(super) fn allocated(situation: &Situation, template: &Template) -> Option<BTreeSet<String>> {
    let stored = situation.stored_spec();
    let is_new = stored.is_none_or(|spec| spec.resource.uid != template.uid);
    if template.restored.is_none() || !is_new {
        return None;
    }
    let kind = interpreter(template.key());
    let content = template.manifest.to_value();
    let in_template = kind.allocatable_values(&content);
    let may_have_any = !in_template.is_empty() || !kind.stamped_fields().is_empty();
    let mut never_sent = BTreeSet::new();
    for copy in situation.own_copies() {
        let is_current =
            stored.is_none_or(|spec| spec.towline.content_hash == copy.spec.content_hash);
        if is_current && may_have_any {
            let sent = copy.spec.manifest.to_value();
            never_sent.extend(&in_template - &kind.allocatable_values(&sent));
            never_sent.extend(unsent_stamps(kind, &content, &sent));
        }
    }
    (!never_sent.is_subset(&template.allocated)).then(|| &never_sent | &template.allocated)
}
