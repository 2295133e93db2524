//! Adds each part of the hub to a snapshot. A resource that the user may read neither directly nor
//! through the namespace's view is left out, and listed in the snapshot's `unseen`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, ListParams};
use kube::{Api, Client};
use serde::de::DeserializeOwned;
use towline_api::binding::Binding;
use towline_api::crd::{self, Kind};
use towline_api::object::{Object, ObjectKey};
use towline_api::overrides::OverrideSpec;
use towline_api::policy::PolicySpec;
use towline_api::view::{DEFINITIONS, DIGESTS_WITHHELD, NAMESPACES, WHOLE_ID, WITHHELD};
use towline_api::work::Work;
use towline_explain::overview::Placement;
use towline_explain::snapshot::Snapshot;
use towline_kube::api::{ApiError, found};
use towline_kube::raw::Raw;
use towline_plan::model::{Definition, Fleet, binding_name, facts};

use crate::every_kind::EveryKind;
use crate::kinds::{Kinds, VersionedKind, api_of, get_object, key_of, to_template};
use crate::objects::{api, decode, list, list_pages, unless_forbidden};
use crate::releases::{add_large_manifests, add_manifests, add_releases, manifests_to_plan};
use crate::view::{View, is_refusal, noted};
use crate::works::{self, clusters_of, work_names};

/// How many objects are worth a request each.
pub(crate) const MAX_SINGLE_READS: usize = 20;
const CONCURRENCY: usize = 8;

/// The kinds of the templates that have a binding in a namespace. An empty one means all.
pub(crate) fn placed_kinds(snapshot: &Snapshot, namespace: &str) -> BTreeSet<VersionedKind> {
    snapshot
        .bindings()
        .filter(|binding| namespace.is_empty() || binding.namespace() == namespace)
        .map(|binding| &binding.spec.resource)
        .map(|template| VersionedKind::new(&template.api_version, &template.kind))
        .collect()
}

pub(crate) struct SnapshotBuilder<'a> {
    client: &'a Client,
    kinds: &'a Kinds,
    /// The Clusters are listed unless this is set.
    fleet: Option<&'a Arc<Fleet>>,
    pub(crate) view: View,
    pub(crate) snapshot: Snapshot,
}

impl<'a> SnapshotBuilder<'a> {
    pub(crate) fn new(
        client: &'a Client,
        kinds: &'a Kinds,
        fleet: Option<&'a Arc<Fleet>>,
        view: View,
    ) -> Self {
        Self { client, kinds, fleet, view, snapshot: Snapshot::at(Timestamp::now()) }
    }

    pub(crate) fn finish(self) -> Snapshot {
        Snapshot { view_failure: self.view.failure().cloned(), ..self.snapshot }
    }

    /// If the answer is "forbidden", notes the resource as unseen and returns an empty value.
    fn or_unseen<T: Default>(&mut self, resource: &str, answer: Result<T>) -> Result<T> {
        let answer = unless_forbidden(answer)?;
        if answer.is_none() {
            self.snapshot.unseen.insert(resource.into());
        }
        Ok(answer.unwrap_or_default())
    }

    /// A version that needs a conversion webhook fails on the hub, so one that can be read is enough.
    pub(crate) async fn add_template(&mut self, key: &ObjectKey) -> Result<()> {
        let mut failure = None;
        for served in self.kinds.versions_of(key) {
            let answer = if key.is_namespace() {
                let api = api_of(self.client, served, "");
                self.view.get_raw(&api, NAMESPACES, &key.name).await
            } else {
                get_object(self.client, served, key).await
            };
            let answer = answer.with_context(|| format!("reading {key}"));
            match self.or_unseen(&served.resource, answer) {
                Ok(Some(object)) => {
                    self.snapshot.index.set_template(to_template(served, &object).into());
                }
                Ok(None) => {}
                Err(error) => failure = Some(error),
            }
        }
        let is_read = self.snapshot.index.templates().versions(key).next().is_some();
        failure.filter(|_| !is_read).map_or(Ok(()), Err)
    }

