//! Which AccessRequests are in force, and what their status says.

use jiff::{SignedDuration, Timestamp};
use towline_api::access::{AccessRequest, AccessStatus};
use towline_api::status::{APPROVED, RequestPhase, Time};

use crate::model::{Reason, Verdict, whole_seconds};
use crate::status::conditions::Conditions;

/// When it ends, if it is in force. This does not wait for the status to say that it has ended.
pub fn in_force_until(request: &AccessRequest, now: Timestamp) -> Option<Timestamp> {
    let expiry = request.status.expires_at.as_ref()?.0;
    let is_granted = request.status.common.phase == RequestPhase::Granted;
    (is_granted && is_wanted(request, now)).then_some(expiry)
}

/// Whether it is approved and has not ended, so that its user needs the right to use the tunnel.
pub fn is_wanted(request: &AccessRequest, now: Timestamp) -> bool {
    let AccessStatus { decision, expires_at, .. } = &request.status;
    decision.as_ref().is_some_and(|decision| decision.approved)
        && expires_at.as_ref().is_none_or(|expiry| now < expiry.0)
        && !request.is_deleting()
}

/// Whether `other` gives all that `request` does. A stream then outlasts `request`.
pub fn covers(other: &AccessRequest, request: &AccessRequest) -> bool {
    other.namespace() == request.namespace()
        && other.spec.user == request.spec.user
        && other.spec.cluster_ref == request.spec.cluster_ref
        && other.spec.role >= request.spec.role
}

/// `obstacle` is why the hub cannot let the user through to that cluster.
pub fn access_status(
    request: &AccessRequest,
    obstacle: Option<&str>,
    now: Timestamp,
) -> AccessStatus {
    let mut status = request.status.clone();
    let mut conditions = Conditions::new(&status.common, request.generation(), now);
    let (phase, ready) = match &request.status.decision {
        None => {
            let (namespace, name) = (request.namespace(), request.name());
            let how = format!("answer with `towline approve|deny areq/{name} -n {namespace}`");
            (RequestPhase::Pending, Verdict::no(Reason::AwaitingApproval, how))
        }
        Some(decision) if !decision.approved => {
            let denied = Verdict::no(Reason::AccessDenied, format!("denied by {}", decision.by));
            conditions.set(APPROVED, denied.clone());
            (RequestPhase::Denied, denied)
        }
        Some(decision) => {
            let by = format!("approved by {}", decision.by);
            conditions.set(APPROVED, Verdict::yes(Reason::ApprovedByOperator, by));
            status.expires_at = expiry(request, obstacle.is_none(), now);
            once_approved(request, status.expires_at.as_ref(), obstacle, now)
        }
    };
    AccessStatus { common: conditions.finish_in(phase, ready), ..status }
}

/// The time begins with the grant, and is never longer than was asked for.
fn expiry(request: &AccessRequest, can_grant: bool, now: Timestamp) -> Option<Time> {
    let duration: SignedDuration = request.spec.duration.parse().unwrap_or_default();
    let latest = whole_seconds(now.saturating_add(duration).unwrap_or(now));
    match &request.status.expires_at {
        Some(stored) => Some(stored.clone().min(latest)),
        None => can_grant.then_some(latest),
    }
}

fn once_approved(
    request: &AccessRequest,
    expiry: Option<&Time>,
    obstacle: Option<&str>,
    now: Timestamp,
) -> (RequestPhase, Verdict) {
    match (expiry, obstacle) {
        (Some(Time(expiry)), _) if *expiry <= now => (
            RequestPhase::Denied,
            Verdict::no(Reason::AccessExpired, format!("expired at {expiry}")),
        ),
        _ if request.is_deleting() => {
            (RequestPhase::Denied, Verdict::no(Reason::AccessDenied, "it is being deleted"))
        }
        (Some(Time(expiry)), None) => {
            let (role, cluster) = (request.spec.role, &request.spec.cluster_ref.name);
            let message = format!("{role} on {cluster} until {expiry}");
            (RequestPhase::Granted, Verdict::yes(Reason::AccessGranted, message))
        }
        (_, why) => {
            (RequestPhase::Pending, Verdict::no(Reason::CannotGrant, why.unwrap_or_default()))
        }
    }
}

#[cfg(test)]
mod tests {
    use towline_api::access::{AccessSpec, Decision, Role};
    use towline_api::status::READY;

    use super::*;
    use crate::testing::at;

    fn asked(role: Role) -> AccessRequest {
        let spec = AccessSpec { role, duration: "1m30s".into(), ..AccessSpec::default() };
        AccessRequest { spec, ..AccessRequest::default() }
    }

    fn decide(request: &mut AccessRequest, approved: bool) {
        request.status.decision = Some(Decision { approved, by: "grace".into() });
    }

    /// Stores the status at this second, and returns its phase and reason.
    fn observe(request: &mut AccessRequest, obstacle: Option<&str>, second: i64) -> String {
        request.status = access_status(request, obstacle, at(second));
        let common = &request.status.common;
        format!("{:?} {}", common.phase, common.condition(READY).unwrap().reason)
    }

    #[test]
    fn the_time_runs_from_the_grant_and_ends_without_a_write() {
        let mut request = asked(Role::Edit);
        assert_eq!(observe(&mut request, None, 0), "Pending AwaitingApproval");
        decide(&mut request, true);
        assert_eq!(observe(&mut request, Some("the tunnel is off"), 500), "Pending CannotGrant");
        assert_eq!(in_force_until(&request, at(500)), None);

        assert_eq!(observe(&mut request, None, 1000), "Granted AccessGranted");
        assert_eq!(access_status(&request, None, at(1089)), request.status);
        assert_eq!(in_force_until(&request, at(1089)), Some(at(1090)));
        assert_eq!(in_force_until(&request, at(1090)), None);
        assert_eq!(observe(&mut request, None, 1090), "Denied AccessExpired");
        assert_eq!(observe(&mut request, None, 5000), "Denied AccessExpired");
    }

    #[test]
    fn a_denial_or_a_deletion_ends_it_at_once() {
        let mut granted = asked(Role::View);
        decide(&mut granted, true);
        observe(&mut granted, None, 0);
        let (mut denied, mut deleted) = (granted.clone(), granted);
        decide(&mut denied, false);
        deleted.metadata.deletion_timestamp = Some(Time(at(1)));
        for mut request in [denied, deleted] {
            assert_eq!(in_force_until(&request, at(1)), None);
            assert_eq!(observe(&mut request, None, 1), "Denied AccessDenied");
        }
    }

    #[test]
    fn a_written_expiry_gives_nothing_without_an_approval_nor_more_than_was_asked() {
        let mut request = asked(Role::Admin);
        request.status.expires_at = Some(Time(at(1_000_000)));
        request.status.common.phase = RequestPhase::Granted;
        assert_eq!(in_force_until(&request, at(0)), None);
        decide(&mut request, true);
        request.status.common.phase = RequestPhase::Pending;
        assert_eq!(in_force_until(&request, at(0)), None);
        observe(&mut request, None, 10);
        assert_eq!(in_force_until(&request, at(10)), Some(at(100)));
    }

    #[test]
    fn only_an_equal_or_greater_role_in_the_same_place_covers_another() {
        let edit = asked(Role::Edit);
        let mut elsewhere = asked(Role::Admin);
        elsewhere.metadata.namespace = Some("other".into());
        let others = [asked(Role::View), asked(Role::Edit), asked(Role::Admin), elsewhere];
        assert_eq!(others.map(|other| covers(&other, &edit)), [false, true, true, false]);
    }
}
