//! `towline diff`: shows how the copies on members differ from their templates.

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use clap::ValueEnum;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client};
use towline_api::binding::Binding;
use towline_api::cluster::Cluster;
use towline_api::crd;
use towline_api::drift::{Difference, WHOLE_OBJECT};
use towline_client::{self as hub, Reader, View, is_any_of};
use towline_explain::differences::{Differences, Group, differences, has_differences};
use towline_explain::explain::explain;
use towline_explain::lines::{Line, Lines, Side};
use towline_explain::overview::{Placement, copies};
use towline_kube::api::call;

use crate::arguments::Scope;
use crate::arguments::objects::{self, missing};
use crate::terminal::page::{BOLD, DIM, GREEN, Page, RED, plain, styled};
use crate::terminal::phrases::{counted, explain_command, names, warn_if_hub_is_stopped};
use crate::terminal::{self, Output, escape_json, say, warn};

const MAX_WARNINGS: usize = 5;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
    Yaml,
    /// RFC 6902, to bring the member's object back: a line for each group of clusters
    Patch,
}

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Templates, as KIND/NAME or KIND NAME, or a kind (default: all in the namespace)
    #[arg(value_name = "KIND/NAME")]
    objects: Vec<String>,
    #[command(flatten)]
    scope: Scope,
    /// Only the copies on this cluster
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// How to print the result
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Format,
}

pub(crate) async fn run(client: &Client, options: Options) -> anyhow::Result<ExitCode> {
    let reader = Reader::new(client.clone()).await?;
    let mut bindings = select(&reader, &options).await?;
    let namespace = options.scope.namespace(client);
    if let Some(name) = &options.cluster {
        check_cluster(&View::new(client, namespace), name, &bindings).await?;
    }
    if bindings.is_empty() && !namespace.is_empty() {
        let answer = call(Api::<Namespace>::all(client.clone()).get_metadata(namespace)).await;
        let is_missing = answer.is_err_and(|error| error.is_not_found());
        ensure!(!is_missing, "the hub has no namespace {namespace}; check -n");
    }
    let template = |binding: &Binding| Placement::of(binding).template;
    options.scope.retain_selected(client, &mut bindings, template).await?;
    let compared = bindings.len();
    let snapshot = reader.for_differences(bindings).await?;
    let found = differences(&snapshot, snapshot.bindings(), options.cluster.as_deref());

    let show = |output| Output { output }.show(&found, |page, found| write(page, found, compared));
    match options.output {
        Format::Text => _ = show(terminal::Format::Text)?,
        Format::Json => _ = show(terminal::Format::Json)?,
        Format::Yaml => _ = show(terminal::Format::Yaml)?,
        Format::Patch => print_patches(&found.groups, &snapshot.unseen),
    }
    snapshot.view_failure.iter().for_each(warn);
    for copy in found.unchecked.iter().take(MAX_WARNINGS) {
        let key = copy.template.key();
        warn(format_args!("{key} is not checked on {}: {}", copy.cluster, copy.why));
    }
    if let Some(rest @ 1..) = found.unchecked.len().checked_sub(MAX_WARNINGS) {
        warn(format_args!("nor are {rest} more copies; -o yaml lists them"));
    }
    if options.objects.is_empty() && options.scope.is_default_namespace() {
        warn_of_other_namespaces(client, namespace).await;
    }
    warn_if_hub_is_stopped(client).await;
    Ok(ExitCode::from(u8::from(!found.groups.is_empty())))
}

/// A misspelt name would read as "no drift". A user who may not read Clusters is not stopped.
async fn check_cluster(view: &View, name: &str, bindings: &[Binding]) -> anyhow::Result<()> {
    let found: Result<Option<Cluster>, _> = view.get(&crd::CLUSTER, name).await;
    ensure!(
        !matches!(found, Ok(None)),
        "the hub has no cluster {name}; `towline status` lists them"
    );
    if let Err(error) = found
        && !bindings.iter().any(|binding| copies(binding).contains_key(name))
    {
        warn(format_args!(
            "none of these is on {name}, and whether that cluster exists is unknown: {error:#}"
        ));
    }
    Ok(())
}

async fn warn_of_other_namespaces(client: &Client, namespace: &str) {
    let all = hub::bindings(client, "").await.unwrap_or_default();
    if all.iter().any(|binding| binding.namespace() != namespace && has_differences(binding)) {
        warn(format!("there are differences outside the namespace {namespace}; -A shows them"));
    }
}

