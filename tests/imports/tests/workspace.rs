//! Runs the check on this workspace, so that every run of the tests includes it.

use std::process::Command;

#[test]
fn no_two_modules_of_a_crate_import_each_other() {
    let output = Command::new(env!("CARGO_BIN_EXE_towline-imports"))
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
        .output()
        .expect("the check starts");
    let cycles = String::from_utf8_lossy(&output.stdout);
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{cycles}{errors}");
}
