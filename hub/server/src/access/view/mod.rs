//! A namespace's view: the objects that commands need and that a team may not read, cut down to that namespace.
//!
//! The API server has checked that the user may list `views` there. Each file imports only those below it:
//!
//! - `listing`, `following`: a list, and a watch on the Clusters
//! - `inquiry`: asks the API server about the user and the namespace
//! - `cut`, `audience`: what is shown of each object, and the facts that decide it. These are pure
//! - `query`: what a request asks for

mod audience;
mod cut;
mod following;
mod inquiry;
mod listing;
mod query;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use futures::Stream;
use hyper::body::Bytes;
use kube::Client;
use tokio::time::timeout;
use towline_kube::api::ApiError;
use towline_plan::model::ClusterCopy;
use towline_proto::tunnel::Refusal;

use self::inquiry::Inquiry;
pub(super) use self::inquiry::User;
use self::listing::{Listing, list_of};
use self::query::{LONGEST_WATCH, Query, Resource};
use super::answers::{Response, json_response, json_stream};
use super::body;
use super::slots::Slot;
use crate::links::Assignments;
use crate::watch::SharedIndex;

/// A reader that stalls holds its slot for no longer than this.
const BODY_DEADLINE: Duration = LONGEST_WATCH.saturating_add(Duration::from_secs(15));

pub(crate) struct Views {
    pub(crate) client: Client,
    pub(crate) index: Arc<SharedIndex>,
    pub(crate) assignments: Arc<Assignments>,
}

impl Views {
    pub(super) async fn answer(
        &self,
        namespace: String,
        user: User,
        query: &str,
        slot: Slot,
    ) -> Result<Response, Refusal> {
        let query = Query::parse(query)?;
        let mut inquiry = Inquiry::new(self.client.clone(), namespace, user);
        let listing = match query {
            Query::WatchClusters { version, length } => {
                let events = following::clusters(&self.client, inquiry.audience, &version, length);
                return Ok(send(events.await.map_err(failed)?, slot));
            }
            Query::AnyTemplate(kind) => {
                let found = inquiry.any_template(&kind).await.map_err(failed)?;
                return Ok(json_response(&list_of(found)));
            }
            Query::List { resource: Resource::Works, name: None } => {
                let works = self.cached_works(&inquiry.audience.namespace)?;
                Listing::of_works(inquiry, works)
            }
            Query::List { resource: Resource::Works, name: Some(name) } => {
                let mut works = self.cached_works(&inquiry.audience.namespace)?;
                works.retain(|work| work.name() == name);
                Listing::of_fresh_works(inquiry, works)
            }
            Query::List { resource, name } => {
                Listing::of_stored(inquiry, resource, name).await.map_err(failed)?
            }
        };
        Ok(send(listing.start().await.map_err(failed)?, slot))
    }

    /// No selector finds a namespace's Works, so the API server could give them only among all the others.
    fn cached_works(&self, namespace: &str) -> Result<Vec<Arc<ClusterCopy>>, Refusal> {
        if !self.assignments.is_trusted() {
            return Err(Refusal::unavailable("this hub replica is listing the Works; try again"));
        }
        let index = self.index.read();
        let works = index.works();
        let own = works.keys().filter(|key| key.home() == namespace);
        Ok(own.flat_map(|key| works.of(key)).cloned().collect())
    }
}

/// The hub's own trouble must not read as a refusal of the user, or as an empty list.
fn failed(error: ApiError) -> Refusal {
    Refusal::unavailable(format!("the hub cannot read its API server: {error}"))
}

fn send(
    pieces: impl Stream<Item = anyhow::Result<Bytes>> + Send + 'static,
    slot: Slot,
) -> Response {
    let (sender, body) = body::channel();
    tokio::spawn(async move {
        if let Ok(Err(error)) = timeout(BODY_DEADLINE, sender.copy(pieces)).await {
            tracing::debug!(%error, "a view was cut off");
        }
        drop(slot);
    });
    json_stream(body)
}
