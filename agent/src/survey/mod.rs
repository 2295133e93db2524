//! What the member offers, for the hub's scheduling.

mod apis;
mod capacity;

use std::time::Duration;

use kube::Client;
use tokio::sync::watch;
use towline_proto::v1::Survey;

/// How long the first report waits to be whole. The agent may lack the right to count pods.
const PATIENCE: Duration = Duration::from_secs(5);

/// Keeps the survey current, for ever. A confined agent may not read others' pods, so it cannot tell
/// what is free.
pub(crate) async fn follow(client: &Client, survey: &watch::Sender<Survey>, with_capacity: bool) {
    let capacity = async {
        if with_capacity {
            capacity::follow(client, survey).await;
        }
    };
    tokio::join!(apis::follow(client, survey), capacity);
}

/// Tells one stream the survey, and from then on the parts that change.
pub(crate) struct Telling {
    latest: watch::Receiver<Survey>,
    told: Option<Survey>,
    with_capacity: bool,
}

impl Telling {
    pub(crate) fn new(survey: &watch::Sender<Survey>, with_capacity: bool) -> Self {
        Self { latest: survey.subscribe(), told: None, with_capacity }
    }

    pub(crate) async fn next(&mut self) -> Survey {
        let with_capacity = self.with_capacity;
        let whole =
            |survey: &Survey| survey.apis.is_some() && survey.capacity.is_some() == with_capacity;
        match &self.told {
            None => drop(tokio::time::timeout(PATIENCE, self.latest.wait_for(whole)).await),
            Some(told) => drop(self.latest.wait_for(|survey| survey != told).await),
        }
        let now = self.latest.borrow().clone();
        let before = self.told.replace(now.clone()).unwrap_or_default();
        Survey {
            apis: now.apis.filter(|apis| before.apis.as_ref() != Some(apis)),
            capacity: now.capacity.filter(|capacity| before.capacity.as_ref() != Some(capacity)),
        }
    }
}