async fn select(reader: &Reader, options: &Options) -> anyhow::Result<Vec<Binding>> {
    let client = &reader.client;
    let namespace = options.scope.namespace(client);
    if options.objects.is_empty() {
        return hub::bindings(client, namespace).await;
    }
    let mut bindings = Vec::new();
    for (kind, name) in objects::parse(&reader.kinds, &options.objects)? {
        let Some(name) = name else {
            bindings.extend(hub::bindings_of_kind(client, kind, namespace).await?);
            continue;
        };
        let key = objects::resolve(client, kind, namespace, name).await?;
        let is_cluster = is_any_of(&key, &[&crd::CLUSTER]);
        ensure!(!is_cluster, "a cluster is no template; use `towline diff -A --cluster {name}`");
        let Some(binding) = hub::binding(client, &key).await? else {
            let snapshot = reader.for_template(&key).await?;
            let explanation = explain(&snapshot, &key).with_context(|| missing(&key))?;
            let command = explain_command(&explanation.template);
            bail!("{key} has no binding, so there is nothing to compare; `{command}` says why");
        };
        bindings.push(binding);
    }
    Ok(bindings)
}

/// `compared` is the number of templates that were looked at.
fn write(page: &mut Page, found: &Differences, compared: usize) {
    for group in &found.groups {
        write_group(page, group);
    }
    if compared == 0 {
        page.text("Nothing is placed here, so nothing differs.");
    } else if found.groups.is_empty() {
        let rest = if found.unchecked.is_empty() { "" } else { ", but some copies are unknown" };
        page.text(format_args!("No difference in {}{rest}.", counted(compared, "template")));
    }
}

fn write_group(page: &mut Page, Group { template, clusters, found }: &Group) {
    let what = if found.owned { "drift" } else { "a diff" };
    let mut title = format!(" has {what} on {}", names(clusters));
    if !found.managers.is_empty() {
        title += &format!(", set by {}", found.managers.join(", "));
    }
    page.gap();
    page.line([styled(BOLD, template.key()), plain(title)]);
    page.line([styled(RED, "--- hub")]);
    page.line([styled(GREEN, format_args!("+++ {}", clusters.join(", ")))]);
    for difference in &found.differences {
        if difference.path == WHOLE_OBJECT {
            page.line([styled(RED, "- the whole object is missing from the member")]);
            continue;
        }
        write_difference(page, difference);
    }
    if found.omitted > 0 {
        page.text(format_args!("… and {} more", found.omitted));
    }
}

fn write_difference(page: &mut Page, difference: &Difference) {
    let Difference { path, value_in_hub, value_in_member } = difference;
    let Lines { lines, first_changed, remark } =
        Lines::between(value_in_hub.as_deref(), value_in_member.as_deref());
    let place = first_changed.map(|number| format!(", line {number}")).unwrap_or_default();
    page.line([styled(DIM, format_args!("@@ {path}{place}"))]);
    for Line { side, parts: [start, changed, end] } in lines {
        // Each line has its sign, so no value can pass for a heading.
        let (sign, style) = match side {
            Side::Both => (' ', DIM),
            Side::Old => ('-', RED),
            Side::New => ('+', GREEN),
        };
        let start = styled(style, format_args!("{sign} {start}"));
        page.line([start, styled(style.underline(), changed), styled(style, end)]);
    }
    if let Some(remark) = remark {
        page.text(format_args!("\\ {remark}"));
    }
}

/// Standard output holds only the patches, so that it can be given to kubectl.
fn print_patches(groups: &[Group], unseen: &BTreeSet<String>) {
    for Group { template, clusters, found } in groups {
        let subject = format!("{} on {}", template.key(), clusters.join(", "));
        match &found.patch {
            Some(patch) => {
                let mut page = Page::default();
                page.text(format_args!("# {subject}"));
                page.print_to_stderr();
                say(escape_json(&patch.to_string()));
            }
            None if !unseen.is_empty() => {
                warn(format_args!("{subject} has its patch in the Works, which you may not list"))
            }
            None => warn(format_args!(
                "{subject} has no patch: the object is missing, or the patch is too large or would show a Secret"
            )),
        }
    }
}
