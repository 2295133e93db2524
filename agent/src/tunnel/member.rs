//! Sends a user's request to the member's API server, and never with the agent's own rights.

use std::time::Duration;

use http::header::{CONTENT_TYPE, WARNING};
use http::{Request, Response, StatusCode};
use k8s_openapi::api::authentication::v1::{SelfSubjectReview, UserInfo};
use kube::Client;
use kube::client::Body;
use tokio::sync::{OnceCell, Semaphore};
use towline_kube::api::{call, call_within};
use towline_proto::tunnel::{MAX_BODY_BYTES, MAX_GRANTS, Refusal, warning};
use towline_proto::v1::TunnelRequest;

use super::request::{Person, group_of};
use super::role_bindings::RoleBindings;
use crate::options::Options;

/// Longer than an API server's own limit, so that its answer is the one that the user sees.
const RESPONSE_DEADLINE: Duration = Duration::from_secs(70);

pub(crate) struct Member {
    client: Client,
    pub(crate) role_bindings: RoleBindings,
    /// Room for the bodies of requests, in bytes. kube's client takes only whole ones.
    pub(super) body_bytes: Semaphore,
    impersonation_works: OnceCell<()>,
}

impl Member {
    pub(crate) fn new(client: &Client, options: &Options) -> Self {
        Self {
            client: client.clone(),
            role_bindings: RoleBindings::new(client, options),
            body_bytes: Semaphore::new(4 * MAX_BODY_BYTES),
            impersonation_works: OnceCell::new(),
        }
    }

    pub(super) async fn send(
        &self,
        sent: &TunnelRequest,
        mut request: Request<Body>,
    ) -> Result<Response<Body>, Refusal> {
        self.impersonation_works.get_or_try_init(|| self.check_impersonation()).await?;
        let mut person = Person::new(&sent.user, &sent.groups);
        let mut warnings = Vec::new();
        for grant in sent.grants.iter().take(MAX_GRANTS) {
            match self.role_bindings.ensure(grant).await {
                Ok(()) => person.groups.push(group_of(grant)),
                Err(error) => warnings.push(format!(
                    "the AccessRequest {}/{} has no effect: {error:#}",
                    grant.namespace, grant.name
                )),
            }
        }
        person.impersonate(request.headers_mut())?;

        let answer = call_within(RESPONSE_DEADLINE, self.client.send(request)).await;
        let mut response = answer.map_err(|error| {
            Refusal::unavailable(format!("its API server does not answer: {error}"))
        })?;
        // kubectl would take this to be about the user's own credentials.
        if response.status() == StatusCode::UNAUTHORIZED {
            return Err(Refusal::unavailable(
                "its API server does not accept the agent's credentials",
            ));
        }
        for text in warnings {
            response.headers_mut().append(WARNING, warning(&text));
        }
        Ok(response)
    }

    /// A proxy that drops the headers, or a kubeconfig that adds groups of its own, would give every user
    /// the agent's rights.
    async fn check_impersonation(&self) -> Result<(), Refusal> {
        let probe = Person::new("probe", &["probes".into()]);
        let body = br#"{"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}"#;
        let mut request = Request::post("/apis/authentication.k8s.io/v1/selfsubjectreviews")
            .header(CONTENT_TYPE, "application/json")
            .body(body.to_vec())
            .map_err(|error| Refusal::unavailable(error.to_string()))?;
        probe.impersonate(request.headers_mut())?;
        let review = match call(self.client.request::<SelfSubjectReview>(request)).await {
            Ok(review) => review,
            Err(error) if error.code() == Some(403) => {
                let why = "its agent may not impersonate users, so the tunnel is off; upgrade the agent's chart, or run `towline join` again";
                return Err(Refusal::unavailable(why));
            }
            Err(error) => {
                return Err(Refusal::unavailable(format!(
                    "its API server does not answer: {error}"
                )));
            }
        };
        let seen = review.status.and_then(|status| status.user_info).unwrap_or_default();
        if is_exactly(&probe, seen) {
            return Ok(());
        }
        let why = "its API server would not see you as yourself, so the tunnel is off; the agent's kubeconfig must not impersonate, nor go through a proxy that drops such headers";
        Err(Refusal::unavailable(why))
    }
}

fn is_exactly(person: &Person, seen: UserInfo) -> bool {
    let mut groups = seen.groups.unwrap_or_default();
    groups.retain(|group| group != "system:authenticated");
    seen.username.as_ref() == Some(&person.user) && groups == person.groups
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_probe_must_be_seen_with_nothing_of_the_agents() {
        let probe = Person::new("probe", &["probes".into()]);
        let passes = |user: &str, groups: &[&str]| {
            let groups = Some(groups.iter().map(ToString::to_string).collect());
            is_exactly(
                &probe,
                UserInfo { username: Some(user.into()), groups, ..UserInfo::default() },
            )
        };
        assert!(passes("towline:probe", &["towline:probes", "system:authenticated"]));
        assert!(!passes("towline:probe", &["towline:probes", "system:masters"]));
        assert!(!passes("agent", &["towline:probes"]));
    }
}
