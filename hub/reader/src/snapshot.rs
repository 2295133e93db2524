//! Gathering what one question needs. What the user may not read is noted, and done without.

use std::sync::Arc;

use anyhow::Context;
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use kube::Client;
use kube::api::ListParams;
use serde::de::DeserializeOwned;
use towline_api::binding::Binding;
use towline_api::cluster::Cluster;
use towline_api::crd::{self, Kind};
use towline_api::object::{Object, ObjectKey};
use towline_api::overrides::OverrideSpec;
use towline_api::policy::PolicySpec;
use towline_api::selectors::ResourceSelector;
use towline_api::work::Work;
use towline_plan::fleet::{Fleet, Member};
use towline_plan::names::work_name;
use towline_plan::view::differences::has_differences;
use towline_plan::view::snapshot::Snapshot;

use crate::kinds::{self, Kinds};
use crate::objects::{api, binding, bindings, decode, is_forbidden, list, paged};

/// For more objects than this, one list of all Works costs less than a list for each.
const FEW: usize = 20;
const CONCURRENCY: usize = 8;

pub struct Reader {
    pub client: Client,
    pub kinds: Kinds,
    /// Spares listing the Clusters, for a caller that watches them.
    pub fleet: Option<Arc<Fleet>>,
}

/// Nothing, and a note on the snapshot, if the user may not read this.
fn allowed<T: Default>(
    snapshot: &mut Snapshot,
    resource: &str,
    answer: anyhow::Result<T>,
) -> anyhow::Result<T> {
    match answer {
        Err(error) if is_forbidden(&error) => {
            snapshot.unseen.insert(resource.into());
            Ok(T::default())
        }
        answer => answer,
    }
}

pub(crate) fn fleet_of<'a>(clusters: impl IntoIterator<Item = &'a Cluster>) -> Arc<Fleet> {
    Arc::new(
        clusters
            .into_iter()
            .filter_map(|cluster| Some((cluster.name().into(), Member::of(cluster)?)))
            .collect(),
    )
}

impl Reader {
    pub async fn new(client: Client) -> anyhow::Result<Self> {
        Ok(Self { kinds: Kinds::discover(&client).await?, client, fleet: None })
    }

    /// For explaining one template.
    pub async fn template(&self, key: &ObjectKey) -> anyhow::Result<Snapshot> {
        let mut snapshot = Snapshot::at(Timestamp::now());
        // What a user writes is read first, so that the binding is never newer than it seems.
        self.add_template(&mut snapshot, key).await?;
        self.add_rules(&mut snapshot, (!key.namespace.is_empty()).then_some(&key.namespace))
            .await?;
        if key.is_namespace() || key.is_crd() {
            binding(&self.client, key).await?.into_iter().for_each(|own| snapshot.add_binding(own));
        } else {
            // The rest of its application is among them.
            self.add_bindings(&mut snapshot, &key.namespace).await?;
        }
        if snapshot.unseen.contains(crd::RESOURCE_BINDING.plural) {
            binding(&self.client, key).await?.into_iter().for_each(|own| snapshot.add_binding(own));
        }
        self.add_works(&mut snapshot, (!key.is_namespace()).then(|| vec![key.clone()])).await?;

        let mut kin: Vec<_> = snapshot.users_of(key).cloned().collect();
        for user in kin.iter().take(FEW) {
            self.add_template(&mut snapshot, user).await?;
        }
        // The binding's status has summed these up, so they are not worth a list of all Works.
        let others = snapshot.dependencies_of(key).cloned().chain(snapshot.kin_of(key));
        kin.extend(others.take(FEW.saturating_sub(kin.len())));
        self.add_works(&mut snapshot, Some(kin)).await?;
        Ok(snapshot)
    }

    /// For explaining a policy of this namespace, or with an empty one, a cluster-wide policy.
    pub async fn selection(
        &self,
        namespace: &str,
        selectors: &[ResourceSelector],
    ) -> anyhow::Result<Snapshot> {
        let mut snapshot = Snapshot::at(Timestamp::now());
        self.add_rules(&mut snapshot, Some(namespace)).await?;
        self.add_bindings(&mut snapshot, namespace).await?;
        let mut wanted: Vec<_> = selectors
            .iter()
            .map(|selector| (selector.api_version.clone(), selector.kind.clone()))
            .collect();
        if selectors.is_empty() {
            wanted.extend(snapshot.bindings().values().map(|binding| kind_of(binding)));
        }
        self.add_templates(&mut snapshot, wanted, namespace).await?;
        Ok(snapshot)
    }

    /// For what the clusters hold.
    pub async fn holdings(&self) -> anyhow::Result<Snapshot> {
        let mut snapshot = Snapshot::at(Timestamp::now());
        self.add_bindings(&mut snapshot, "").await?;
        Ok(snapshot)
    }

    /// For showing how the copies of these bindings differ.
    pub async fn differing(&self, bindings: Vec<Binding>) -> anyhow::Result<Snapshot> {
        let mut snapshot = Snapshot::at(Timestamp::now());
        let keys =
            bindings.iter().filter(|binding| has_differences(binding)).map(Binding::key).collect();
        bindings.into_iter().for_each(|binding| snapshot.add_binding(binding));
        self.add_works(&mut snapshot, Some(keys)).await?;
        Ok(snapshot)
    }

