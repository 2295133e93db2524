//! Follows owner references upwards, as the garbage collector follows them down. Only metadata is
//! read, and only when something is about to be deleted.

use std::collections::{HashMap, HashSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Client;
use kube::api::{GetParams, ListParams, ObjectList};
use kube::core::Request;
use towline_runtime::api::{ApiError, Served, call, found};
use towline_runtime::raw::Raw;

use crate::versions::served_versions;

const PAGE_SIZE: u32 = 500;
/// For the objects in one list, and again for the owners that one look reads.
const MAX_OBJECTS: usize = 200_000;

#[derive(Debug, thiserror::Error)]
pub(super) enum Unseen {
    #[error(transparent)]
    Api(#[from] ApiError),
    #[error("there are more than {MAX_OBJECTS} objects to look at")]
    TooMany,
}

impl From<kube::core::request::Error> for Unseen {
    fn from(error: kube::core::request::Error) -> Self {
        Self::Api(kube::Error::BuildRequest(error).into())
    }
}

pub(super) struct Dependant {
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) uid: String,
    pub(super) is_being_deleted: bool,
    owners: Vec<OwnerReference>,
}

/// The objects of a core resource. An empty namespace means the whole cluster.
pub(super) async fn list(
    client: &Client,
    plural: &str,
    namespace: &str,
) -> Result<Vec<Dependant>, Unseen> {
    let request = Request::new(match namespace {
        "" => format!("/api/v1/{plural}"),
        _ => format!("/api/v1/namespaces/{namespace}/{plural}"),
    });
    let (mut params, mut all) = (ListParams::default().limit(PAGE_SIZE), Vec::new());
    while all.len() <= MAX_OBJECTS {
        let page: ObjectList<Raw> = call(client.request(request.list_metadata(&params)?)).await?;
        all.extend(page.items.into_iter().map(|Raw { metadata, .. }| Dependant {
            namespace: metadata.namespace.unwrap_or_default(),
            name: metadata.name.unwrap_or_default(),
            uid: metadata.uid.unwrap_or_default(),
            is_being_deleted: metadata.deletion_timestamp.is_some(),
            owners: metadata.owner_references.unwrap_or_default(),
        }));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(all);
        }
    }
    Err(Unseen::TooMany)
}

pub(super) fn group_of(owner: &OwnerReference) -> &str {
    owner.api_version.rsplit_once('/').map_or("", |(group, _)| group)
}

/// Asks of one object after another whether it descends from an owner that is sought.
pub(super) struct Lineage<'a, F> {
    client: &'a Client,
    is_sought: F,
    /// By group and kind. `None` if the member does not serve it.
    kinds: HashMap<(String, String), Option<Served>>,
    /// The owners' own owners, by UID.
    owners: HashMap<String, Vec<OwnerReference>>,
}

impl<'a, F: Fn(&OwnerReference) -> bool> Lineage<'a, F> {
    pub(super) fn new(client: &'a Client, is_sought: F) -> Self {
        Self { client, is_sought, kinds: HashMap::new(), owners: HashMap::new() }
    }

    /// A second owner makes no difference, since that may be about to go as well.
    pub(super) async fn reaches(&mut self, dependant: &Dependant) -> Result<bool, Unseen> {
        let (mut waiting, mut seen) = (dependant.owners.clone(), HashSet::new());
        while !waiting.iter().any(&self.is_sought) {
            let Some(owner) = waiting.pop() else { return Ok(false) };
            // References can form a ring.
            if !seen.insert(owner.uid.clone()) {
                continue;
            }
            if !self.owners.contains_key(&owner.uid) {
                if self.owners.len() >= MAX_OBJECTS {
                    return Err(Unseen::TooMany);
                }
                let above = self.owners_of(&owner, &dependant.namespace).await?;
                self.owners.insert(owner.uid.clone(), above);
            }
            waiting.extend(self.owners.get(&owner.uid).into_iter().flatten().cloned());
        }
        Ok(true)
    }

    /// Empty if this owner is not there.
    async fn owners_of(
        &mut self,
        owner: &OwnerReference,
        namespace: &str,
    ) -> Result<Vec<OwnerReference>, Unseen> {
        let kind = (group_of(owner).to_owned(), owner.kind.clone());
        if !self.kinds.contains_key(&kind) {
            let served = served_versions(self.client, &kind.0, &kind.1).await?;
            self.kinds.insert(kind.clone(), served.into_iter().next());
        }
        let served = self.kinds.get(&kind).and_then(Option::as_ref);
        // Nothing validates the name in a reference, and it goes into a URL.
        let Some(served) = served.filter(|served| {
            !(owner.name.contains(['/', '%']) || served.namespaced && namespace.is_empty())
        }) else {
            return Ok(Vec::new());
        };
        let api = served.api(self.client, if served.namespaced { namespace } else { "" });
        let request =
            Request::new(api.resource_url()).get_metadata(&owner.name, &GetParams::default())?;
        let read = found(call(self.client.request::<Raw>(request)).await)?;
        let same = read.filter(|read| read.metadata.uid.as_ref() == Some(&owner.uid));
        Ok(same.and_then(|read| read.metadata.owner_references).unwrap_or_default())
    }
}