    pub(crate) async fn add_templates(
        &mut self,
        mut kinds: BTreeSet<VersionedKind>,
        namespace: &str,
    ) -> Result<()> {
        if kinds.remove(&VersionedKind::wildcard()) {
            let (view, served) = (&self.view, self.kinds);
            let every_kind =
                EveryKind { view, kinds: served, namespace, labels: "", only_metadata: false };
            every_kind.add_to(&mut self.snapshot).await.context("listing the hub's objects")?;
            // A template stays in the version in which it was placed, which may be another.
            kinds.extend(placed_kinds(&self.snapshot, namespace));
            kinds.retain(|kind| !served.is_wildcards_only_version(kind, namespace));
        }
        for VersionedKind { api_version, kind } in &kinds {
            let Some(served) = self.kinds.get(api_version, kind) else { continue };
            let api = api_of(self.client, served, namespace);
            let mut listed = list_pages(&api, ListParams::default()).await;
            if key_of(served, "", "").is_namespace() {
                listed = self.view.instead_of(listed, NAMESPACES, None).await;
            } else if is_refusal(&listed) && self.view.has_none_of(served).await {
                continue;
            }
            // The kind's CRD may have been deleted since it was discovered.
            let listed = found(listed).with_context(|| format!("listing {}", served.resource));
            for object in self.or_unseen(&served.resource, listed)?.unwrap_or_default() {
                self.snapshot.index.set_template(to_template(served, &object).into());
            }
        }
        Ok(())
    }

    /// Lists a cluster-wide kind of policy and, if a namespace is given, its namespaced kind.
    /// `unreadable` stands in for a spec that cannot be read, as it does in the hub.
    pub(crate) async fn list_policies<
        Spec: DeserializeOwned + Clone,
        Status: DeserializeOwned + Default,
    >(
        &mut self,
        kinds: [&Kind; 2],
        namespace: Option<&str>,
        unreadable: Spec,
    ) -> Result<Vec<Arc<Object<Spec, Status>>>> {
        let mut policies = Vec::new();
        for kind in kinds.into_iter().filter(|kind| !kind.namespaced || namespace.is_some()) {
            let listed = if kind.namespaced {
                let api = api(self.client, kind, namespace.unwrap_or_default());
                list_pages(&api, ListParams::default()).await
            } else {
                self.view.list_raw(kind).await
            };
            let listed = listed.with_context(|| format!("listing {}", kind.plural));
            for object in self.or_unseen(kind.plural, listed)? {
                if !kind.namespaced
                    && let Some(resource) = noted(&object, WITHHELD)
                {
                    self.snapshot.unseen.insert(resource);
                    continue;
                }
                let spec = object.field("spec").unwrap_or_else(|_| unreadable.clone());
                let status = object.field("status").unwrap_or_default();
                policies.push(Arc::new(Object { metadata: object.metadata, spec, status }));
            }
        }
        Ok(policies)
    }

    /// Adds the clusters, the cluster-wide policies, and those of a namespace. An empty one means all.
    pub(crate) async fn add_policies_and_clusters(
        &mut self,
        namespace: Option<&str>,
    ) -> Result<()> {
        let kinds = [&crd::CLUSTER_PROPAGATION_POLICY, &crd::PROPAGATION_POLICY];
        for policy in self.list_policies(kinds, namespace, PolicySpec::default()).await? {
            self.snapshot.index.set_policy(policy);
        }

        let kinds = [&crd::CLUSTER_OVERRIDE_POLICY, &crd::OVERRIDE_POLICY];
        let unreadable = OverrideSpec { unreadable: true, ..OverrideSpec::default() };
        for mut policy in self.list_policies(kinds, namespace, unreadable).await? {
            if policy.namespace().is_empty() {
                let whole_id =
                    policy.metadata.annotations.as_ref().and_then(|all| all.get(WHOLE_ID));
                Arc::make_mut(&mut policy).spec.whole_id = whole_id.cloned();
            }
            self.snapshot.index.set_override(policy);
        }

        if let Some(namespace) = namespace {
            self.add_limits(namespace).await?;
        }
        self.add_rules().await?;
        if let Some(fleet) = self.fleet {
            self.snapshot.index.set_fleet(fleet.clone());
            return Ok(());
        }
        let listed = self.view.list(&crd::CLUSTER).await;
        for cluster in self.or_unseen(crd::CLUSTER.plural, listed)? {
            self.snapshot.index.set_cluster(&cluster, Duration::ZERO);
        }
        Ok(())
    }

