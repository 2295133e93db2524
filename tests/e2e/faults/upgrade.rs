//! Today's hub and agents start on what the first release stored, and change nothing.

use towline_bench::Site;
use towline_bench::upgrade::reopen;

use crate::harness::*;

#[test]
fn the_hub_and_the_agents_carry_on_from_what_was_stored_and_change_nothing() {
    let _turn = lock_own_sandbox();
    let site = Site { towline: TOWLINE.into(), dir: folder("released") };
    let report = block_on(reopen(&site, recording())).unwrap();
    assert!(report.is_met(), "{report}");
}
