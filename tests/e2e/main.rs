//! End-to-end tests, on real API servers. They are one binary, so that they can share fleets.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod api;
mod awkward;
mod certificates;
mod charts;
mod console;
mod deletion;
mod dependencies;
mod doctor;
mod drift;
mod failover;
mod firewall;
mod generated;
mod harness;
mod joining;
mod lazy;
mod limits;
mod matching;
mod monitoring;
mod operating;
mod outages;
mod overrides;
mod ownership;
mod placement;
mod previews;
mod refusals;
mod replicas;
mod restores;
mod rollouts;
mod sandbox;
mod scheduling;
mod showing;
mod standalone;
mod status;
mod switches;
mod template_status;