    /// Adds the limits, and the Namespaces whose labels they go by. An empty namespace means all.
    async fn add_limits(&mut self, namespace: &str) -> Result<()> {
        let kind = &crd::PLACEMENT_LIMIT;
        // A hub of an earlier release has no such kind.
        let listed = found(self.view.list_raw(kind).await);
        let listed = listed.with_context(|| format!("listing {}", kind.plural));
        for limit in self.or_unseen(kind.plural, listed)?.unwrap_or_default() {
            self.snapshot.index.set_limit(decode(limit)?.into());
        }
        if self.snapshot.index.limits().iter().all(|one| one.spec.namespace_selector.is_none()) {
            return Ok(());
        }
        match namespace {
            "" => self.add_templates([VersionedKind::new("v1", "Namespace")].into(), "").await,
            name => self.add_template(&ObjectKey::of_namespace(name)).await,
        }
    }

    /// A user who may not read the rules goes by what the bindings record of them.
    async fn add_rules(&mut self) -> Result<()> {
        let listed = found(self.view.list_raw(&crd::CUSTOMIZATION).await);
        let listed = listed.with_context(|| format!("listing {}", crd::CUSTOMIZATION.plural));
        let Some(rules) = unless_forbidden(listed)?.flatten() else { return Ok(()) };
        for rule in rules {
            self.snapshot.index.set_rule(decode(rule)?.into());
        }
        self.snapshot.index.set_rules_read();
        Ok(())
    }

    /// Adds the CRD of each custom kind whose templates were read or are named here.
    pub(crate) async fn add_definitions(
        &mut self,
        more: impl Iterator<Item = &ObjectKey>,
    ) -> Result<()> {
        let kind_of = |key: &ObjectKey| ObjectKey {
            namespace: String::new(),
            name: String::new(),
            ..key.clone()
        };
        let read = self.snapshot.index.templates().iter().map(|template| kind_of(template.key()));
        let kinds: BTreeSet<_> =
            read.chain(more.map(kind_of)).filter(|kind| facts(kind).is_custom).collect();
        let crds = Api::<Raw>::all_with(
            self.client.clone(),
            &ApiResource::erase::<CustomResourceDefinition>(&()),
        );
        for kind in kinds {
            let Some(served) = self.kinds.versions_of(&kind).next() else {
                continue;
            };
            let name = format!("{}.{}", served.resource, kind.group);
            let answer = (self.view.get_raw(&crds, DEFINITIONS, &name).await)
                .with_context(|| format!("reading the CRD {name}"));
            let crd = self.or_unseen(DEFINITIONS, answer)?;
            if let Some(definition) = crd.and_then(|crd| Definition::of(&crd.to_value().ok()?)) {
                self.snapshot.index.set_definition(definition.into());
            }
        }
        Ok(())
    }

    pub(crate) async fn add_bindings(&mut self, namespace: &str) -> Result<()> {
        let kinds = [&crd::RESOURCE_BINDING, &crd::CLUSTER_RESOURCE_BINDING];
        for kind in kinds.into_iter().filter(|kind| kind.namespaced || namespace.is_empty()) {
            let listed: Result<Vec<Binding>> = list(self.client, kind, namespace).await;
            for binding in self.or_unseen(kind.plural, listed)? {
                self.snapshot.index.set_binding(binding.into());
            }
        }
        Ok(())
    }

    /// A Namespace has a binding only if a cluster-wide policy selects it.
    pub(crate) async fn add_binding_of_namespace(&mut self, key: &ObjectKey) -> Result<()> {
        for name in [false, true].map(|is_taken| binding_name(key, |_| is_taken)) {
            let found: Option<Binding> =
                self.view.get(&crd::CLUSTER_RESOURCE_BINDING, &name).await?;
            if let Some(own) = found.filter(|binding| binding.key() == *key) {
                self.snapshot.index.set_binding(own.into());
                break;
            }
        }
        Ok(())
    }

