//! The answers that users' scripts and a kind's CRD can change.
//!
//! In import order: `kind_rules` chooses who answers, `answers` reads what a script returned,
//! `script` runs one, and `kube_module` is the library that scripts are given.

mod answers;
mod kind_rules;
mod kube_module;
mod script;

pub use self::answers::{Needed, Replicas, Which};
pub use self::kind_rules::{KindRules, Source};
pub use self::script::{Function, RuleError, Script};
