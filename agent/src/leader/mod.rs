//! Leader election among the agents of one member. The leader acts, and the others stand by.
//!
//! A Lease on the member names the leader, so the hub need not be there. Nothing renews it. An agent
//! that wants to lead writes a challenge on the Lease, and takes it unless the leader answers within
//! `ANSWER_TIME`. The leader writes to the member only within `CONFIRMATION_LIFE` of seeing the Lease
//! unchallenged, so one that was frozen or cut off learns of its loss before it can undo anything.

mod candidate;
mod leadership;
mod lease;

pub(crate) use self::candidate::Candidate;
pub(crate) use self::leadership::Leadership;