    /// Adds the releases of the policies with stages. Call it once the policies and bindings are read.
    pub(crate) async fn add_releases(&mut self) -> Result<()> {
        add_releases(&self.view, &mut self.snapshot).await
    }

    /// Adds the stored manifests that these objects' plans need. Call it once the releases and Works are read.
    pub(crate) async fn add_manifests(
        &mut self,
        keys: impl Iterator<Item = &ObjectKey>,
    ) -> Result<()> {
        let keys = Vec::from_iter(keys);
        add_large_manifests(&self.view, &mut self.snapshot, &keys).await?;
        let ids = keys.iter().flat_map(|key| manifests_to_plan(&self.snapshot, key)).collect();
        add_manifests(&self.view, &mut self.snapshot, ids).await
    }

    /// A view gives only its namespace's Works. Those without content still tell where the namespace is needed.
    pub(crate) async fn add_all_works(&mut self) -> Result<()> {
        let listed = self.view.list_raw(&crd::WORK).await.context("listing works");
        for work in readable(self.or_unseen(crd::WORK.plural, listed)?) {
            self.snapshot.index.set_work(Arc::new(work.into()));
        }
        Ok(())
    }

    /// Call it once the bindings and the clusters are read, which say where to look.
    pub(crate) async fn add_works_of(&mut self, keys: &[ObjectKey]) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }
        let snapshot = &self.snapshot;
        let seek = |key| (key, snapshot.binding(key).and_then(clusters_of));
        let sought: Vec<_> = keys.iter().map(seek).collect();
        let fleet: BTreeSet<_> = snapshot.index.fleet().keys().map(String::as_str).collect();
        let fleet = Some(&fleet).filter(|fleet| !fleet.is_empty());
        let listed = match works::find(self.client, &sought, fleet).await {
            Err(refusal) if refusal.code() == Some(403) => self.works_in_view(keys, refusal).await,
            direct => direct.map(readable),
        };
        let works = self.or_unseen(crd::WORK.plural, listed.context("listing works"))?;
        self.add_wanted_works(works);
        Ok(())
    }

    /// A view lists from a hub replica's cache, which may be behind, and reads a name from the API server.
    /// So many Works are read by name only once nothing else can stand in the way of Ready.
    async fn works_in_view(
        &self,
        keys: &[ObjectKey],
        refusal: ApiError,
    ) -> Result<Vec<Work>, ApiError> {
        let (view, refusal) = (&self.view, &refusal);
        let ask = |name: Option<String>| async move {
            view.instead_of(Err(refusal.clone()), crd::WORK.plural, name.as_deref()).await
        };
        let mut names: BTreeSet<_> = keys.iter().flat_map(work_names).collect();
        if keys.len() > MAX_SINGLE_READS {
            let mut cached = readable(ask(None).await?);
            let keys: BTreeSet<_> = keys.iter().collect();
            cached.retain(|work| keys.contains(work.key()));
            let mut bindings = keys.iter().filter_map(|key| self.snapshot.binding(key));
            if !bindings.all(|one| one.spec.is_deleted() || Placement::of(one).outlook.is_ready()) {
                return Ok(cached);
            }
            names = cached.iter().map(|work| work.name().into()).collect();
        }
        let requests = futures::stream::iter(names).map(|name| ask(Some(name)));
        requests.buffered(CONCURRENCY).try_concat().await.map(readable)
    }

    /// The answer depends on these Works, so what a view has withheld of them is unseen.
    fn add_wanted_works(&mut self, works: Vec<Work>) {
        for work in works {
            let noted = |key| work.metadata.annotations.as_ref()?.get(key).cloned();
            self.snapshot.unseen.extend(noted(DIGESTS_WITHHELD));
            match noted(WITHHELD) {
                Some(resource) => _ = self.snapshot.unseen.insert(resource),
                None => _ = self.snapshot.index.set_work(Arc::new(work.into())),
            }
        }
    }
}

/// The hub also ignores a Work that it cannot read.
fn readable(works: Vec<Raw>) -> Vec<Work> {
    works.into_iter().filter_map(|work| decode(work).ok()).collect()
}
