//! End-to-end tests, on real API servers. They are one binary, so that they can share two fleets.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod api;
mod awkward;
mod deletion;
mod drift;
mod harness;
mod joining;
mod outages;
mod ownership;
mod placement;
mod refusals;
mod sandbox;
mod standalone;
mod status;
