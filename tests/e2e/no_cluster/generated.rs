//! The files that are made from the code: CRDs, and the reference pages of the manual.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use towline_api::{admission, crd};
use towline_plan::model::Reason;

use crate::harness::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[track_caller]
fn assert_current(name: &str, wanted: &str) {
    let path = Path::new(ROOT).join(name);
    if std::env::var_os("UPDATE_GENERATED").is_some() {
        std::fs::write(&path, wanted).unwrap();
    }
    let current = std::fs::read_to_string(&path).is_ok_and(|stored| stored == wanted);
    assert!(current, "{name} is stale; run `UPDATE_GENERATED=1 tests/run generated`");
}

fn page(source: &str, title: &str, introduction: &str) -> String {
    format!("<!-- Generated from {source}. Do not edit. -->\n# {title}\n\n{introduction}\n")
}

fn cell(text: &str) -> String {
    text.replace('|', "\\|")
}

#[test]
fn the_crds_are_current() {
    let crds = crd::ALL.map(|kind| (format!("crds/{}.yaml", kind.crd_name()), vec![kind.crd()]));
    for (name, objects) in crds.into_iter().chain([("admission.yaml".into(), admission::objects())])
    {
        let documents: Vec<_> =
            objects.iter().map(|object| serde_saphyr::to_string(object).unwrap()).collect();
        assert_current(
            &format!("deploy/{name}"),
            &format!("# Generated from hub/api. Do not edit.\n{}", documents.join("---\n")),
        );
    }
    let stored = std::fs::read_dir(Path::new(ROOT).join("deploy/crds")).unwrap().count();
    assert_eq!(stored, crd::ALL.len(), "deploy/crds holds a file of no kind");
}

fn describe_command(text: &mut String, words: &[&str]) {
    let help = run(Command::new(TOWLINE).args(words).arg("-h").env_clear());
    let is_shared = |line: &str| {
        ["--log-format", "--kubeconfig <", "--context <", "-h, --help", "Finding the cluster:"]
            .iter()
            .any(|flag| line.trim_start().starts_with(flag))
    };
    let mut skipping = false;
    let is_own = |line: &&str| {
        // A long description has a line of its own, further in than any flag.
        skipping = is_shared(line) || skipping && line.starts_with("          ");
        words.is_empty() || !skipping
    };
    let own: Vec<_> = help.lines().filter(is_own).map(str::trim_end).collect();
    let own =
        own.join("\n").trim_end().trim_end_matches("Options:").trim_end().replace("\n\n\n", "\n\n");
    write!(text, "\n## {}\n\n```text\n{own}\n```\n", [&["towline"], words].concat().join(" "))
        .unwrap();
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .map_while(|line| line.split_whitespace().next());
    listed
        .filter(|name| *name != "help")
        .for_each(|name| describe_command(text, &[words, &[name]].concat()));
}

#[test]
fn the_command_reference_is_current() {
    let mut text = page(
        "the commands' help",
        "Commands",
        "Every command takes the options of `towline` itself.",
    );
    describe_command(&mut text, &[]);
    assert_current("docs/reference/commands.md", &text);
}

/// A part that was described before is named, and not described again.
fn describe_fields<'a>(
    text: &mut String,
    kind: &str,
    path: &str,
    schema: &'a Value,
    seen: &mut Vec<(&'a Value, String)>,
) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let (inner, path) = match field["type"] == "array" {
            true => (&field["items"], format!("{path}{name}[]")),
            false => (field, format!("{path}{name}")),
        };
        let mut notes = Vec::from_iter(field["description"].as_str().map(cell));
        let is_required = schema["required"]
            .as_array()
            .is_some_and(|required| required.contains(&name.as_str().into()));
        notes.extend(is_required.then(|| "Required.".into()));
        notes.extend(
            field
                .get("default")
                .filter(|value| !value.is_object() && !value.is_array())
                .map(|value| format!("Default: `{value}`.")),
        );
        let earlier = seen
            .iter()
            .find(|(fields, _)| **fields == inner["properties"])
            .map(|(_, place)| place.clone());
        notes.extend(earlier.iter().map(|place| format!("Its fields are those of {place}.")));
        let of_type = match inner["enum"].as_array() {
            Some(values) => values
                .iter()
                .map(|value| format!("`{}`", value.as_str().unwrap()))
                .collect::<Vec<_>>()
                .join(", "),
            None if inner["additionalProperties"].is_object() => "map".into(),
            None => inner["type"].as_str().unwrap_or("any").into(),
        };
        writeln!(text, "| `{path}` | {of_type} | {} |", notes.join(" ")).unwrap();
        if earlier.is_none() && inner["properties"].is_object() {
            seen.push((&inner["properties"], format!("{kind}'s `{path}`")));
            // Kubernetes' own type, which every status shares.
            if name != "conditions" {
                describe_fields(text, kind, &format!("{path}."), inner, seen);
            }
        }
    }
}

#[test]
fn the_api_reference_is_current() {
    let mut text = page(
        "hub/api",
        "Fields",
        "Every field of every kind. [The API](../api.md) says how they work together.",
    );
    let (crds, mut seen) = (crd::ALL.map(|kind| kind.crd()), Vec::new());
    for (kind, crd) in crd::ALL.iter().zip(&crds) {
        let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        let short = crd["spec"]["names"]["shortNames"][0]
            .as_str()
            .map(|name| format!(", short name `{name}`"))
            .unwrap_or_default();
        let scope = if kind.namespaced { "namespaced" } else { "cluster-scoped" };
        write!(
            text,
            "\n## {}\n\n`{}`, {scope}{short}.\n\n| Field | Type | Meaning |\n|---|---|---|\n",
            kind.kind,
            kind.api_version()
        )
        .unwrap();
        describe_fields(&mut text, kind.kind, "", schema, &mut seen);
    }
    assert_current("docs/reference/fields.md", &text);
}

#[test]
fn the_troubleshooting_page_is_current() {
    let introduction = "Start with `towline status -A`, and then [`towline explain`](seeing-why.md) on what is not Ready. It gives a\n\
                        reason, a message that names the cause, and the remedy from this page.";
    let mut text = page("hub/plan/src/model/reason.rs", "Troubleshooting", introduction);
    for (topic, reasons) in Reason::BY_TOPIC {
        write!(text, "\n## {topic}\n\n| Reason | Meaning | Remedy |\n|---|---|---|\n").unwrap();
        for reason in *reasons {
            let remedy = cell(reason.remedy().unwrap_or("None is needed."));
            writeln!(text, "| `{reason}` | {} | {remedy} |", cell(reason.meaning())).unwrap();
        }
    }
    assert_current("docs/troubleshooting.md", &text);
}
