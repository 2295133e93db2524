//! What the hub, the agent and the sandbox all need in order to talk to Kubernetes.
//!
//! Each module imports only those below it:
//!
//! - `queue`: a work queue of keys, in lanes that take turns
//! - `watch`: list-and-watch that notices a dead connection and a restored etcd
//! - `cache`: one kind's objects, from its watch and from the answers to our own writes
//! - `discovery`, `raw`, `secret`: served kinds, unparsed objects, and versioned Secrets
//! - `api`: calls with a deadline, and their errors
//! - `connect`: finds a cluster as kubectl does, and keeps its credentials fresh
//! - `proxy`, `throttle`: chooses a proxy; honours `Retry-After`
//! - `rate_limit`, `retry`: token buckets and backoff

pub mod api;
pub mod cache;
mod connect;
pub mod discovery;
pub mod proxy;
pub mod queue;
pub mod rate_limit;
pub mod raw;
pub mod retry;
pub mod secret;
pub mod throttle;
pub mod watch;
