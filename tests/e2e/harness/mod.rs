//! The fleets, and ways to act on them and watch them.
//!
//! In import order: `barrier`, `exclusive`, `exposed`, `real`, `manual`, `faulty`, `caller`, `webhook`, `tunnel` and `browser` serve
//! particular tests. They build on `fleet`, `issuer`, `mocks`, `cluster`, `running`, `fixtures`, `paths`, `programs` and `waiting`.

mod barrier;
mod browser;
mod caller;
mod cluster;
mod exclusive;
mod exposed;
mod faulty;
mod fixtures;
mod fleet;
mod issuer;
mod manual;
mod mocks;
mod paths;
mod programs;
mod real;
mod running;
mod tunnel;
mod waiting;
mod webhook;

pub(crate) use self::barrier::until_settled;
pub(crate) use self::browser::{Browser, Console};
pub(crate) use self::caller::{Caller, Link, file_in, identity_of};
pub(crate) use self::cluster::{Cluster, History};
pub(crate) use self::exclusive::{
    Exclusive, HEARTBEATS, exclusive, replicated, throwaway, throwaway_with_long_timers,
};
pub(crate) use self::faulty::FaultyProxy;
pub(crate) use self::fixtures::*;
pub(crate) use self::fleet::{
    ALL, BOTH, Fleet, lock_own_sandbox, lock_spare_cores, shared, start_sandbox,
};
pub(crate) use self::issuer::{ISSUER, token_in};
pub(crate) use self::manual::commands_under;
pub(crate) use self::mocks::{Asked, MockProxy, MockServer};
pub(crate) use self::paths::{Ref, at};
pub(crate) use self::programs::*;
pub(crate) use self::real::*;
pub(crate) use self::running::Running;
pub(crate) use self::tunnel::tunnel_path;
pub(crate) use self::waiting::{block_on, eventually, patiently};
pub(crate) use self::webhook::Webhook;
