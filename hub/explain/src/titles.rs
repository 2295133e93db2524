//! How templates are named to users.

use towline_api::binding::Binding;
use towline_api::object::{ObjectKey, ResourceIdentifier, split_api_version};

pub(crate) fn identify(key: &ObjectKey, api_version: &str) -> ResourceIdentifier {
    ResourceIdentifier::new(key.clone(), split_api_version(api_version).1)
}

pub(crate) fn template_of(binding: &Binding) -> ResourceIdentifier {
    identify(&binding.key(), &binding.spec.resource.api_version)
}
