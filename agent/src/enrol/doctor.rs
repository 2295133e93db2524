//! `doctor`: checks each step from a member to its hub, and names the first that fails. It changes
//! nothing.

use std::io::Write;
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SubjectAccessReview,
};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::api::PostParams;
use kube::{Api, Client};
use rcgen::PublicKeyData;
use tonic::{Code, Status};
use towline_kube::api::{ApiError, call};
use towline_proto::v1::CheckRequest;
use towline_proto::{fingerprint, tidy};

use super::identity::{Identity, member_uid};
use super::version::{TooOld, check_version};
use crate::dial::{Address, Fault, Step, Trust, connect_tcp, connect_tls, tls_config};
use crate::options::Options;

const ACCOUNT: &str = "towline-agent";
const GRANT_RIGHTS: &str = "give the agent the rights that its chart does";
const CHECK_DEADLINE: Duration = Duration::from_secs(20);
const MAX_SKEW_SECONDS: u64 = 300;

fn name(step: Step) -> &'static str {
    match step {
        Step::Dns => "DNS",
        Step::Tcp => "TCP",
        Step::Proxy => "proxy",
        Step::Tls => "TLS",
        Step::Identity => "identity",
        Step::Clock => "clock",
        Step::Rbac => "RBAC",
    }
}

fn passed(step: Step, what: String) {
    let _ = writeln!(std::io::stdout(), "ok    {:9}{}", name(step), tidy(&what));
}

fn failed(step: &str, cause: &str, fix: &str) -> anyhow::Error {
    let _ = writeln!(std::io::stdout(), "FAIL  {step:9}{}", tidy(cause));
    anyhow::anyhow!("the {step} step failed\nfix: {}", tidy(fix))
}

struct Member {
    client: Client,
    uid: String,
    identity: Option<Identity>,
}

/// `client` is the member's. Without one, the network is still checked.
pub async fn doctor(client: anyhow::Result<Client>, options: &Options) -> anyhow::Result<()> {
    let member = async {
        let client = client?;
        check_version(&client).await?;
        let uid = member_uid(&client).await?;
        let identity = Identity::load(&client, options).await?;
        anyhow::Ok(Member { client, uid, identity })
    };
    let member = member.await;
    if let Some(old) = member.as_ref().err().and_then(|error| error.downcast_ref::<TooOld>()) {
        return Err(failed("version", &old.to_string(), "upgrade the member's Kubernetes"));
    }
    let walk = async {
        for hub in &options.hub {
            check_link(hub, options, &member).await?;
        }
        check_rights(&member.as_ref().map_err(member_fault)?.client, options).await
    };
    walk.await.map_err(|Fault { step, cause, fix, .. }| failed(name(step), &cause, &fix))
}

fn member_fault(error: &anyhow::Error) -> Fault {
    let cause = format!("{error:#}");
    if let Some(401 | 403) = error.downcast_ref().and_then(ApiError::code) {
        return Step::Rbac.failed(cause, GRANT_RIGHTS);
    }
    if error.downcast_ref().is_some_and(ApiError::is_throttled) {
        return Step::Identity.failed(cause, "the member's API server is busy; try again later");
    }
    let fix = "run this against the member, with the agent's own --cluster and --namespace";
    Step::Identity.failed(cause, fix)
}

async fn check_link(
    hub: &Address,
    options: &Options,
    member: &anyhow::Result<Member>,
) -> Result<(), Fault> {
    let tcp = connect_tcp(hub, 0, &mut passed).await?;

    let identity = member.as_ref().ok().and_then(|member| member.identity.as_ref());
    let certificate = identity.and_then(Identity::certificate);
    let (tls, token) = match (&certificate, options.token(), member) {
        (Some(certificate), ..) => (certificate.tls.clone(), String::new()),
        (None, Err(_), Err(error)) => return Err(member_fault(error)),
        (None, token, _) => {
            let trusting = token.and_then(|token| {
                let trust = Trust::Fingerprint(token.ca_fingerprint.clone());
                Ok((tls_config(trust, None)?, token.reveal()))
            });
            trusting.map_err(|error| {
                Step::Identity.failed(error.to_string(), "give --token from `towline token create`")
            })?
        }
    };
    let mut client =
        connect_tls(tcp, hub, options.server_name.as_ref(), &tls, &Default::default()).await?;
    passed(Step::Tls, "the hub has the expected CA".into());

    let request = CheckRequest {
        token,
        cluster: options.cluster.clone(),
        member_uid: member.as_ref().map_err(member_fault)?.uid.clone(),
        key_fingerprint: identity
            .map(|identity| fingerprint(&identity.key.subject_public_key_info()))
            .unwrap_or_default(),
    };
    let answer = tokio::time::timeout(CHECK_DEADLINE, client.check(request)).await;
    let answer =
        answer.unwrap_or_else(|_| Err(Status::deadline_exceeded("the hub did not answer")));
    let answer = answer.map_err(|refusal| identity_fault(&refusal))?.into_inner();
    let cluster = &options.cluster;
    let accepted = match certificate {
        Some(held) => format!("{cluster}, whose certificate lasts until {}", held.expiry),
        None => format!("the token for {cluster}, which has not joined yet"),
    };
    passed(Step::Identity, format!("hub {} accepts {accepted}", answer.hub_version));
    passed(Step::Clock, compare_clocks(Timestamp::now().as_second(), answer.now)?);
    Ok(())
}

