//! `towline diff`.

use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use clap::ValueEnum;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client};
use towline_api::binding::Binding;
use towline_api::cluster::Cluster;
use towline_api::crd;
use towline_api::object::split_api_version;
use towline_plan::view::differences::{Differences, Group, differences, has_differences};
use towline_plan::view::explain::explain;
use towline_plan::view::overview::Placement;
use towline_reader::Reader;
use towline_runtime::api::call;

use super::{command, counted, names, warn_if_hub_is_stopped};
use crate::hub;
use crate::naming::{self, Scope, missing};
use crate::output::{self, Output, escaped};
use crate::page::{BOLD, DIM, GREEN, Page, RED, plain, styled, warn};

const WHOLE_OBJECT: &str = "/";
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
    if let Some(name) = &options.cluster {
        // A misspelt name would read as "no drift". One who may not look gets the benefit of the doubt.
        let cluster: anyhow::Result<Option<Cluster>> =
            hub::get(client, &crd::CLUSTER, "", name).await;
        ensure!(
            !matches!(cluster, Ok(None)),
            "the hub has no cluster {name}; `towline status` lists them"
        );
    }
    let mut bindings = select(&reader, &options).await?;
    let namespace = options.scope.namespace(client);
    if bindings.is_empty() && !namespace.is_empty() {
        let answer = call(Api::<Namespace>::all(client.clone()).get_metadata(namespace)).await;
        ensure!(
            !answer.is_err_and(|error| error.is_not_found()),
            "the hub has no namespace {namespace}; check -n"
        );
    }
    options.scope.narrow(client, &mut bindings, |binding| Placement::of(binding).template).await?;
    let (count, snapshot) = (bindings.len(), reader.differing(bindings).await?);
    let found = differences(&snapshot, options.cluster.as_deref());

    let write = |page: &mut Page, found: &Differences| {
        found.groups.iter().for_each(|group| self::write(page, group));
        if found.groups.is_empty() {
            match count {
                0 => page.text("Nothing is placed here, so nothing differs."),
                _ => page.text(format_args!("No difference in {}.", counted(count, "template"))),
            }
        }
    };
    let format = match options.output {
        Format::Text => Some(output::Format::Text),
        Format::Json => Some(output::Format::Json),
        Format::Yaml => Some(output::Format::Yaml),
        Format::Patch => None,
    };
    if let Some(output) = format {
        Output { output }.show(&found, write)?;
    } else {
        patches(&found.groups, snapshot.unseen.is_empty());
    }
    for copy in found.unchecked.iter().take(MAX_WARNINGS) {
        warn(format_args!(
            "{} is not checked on {}: {}",
            copy.template.key(),
            copy.cluster,
            copy.why
        ));
    }
    if let Some(rest @ 1..) = found.unchecked.len().checked_sub(MAX_WARNINGS) {
        warn(format_args!("nor are {rest} more copies; -o yaml lists them"));
    }
    if options.objects.is_empty() && options.scope.is_implied() {
        let all = hub::bindings(client, "").await.unwrap_or_default();
        if all.iter().any(|binding| binding.namespace() != namespace && has_differences(binding)) {
            warn(format_args!(
                "there are differences outside the namespace {namespace}; -A shows them"
            ));
        }
    }
    warn_if_hub_is_stopped(client).await;
    Ok(ExitCode::from(u8::from(!found.groups.is_empty())))
}

async fn select(reader: &Reader, options: &Options) -> anyhow::Result<Vec<Binding>> {
    let (client, namespace) = (&reader.client, options.scope.namespace(&reader.client));
    if options.objects.is_empty() {
        return hub::bindings(client, namespace).await;
    }
    let mut bindings = Vec::new();
    for (kind, name) in naming::parse(&reader.kinds, &options.objects)? {
        let (group, _) = split_api_version(&kind.group_version);
        let Some(name) = name else {
            let all = hub::bindings(client, if kind.namespaced { namespace } else { "" }).await?;
            bindings.extend(all.into_iter().filter(|binding| binding.key().is(group, &kind.kind)));
            continue;
        };
        let key = naming::resolve(client, kind, namespace, name).await?;
        ensure!(
            !naming::is(&key, &[&crd::CLUSTER]),
            "a cluster is no template; use `towline diff -A --cluster {name}`"
        );
        match hub::binding(client, &key).await? {
            Some(binding) => bindings.push(binding),
            None => {
                let explanation =
                    explain(&reader.template(&key).await?, &key).with_context(|| missing(&key))?;
                bail!(
                    "{key} has no binding, so there is nothing to compare; `{}` says why",
                    command("explain", &explanation.template)
                );
            }
        }
    }
    Ok(bindings)
}

fn write(page: &mut Page, Group { template, clusters, found }: &Group) {
    page.gap();
    let what = if found.owned { "drift" } else { "a diff" };
    let by = if found.managers.is_empty() {
        String::new()
    } else {
        format!(", set by {}", found.managers.join(", "))
    };
    page.line([
        styled(BOLD, template.key()),
        plain(format_args!(" has {what} on {}{by}", names(clusters))),
    ]);
    page.line([styled(RED, "--- hub")]);
    page.line([styled(GREEN, format_args!("+++ {}", clusters.join(", ")))]);
    for difference in &found.differences {
        if difference.path == WHOLE_OBJECT {
            page.line([styled(RED, "- the whole object is missing from the member")]);
            continue;
        }
        page.line([styled(DIM, format_args!("@@ {}", difference.path))]);
        for (sign, style, value) in
            [('-', RED, &difference.value_in_hub), ('+', GREEN, &difference.value_in_member)]
        {
            // Each line has its sign, so no value can pass for a heading.
            for line in value.iter().flat_map(|value| value.split('\n')) {
                page.line([styled(style, format!("{sign} {line}").trim_end_matches(' '))]);
            }
        }
    }
    if found.omitted > 0 {
        page.text(format_args!("… and {} more", found.omitted));
    }
}

/// Standard output holds only the patches, so that it can be given to kubectl.
fn patches(groups: &[Group], sees_works: bool) {
    for Group { template, clusters, found } in groups {
        let subject = format!("{} on {}", template.key(), clusters.join(", "));
        match &found.patch {
            Some(patch) => {
                let mut page = Page::default();
                page.text(format_args!("# {subject}"));
                page.print_aside();
                crate::say(escaped(&patch.to_string()));
            }
            None if !sees_works => {
                warn(format_args!("{subject} has its patch in the Works, which you may not list"))
            }
            None => warn(format_args!(
                "{subject} has no patch: the object is missing, or the patch is too large or would show a Secret"
            )),
        }
    }
}
