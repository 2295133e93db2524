//! The kinds that the member serves. Discovery runs only when a CRD or an APIService has changed.

use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use kube::api::{ApiResource, DynamicObject, PartialObjectMeta};
use kube::{Api, Client};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use towline_kube::api::ApiError;
use towline_kube::discovery::discover_all;
use towline_kube::retry::Retry;
use towline_kube::watch::{Watcher, touches};
use towline_proto::MAX_KINDS;
use towline_proto::v1::{ApiKind, Apis, Survey};

const DEBOUNCE: Duration = Duration::from_millis(200);
/// Discovery can lag a change, so it is read once more after this long.
const SECOND_LOOK: Duration = Duration::from_secs(2);

pub(super) async fn follow(client: &Client, survey: &watch::Sender<Survey>) {
    let changed = Notify::new();
    let notice = async |resource: ApiResource| {
        let api = Api::<PartialObjectMeta<DynamicObject>>::all_with(client.clone(), &resource);
        let mut watcher = Watcher::default();
        loop {
            let error = touches(&api, |_| changed.notify_one()).await;
            tracing::debug!(kind = resource.kind, %error, "cannot watch for new APIs; trying again");
            watcher.pause().await;
        }
    };
    let look = async {
        let mut retry = Retry::new(Duration::from_millis(250), Duration::from_secs(60));
        let mut next_look = Duration::MAX;
        loop {
            let known = survey.borrow().apis.clone().unwrap_or_default();
            let apis = match discover(client, known).await {
                Ok(apis) => apis,
                Err(error) => {
                    tracing::warn!(%error, "cannot list the member's APIs; trying again");
                    retry.wait().await;
                    continue;
                }
            };
            survey.send_if_modified(|survey| survey.apis.replace(apis.clone()) != Some(apis));
            retry.reset();
            let has_changed = timeout(next_look, changed.notified()).await.is_ok();
            next_look = if has_changed { SECOND_LOOK } else { Duration::MAX };
            sleep(DEBOUNCE).await;
        }
    };
    tokio::join!(
        notice(ApiResource::erase::<CustomResourceDefinition>(&())),
        notice(ApiResource::erase::<APIService>(&())),
        look
    );
}

async fn discover(client: &Client, known: Apis) -> Result<Apis, ApiError> {
    let found = discover_all(client).await?;
    let served = found.kinds.into_iter().map(|served| ApiKind {
        group_version: served.group_version,
        kind: served.kind,
        resource: served.resource,
    });
    // An aggregated API that is down is still installed, so its known kinds stay.
    let down = known.kinds.into_iter().filter(|kind| found.stale.contains(&kind.group_version));
    let mut kinds: Vec<_> = served.chain(down).collect();
    kinds.truncate(MAX_KINDS);
    kinds.sort_by(|a, b| (&a.group_version, &a.resource).cmp(&(&b.group_version, &b.resource)));
    Ok(Apis { kinds })
}
