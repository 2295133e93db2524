//! Whether an agent may join, and whether a joined one may connect.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use towline_api::cluster::{
    Cluster, ClusterRequest, ClusterRequestSpec, ClusterRequestStatus, MAX_NAME_LENGTH,
};
use towline_api::status::{RequestPhase, Time};

use crate::conditions::{Verdict, Writer};
use crate::fleet::Labels;
use crate::names::is_label;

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
    /// One entry per use. A repeated request is the same use.
    pub used_by: Vec<String>,
}

impl Grant {
    pub fn use_of(request: &ClusterRequestSpec) -> String {
        format!("{}/{}", request.cluster_name, request.key_fingerprint)
    }

    /// Why the token, whose secret was right, is no good any more.
    pub fn spent(&self, request: &ClusterRequestSpec, now: Timestamp) -> Option<Verdict> {
        if now >= self.expires.0 {
            Some(Verdict::no(
                "TokenExpired",
                format!("the join token expired at {}", self.expires.0),
            ))
        } else if self.used_by.len() >= self.uses as usize
            && !self.used_by.contains(&Self::use_of(request))
        {
            Some(Verdict::no(
                "TokenUsedUp",
                format!("the join token is used up: it allowed {} join(s)", self.uses),
            ))
        } else {
            None
        }
    }

    /// `holder` is the Cluster of that name, and `twin` one of another name on the same member.
    pub fn decide(
        &self,
        request: &ClusterRequestSpec,
        holder: Option<&Cluster>,
        twin: Option<&str>,
    ) -> Verdict {
        let name = &request.cluster_name;
        let named = self.clusters.contains(name);
        if !named && !self.clusters.is_empty() {
            return Verdict::no(
                "NameNotAllowed",
                format!("the join token does not allow the name {name}"),
            );
        }
        if let Some(twin) = twin {
            return Verdict::no(
                "MemberAlreadyJoined",
                format!("this member has already joined as {twin}"),
            );
        }
        let free = holder.is_none_or(|holder| {
            let (key, id) = (&holder.spec.towline.key_fingerprint, &holder.spec.id);
            // A member's UID is no secret, so only a token made for this very name replaces a key.
            let key_allowed = key.is_empty() || *key == request.key_fingerprint || named;
            key_allowed && (id.is_empty() || *id == request.member_uid) && !holder.is_deleting()
        });
        if free {
            Verdict::yes(
                "GrantedByToken",
                format!("token {} allows this cluster", request.token_id),
            )
        } else {
            let remedy = "choose another, or delete that Cluster; its own member can join again with a token that names it";
            Verdict::no("NameInUse", format!("the name {name} is in use: {remedy}"))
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
    let is_word = |text: &str| {
        let inner = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        text.len() <= 63 && text.chars().all(inner) && text.trim_matches(['-', '_', '.']) == text
    };
    let (prefix, name) = key.split_once('/').unwrap_or(("none", key));
    let valid = prefix.len() <= 253
        && prefix.split('.').all(is_label)
        && !name.is_empty()
        && is_word(name)
        && is_word(value);
    if valid { Ok(()) } else { Err("not a valid Kubernetes label".into()) }
}

pub fn request_status(
    request: &ClusterRequest,
    verdict: Verdict,
    now: Timestamp,
) -> ClusterRequestStatus {
    let phase = if verdict.holds() { RequestPhase::Granted } else { RequestPhase::Denied };
    ClusterRequestStatus {
        common: Writer::new(&request.status.common, request.generation(), now)
            .finish(phase, verdict),
    }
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
    let name = &caller.cluster;
    if caller.claimed_cluster != *name {
        return Err(format!(
            "the certificate is for cluster {name}, not for {}",
            caller.claimed_cluster
        ));
    }
    match cluster.filter(|cluster| !cluster.is_deleting()) {
        None => Err(format!(
            "cluster {name} is not in the fleet; to join again, delete the member's Secret towline-agent-identity and give the agent a new token"
        )),
        Some(cluster) if cluster.spec.towline.key_fingerprint != caller.key_fingerprint => Err(
            format!("cluster {name} has joined with another key, so this certificate is revoked"),
        ),
        Some(cluster) if cluster.spec.id != caller.member_uid => Err(format!(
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
        let used = Grant { used_by: vec![Grant::use_of(&request("m", "k"))], ..grant(&[]) };
        let reason =
            |key, second| used.spent(&request("m", key), at(second)).map(|verdict| verdict.reason);
        assert_eq!(
            [reason("k", 9), reason("k", 10), reason("other", 9)],
            [None, Some("TokenExpired"), Some("TokenUsedUp")]
        );
    }

    #[test]
    fn a_name_is_never_taken_from_its_member() {
        let reason = |names: &[&str], member, key| {
            grant(names).decide(&request(member, key), Some(&east()), None).reason
        };
        assert_eq!(reason(&[], "m", "k"), "GrantedByToken");
        assert_eq!(reason(&["east"], "m", "new"), "GrantedByToken");
        assert_eq!(reason(&[], "m", "new"), "NameInUse");
        assert_eq!(reason(&["east"], "other", "new"), "NameInUse");
        assert_eq!(reason(&["west"], "m", "k"), "NameNotAllowed");
        assert_eq!(
            grant(&[]).decide(&request("m", "k"), None, Some("west")).reason,
            "MemberAlreadyJoined"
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
}
