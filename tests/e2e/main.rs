//! End-to-end tests, on real API servers. They are one binary, so that they can share fleets.
//!
//! Each folder but `harness` holds the tests of one subject. They import only the harness.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod access;
mod delivery;
mod faults;
mod harness;
mod no_cluster;
mod nodes;
mod tools;
