//! Users' scripts, and the conversion between Lua and JSON.

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use serde_json::{Value, json};
use towline_lua::{Module, Script};

use crate::shapes::{rest, value};

static HOST: Module =
    Module { name: "host", functions: &[("list", |arguments| Ok(arguments.into()))] };

pub(crate) fn lua(bytes: &mut Unstructured) -> Result<()> {
    let document = value(bytes, 4)?;
    match bytes.int_in_range(0..=2)? {
        0 => {
            let numbers: (i64, u64, f64) = bytes.arbitrary()?;
            let parsed: Value = serde_json::from_slice(rest(bytes)?).unwrap_or_default();
            round_trip(&json!([document, numbers, parsed]));
        }
        1 => {
            let (text, pattern, replacement): (String, String, String) = bytes.arbitrary()?;
            let body = "pcall(string.find, a[1], a[2]) return a[1]:gsub(a[2], a[3])";
            survives(body, &json!([text, pattern, replacement]));
        }
        _ => survives(&String::from_utf8_lossy(rest(bytes)?), &document),
    }
    Ok(())
}

fn round_trip(document: &Value) {
    match call("return a, host.list(a)[1]", document) {
        Ok(results) => assert_eq!(results, [document.clone(), document.clone()]),
        Err(error) => assert!(error.message.contains("nested more than"), "{error}"),
    }
}

/// Whatever the script does, it ends, and its error fits in a status.
fn survives(body: &str, argument: &Value) {
    if let Err(error) = call(body, argument) {
        assert!(error.message.len() <= 300 && !error.message.contains('\n'), "{error}");
    }
}

fn call(body: &str, argument: &Value) -> std::result::Result<Vec<Value>, towline_lua::Error> {
    // A script that has overrun rests. The comment makes each case a script of its own.
    let source = format!("function F(a) {body}\nend -- {argument}");
    Script { source: &source, module: &HOST }.call("F", &[argument])
}
