//! The hashes on a Secret's binding are sealed, so that its readers cannot test guesses with them.
//!
//! A sealed hash is a keyed hash of the plain one. The key is a random annotation on the Secret, so
//! whoever can read the Secret can check its binding, and a backup of the Secret has the key. Works
//! hold the whole Secret anyway, and keep the plain hashes.

use towline_api::binding::BindingSpec;
use towline_api::object::ObjectKey;

use super::names::short_hash;
use super::template::Template;

/// Starts every sealed hash, and is the version of its format.
const FORMAT: &str = "s1-";
/// Stands for a hash while there is no key to seal it with.
const WITHHELD: &str = "s1-withheld";

pub(crate) fn needs_seal(key: &ObjectKey) -> bool {
    towline_diff::secret::is_secret(&key.group, &key.kind)
}

pub(crate) fn is_sealed(hash: &str) -> bool {
    hash.starts_with(FORMAT)
}

/// The key of one Secret, if it has one.
#[derive(Clone, Copy)]
pub(crate) struct Seal<'a>(Option<&'a str>);

impl<'a> Seal<'a> {
    pub(crate) fn of(template: Option<&'a Template>) -> Self {
        Self(template.and_then(|template| template.seal_key.as_deref()))
    }

    pub(crate) fn has_key(self) -> bool {
        self.0.is_some()
    }

    pub(crate) fn apply(self, hash: &str) -> String {
        match self.0 {
            _ if hash.is_empty() || is_sealed(hash) => hash.into(),
            Some(key) => format!("{}{}", prefix(key), short_hash(&[key, hash])),
            None => WITHHELD.into(),
        }
    }

    /// Whether this very key sealed the hash.
    pub(crate) fn made(self, sealed: &str) -> bool {
        self.0.is_some_and(|key| sealed.starts_with(&prefix(key)))
    }
}

/// Names the key, so that a new key is not taken for new content.
fn prefix(key: &str) -> String {
    format!("{FORMAT}{:.8}-", short_hash(&[key]))
}

impl Template {
    pub(crate) fn lacks_seal_key(&self) -> bool {
        needs_seal(self.key()) && self.seal_key.is_none()
    }

    /// Whether the binding was made from this content.
    pub fn is_content_of(&self, binding: &BindingSpec) -> bool {
        let (stored, seal) = (&binding.towline.content_hash, Seal::of(Some(self)));
        *stored == self.content_hash || seal.has_key() && *stored == seal.apply(&self.content_hash)
    }
}
