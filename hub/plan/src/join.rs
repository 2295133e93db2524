//! Whether an agent may join, and whether a joined one may connect.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use towline_api::cluster::{
    Cluster, ClusterRequest, ClusterRequestSpec, ClusterRequestStatus, MAX_NAME_LENGTH,
};
use towline_api::status::{APPROVED, READY, RequestPhase, Time, Truth};

use crate::model::{Labels, Reason, Verdict, is_label, is_label_value, short_hash};
use crate::status::conditions::Conditions;

/// What the hub stores of a join token.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    pub secret_hash: String,
    pub expires: Time,
    pub uses: u32,
    /// The names that may join. Empty means any that is free.
    pub clusters: Vec<String>,
    /// Given to each Cluster that joins.
    pub labels: Labels,
    /// The name of each request that used it. A repeated request is the same use.
    pub used_by: Vec<String>,
    /// Each request waits for an operator.
    #[serde(default)]
    pub require_approval: bool,
    /// The fingerprint of the CA that the token names.
    pub authority: String,
}

/// What the hub has stored that bears on a request to join.
#[derive(Debug, Clone, Copy, Default)]
pub struct Records<'a> {
    /// The Cluster of that name.
    pub holder: Option<&'a Cluster>,
    /// A Cluster of another name on the same member.
    pub twin: Option<&'a str>,
    /// This same request, if it was made before.
    pub earlier: Option<&'a ClusterRequest>,
}

/// A request is known by its token and key, so no other agent can take over its approval.
pub fn request_name(request: &ClusterRequestSpec) -> String {
    let hash = short_hash(&[&request.token_id, &request.key_fingerprint, &request.member_uid]);
    format!("{}-{hash}", request.cluster_name)
}

/// Whether the request has had its certificate.
pub fn was_served(request: &ClusterRequest) -> bool {
    request.status.common.condition(READY).is_some_and(|ready| ready.status == "True")
}

impl Grant {
    /// True grants the request, False refuses it, and Unknown makes it wait. The token's secret was
    /// right.
    pub fn decide(
        &self,
        request: &ClusterRequestSpec,
        records: Records<'_>,
        now: Timestamp,
    ) -> Verdict {
        let Records { holder, twin, earlier } = records;
        // An operator may take longer to answer than the token lasts.
        let waiting = self.require_approval && earlier.is_some_and(|earlier| !was_served(earlier));
        // The answer that held its certificate may have been lost.
        let undelivered = earlier.is_some_and(was_served)
            && holder.is_some_and(|holder| {
                holder.whole_spec().towline.key_fingerprint == request.key_fingerprint
                    && holder.status.link.is_none()
            });
        if !waiting
            && !undelivered
            && let Some(spent) = self.spent(request, now)
        {
            return spent;
        }
        let name = &request.cluster_name;
        if holder.is_none() && earlier.is_some_and(was_served) {
            let message = format!(
                "cluster {name} was removed after it joined with this token; it needs a new one"
            );
            return Verdict::no(Reason::ClusterRemoved, message);
        }
        let allowed = self.allows(request, holder, twin);
        let approval =
            earlier.map(|earlier| earlier.status.common.truth(APPROVED, earlier.generation()));
        match approval.unwrap_or(Truth::Unknown) {
            _ if !allowed.holds() || !self.require_approval => allowed,
            Truth::True => {
                Verdict::yes(Reason::GrantedByOperator, "an operator approved this cluster")
            }
            Truth::False => denial(),
            Truth::Unknown => {
                let name = request_name(request);
                let message = format!("the request waits for `towline approve {name}` on the hub");
                Verdict::unknown(Reason::AwaitingApproval, message)
            }
        }
    }

    fn spent(&self, request: &ClusterRequestSpec, now: Timestamp) -> Option<Verdict> {
        if now >= self.expires.0 {
            let message = format!("the join token expired at {}", self.expires.0);
            return Some(Verdict::no(Reason::TokenExpired, message));
        }
        let is_repeated = self.used_by.contains(&request_name(request));
        let is_used_up = self.used_by.len() >= self.uses as usize && !is_repeated;
        let message = format!("the join token is used up: it allowed {} join(s)", self.uses);
        is_used_up.then(|| Verdict::no(Reason::TokenUsedUp, message))
    }

