//! The service that sends the hub the survey, and from then on the parts of it that change.

use std::time::Duration;

use futures::future::BoxFuture;
use tokio::sync::watch;
use tokio::time::timeout;
use towline_proto::v1::Survey;

use super::service::{Outbound, Service, ToHub};

/// How long the first message waits for a complete survey. The agent may lack the right to count pods.
const FIRST_SURVEY: Duration = Duration::from_secs(5);

pub(super) struct SurveySync<'a> {
    pub(super) survey: &'a watch::Sender<Survey>,
    pub(super) has_capacity: bool,
}

impl Service for SurveySync<'_> {
    fn run<'a>(&'a self, outbound: &'a Outbound) -> BoxFuture<'a, ()> {
        Box::pin(async {
            let mut latest = self.survey.subscribe();
            let is_complete = |survey: &Survey| {
                survey.apis.is_some() && survey.capacity.is_some() == self.has_capacity
            };
            let _ = timeout(FIRST_SURVEY, latest.wait_for(is_complete)).await;
            let mut sent = Survey::default();
            loop {
                let mut changed = latest.borrow().clone();
                let before = std::mem::replace(&mut sent, changed.clone());
                changed.apis.take_if(|apis| before.apis.as_ref() == Some(apis));
                changed.capacity.take_if(|capacity| before.capacity.as_ref() == Some(capacity));
                outbound.send(ToHub::Survey(changed)).await;
                let _ = latest.wait_for(|survey| *survey != sent).await;
            }
        })
    }
}
