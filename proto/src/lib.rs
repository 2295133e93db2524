//! The wire contract, `towline.v1`, and the few rules that both ends must share.
//! The messages are documented in `towline/v1/hub.proto`.
//!
//! In import order:
//!
//! - [`tunnel`]: what may pass through the tunnel to a member's API server.
//! - `messages`: methods on the generated messages.
//! - `codec`, [`compression`]: how messages are decoded and compressed.
//! - [`v1`]: the generated messages, client and server.
//! - `capabilities`, `limits`: what each side may send.
//! - `token`, `hash`: the join token, and ids made by hashing.

mod capabilities;
mod codec;
pub mod compression;
mod hash;
mod limits;
mod messages;
mod token;
pub mod tunnel;

pub use self::capabilities::*;
pub use self::codec::decode;
pub use self::hash::{ManifestId, digest, fingerprint};
pub use self::limits::*;
pub use self::token::{Token, TokenError};

#[allow(clippy::all, reason = "generated code")]
pub mod v1 {
    tonic::include_proto!("towline.v1");
}

/// The name on the hub's certificate. Trust comes from the hub's own CA, so the address is free to
/// change.
pub const HUB_NAME: &str = "hub.towline.internal";
