//! Turns each object of a user's files into an input of the preview, with the checks that kubectl makes.

use anyhow::bail;
use serde_json::Value;
use towline_api::crd;
use towline_api::object::{ObjectKey, split_api_version};
use towline_explain::preview::Input;
use towline_explain::snapshot::Snapshot;
use towline_plan::model::Template;

use super::dry_run::{DryRun, unchecked_warning};
use crate::files::{Document, text};
use crate::kinds::is_any_of;
use crate::reader::Reader;

/// The metadata that `kubectl get -o yaml` leaves in a file, and that only the API server may set.
const SERVER_METADATA: [&str; 5] =
    ["uid", "resourceVersion", "creationTimestamp", "generation", "managedFields"];

pub(super) struct Inputs<'a> {
    pub(super) reader: &'a Reader,
    pub(super) snapshot: &'a Snapshot,
    pub(super) documents: &'a [Document],
    pub(super) namespace_flag: Option<&'a str>,
}

impl Inputs<'_> {
    /// Returns one document as the hub would store it, and the warnings about it.
    pub(super) async fn dry_run(&self, index: usize) -> anyhow::Result<(Input, Vec<String>)> {
        let document = &self.documents[index];
        let api_version = document.api_version();
        let served = self.reader.kinds.get(api_version, document.kind());
        let crd = self.crd_of(document);
        let namespaced = match (served, crd) {
            (Some(served), _) => served.namespaced,
            (None, Some(crd)) => crd.object["spec"]["scope"] != "Cluster",
            (None, None) => bail!(
                "the hub does not serve this kind in {api_version}; check the spelling, or add its CRD"
            ),
        };
        let namespace = if namespaced { self.namespace_of(document)? } else { "" };
        let namespace_is_new =
            namespaced && self.snapshot.index.templates().namespace(namespace).is_none();
        if namespace_is_new {
            self.check_namespace_comes_first(namespace, index)?;
        }

        let mut object = document.object.clone();
        if let Some(metadata) = object["metadata"].as_object_mut() {
            metadata.retain(|field, _| !SERVER_METADATA.contains(&field.as_str()));
            metadata.remove("namespace");
            if namespaced {
                metadata.insert("namespace".into(), namespace.into());
            }
        }
        let key = ObjectKey::new(api_version, document.kind(), namespace, document.name());
        let (object, warnings) = match served {
            Some(served) => {
                let dry_run = DryRun {
                    client: &self.reader.client,
                    served,
                    key: &key,
                    file: &object,
                    resource_version: text(&document.object["metadata"]["resourceVersion"]),
                    namespace_is_new,
                    crd_is_in_input: crd.is_some(),
                };
                dry_run.run().await?
            }
            None => (object, vec![unchecked_warning("its CRD is not installed yet")]),
        };
        let warnings = warnings.iter().map(|warning| format!("{key} {warning}")).collect();
        Ok((to_input(&key, object)?, warnings))
    }

    /// The CRD in the input that defines this document's kind.
    fn crd_of(&self, document: &Document) -> Option<&Document> {
        let (group, _) = split_api_version(document.api_version());
        self.documents.iter().find(|crd| {
            crd.kind() == "CustomResourceDefinition"
                && crd.object["spec"]["group"] == group
                && crd.object["spec"]["names"]["kind"] == document.kind()
        })
    }

    fn namespace_of<'a>(&'a self, document: &'a Document) -> anyhow::Result<&'a str> {
        match (document.namespace(), self.namespace_flag) {
            ("", given) => Ok(given.unwrap_or(self.reader.client.default_namespace())),
            (stated, Some(given)) if stated != given => {
                bail!("its namespace is {stated}, and -n says {given}; leave -n out")
            }
            (stated, _) => Ok(stated),
        }
    }

    fn check_namespace_comes_first(&self, namespace: &str, index: usize) -> anyhow::Result<()> {
        let creates_it =
            |other: &Document| other.kind() == "Namespace" && other.name() == namespace;
        match self.documents.iter().position(creates_it) {
            None => {
                bail!("the hub has no namespace {namespace}; create it, or add it to the input")
            }
            Some(position) if position > index => {
                bail!("kubectl would send it before its Namespace {namespace}; put that first")
            }
            Some(_) => Ok(()),
        }
    }
}

fn to_input(key: &ObjectKey, object: Value) -> serde_json::Result<Input> {
    if is_any_of(key, &[&crd::PROPAGATION_POLICY, &crd::CLUSTER_PROPAGATION_POLICY]) {
        serde_json::from_value(object).map(Input::Policy)
    } else if is_any_of(key, &[&crd::OVERRIDE_POLICY, &crd::CLUSTER_OVERRIDE_POLICY]) {
        serde_json::from_value(object).map(Input::Override)
    } else if is_any_of(key, &[&crd::PLACEMENT_LIMIT]) {
        serde_json::from_value(object).map(Input::Limit)
    } else if is_any_of(key, &[&crd::CUSTOMIZATION]) {
        serde_json::from_value(object).map(Input::Rule)
    } else if is_any_of(key, &[&crd::CLUSTER]) {
        serde_json::from_value(object).map(Input::Cluster)
    } else {
        Ok(Input::Template(Template::new(object).into()))
    }
}
