//! The hub's certificate authorities, its side of TLS, and join tokens.

mod access;
mod authorities;
mod authority;
pub mod ca;
mod issuer;
mod tls;
pub mod tokens;

pub(crate) use self::access::{AccessKey, FrontProxy};
pub(crate) use self::authorities::{Authorities, Credential, CurrentAuthorities, Issued, follow};
#[cfg(test)]
pub(crate) use self::authority::Authority;
pub(crate) use self::authority::{requested_key, time_until};
pub(crate) use self::tls::ServerTls;
