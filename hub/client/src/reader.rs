//! Says what each question needs of the hub, and in which order it is read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result};
use kube::Client;
use towline_api::binding::Binding;
use towline_api::crd::{self};
use towline_api::object::ObjectKey;
use towline_api::policy::{Policy, PolicySpec};
use towline_api::selectors::ResourceSelector;
use towline_explain::application::parts;
use towline_explain::differences::has_differences;
use towline_explain::snapshot::Snapshot;
use towline_kinds::DEPENDENCY_KINDS;
use towline_plan::model::Fleet;

use crate::every_kind::EveryKind;
use crate::kinds::{Kinds, VersionedKind, get_object, is_workload};
use crate::objects::{binding, bindings, unless_forbidden};
use crate::snapshot_builder::{MAX_SINGLE_READS, SnapshotBuilder, placed_kinds};
use crate::view::View;

pub struct Reader {
    pub client: Client,
    pub kinds: Kinds,
    /// A caller that watches the Clusters sets this, so that they are not listed again.
    pub fleet: Option<Arc<Fleet>>,
}

impl Reader {
    pub async fn new(client: Client) -> Result<Self> {
        Ok(Self { kinds: Kinds::discover(&client).await?, client, fleet: None })
    }

    /// `namespace` is the one that the question is about. It is empty if there is none.
    pub(crate) fn start_snapshot(&self, namespace: &str) -> SnapshotBuilder<'_> {
        let view = View::new(&self.client, namespace);
        SnapshotBuilder::new(&self.client, &self.kinds, self.fleet.as_ref(), view)
    }

    /// Reads what is needed to explain one template.
    pub async fn for_template(&self, key: &ObjectKey) -> Result<Snapshot> {
        let mut builder = self.start_snapshot(key.home());
        // What a user writes is read before what the hub derives from it, so that a binding that
        // is behind an edit is seen to be behind.
        builder.add_template(key).await?;
        let is_template_unseen = !builder.snapshot.unseen.is_empty();
        let namespace = (!key.namespace.is_empty()).then_some(key.namespace.as_str());
        builder.add_policies_and_clusters(namespace).await?;

        // The rest of a template's application is among the bindings of its namespace.
        let stands_alone = key.is_namespace() || key.is_crd();
        if !stands_alone {
            builder.add_bindings(&key.namespace).await?;
        }
        if key.is_namespace() {
            builder.add_binding_of_namespace(key).await?;
        } else if (stands_alone || !builder.snapshot.may_list_binding(key))
            && let Some(own) = binding(&self.client, key).await?
        {
            builder.snapshot.index.set_binding(own.into());
        }
        // Whether it exists is then unknown, so the hub's refusal is the answer.
        if is_template_unseen
            && builder.snapshot.binding(key).is_none()
            && let Some(served) = self.kinds.versions_of(key).next()
        {
            let answer = get_object(&self.client, served, key).await;
            answer.with_context(|| {
                format!("{key} has no binding, and whether it exists is unknown")
            })?;
        }
        // A Namespace follows its contents, which can be any object's Works.
        if key.is_namespace() {
            builder.add_all_works().await?;
        }
        builder.add_works_of(std::slice::from_ref(key)).await?;

        let mut related: Vec<_> =
            builder.snapshot.index.works().users_of(key).into_iter().collect();
        for user in related.iter().take(MAX_SINGLE_READS) {
            builder.add_template(user).await?;
        }
        // The binding's status has summed these up, so a few of them are enough.
        let index = &builder.snapshot.index;
        let dependencies = index.works().dependencies_of(key);
        let others = dependencies.into_iter().chain(index.applications().counterparts(key));
        related.extend(others.take(MAX_SINGLE_READS.saturating_sub(related.len())));
        builder.add_works_of(&related).await?;
        builder.add_releases().await?;
        builder.add_manifests(related.iter().chain([key])).await?;
        Ok(builder.finish())
    }

    /// Reads what is needed to explain a policy. A cluster-wide one has an empty namespace.
    pub async fn for_policy(
        &self,
        namespace: &str,
        selectors: &[ResourceSelector],
    ) -> Result<Snapshot> {
        let mut builder = self.start_snapshot(namespace);
        builder.add_policies_and_clusters(Some(namespace)).await?;
        builder.add_bindings(namespace).await?;
        if selectors.is_empty() {
            builder.add_templates(placed_kinds(&builder.snapshot, namespace), namespace).await?;
        }
        for (namespace, kinds) in selected_kinds(namespace, selectors) {
            builder.add_templates(kinds, &namespace).await?;
        }
        builder.add_releases().await?;
        Ok(builder.finish())
    }

    /// Reads what is needed to tell whether all that a policy places is Ready.
    pub async fn for_application(&self, policy: &Policy) -> Result<Snapshot> {
        let namespace = policy.namespace();
        let mut kinds = selected_kinds(namespace, &policy.spec.resource_selectors);
        // What the policy has placed may be of a kind or a version that it no longer names.
        for binding in bindings(&self.client, namespace).await? {
            let resource = &binding.spec.resource;
            if binding.spec.last_policy() == Some(&policy.reference()) {
                let kind = VersionedKind::new(&resource.api_version, &resource.kind);
                kinds.entry(resource.namespace.clone()).or_default().insert(kind);
            }
        }
        if policy.spec.rules.propagate_deps {
            for kinds in kinds.values_mut().filter(|kinds| kinds.iter().any(is_workload)) {
                kinds.extend(DEPENDENCY_KINDS.map(|kind| VersionedKind::new("v1", kind)));
            }
        }
        // What is listed everywhere need not be listed in each namespace too.
        let everywhere = kinds.get("").cloned().unwrap_or_default();
        for (_, kinds) in kinds.iter_mut().filter(|(namespace, _)| !namespace.is_empty()) {
            kinds.retain(|kind| !everywhere.contains(kind));
        }

        // As for one template, what a user writes is read before what the hub derives from it.
        let mut builder = self.start_snapshot(namespace);
        for (namespace, kinds) in kinds {
            builder.add_templates(kinds, &namespace).await?;
        }
        builder.add_policies_and_clusters(Some(namespace)).await?;
        builder.add_bindings(namespace).await?;
        let parts = Vec::from_iter(parts(&builder.snapshot, policy));
        builder.add_works_of(&parts).await?;
        builder.add_releases().await?;
        builder.add_manifests(parts.iter()).await?;
        Ok(builder.finish())
    }

    /// Reads what is needed to find the objects that no policy selects. `labels` may be empty.
    pub async fn for_unselected(&self, namespace: &str, labels: &str) -> Result<Snapshot> {
        let mut builder = self.start_snapshot(namespace);
        let kinds = [&crd::CLUSTER_PROPAGATION_POLICY, &crd::PROPAGATION_POLICY];
        for policy in builder.list_policies(kinds, Some(namespace), PolicySpec::default()).await? {
            builder.snapshot.index.set_policy(policy);
        }
        // The bindings make up for policies that the user may not read.
        builder.snapshot.unseen.clear();
        let (view, kinds) = (&builder.view, &self.kinds);
        let every_kind = EveryKind { view, kinds, namespace, labels, only_metadata: true };
        every_kind.add_to(&mut builder.snapshot).await.context("listing the hub's objects")?;
        Ok(builder.finish())
    }

    /// Reads what is needed to explain a cluster: every binding, or failing that, those of `namespace`.
    pub async fn for_cluster(&self, namespace: &str) -> Result<Snapshot> {
        let mut builder = self.start_snapshot("");
        builder.add_bindings("").await?;
        if !builder.snapshot.may_read(&crd::RESOURCE_BINDING)
            && let Some(listed) = unless_forbidden(bindings(&self.client, namespace).await)?
        {
            builder.snapshot.only_namespace = Some(namespace.into());
            for binding in listed {
                builder.snapshot.index.set_binding(binding.into());
            }
        }
        Ok(builder.finish())
    }

    /// Reads what is needed to show how these bindings' copies differ from their templates.
    pub async fn for_differences(&self, bindings: Vec<Binding>) -> Result<Snapshot> {
        let namespaces: BTreeSet<_> = bindings.iter().map(Binding::namespace).collect();
        let only = namespaces.first().filter(|_| namespaces.len() == 1);
        let mut builder = self.start_snapshot(only.unwrap_or(&""));
        let differing = bindings.iter().filter(|binding| has_differences(binding));
        let differing: Vec<_> = differing.map(Binding::key).collect();
        for binding in bindings {
            builder.snapshot.index.set_binding(binding.into());
        }
        builder.add_works_of(&differing).await?;
        Ok(builder.finish())
    }
}

/// The kinds that a policy's selectors name, by the namespace that they look in. An empty one means all.
fn selected_kinds(
    own_namespace: &str,
    selectors: &[ResourceSelector],
) -> BTreeMap<String, BTreeSet<VersionedKind>> {
    let mut kinds = BTreeMap::<String, BTreeSet<_>>::new();
    for selector in selectors {
        let namespace = if own_namespace.is_empty() { &selector.namespace } else { own_namespace };
        kinds.entry(namespace.into()).or_default().insert(VersionedKind::selected_by(selector));
    }
    kinds
}
