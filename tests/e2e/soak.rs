//! A short run of the fault soak. `tests/measure soak` makes a long one.

use towline_bench::{Site, soak};

use crate::harness::*;

#[test]
fn the_promises_hold_under_every_kind_of_fault() {
    let (_turn, site) = (own_sandbox(), Site { towline: TOWLINE.into(), dir: folder("soak") });
    let report = block_on(soak::run(&site, &soak::Options { faults: 20, seed: 1 })).unwrap();
    assert!(report.is_met(), "{report}");
}
