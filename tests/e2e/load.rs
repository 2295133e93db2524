//! Short runs of the fault soak and the load generator. `tests/measure` makes the long ones.

use towline_bench::{Site, fleet, soak};

use crate::harness::*;

#[test]
fn the_promises_hold_under_every_kind_of_fault() {
    let (_turn, site) = (own_sandbox(), Site { towline: TOWLINE.into(), dir: folder("soak") });
    let report = block_on(soak::run(&site, &soak::Options { faults: 20, seed: 1 })).unwrap();
    assert!(report.is_met(), "{report}");
}

#[test]
fn a_restart_under_many_agents_rewrites_and_resends_nothing() {
    let (_turn, site) = (own_sandbox(), Site { towline: TOWLINE.into(), dir: folder("crowd") });
    let report = block_on(fleet::in_small(&site)).unwrap();
    assert!(report.is_met(), "{report}");
}
