//! Carries users' requests from the hub to the member's API server, each as its user.
//!
//! Each file imports only those below it:
//!
//! - `call`: one request's gRPC call, and the bytes that flow through it
//! - `member`: sends a request to the API server
//! - `role_bindings`: the RoleBindings that give AccessRequests their effect
//! - `request`: what is sent, and as whom (pure)

mod call;
mod member;
mod request;
mod role_bindings;

pub(crate) use self::call::carry;
pub(crate) use self::member::Member;
