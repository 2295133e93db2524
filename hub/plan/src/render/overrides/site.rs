//! Filling placeholders such as `${cluster.region}` with one cluster's values.
//!
//! Only a policy's own text is searched, and only once, so a value is never taken for a placeholder.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::model::Traits;

/// What follows the `$` of a placeholder. Any other use of `$` is left to scripts.
const OPENING: &str = "{cluster.";
/// Of values in one copy. It is as much as a Cluster's annotations can hold.
const MAX_FILLED_BYTES: usize = 256 << 10;
/// Room for the longest key of a label or an annotation.
const MAX_QUOTED_BYTES: usize = 340;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Variable {
    Name,
    Region,
    Label(String),
    Annotation(String),
}

impl Variable {
    fn parse(name: &str) -> Option<Self> {
        match name.split_once('.') {
            None if name == "name" => Some(Self::Name),
            None if name == "region" => Some(Self::Region),
            Some((_, "")) => None,
            Some(("labels", key)) => Some(Self::Label(key.into())),
            Some(("annotations", key)) => Some(Self::Annotation(key.into())),
            _ => None,
        }
    }

    fn described(&self) -> String {
        match self {
            Self::Name => "name".into(),
            Self::Region => "spec.region".into(),
            Self::Label(key) => format!("label {key}"),
            Self::Annotation(key) => format!("annotation {key}"),
        }
    }
}

/// The cluster that one copy is rendered for.
pub(crate) struct Site<'a> {
    pub(crate) name: &'a str,
    pub(crate) traits: &'a Traits,
    /// Whether the policy whose turn it is has `substitute`. If not, nothing is filled.
    pub(super) substitutes: bool,
    /// What the copy depends on, including what the cluster lacks.
    pub(crate) read: BTreeSet<Variable>,
    filled_bytes: usize,
}

impl<'a> Site<'a> {
    pub(crate) fn new(name: &'a str, traits: &'a Traits) -> Self {
        Self { name, traits, substitutes: false, read: BTreeSet::new(), filled_bytes: 0 }
    }

    pub(crate) fn value(&self, variable: &Variable) -> Option<&'a str> {
        match variable {
            Variable::Name => Some(self.name),
            Variable::Region => self.traits.region.as_deref(),
            Variable::Label(key) => self.traits.labels.get(key).map(String::as_str),
            Variable::Annotation(key) => self.traits.annotations.get(key).map(String::as_str),
        }
    }

    pub(super) fn would_fill(&self, text: &str) -> bool {
        self.substitutes && text.contains(&format!("${OPENING}"))
    }

    /// An error quotes no value and no default.
    pub(super) fn fill(&mut self, text: &str) -> Result<String, String> {
        self.fill_with_only(text, |_| true)
    }

    /// Refuses a cluster's value that has any other character.
    pub(super) fn fill_with_only(
        &mut self,
        text: &str,
        is_allowed: impl Fn(char) -> bool,
    ) -> Result<String, String> {
        if !self.would_fill(text) {
            return Ok(text.into());
        }
        let mut filled = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once(OPENING) {
            // Just before a placeholder, `$$` stands for one `$`.
            let dollars = before.len() - before.trim_end_matches('$').len();
            filled += &before[..before.len() - dollars.div_ceil(2)];
            if dollars.is_multiple_of(2) {
                filled += OPENING;
                rest = after;
                continue;
            }
            let placeholder = Placeholder::parse(after)?;
            filled += self.resolve(&placeholder, &is_allowed)?;
            rest = placeholder.rest;
        }
        Ok(filled + rest)
    }

    /// Fills the strings at any depth, but no key. `store` says what stands for each that is filled.
    pub(super) fn fill_json(
        &mut self,
        json: &mut Value,
        store: &mut impl FnMut(String) -> String,
    ) -> Result<(), String> {
        match json {
            Value::String(text) if self.would_fill(text) => *text = store(self.fill(text)?),
            Value::Array(items) => {
                items.iter_mut().try_for_each(|item| self.fill_json(item, store))?
            }
            Value::Object(fields) => {
                fields.values_mut().try_for_each(|field| self.fill_json(field, store))?
            }
            _ => {}
        }
        Ok(())
    }

    fn resolve<'t>(
        &mut self,
        placeholder: &Placeholder<'t>,
        is_allowed: impl Fn(char) -> bool,
    ) -> Result<&'t str, String>
    where
        'a: 't,
    {
        let variable = &placeholder.variable;
        self.read.insert(variable.clone());
        let value = match (self.value(variable), placeholder.default) {
            (None | Some(""), Some(default)) => return Ok(default),
            (None, None) => return Err(format!("the cluster has no {}", variable.described())),
            (Some(value), _) => value,
        };
        if !value.chars().all(is_allowed) {
            let what = variable.described();
            return Err(format!("the cluster's {what} holds a character that cannot stand here"));
        }
        self.filled_bytes += value.len();
        if self.filled_bytes > MAX_FILLED_BYTES {
            let (what, limit) = (variable.described(), MAX_FILLED_BYTES >> 10);
            return Err(format!("with its {what}, the cluster's values exceed {limit} KiB"));
        }
        Ok(value)
    }
}

struct Placeholder<'t> {
    variable: Variable,
    default: Option<&'t str>,
    /// The text after its closing brace.
    rest: &'t str,
}

impl<'t> Placeholder<'t> {
    /// `text` is all that follows `${cluster.`.
    fn parse(text: &'t str) -> Result<Self, String> {
        let after = text.trim_start_matches(|c: char| c.is_alphanumeric() || "._-/".contains(c));
        let name =
            &text[..text.floor_char_boundary(MAX_QUOTED_BYTES).min(text.len() - after.len())];
        let error = |why: &str| format!("${OPENING}{name}}} {why}");
        let variable = Variable::parse(name).ok_or_else(|| {
            error("is unknown; after cluster. comes name, region, labels.KEY or annotations.KEY")
        })?;
        let (inside, rest) = after.split_once('}').ok_or_else(|| error("is not closed"))?;
        let default = inside.strip_prefix(":-");
        match default {
            None if !inside.is_empty() => Err(error("must end with } or with :-DEFAULT}")),
            Some(default) if default.contains("${") => Err(error("has ${ in its default")),
            _ => Ok(Self { variable, default, rest }),
        }
    }
}
