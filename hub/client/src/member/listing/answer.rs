//! What is asked of each member, and what one answers.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Clone, PartialEq)]
pub struct Wanted {
    /// As the user spelled it. Each member says what that means there.
    pub kind: String,
    pub name: Option<String>,
}

impl Wanted {
    /// Reads `KIND,KIND...`, `KIND NAME...` or `KIND/NAME...`, as kubectl does.
    pub fn parse(words: &[String]) -> anyhow::Result<Vec<Self>> {
        let pairs: Vec<(&str, Option<&str>)> = match words {
            [kinds] if !kinds.contains('/') => kinds.split(',').map(|kind| (kind, None)).collect(),
            [kinds, names @ ..] if !kinds.contains('/') => {
                let named = |kind| names.iter().map(move |name| (kind, Some(name.as_str())));
                kinds.split(',').flat_map(named).collect()
            }
            _ => {
                let pairs = words.iter().map(|word| word.split_once('/').unwrap_or(("", word)));
                pairs.map(|(kind, name)| (kind, Some(name))).collect()
            }
        };
        let mut wanted = Vec::new();
        for (kind, name) in pairs {
            anyhow::ensure!(
                !kind.is_empty() && name.is_none_or(|name| !name.is_empty() && !name.contains('/')),
                "cannot tell what {} names; write KIND, KIND NAME or KIND/NAME, and give the namespace with -n",
                words.join(" ")
            );
            let next = Self { kind: kind.into(), name: name.map(Into::into) };
            if !wanted.contains(&next) {
                wanted.push(next);
            }
        }
        Ok(wanted)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Form {
    /// The member's own columns, and each object's metadata.
    Table,
    Objects,
}

#[derive(Debug, Clone)]
pub struct Query {
    pub wanted: Vec<Wanted>,
    /// Empty for all of them.
    pub namespace: String,
    pub labels: Option<String>,
    pub fields: Option<String>,
    pub form: Form,
    /// For all of one cluster's answer.
    pub deadline: Duration,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(super) struct Column {
    pub(super) name: String,
    /// Above 0, it is for `-o wide`.
    pub(super) priority: i32,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Row {
    pub(super) cells: Vec<Value>,
    pub(super) object: Value,
}

/// One member's answer for one [`Wanted`].
#[derive(Debug)]
pub(super) enum Answer {
    Found(Found),
    /// It does not list such a kind. The groups whose own servers are down come with it.
    NoSuchKind(Vec<String>),
    Failed(String),
}

#[derive(Debug, Default)]
pub(super) struct Found {
    pub(super) group: String,
    pub(super) kind: String,
    pub(super) namespaced: bool,
    pub(super) columns: Vec<Column>,
    pub(super) rows: Vec<Row>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Option<String> {
        let wanted = Wanted::parse(&Vec::from_iter(line.split(' ').map(String::from))).ok()?;
        let show = |wanted: Wanted| format!("{}:{}", wanted.kind, wanted.name.unwrap_or_default());
        Some(Vec::from_iter(wanted.into_iter().map(show)).join(" "))
    }

    #[test]
    fn kinds_and_names_are_read_as_kubectl_does() {
        assert_eq!(parse("po,svc,po").unwrap(), "po: svc:");
        assert_eq!(parse("po a b").unwrap(), "po:a po:b");
        assert_eq!(parse("deploy,svc a").unwrap(), "deploy:a svc:a");
        assert_eq!(parse("po/a svc/b").unwrap(), "po:a svc:b");
        for line in ["po,", "po/", "/a", "po/a b", "po shop/a", "po/shop/a"] {
            assert_eq!(parse(line), None, "{line}");
        }
    }
}
