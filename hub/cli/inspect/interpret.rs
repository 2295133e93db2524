//! `towline interpret`: shows how the objects in some files are understood. It needs no hub.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use towline_api::crd::CUSTOMIZATION;
use towline_api::customization::Customization;
use towline_api::object::split_api_version;
use towline_client::files::{self, Document, Subfolders};
use towline_explain::interpretation::{Interpreted, Knowledge, interpret};
use towline_plan::model::Definition;
use towline_plan::select::reserved::is_reserved_kind;
use towline_plan::status::rule::why_not_in_effect;

use crate::terminal::page::{DIM, Page, RED, plain, styled};
use crate::terminal::{Output, warn};

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A file, a folder, or - for standard input. Rules and CRDs among the objects are used for the others
    #[arg(long, short, required = true, value_name = "FILE", value_delimiter = ',')]
    filename: Vec<PathBuf>,
    /// A file with ResourceInterpreterCustomizations or CRDs
    #[arg(long, alias = "rules", value_name = "FILE", value_delimiter = ',')]
    rule: Vec<PathBuf>,
    /// The object as a member has it, for health, status and retention. Without it, each object stands for itself
    #[arg(long, value_name = "FILE")]
    live: Option<PathBuf>,
    /// The share to try the division with. Without it, half the replicas
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(0..))]
    replicas: Option<i32>,
    #[command(flatten)]
    output: Output,
}

pub(crate) fn run(options: Options) -> anyhow::Result<()> {
    let documents = files::read(&options.filename, Subfolders::Skip)?;
    let mut teaching = Vec::new();
    if !options.rule.is_empty() {
        teaching = files::read(&options.rule, Subfolders::Skip)?;
        ensure!(teaching.iter().any(teaches), "--rule names no {} and no CRD", CUSTOMIZATION.kind);
    }
    let all = || documents.iter().chain(&teaching);
    let objects: Vec<_> = documents.iter().filter(|document| is_template(document)).collect();
    let rules = checked_rules(all().filter(|document| is_rule(document)))?;
    ensure!(
        !objects.is_empty(),
        "the files hold no object to interpret; add one to try the rules on"
    );
    for rule in &rules {
        let target = &rule.spec.target;
        let is_target =
            |one: &&Document| one.api_version() == target.api_version && one.kind() == target.kind;
        if !objects.iter().any(is_target) {
            let name = rule.name();
            warn(format!(
                "the rule {name} is for {} in {}, and no such object is given",
                target.kind, target.api_version
            ));
        }
    }

    let crds = all().filter(|document| is_crd(document));
    let definition = |crd: &Document| {
        Definition::of(&crd.object)
            .with_context(|| format!("{}: the CRD lacks its group, kind or versions", crd.location))
    };
    let knowledge = Knowledge {
        rules,
        definitions: crds.map(definition).collect::<anyhow::Result<_>>()?,
        share: options.replicas,
        live: options.live.map(|path| live_object(path, &objects)).transpose()?,
    };
    let results: Vec<_> = objects.iter().map(|one| interpret(&one.object, &knowledge)).collect();
    options.output.show(&results[..], write)?;
    let mut answers = results.iter().flat_map(|result| &result.answers);
    match answers.find(|answer| answer.failed) {
        Some(failed) => bail!("{}", failed.answer),
        None => Ok(()),
    }
}

fn is_rule(document: &Document) -> bool {
    document.kind() == CUSTOMIZATION.kind
}

fn is_crd(document: &Document) -> bool {
    document.kind() == "CustomResourceDefinition"
}

fn teaches(document: &Document) -> bool {
    is_rule(document) || is_crd(document)
}

fn is_template(document: &Document) -> bool {
    let (group, _) = split_api_version(document.api_version());
    !is_crd(document) && !is_reserved_kind(group, document.kind())
}

/// In order of name. It fails where the hub would refuse a rule, or would not call it Ready.
fn checked_rules<'a>(
    documents: impl Iterator<Item = &'a Document>,
) -> anyhow::Result<Vec<Arc<Customization>>> {
    let mut rules = Vec::new();
    for document in documents {
        let rule = read_rule(document)
            .with_context(|| format!("{}: the rule {}", document.location, document.name()))?;
        rules.push(Arc::new(rule));
    }
    rules.sort_by(|a, b| a.name().cmp(b.name()));
    for rule in &rules {
        let mut rivals = rules.clone();
        rivals.retain(|other| other.spec.target == rule.spec.target);
        if let Some(fault) = why_not_in_effect(rule, &rivals) {
            bail!("{}", fault.message);
        }
    }
    Ok(rules)
}

fn read_rule(document: &Document) -> anyhow::Result<Customization> {
    let rule: Customization = serde_json::from_value(document.object.clone())?;
    let understood = serde_json::to_value(&rule.spec.customizations)?;
    let written = document.object["spec"]["customizations"].as_object().into_iter().flatten();
    for (name, _) in written.filter(|(_, script)| !script.is_null()) {
        ensure!(!understood[name].is_null(), "Towline does not support {name}");
    }
    ensure!(!rule.spec.could_show_a_secret(), "a rule for Secrets may have only retention");
    Ok(rule)
}

fn live_object(path: PathBuf, objects: &[&Document]) -> anyhow::Result<serde_json::Value> {
    match (&files::read(&[path], Subfolders::Skip)?[..], objects) {
        ([live], [object]) if live.kind() == object.kind() => Ok(live.object.clone()),
        _ => bail!("--live takes one object, of the same kind as the one object that -f names"),
    }
}

fn write(page: &mut Page, results: &[Interpreted]) {
    for result in results {
        page.heading(&result.object);
        page.rows(result.answers.iter().map(|answer| {
            let said =
                if answer.failed { styled(RED, &answer.answer) } else { plain(&answer.answer) };
            [plain(answer.question), styled(DIM, &answer.by), said]
        }));
    }
}
