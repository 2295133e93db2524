//! Answers a list. It reads, cuts and sends one page at a time, so a long answer takes no more memory than a short one.

use std::sync::Arc;

use futures::{Stream, StreamExt, TryStreamExt, stream};
use hyper::body::Bytes;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{ApiResource, ListParams};
use kube::{Api, Client};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use towline_api::crd;
use towline_api::keys::SYSTEM_NAMESPACE;
use towline_api::object::{NamespacedName, Object};
use towline_kube::api::{ApiError, call};
use towline_kube::raw::Raw;
use towline_kube::secret::with_further_parts;
use towline_plan::model::ClusterCopy;

use super::cut::Item;
use super::inquiry::Inquiry;
use super::query::Resource;
use crate::storage::manifests::decode_or_skip;
use crate::storage::store;

const PAGE_SIZE: usize = 100;
const CONCURRENCY: usize = 4;

/// A whole answer of at most one item.
pub(super) fn list_of(item: Option<Value>) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "metadata": {}, "items": Vec::from_iter(item)})
}

/// The objects of one resource, as the API server has them now.
struct Stored {
    resource: Resource,
    api: Api<Raw>,
    /// For the next page, if there is one.
    next: Option<ListParams>,
    version: String,
}

impl Stored {
    fn new(client: &Client, resource: Resource, name: Option<&str>) -> Self {
        let all = |kind: &ApiResource| Api::all_with(client.clone(), kind);
        let api = match resource {
            Resource::Clusters => all(&crd::CLUSTER.resource()),
            Resource::Works => all(&crd::WORK.resource()),
            Resource::Policies => all(&crd::CLUSTER_PROPAGATION_POLICY.resource()),
            Resource::Overrides => all(&crd::CLUSTER_OVERRIDE_POLICY.resource()),
            Resource::Limits => all(&crd::PLACEMENT_LIMIT.resource()),
            Resource::Releases => all(&crd::CLUSTER_RELEASE.resource()),
            Resource::Bindings => all(&crd::CLUSTER_RESOURCE_BINDING.resource()),
            Resource::Rules => all(&crd::CUSTOMIZATION.resource()),
            Resource::Namespaces => all(&ApiResource::erase::<Namespace>(&())),
            Resource::Definitions => all(&ApiResource::erase::<CustomResourceDefinition>(&())),
            Resource::Manifests => Api::namespaced_with(
                client.clone(),
                SYSTEM_NAMESPACE,
                &ApiResource::erase::<Secret>(&()),
            ),
        };
        let field_selector = name.map(|name| format!("metadata.name={name}"));
        let first = ListParams { field_selector, ..ListParams::default() }.limit(PAGE_SIZE as u32);
        Self { resource, api, next: Some(first), version: String::new() }
    }

    async fn page(&mut self) -> Result<Option<Vec<Item>>, ApiError> {
        let Some(params) = self.next.take() else { return Ok(None) };
        let page = call(self.api.list(&params)).await?;
        self.version = page.metadata.resource_version.unwrap_or_default();
        let token = page.metadata.continue_.filter(|token| !token.is_empty());
        self.next = token.map(|token| params.continue_token(&token));
        let mut items = Vec::new();
        for object in page.items {
            items.extend(match self.resource {
                Resource::Manifests => self.manifest(&object).await?,
                resource => item(resource, object),
            });
        }
        Ok(Some(items))
    }

    /// This takes only a Secret that has a stored manifest's name and content.
    async fn manifest(&self, object: &Raw) -> Result<Option<Item>, ApiError> {
        let first = object.to_value().ok().and_then(|json| serde_json::from_value(json).ok());
        let Some(first) = first else { return Ok(None) };
        let secrets = Api::namespaced(self.api.clone().into_client(), SYSTEM_NAMESPACE);
        let parts = with_further_parts(&secrets, first).await?;
        Ok(decode_or_skip(&Vec::from_iter(&parts)).map(|stored| Item::Manifest(stored.into())))
    }
}

fn typed<Spec: DeserializeOwned, Status: DeserializeOwned + Default>(
    object: &Raw,
) -> Option<Box<Object<Spec, Status>>> {
    let (spec, status) = (object.field("spec").ok()?, object.field("status").unwrap_or_default());
    Some(Box::new(Object { metadata: object.metadata.clone(), spec, status }))
}

/// `None` for an object that the hub cannot read, and ignores.
pub(super) fn item(resource: Resource, object: Raw) -> Option<Item> {
    let unreadable = || Some(Item::Unreadable(object.metadata.clone().into()));
    match resource {
        Resource::Clusters => typed(&object).map(Item::Cluster),
        Resource::Works => typed(&object).map(Item::Work),
        Resource::Policies => typed(&object).map(Item::Policy).or_else(unreadable),
        Resource::Overrides => typed(&object).map(Item::Override).or_else(unreadable),
        Resource::Limits => typed(&object).map(Item::Limit).or_else(unreadable),
        Resource::Releases => typed(&object).map(Item::Release),
        Resource::Bindings => typed(&object).map(Item::Binding),
        Resource::Rules => typed(&object).map(Item::Rule),
        Resource::Namespaces => object.to_value().ok().map(Item::Namespace),
        Resource::Definitions => object.to_value().ok().map(Item::Definition),
        // Only `Stored::manifest` reads these.
        Resource::Manifests => None,
    }
}

