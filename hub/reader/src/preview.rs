//! Gathering what a preview needs: each object as it would be stored, and all that it bears on.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, bail, ensure};
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use serde_json::Value;
use towline_api::crd;
use towline_api::object::{ObjectKey, split_api_version};
use towline_api::policy::Policy;
use towline_plan::template::Template;
use towline_plan::view::preview::{Input, Preview};
use towline_plan::view::snapshot::Snapshot;
use towline_runtime::api::ApiError;

use crate::dry_run::{DryRun, unchecked};
use crate::files::{Document, identity};
use crate::kinds::text;
use crate::snapshot::{Reader, kind_of};

const CONCURRENCY: usize = 8;
/// The hub may write an object between its reading and its dry run.
const ATTEMPTS: usize = 5;
const DEPENDENCY_KINDS: [&str; 4] =
    ["ConfigMap", "Secret", "ServiceAccount", "PersistentVolumeClaim"];

/// `given` is the namespace that the user asked for, which the objects must then agree with.
pub async fn preview(
    reader: &Reader,
    documents: &[Document],
    given: Option<&str>,
) -> anyhow::Result<Preview> {
    let mut snapshot = Snapshot::at(Timestamp::now());
    reader.add_rules(&mut snapshot, Some("")).await?;
    reader.add_bindings(&mut snapshot, "").await?;
    reader.add_works(&mut snapshot, None).await?;
    reader.add_templates(&mut snapshot, vec![("v1".into(), "Namespace".into())], "").await?;
    let listed = |unseen: &BTreeSet<String>| unseen.iter().cloned().collect::<Vec<_>>().join(", ");
    ensure!(
        snapshot.unseen.is_empty(),
        "a preview needs the right to list {} in all namespaces; ask the hub's administrator for it",
        listed(&snapshot.unseen)
    );

    let setting = &Setting { reader, snapshot: &snapshot, documents, given };
    let taken =
        futures::stream::iter(documents.iter().enumerate()).map(|(index, document)| async move {
            let object = &document.object;
            setting.take(index).await.with_context(|| {
                format!(
                    "{}: {} {}",
                    document.place,
                    text(&object["kind"]),
                    text(&object["metadata"]["name"])
                )
            })
        });
    let (inputs, warnings): (Vec<_>, Vec<_>) =
        taken.buffered(CONCURRENCY).try_collect::<Vec<_>>().await?.into_iter().unzip();

    for (namespace, kinds) in bearing(&snapshot, &inputs) {
        reader.add_templates(&mut snapshot, kinds, &namespace).await?;
    }
    let mut preview = towline_plan::view::preview::preview(&snapshot, &inputs);
    preview.warnings.extend(warnings.into_iter().flatten());
    if !snapshot.unseen.is_empty() {
        preview.warnings.push(format!(
            "you may not list {}, so what happens to those is left out",
            listed(&snapshot.unseen)
        ));
    }
    Ok(preview)
}

struct Setting<'a> {
    reader: &'a Reader,
    snapshot: &'a Snapshot,
    documents: &'a [Document],
    given: Option<&'a str>,
}

