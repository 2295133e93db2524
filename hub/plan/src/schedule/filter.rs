//! Which clusters may have a template at all.

use std::cmp::Reverse;
use std::fmt;

use towline_api::placement::AffinityTerm;

use super::candidate::Candidate;
use super::dimension::dimensions;
use super::request::{Demand, Request};
use crate::model::{Breach, Member, PeerConflict};
use crate::select::clusters::{Mismatch, mismatch, takes, untolerated};

/// The first filter that turns a cluster down.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rejection {
    Affinity(Mismatch),
    Evicting,
    Purged,
    /// Failover does not trust it yet.
    Unsteady,
    Taint(String),
    Limit(Breach),
    Api,
    /// It lacks this field or label.
    Spread(String),
    Peer(PeerConflict),
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Affinity(mismatch) => mismatch.fmt(f),
            Self::Taint(key) => write!(f, "with the untolerated taint {key}"),
            Self::Limit(breach) => write!(f, "because {breach}"),
            Self::Evicting => f.write_str("being moved off"),
            Self::Purged => f.write_str("being removed"),
            Self::Unsteady => f.write_str("not Ready for a whole toleration"),
            Self::Api => f.write_str("not serving the template's API"),
            Self::Spread(field) => write!(f, "with no {field} to spread by"),
            Self::Peer(conflict) => conflict.fmt(f),
        }
    }
}

#[derive(Default)]
pub struct Filtered<'a> {
    /// Best first.
    pub candidates: Vec<Candidate<'a>>,
    pub rejected: Vec<(&'a str, Rejection)>,
}

/// Sorts the fleet into the clusters that this affinity term could use, and the rest.
pub fn filter<'a>(request: &Request<'a>, term: &AffinityTerm) -> Filtered<'a> {
    let mut filtered = Filtered::default();
    for (name, member) in request.fleet {
        match candidate(request, term, name, member) {
            Ok(candidate) => filtered.candidates.push(candidate),
            Err(rejection) => filtered.rejected.push((name, rejection)),
        }
    }
    filtered.candidates.sort_by_key(|candidate| {
        (candidate.tier, Reverse(candidate.score()), Reverse(candidate.available()))
    });
    filtered
}

fn candidate<'a>(
    request: &Request,
    term: &AffinityTerm,
    name: &'a str,
    member: &'a Member,
) -> Result<Candidate<'a>, Rejection> {
    let mut tier = 0;
    if let Some(mismatch) = mismatch(&term.primary.affinity, name, &member.traits) {
        let mut overflows = term.overflow_affinities.iter();
        match overflows.position(|overflow| takes(&overflow.affinity, name, &member.traits)) {
            // Only replicas can overflow.
            Some(index) if request.template.replicas.is_some() => tier = index + 1,
            _ => return Err(Rejection::Affinity(mismatch)),
        }
    }
    check_state(request, name, member)?;
    let share = request.share(name);
    let is_outside = check_limits(request, name, member)?;
    let fits = if is_outside { Some(0) } else { replicas_that_fit(request, member) };
    let free = match request.allowance {
        Some(allowance) => allowance(name, fits),
        None => Some(fits.unwrap_or(0)),
    };
    if free.is_none() && share.is_none() {
        return Err(Rejection::Unsteady);
    }
    Ok(Candidate { name, member, tier, share, free: free.unwrap_or(0) })
}

/// `None` if the cluster has not said what it has free.
fn replicas_that_fit(request: &Request, member: &Member) -> Option<i64> {
    if request.template.replicas.is_none_or(|replicas| replicas <= 0) {
        return Some(i32::MAX.into());
    }
    // What a cluster out of touch last had free is no reason to send it more.
    if !member.is_ready() {
        return Some(0);
    }
    Some(member.free.as_ref()?.pods_that_fit(&request.template.requests))
}

/// A cluster outside the limits keeps the copy that it has, until a user orders it scheduled afresh. Says
/// whether it is such a one.
fn check_limits(request: &Request, name: &str, member: &Member) -> Result<bool, Rejection> {
    let limits = request.limits;
    let breach = match has_copy(request, name) {
        true => limits.against_copy(name, &member.traits),
        false => limits.against_new_copy(name, &member.traits),
    };
    match breach {
        None => Ok(false),
        Some(_) if has_copy(request, name) && limits.spares(name) && !request.afresh => Ok(true),
        Some(breach) => Err(Rejection::Limit(breach)),
    }
}

/// That includes a copy which was leaving, and is wanted whole again.
fn has_copy(request: &Request, name: &str) -> bool {
    request.share(name).is_some()
        || request.holders.contains(name) && matches!(request.demand(), Demand::Whole(_))
}

/// Every filter but affinity and the limits.
fn check_state(request: &Request, name: &str, member: &Member) -> Result<(), Rejection> {
    let traits = &member.traits;
    if traits.purged {
        return Err(Rejection::Purged);
    }
    if request.evicting.contains(name) {
        return Err(Rejection::Evicting);
    }
    // A cluster that has the template is not asked about its taints or APIs, so that an outage
    // moves nothing by itself.
    if !has_copy(request, name) {
        if let Some(taint) = untolerated(request.placement, traits).next() {
            return Err(Rejection::Taint(taint.key.clone()));
        }
        let manifest = &request.template.manifest;
        if !traits.serves(manifest.api_version(), &manifest.key().kind) {
            return Err(Rejection::Api);
        }
    }
    for (dimension, _) in dimensions(request.placement) {
        if dimension.groups(traits).is_empty() {
            return Err(Rejection::Spread(dimension.to_string()));
        }
    }
    request.barred.get(name).cloned().map_or(Ok(()), |conflict| Err(Rejection::Peer(conflict)))
}