enum Source {
    Stored(Box<Stored>),
    Cached(std::vec::IntoIter<Arc<ClusterCopy>>),
    /// The cache says only where to look.
    Fresh(std::vec::IntoIter<Arc<ClusterCopy>>),
}

pub(super) struct Listing {
    inquiry: Inquiry,
    source: Source,
    has_items: bool,
}

impl Listing {
    pub(super) fn of_works(inquiry: Inquiry, works: Vec<Arc<ClusterCopy>>) -> Self {
        Self { inquiry, source: Source::Cached(works.into_iter()), has_items: false }
    }

    /// The same Works, as the API server has them now.
    pub(super) fn of_fresh_works(inquiry: Inquiry, works: Vec<Arc<ClusterCopy>>) -> Self {
        Self { inquiry, source: Source::Fresh(works.into_iter()), has_items: false }
    }

    pub(super) async fn of_stored(
        mut inquiry: Inquiry,
        resource: Resource,
        name: Option<String>,
    ) -> Result<Self, ApiError> {
        match resource {
            Resource::Overrides | Resource::Limits | Resource::Manifests => {
                inquiry.learn_labels().await?
            }
            Resource::Policies => {
                inquiry.learn_labels().await?;
                learn_overrides(&mut inquiry).await?;
            }
            Resource::Releases => {
                inquiry.learn_labels().await?;
                learn_policies(&mut inquiry).await?;
            }
            _ => {}
        }
        let name = if resource == Resource::Namespaces {
            Some(inquiry.audience.namespace.clone())
        } else {
            name
        };
        let source = Source::Stored(Stored::new(&inquiry.client, resource, name.as_deref()).into());
        Ok(Self { inquiry, source, has_items: false })
    }

    /// Reads the first page now, so that most failures get a status. A later one cuts the answer off.
    pub(super) async fn start(
        mut self,
    ) -> Result<impl Stream<Item = anyhow::Result<Bytes>>, ApiError> {
        let first = self.next_items().await?.unwrap_or_default();
        let metadata = match &self.source {
            Source::Stored(stored) => json!({"resourceVersion": stored.version}),
            Source::Cached(_) | Source::Fresh(_) => json!({}),
        };
        let head =
            format!(r#"{{"apiVersion":"v1","kind":"List","metadata":{metadata},"items":[{first}"#);
        let rest = stream::try_unfold(self, async |mut listing| {
            anyhow::Ok(listing.next_items().await?.map(|items| (items, listing)))
        });
        let pieces = stream::iter([Ok(head)]).chain(rest).chain(stream::iter([Ok("]}".into())]));
        Ok(pieces.map_ok(Bytes::from))
    }

    /// One page, as a part of a JSON array.
    async fn next_items(&mut self) -> Result<Option<String>, ApiError> {
        let page = match &mut self.source {
            Source::Stored(stored) => stored.page().await?,
            Source::Cached(works) | Source::Fresh(works) if works.len() == 0 => None,
            Source::Fresh(works) => {
                let names = works.take(PAGE_SIZE).map(|work| work.reference()).collect();
                Some(read_works(&self.inquiry.client, names).await?)
            }
            Source::Cached(works) => Some(
                works
                    .take(PAGE_SIZE)
                    .map(|copy| Item::Work(Box::new(ClusterCopy::clone(&copy).into())))
                    .collect(),
            ),
        };
        let Some(page) = page else { return Ok(None) };
        let mut text = String::new();
        for item in page {
            let Some(shown) = self.inquiry.cut(item).await? else { continue };
            if std::mem::replace(&mut self.has_items, true) {
                text.push(',');
            }
            text += &shown.to_string();
        }
        Ok(Some(text))
    }
}

async fn read_works(client: &Client, names: Vec<NamespacedName>) -> Result<Vec<Item>, ApiError> {
    let read = |name| async move { store::read::<ClusterCopy>(client, &name).await };
    let found: Vec<_> = stream::iter(names).map(read).buffered(CONCURRENCY).try_collect().await?;
    Ok(found.into_iter().filter_map(|work| item(Resource::Works, work?)).collect())
}

async fn learn_overrides(inquiry: &mut Inquiry) -> Result<(), ApiError> {
    let api =
        Api::<Raw>::all_with(inquiry.client.clone(), &crd::CLUSTER_OVERRIDE_POLICY.resource());
    let all = call(api.list_metadata(&ListParams::default())).await?;
    inquiry.audience.overrides =
        all.into_iter().filter_map(|policy| policy.metadata.name).collect();
    Ok(())
}

async fn learn_policies(inquiry: &mut Inquiry) -> Result<(), ApiError> {
    let mut policies = Stored::new(&inquiry.client, Resource::Policies, None);
    while let Some(page) = policies.page().await? {
        for item in page {
            let shown = inquiry.cut(item).await?.unwrap_or_default();
            inquiry.audience.policies.extend(shown["metadata"]["name"].as_str().map(Into::into));
        }
    }
    Ok(())
}