    fn allows(
        &self,
        request: &ClusterRequestSpec,
        holder: Option<&Cluster>,
        twin: Option<&str>,
    ) -> Verdict {
        let name = &request.cluster_name;
        let named = self.clusters.contains(name);
        if !named && !self.clusters.is_empty() {
            let message = format!("the join token does not allow the name {name}");
            return Verdict::no(Reason::NameNotAllowed, message);
        }
        if let Some(twin) = twin {
            let message = format!("this member has already joined as {twin}");
            return Verdict::no(Reason::MemberAlreadyJoined, message);
        }
        let free = holder.is_none_or(|holder| {
            let spec = holder.whole_spec();
            // A member's UID is no secret, so only a token made for this very name replaces a key, or
            // takes up a Cluster, and its labels, that an operator made in advance.
            let key_allowed = spec.towline.key_fingerprint == request.key_fingerprint || named;
            let member_allowed = spec.id.is_empty() || spec.id == request.member_uid;
            key_allowed && member_allowed && !holder.is_deleting()
        });
        if free {
            let message = format!("token {} allows this cluster", request.token_id);
            Verdict::yes(Reason::GrantedByToken, message)
        } else {
            let remedy = "choose another, or delete that Cluster; its own member can join again with a token that names it";
            Verdict::no(Reason::NameInUse, format!("the name {name} is in use: {remedy}"))
        }
    }
}

pub fn check_cluster_name(name: &str) -> Result<(), String> {
    if is_label(name) && name.len() <= MAX_NAME_LENGTH {
        return Ok(());
    }
    Err(format!(
        "a cluster's name is 1 to {MAX_NAME_LENGTH} lowercase letters, digits and inner hyphens"
    ))
}

/// Kubernetes' rule for a label. A token with a bad one would fail only when it is used.
pub fn check_label(key: &str, value: &str) -> Result<(), String> {
    let (prefix, name) = key.split_once('/').unwrap_or(("none", key));
    let valid = prefix.len() <= 253
        && prefix.split('.').all(is_label)
        && !name.is_empty()
        && is_label_value(name)
        && is_label_value(value);
    if valid { Ok(()) } else { Err("not a valid Kubernetes label".into()) }
}

fn denial() -> Verdict {
    Verdict::no(Reason::DeniedByOperator, "an operator denied this request")
}

pub fn request_status(
    request: &ClusterRequest,
    verdict: Verdict,
    now: Timestamp,
) -> ClusterRequestStatus {
    let phase = match verdict.truth {
        Truth::True => RequestPhase::Granted,
        Truth::False => RequestPhase::Denied,
        Truth::Unknown => RequestPhase::Pending,
    };
    let conditions = Conditions::new(&request.status.common, request.generation(), now);
    let common = conditions.finish_in(phase, verdict.with(verdict.holds().into()));
    ClusterRequestStatus { common }
}

/// The status with an operator's answer. An approval is carried out when the agent next asks.
pub fn answered(request: &ClusterRequest, approve: bool, now: Timestamp) -> ClusterRequestStatus {
    let mut conditions = Conditions::new(&request.status.common, request.generation(), now);
    let common = if approve {
        let message = "an operator approved this request";
        conditions.set(APPROVED, Verdict::yes(Reason::ApprovedByOperator, message));
        let waiting =
            Verdict::no(Reason::AwaitingAgent, "approved; the agent has yet to ask again");
        conditions.finish_in(RequestPhase::Pending, waiting)
    } else {
        conditions.set(APPROVED, denial());
        conditions.finish_in(RequestPhase::Denied, denial())
    };
    ClusterRequestStatus { common }
}

/// What to do about a certificate that is no good any more.
pub fn how_to_rejoin(cluster: &str) -> String {
    format!(
        "to join again, run `towline token create --cluster {cluster}` on the hub, and restart the agent with that token; nothing on the member is deleted"
    )
}

