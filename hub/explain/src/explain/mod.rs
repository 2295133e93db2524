//! Why a template is where it is, and what it waits for. Also what a policy or a cluster holds.

mod cluster;
mod contest;
mod freshness;
mod job;
mod look;
mod overriding;
mod policy;
mod scheduling;
mod selectors;
mod template;

pub use self::cluster::{ClusterExplanation, Held, explain_cluster};
pub use self::contest::Contender;
pub use self::job::{Awaited, awaited};
pub use self::look::object_argument;
pub use self::overriding::Overriding;
pub use self::policy::{Fit, PolicyExplanation, Selection, explain_override, explain_policy};
pub use self::template::{Choice, Explanation, explain};
