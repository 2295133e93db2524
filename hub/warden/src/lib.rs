//! The warden keeps templates inert on the hub's API server, where that server's flags cannot.
//!
//! It is a process apart from the hub, so that the hub needs no right that the warden must first confirm.
//! Its replicas share nothing, and each may repeat what another has done.
//!
//! Each module imports only those below it:
//!
//! - `run`: starts every part
//! - `listener`: the port on which the API server asks
//! - `authorizer`: watches RBAC objects, and answers one review
//! - `chores/`: mutes admission policies, refuses versions that need a webhook, and finishes Namespaces
//! - `install/`: the warden's own objects, the roles, and the labels for a store of format 1
//! - `rbac/`: what the hub's own RBAC objects grant. It is pure
//! - `dynamic`: reaches a kind by its name, and applies JSON
//! - `mirror`: the objects of one kind, from a watch
//! - `own`: which objects are meant for the hub

mod authorizer;
mod chores;
mod dynamic;
mod install;
mod listener;
mod mirror;
mod own;
mod rbac;
mod run;

pub use self::run::{Options, run};