/// Who is on the other end of a stream.
#[derive(Debug, Clone, Default)]
pub struct Caller {
    /// From the certificate.
    pub cluster: String,
    pub key_fingerprint: String,
    /// From the agent's own word.
    pub claimed_cluster: String,
    pub member_uid: String,
}

/// Name, member and key must all be the ones that joined.
pub fn admit(caller: &Caller, cluster: Option<&Cluster>) -> Result<(), String> {
    let Caller { cluster: name, claimed_cluster, .. } = caller;
    if claimed_cluster != name {
        return Err(format!("the certificate is for cluster {name}, not for {claimed_cluster}"));
    }
    match cluster.filter(|cluster| !cluster.is_deleting()).map(Cluster::whole_spec) {
        None => Err(format!("cluster {name} is not in the fleet; {}", how_to_rejoin(name))),
        Some(spec) if spec.towline.key_fingerprint != caller.key_fingerprint => Err(format!(
            "cluster {name} has joined with another key, so this certificate is revoked; {}",
            how_to_rejoin(name)
        )),
        Some(spec) if spec.id != caller.member_uid => Err(format!(
            "the certificate is for cluster {name}, which is another member than this one"
        )),
        Some(_) => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{at, object};

    fn grant(clusters: &[&str]) -> Grant {
        let clusters = clusters.iter().map(|name| (*name).into()).collect();
        Grant {
            secret_hash: String::new(),
            expires: Time(at(10)),
            uses: 1,
            clusters,
            labels: Labels::new(),
            used_by: vec![],
            require_approval: false,
            authority: String::new(),
        }
    }

    fn request(member: &str, key: &str) -> ClusterRequestSpec {
        ClusterRequestSpec {
            cluster_name: "east".into(),
            member_uid: member.into(),
            key_fingerprint: key.into(),
            ..Default::default()
        }
    }

    fn east() -> Cluster {
        object("", "east", json!({"id": "m", "towline": {"keyFingerprint": "k"}}))
    }

    #[test]
    fn a_token_expires_and_runs_out_but_a_repeated_request_is_one_use() {
        let used = Grant { used_by: vec![request_name(&request("m", "k"))], ..grant(&[]) };
        let reason =
            |key, second| used.spent(&request("m", key), at(second)).map(|verdict| verdict.reason);
        assert_eq!(
            [reason("k", 9), reason("k", 10), reason("other", 9)],
            [None, Some(Reason::TokenExpired), Some(Reason::TokenUsedUp)]
        );
    }

    #[test]
    fn a_name_is_never_taken_from_its_member() {
        let reason = |names: &[&str], member, key| {
            grant(names).allows(&request(member, key), Some(&east()), None).reason
        };
        assert_eq!(reason(&[], "m", "k"), Reason::GrantedByToken);
        assert_eq!(reason(&["east"], "m", "new"), Reason::GrantedByToken);
        assert_eq!(reason(&[], "m", "new"), Reason::NameInUse);
        assert_eq!(reason(&["east"], "other", "new"), Reason::NameInUse);
        assert_eq!(reason(&["west"], "m", "k"), Reason::NameNotAllowed);
        let prepared = object("", "east", json!({}));
        assert_eq!(
            [grant(&[]), grant(&["east"])]
                .map(|grant| grant.allows(&request("m", "k"), Some(&prepared), None).reason),
            [Reason::NameInUse, Reason::GrantedByToken]
        );
        assert_eq!(
            grant(&[]).allows(&request("m", "k"), None, Some("west")).reason,
            Reason::MemberAlreadyJoined
        );
    }

    #[test]
    fn a_stream_needs_the_name_member_and_key_that_joined() {
        let caller = || Caller {
            cluster: "east".into(),
            key_fingerprint: "k".into(),
            claimed_cluster: "east".into(),
            member_uid: "m".into(),
        };
        assert_eq!(admit(&caller(), Some(&east())), Ok(()));
        assert!(admit(&caller(), None).is_err());
        for wrong in [
            Caller { claimed_cluster: "west".into(), ..caller() },
            Caller { key_fingerprint: "old".into(), ..caller() },
            Caller { member_uid: "other".into(), ..caller() },
        ] {
            assert!(admit(&wrong, Some(&east())).is_err(), "{wrong:?}");
        }
    }

    #[test]
    fn an_update_that_drops_the_key_neither_revokes_it_nor_frees_the_name() {
        let updated = |spec| {
            let mut cluster: Cluster = object("", "east", spec);
            cluster.status.membership = east().membership();
            cluster
        };
        let admits = |cluster: &Cluster, member: &str, key: &str| {
            let caller = Caller {
                cluster: "east".into(),
                key_fingerprint: key.into(),
                claimed_cluster: "east".into(),
                member_uid: member.into(),
            };
            admit(&caller, Some(cluster)).is_ok()
        };
        for dropped in [json!({"id": "m"}), json!({})].map(updated) {
            assert!(admits(&dropped, "m", "k"));
            assert!(!admits(&dropped, "m", "new") && !admits(&dropped, "other", "k"));
            let stranger = grant(&["east"]).allows(&request("other", "new"), Some(&dropped), None);
            assert_eq!(stranger.reason, Reason::NameInUse);
        }
        let replaced = updated(json!({"id": "m", "towline": {"keyFingerprint": "new"}}));
        assert!(admits(&replaced, "m", "new") && !admits(&replaced, "m", "k"));
    }

    fn after(
        earlier: Option<&ClusterRequest>,
        status: impl Fn(&ClusterRequest) -> ClusterRequestStatus,
    ) -> ClusterRequest {
        let new = || object("", "east-1", json!(request("m", "k")));
        let request = earlier.cloned().unwrap_or_else(new);
        ClusterRequest { status: status(&request), ..request }
    }

    #[test]
    fn a_request_waits_for_its_answer_even_past_the_tokens_expiry() {
        let grant = Grant { require_approval: true, ..grant(&[]) };
        let decide = |earlier: Option<&ClusterRequest>, second| {
            grant.decide(&request("m", "k"), Records { earlier, ..Records::default() }, at(second))
        };
        assert_eq!(decide(None, 10).reason, Reason::TokenExpired);
        let pending = after(None, |new| request_status(new, decide(None, 9), at(9)));
        assert_eq!(pending.status.common.phase, RequestPhase::Pending);
        assert_eq!(decide(Some(&pending), 99).reason, Reason::AwaitingApproval);
        for (approve, reason) in
            [(true, Reason::GrantedByOperator), (false, Reason::DeniedByOperator)]
        {
            let decided = after(Some(&pending), |pending| answered(pending, approve, at(99)));
            assert_eq!(decide(Some(&decided), 99).reason, reason);
        }
    }

    #[test]
    fn a_removed_cluster_cannot_come_back_with_the_token_that_it_used() {
        let served =
            after(None, |new| request_status(new, Verdict::yes(Reason::GrantedByToken, ""), at(1)));
        let reason = |holder: Option<&Cluster>| {
            let records = Records { holder, earlier: Some(&served), twin: None };
            grant(&[]).decide(&request("m", "k"), records, at(2)).reason
        };
        assert_eq!(
            [reason(Some(&east())), reason(None)],
            [Reason::GrantedByToken, Reason::ClusterRemoved]
        );
    }

    #[test]
    fn a_lost_answer_is_repeated_past_the_tokens_expiry_until_the_agent_connects() {
        let served =
            after(None, |new| request_status(new, Verdict::yes(Reason::GrantedByToken, ""), at(9)));
        let mut connected = east();
        connected.status.link = Some(Default::default());
        let reason = |holder| {
            let records = Records { holder: Some(&holder), earlier: Some(&served), twin: None };
            grant(&[]).decide(&request("m", "k"), records, at(99)).reason
        };
        assert_eq!([east(), connected].map(reason), [Reason::GrantedByToken, Reason::TokenExpired]);
    }
}
