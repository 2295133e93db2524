//! One libFuzzer program. `FUZZ_TARGET` names what it tries; `tests/fuzz/run` builds and runs it.
//! A finding becomes a unit test beside the code that was at fault.
#![no_main]
#![allow(clippy::unwrap_used, reason = "a finding is a panic")]

mod agent;
mod hub;
mod lua;
mod shapes;

use std::sync::LazyLock;

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use towline_proto::Token;
use towline_quantity::Resources;

use crate::shapes::rest;

type Target = fn(&mut Unstructured) -> Result<()>;

static TARGET: LazyLock<Target> =
    LazyLock::new(|| match std::env::var("FUZZ_TARGET").unwrap().as_str() {
        "tokens" => tokens,
        "store" => agent::store,
        "orders" => agent::orders,
        "reports" => hub::reports,
        "images" => hub::images,
        "patches" => hub::patches,
        "overrides" => hub::overrides,
        "paths" => agent::paths,
        "quantities" => quantities,
        "lua" => lua::lua,
        other => panic!("there is no target {other}"),
    });

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = TARGET(&mut Unstructured::new(bytes));
});

/// A good token with a part of it replaced.
fn tokens(bytes: &mut Unstructured) -> Result<()> {
    let mut text = Token::new([1; 6], [0xab; 24], towline_proto::fingerprint(b"ca")).reveal();
    let start = bytes.int_in_range(0..=text.len())?;
    let end = bytes.int_in_range(start..=text.len())?;
    text.replace_range(start..end, &String::from_utf8_lossy(rest(bytes)?));
    match text.parse::<Token>() {
        Ok(token) => assert_eq!(token.reveal(), text.trim()),
        Err(error) => assert!(!error.to_string().contains("abab")),
    }
    Ok(())
}

/// What is written of an amount reads as the same amount.
fn quantities(bytes: &mut Unstructured) -> Result<()> {
    let read =
        Resources::parse(&[("cpu".into(), String::from_utf8_lossy(rest(bytes)?).into())].into());
    assert_eq!(Resources::parse(&read.quantities()), read);
    Ok(())
}
