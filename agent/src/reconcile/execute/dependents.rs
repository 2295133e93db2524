//! Finds the claims, volumes or pods that would go with an object, by following their owner
//! references upwards. Only metadata is read, and only when something is about to be deleted.

use std::collections::{HashMap, HashSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::Client;
use kube::api::{GetParams, ListParams, ObjectList};
use kube::core::Request;
use towline_kube::api::{ApiError, Served, call, found};
use towline_kube::raw::Raw;

use crate::object::{UNFINISHED_PODS, group_and_kind};
use crate::reconcile::decide::{Dependent, Selector};
use crate::watch::served_versions;

const PAGE_SIZE: u32 = 500;
/// For the objects in one list, and again for the owners that one search reads.
const MAX_OBJECTS: usize = 200_000;

#[derive(Debug, thiserror::Error)]
pub(super) enum SearchError {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("there are more than {MAX_OBJECTS} objects to look at")]
    TooMany,
    #[error("{0}")]
    Incomplete(String),
}

impl From<kube::core::request::Error> for SearchError {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Api(kube::Error::BuildRequest(error).into())
    }
}

/// What `keep` makes of each object of a resource. `api` is such as `apis/apps/v1`, and an empty
/// namespace means the whole cluster.
pub(super) async fn list_metadata<T>(
    client: &Client,
    (api, plural): (&str, &str),
    namespace: &str,
    params: ListParams,
    keep: impl Fn(ObjectMeta) -> Option<T>,
) -> Result<Vec<T>, SearchError> {
    let request = Request::new(match namespace {
        "" => format!("/{api}/{plural}"),
        _ => format!("/{api}/namespaces/{namespace}/{plural}"),
    });
    let page = |params: &ListParams| request.list_metadata(params);
    list_pages(client, page, params.limit(PAGE_SIZE), |object| keep(object.metadata)).await
}

/// What `keep` makes of each object in a list. `page` makes the request for one page.
pub(super) async fn list_pages<T>(
    client: &Client,
    page: impl Fn(&ListParams) -> Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    mut params: ListParams,
    keep: impl Fn(Raw) -> Option<T>,
) -> Result<Vec<T>, SearchError> {
    let (mut kept, mut seen) = (Vec::new(), 0);
    while seen <= MAX_OBJECTS {
        let page: ObjectList<Raw> = call(client.request(page(&params)?)).await?;
        seen += page.items.len();
        kept.extend(page.items.into_iter().filter_map(&keep));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(kept);
        }
    }
    Err(SearchError::TooMany)
}

pub(super) fn pods_not_ended() -> ListParams {
    ListParams::default().fields(UNFINISHED_PODS)
}

/// The objects of a core resource.
async fn list(
    client: &Client,
    plural: &str,
    namespace: &str,
    params: ListParams,
) -> Result<Vec<Dependent>, SearchError> {
    let dependent = |metadata: ObjectMeta| {
        Some(Dependent {
            namespace: metadata.namespace.unwrap_or_default(),
            name: metadata.name.unwrap_or_default(),
            uid: metadata.uid.unwrap_or_default(),
            is_being_deleted: metadata.deletion_timestamp.is_some(),
            owners: metadata.owner_references.unwrap_or_default(),
        })
    };
    list_metadata(client, ("api/v1", plural), namespace, params, dependent).await
}

pub(super) struct Search<'a> {
    client: &'a Client,
    among: Selector,
    owners: Owners<'a>,
    /// The owners' own owners, by UID.
    above: HashMap<String, Vec<OwnerReference>>,
}

impl<'a> Search<'a> {
    pub(super) fn new(client: &'a Client, among: Selector) -> Self {
        Self { client, among, owners: Owners::new(client), above: HashMap::new() }
    }

    /// The first selected object that is not being deleted.
    pub(super) async fn first(
        &mut self,
        plural: &str,
        namespace: &str,
    ) -> Result<Option<Dependent>, SearchError> {
        for object in list(self.client, plural, namespace, ListParams::default()).await? {
            if !object.is_being_deleted && self.is_selected(&object).await? {
                return Ok(Some(object));
            }
        }
        Ok(None)
    }

    /// The selected ones among the pods that `params` lists.
    pub(super) async fn pods(
        &mut self,
        namespace: &str,
        params: ListParams,
    ) -> Result<Vec<Dependent>, SearchError> {
        let mut selected = Vec::new();
        for object in list(self.client, "pods", namespace, params).await? {
            if self.is_selected(&object).await? {
                selected.push(object);
            }
        }
        Ok(selected)
    }

    /// One selected owner is enough, since any other may be about to go as well.
    async fn is_selected(&mut self, dependent: &Dependent) -> Result<bool, SearchError> {
        if self.among.includes(&dependent.namespace, &dependent.uid) {
            return Ok(true);
        }
        let mut waiting = dependent.owners.clone();
        let mut seen = HashSet::new();
        while !waiting.iter().any(|owner| self.among.includes_owner(owner)) {
            let Some(owner) = waiting.pop() else { return Ok(false) };
            // References can form a ring.
            if !seen.insert(owner.uid.clone()) {
                continue;
            }
            if !self.above.contains_key(&owner.uid) {
                if self.above.len() >= MAX_OBJECTS {
                    return Err(SearchError::TooMany);
                }
                let read = self.owners.read(&owner, &dependent.namespace).await?;
                let above = read.and_then(|read| read.owner_references).unwrap_or_default();
                self.above.insert(owner.uid.clone(), above);
            }
            waiting.extend(self.above.get(&owner.uid).into_iter().flatten().cloned());
        }
        Ok(true)
    }
}

/// Reads the objects that owner references name.
pub(super) struct Owners<'a> {
    client: &'a Client,
    /// By group and kind. `None` if the member does not serve it.
    kinds: HashMap<(String, String), Option<Served>>,
}

impl<'a> Owners<'a> {
    pub(super) fn new(client: &'a Client) -> Self {
        Self { client, kinds: HashMap::new() }
    }

    /// `None` if this owner is not there.
    pub(super) async fn read(
        &mut self,
        owner: &OwnerReference,
        namespace: &str,
    ) -> Result<Option<ObjectMeta>, SearchError> {
        let kind = group_and_kind(owner);
        if !self.kinds.contains_key(&kind) {
            let served = served_versions(self.client, &kind.0, &kind.1).await?;
            self.kinds.insert(kind.clone(), served.into_iter().next());
        }
        let Some(Some(served)) = self.kinds.get(&kind) else { return Ok(None) };
        // Nothing validates the name in a reference, and it goes into a URL.
        if owner.name.contains(['/', '%']) || served.namespaced && namespace.is_empty() {
            return Ok(None);
        }
        let api = served.api(self.client, if served.namespaced { namespace } else { "" });
        let request =
            Request::new(api.resource_url()).get_metadata(&owner.name, &GetParams::default())?;
        let read = found(call(self.client.request::<Raw>(request)).await)?;
        let same = read.filter(|read| read.metadata.uid.as_ref() == Some(&owner.uid));
        Ok(same.map(|read| read.metadata))
    }
}