/// The hub's refusals give their remedy after a semicolon.
fn identity_fault(refusal: &Status) -> Fault {
    let otherwise = match refusal.code() {
        Code::FailedPrecondition => "have an operator approve it",
        Code::Unauthenticated | Code::PermissionDenied | Code::InvalidArgument => {
            "check --cluster, or make a new token with `towline token create --cluster NAME`"
        }
        _ => "try again, and read the hub's log",
    };
    let (cause, fix) = refusal.message().split_once("; ").unwrap_or((refusal.message(), otherwise));
    Step::Identity.failed(cause, fix)
}

fn compare_clocks(ours: i64, hubs: i64) -> Result<String, Fault> {
    let skew = ours.abs_diff(hubs);
    let way = if ours < hubs { "behind" } else { "ahead of" };
    let said = format!("this clock is {skew} s {way} the hub's");
    if skew <= MAX_SKEW_SECONDS {
        Ok(said)
    } else {
        Err(Step::Clock.failed(said, "set both clocks, as with NTP"))
    }
}

/// Throttling says nothing about the question, so it is no "no".
fn is_answered<T>(answer: Result<T, ApiError>) -> Result<bool, Fault> {
    match answer {
        Err(error) if error.is_throttled() => Err(member_fault(&error.into())),
        answer => Ok(answer.is_ok()),
    }
}

/// Asks about the agent's ServiceAccount where there is one, and else about whoever is running this.
async fn check_rights(client: &Client, options: &Options) -> Result<(), Fault> {
    let own = options.namespace.as_str();
    let accounts = Api::<ServiceAccount>::namespaced(client.clone(), own);
    let has_account = is_answered(call(accounts.get_metadata(ACCOUNT)).await)?;
    let mut user = has_account.then(|| format!("system:serviceaccount:{own}:{ACCOUNT}"));
    // Whoever is running this may lack the right to ask about another user.
    if !is_answered(may(client, user.as_deref(), "get", "", "namespaces", "").await)? {
        user = None;
    }
    let who = user.as_deref().unwrap_or("the current user");
    let asks = async |verb, group, resource, namespace| {
        let answer = may(client, user.as_deref(), verb, group, resource, namespace).await;
        answer.context("asking for the agent's rights").map_err(|error| member_fault(&error))
    };

    let mut needs = Vec::from(
        ["get", "list", "create", "update", "delete"].map(|verb| (verb, "", "secrets", own)),
    );
    let mut watched = vec![
        ("", "namespaces"),
        ("apiextensions.k8s.io", "customresourcedefinitions"),
        ("apiregistration.k8s.io", "apiservices"),
    ];
    if !options.is_confined() {
        watched.extend([("", "nodes"), ("", "pods")]);
    }
    for (group, resource) in watched {
        needs.extend(["list", "watch"].map(|verb| (verb, group, resource, "")));
    }
    let lease = ["get", "list", "watch", "create", "patch"];
    needs.extend(lease.map(|verb| (verb, "coordination.k8s.io", "leases", own)));
    let scopes = options.scopes();
    for resource in ["persistentvolumeclaims", "pods"] {
        needs.extend(scopes.iter().map(|scope| ("list", "", resource, scope.as_str())));
    }
    for (verb, group, resource, namespace) in needs {
        if !asks(verb, group, resource, namespace).await? {
            let place = match namespace {
                "" => "cluster-wide".into(),
                _ => format!("in namespace {namespace}"),
            };
            let cause = format!("{who} may not {verb} {resource} {place}");
            return Err(Step::Rbac.failed(cause, GRANT_RIGHTS));
        }
    }
    let mut anything = true;
    for namespace in &scopes {
        anything &= asks("patch", "*", "*", namespace).await?;
    }
    let kinds = if anything { "any kind" } else { "only the kinds that it was granted" };
    passed(Step::Rbac, format!("{who} may run the agent, and place {kinds}"));
    Ok(())
}

async fn may(
    client: &Client,
    user: Option<&str>,
    verb: &str,
    group: &str,
    resource: &str,
    namespace: &str,
) -> Result<bool, ApiError> {
    let [verb, group, resource, namespace] =
        [verb, group, resource, namespace].map(|text| Some(text.into()));
    let resource_attributes =
        Some(ResourceAttributes { verb, group, resource, namespace, ..Default::default() });
    let params = PostParams::default();
    let status = if let Some(user) = user {
        let mut review = SubjectAccessReview::default();
        review.spec.user = Some(user.into());
        review.spec.resource_attributes = resource_attributes;
        call(Api::all(client.clone()).create(&params, &review)).await?.status
    } else {
        let mut review = SelfSubjectAccessReview::default();
        review.spec.resource_attributes = resource_attributes;
        call(Api::all(client.clone()).create(&params, &review)).await?.status
    };
    Ok(status.is_some_and(|status| status.allowed))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clocks_may_be_five_minutes_apart() {
        assert_eq!(compare_clocks(1300, 1000).unwrap(), "this clock is 300 s ahead of the hub's");
        assert_eq!(
            compare_clocks(699, 1000).unwrap_err().cause,
            "this clock is 301 s behind the hub's"
        );
        assert!(compare_clocks(1000, i64::MIN).is_err());
    }
}
