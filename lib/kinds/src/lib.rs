//! What Towline knows about each kind of Kubernetes object, for the hub and the agent alike.
//!
//! Call [`interpreter`] with a group and a kind, and ask the [`Interpreter`] that it returns.
//! [`KindRules`] puts users' scripts and the kind's CRD in front of that.
//! Each module imports only those below it:
//!
//! - `rules/`: users' scripts, and which answer counts.
//! - `grants`: the rights that an object gives.
//! - `callers`: webhook configurations and APIServices, and what is behind them.
//! - `kinds/`: one file for each kind or family, and the lookup.
//! - `stamps`: what admission adds to a template.
//! - `interpreter`: the questions, and their default answers.
//! - `custom_status`, `conventions`, `generation`: what custom resources share, with a rule or without.
//! - `aggregate`, `health`, `pod_spec`: the rules that several kinds share.
//! - `facts`: what holds for every object of a kind.
//! - `managed`: which fields someone wrote.
//! - `json`: reading and removing fields.

mod aggregate;
pub mod callers;
mod conventions;
mod custom_status;
mod facts;
mod generation;
mod grants;
mod health;
mod interpreter;
pub mod json;
mod kinds;
mod managed;
mod pod_spec;
mod rules;
mod stamps;

pub use self::aggregate::{Answer, ClusterStatus, Statuses};
pub use self::facts::{ApplyOrder, Facts, Hazard};
pub use self::generation::shows_generation;
pub use self::grants::grants;
pub use self::health::Health;
pub use self::interpreter::{Dependents, Interpreter, Share, WrittenAddress};
pub use self::kinds::interpreter;
pub use self::managed::Written;
pub use self::pod_spec::{DEPENDENCY_KINDS, Dependency, PodSpec};
pub use self::rules::{Function, KindRules, Needed, Replicas, RuleError, Script, Source, Which};
pub use self::stamps::{unsent_stamps, without_stamps};

#[cfg(test)]
mod tests;