    async fn add_template(&self, snapshot: &mut Snapshot, key: &ObjectKey) -> anyhow::Result<()> {
        for served in self.kinds.versions_of(key) {
            let object = kinds::object(&self.client, served, key)
                .await
                .with_context(|| format!("reading {key}"));
            if let Some(object) = allowed(snapshot, &served.resource, object)? {
                snapshot.add_template(kinds::template(served, &object));
            }
        }
        Ok(())
    }

    /// `unreadable` stands in for a spec that cannot be read, as it does in the hub.
    async fn twins<Spec: DeserializeOwned + Clone, Status: DeserializeOwned + Default>(
        &self,
        snapshot: &mut Snapshot,
        [namespaced, cluster_wide]: [&Kind; 2],
        namespace: Option<&str>,
        unreadable: Spec,
    ) -> anyhow::Result<Vec<Arc<Object<Spec, Status>>>> {
        let mut all = Vec::new();
        for (kind, namespace) in [(cluster_wide, "")]
            .into_iter()
            .chain(namespace.map(|namespace| (namespaced, namespace)))
        {
            let listed = paged(&api(&self.client, kind, namespace), ListParams::default()).await;
            for object in allowed(
                snapshot,
                kind.plural,
                listed.with_context(|| format!("listing {}", kind.plural)),
            )? {
                let spec = object.field("spec").unwrap_or_else(|_| unreadable.clone());
                all.push(Arc::new(Object {
                    spec,
                    status: object.field("status").unwrap_or_default(),
                    metadata: object.metadata,
                }));
            }
        }
        Ok(all)
    }

    /// The clusters, the cluster-wide policies, and those of a namespace. An empty one means all.
    pub(crate) async fn add_rules(
        &self,
        snapshot: &mut Snapshot,
        namespace: Option<&str>,
    ) -> anyhow::Result<()> {
        snapshot.policies = self
            .twins(
                snapshot,
                [&crd::PROPAGATION_POLICY, &crd::CLUSTER_PROPAGATION_POLICY],
                namespace,
                PolicySpec::default(),
            )
            .await?;
        snapshot.overrides = self
            .twins(
                snapshot,
                [&crd::OVERRIDE_POLICY, &crd::CLUSTER_OVERRIDE_POLICY],
                namespace,
                OverrideSpec { unreadable: true, ..OverrideSpec::default() },
            )
            .await?;
        snapshot.fleet = match &self.fleet {
            Some(fleet) => fleet.clone(),
            None => fleet_of(&allowed(
                snapshot,
                crd::CLUSTER.plural,
                list(&self.client, &crd::CLUSTER, "").await,
            )?),
        };
        Ok(())
    }

    pub(crate) async fn add_bindings(
        &self,
        snapshot: &mut Snapshot,
        namespace: &str,
    ) -> anyhow::Result<()> {
        for binding in allowed(
            snapshot,
            crd::RESOURCE_BINDING.plural,
            bindings(&self.client, namespace).await,
        )? {
            if !snapshot.bindings().contains_key(&binding.key()) {
                snapshot.add_binding(binding);
            }
        }
        Ok(())
    }

    /// `wanted` has an API version and a kind for each.
    pub(crate) async fn add_templates(
        &self,
        snapshot: &mut Snapshot,
        mut wanted: Vec<(String, String)>,
        namespace: &str,
    ) -> anyhow::Result<()> {
        wanted.sort();
        wanted.dedup();
        for served in
            wanted.iter().filter_map(|(api_version, kind)| self.kinds.exactly(api_version, kind))
        {
            let listed = kinds::templates(&self.client, served, namespace)
                .await
                .with_context(|| format!("listing {}", served.resource));
            allowed(snapshot, &served.resource, listed)?
                .into_iter()
                .for_each(|template| snapshot.add_template(template));
        }
        Ok(())
    }

    /// The Works of these objects, or all.
    pub(crate) async fn add_works(
        &self,
        snapshot: &mut Snapshot,
        keys: Option<Vec<ObjectKey>>,
    ) -> anyhow::Result<()> {
        let by_name = |name: String| ListParams::default().fields(&format!("metadata.name={name}"));
        let lists = match keys.filter(|keys| keys.len() <= FEW) {
            Some(keys) => keys
                .iter()
                .flat_map(|key| [false, true].map(|is_taken| work_name(key, |_| is_taken)))
                .map(by_name)
                .collect(),
            None => vec![ListParams::default()],
        };
        let api = &api(&self.client, &crd::WORK, "");
        let listed = futures::stream::iter(lists)
            .map(|params| paged(api, params))
            .buffered(CONCURRENCY)
            .try_concat()
            .await;
        for object in allowed(snapshot, crd::WORK.plural, listed.context("listing works"))? {
            // The hub passes over one that it cannot read, too.
            decode(object).into_iter().for_each(|work: Work| snapshot.add_work(work));
        }
        Ok(())
    }
}

pub(crate) fn kind_of(binding: &Binding) -> (String, String) {
    (binding.spec.resource.api_version.clone(), binding.spec.resource.kind.clone())
}