impl Setting<'_> {
    /// The first such object of the input, and its place there.
    fn among(&self, kind: &str, is_it: impl Fn(&Value) -> bool) -> Option<(usize, &Value)> {
        let mut objects = self.documents.iter().map(|document| &document.object).enumerate();
        objects.find(|(_, object)| object["kind"] == kind && is_it(object))
    }

    /// One object of the input, and the warnings about it.
    async fn take(&self, index: usize) -> anyhow::Result<(Input, Vec<String>)> {
        let mut object = self.documents[index].object.clone();
        let resource_version = text(&self.documents[index].object["metadata"]["resourceVersion"]);
        let [api_version, kind, stated, name] = identity(&object).map(str::to_owned);
        let served = self.reader.kinds.exactly(&api_version, &kind);
        let defines = |crd: &Value| {
            crd["spec"]["group"] == split_api_version(&api_version).0
                && crd["spec"]["names"]["kind"] == *kind
        };
        let definition = self.among("CustomResourceDefinition", defines);
        let namespaced = match (served, definition) {
            (Some(served), _) => served.namespaced,
            (None, Some((_, crd))) => crd["spec"]["scope"] != "Cluster",
            (None, None) => bail!(
                "the hub does not serve this kind in {api_version}; check the spelling, or add its CRD"
            ),
        };
        let namespace = match (stated.as_str(), self.given) {
            _ if !namespaced => "",
            ("", given) => given.unwrap_or(self.reader.client.default_namespace()),
            (stated, Some(given)) if stated != given => {
                bail!("its namespace is {stated}, and -n says {given}; leave -n out")
            }
            (stated, _) => stated,
        };
        let key = ObjectKey::new(&api_version, &kind, namespace, &name);
        let is_homeless = namespaced
            && !self.snapshot.templates.contains_key(&ObjectKey::of_namespace(namespace));
        match self.among("Namespace", |other| is_homeless && other["metadata"]["name"] == namespace)
        {
            None if is_homeless => {
                bail!("the hub has no namespace {namespace}; create it, or add it to the input")
            }
            Some((place, _)) if place > index => {
                bail!("kubectl would send it before its Namespace {namespace}; put that first")
            }
            _ => {}
        }
        if let Some(metadata) = object["metadata"].as_object_mut() {
            // What `kubectl get -o yaml` leaves in a file.
            metadata.retain(|field, _| {
                ![
                    "namespace",
                    "uid",
                    "resourceVersion",
                    "creationTimestamp",
                    "generation",
                    "managedFields",
                ]
                .contains(&field.as_str())
            });
            metadata.extend(namespaced.then(|| ("namespace".into(), namespace.into())));
        }

        let mut attempt = 1;
        let (object, warnings) = loop {
            let Some(served) = served else {
                break (object, vec![unchecked("its CRD is not installed yet")]);
            };
            let (client, is_redefined) = (&self.reader.client, definition.is_some());
            let dry_run = DryRun {
                client,
                served,
                key: &key,
                file: &object,
                resource_version,
                is_homeless,
                is_redefined,
            };
            match dry_run.admit().await {
                Err(error)
                    if attempt < ATTEMPTS
                        && error.downcast_ref().is_some_and(ApiError::is_conflict) =>
                {
                    attempt += 1
                }
                admitted => break admitted?,
            }
        };
        let is = |kinds: &[&crd::Kind]| kinds.iter().any(|kind| key.is(kind.group, kind.kind));
        let input = if is(&[&crd::PROPAGATION_POLICY, &crd::CLUSTER_PROPAGATION_POLICY]) {
            Input::Policy(serde_json::from_value(object)?)
        } else if is(&[&crd::OVERRIDE_POLICY, &crd::CLUSTER_OVERRIDE_POLICY]) {
            Input::Override(serde_json::from_value(object)?)
        } else if is(&[&crd::CLUSTER]) {
            Input::Cluster(serde_json::from_value(object)?)
        } else {
            Input::Template(Template::new(object).into())
        };
        Ok((input, warnings.iter().map(|warning| format!("{key} {warning}")).collect()))
    }
}

/// By namespace, the API versions and kinds of the templates that the inputs may bear on. An empty
/// namespace means all of them.
fn bearing(snapshot: &Snapshot, inputs: &[Input]) -> BTreeMap<String, Vec<(String, String)>> {
    let selected = |policy: &Policy| {
        policy
            .spec
            .resource_selectors
            .iter()
            .map(|selector| (selector.api_version.clone(), selector.kind.clone()))
            .collect::<Vec<_>>()
    };
    let placed = |namespace: &str| {
        let within = snapshot
            .bindings()
            .values()
            .filter(|binding| namespace.is_empty() || binding.namespace() == namespace);
        within.map(|binding| kind_of(binding)).collect::<Vec<_>>()
    };
    let mut follows = snapshot.policies.iter().any(|policy| policy.spec.rules.propagate_deps)
        || snapshot.bindings().values().any(|binding| binding.spec.rules.propagate_deps);
    let mut wanted = BTreeMap::<String, Vec<_>>::new();
    for input in inputs {
        let (namespace, kinds) = match input {
            Input::Template(template) => (
                template.key().namespace.as_str(),
                vec![(template.manifest.api_version().into(), template.key().kind.clone())],
            ),
            Input::Policy(policy) => {
                follows |= policy.spec.rules.propagate_deps;
                let stored = snapshot
                    .policies
                    .iter()
                    .filter(|stored| stored.reference() == policy.reference());
                (
                    policy.namespace(),
                    stored.map(|stored| &**stored).chain([&**policy]).flat_map(selected).collect(),
                )
            }
            Input::Override(policy) => (policy.namespace(), placed(policy.namespace())),
            Input::Cluster(_) => ("", placed("")),
        };
        wanted.entry(namespace.into()).or_default().extend(kinds);
    }
    // What waits for its API on the members may get it from a CRD.
    if wanted.values().flatten().any(|(_, kind)| kind == "CustomResourceDefinition") {
        let custom = placed("").into_iter().filter(|(api_version, _)| api_version.contains('.'));
        wanted.entry(String::new()).or_default().extend(custom);
    }
    let has_workloads = |kinds: &[(String, String)]| {
        kinds.iter().any(|(api_version, kind)| {
            ["apps/v1", "batch/v1"].contains(&api_version.as_str()) || kind == "Pod"
        })
    };
    for kinds in wanted.values_mut().filter(|kinds| follows && has_workloads(kinds)) {
        kinds.extend(DEPENDENCY_KINDS.map(|kind| ("v1".into(), kind.into())));
    }
    wanted
}
