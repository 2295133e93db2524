//! Ways into the overriders.

use serde_json::Value;
use towline_api::overrides::{ImageOverrider, Operator};

pub fn override_image(image: &str, overrider: &ImageOverrider) -> String {
    super::override_image(image, overrider)
}

pub fn patch(document: &mut Value, pointer: &str, operator: Operator, value: Value) -> bool {
    super::patch(document, pointer, operator, value).is_ok()
}
