//! Keeps the baseline of a large object small. It mostly repeats the manifest, which is held anyway.
//!
//! Each long text is replaced by its hash, and the rest is compressed. To read the baseline, those texts
//! are found again in the manifest or in the live object. If one is in neither, the baseline is not known.

use std::collections::HashMap;
use std::io::Read;

use serde_json::Value;
use towline_proto::digest;

const LONG_TEXT_BYTES: usize = 256;
const MAX_BYTES: u64 = 32 << 20;

#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct PackedBaseline {
    /// Of the whole baseline.
    #[prost(string, tag = "1")]
    pub(super) hash: String,
    /// Its JSON without the long texts, compressed with zstd.
    #[prost(bytes, tag = "2")]
    outline: Vec<u8>,
}

impl PackedBaseline {
    /// `json` is that of `content`.
    pub(super) fn new(json: &str, mut content: Value) -> Option<Self> {
        edit_texts(&mut content, &|text| {
            if text.len() > LONG_TEXT_BYTES {
                *text = stand_in(text);
            }
        });
        let mut outline = zstd::bulk::compress(content.to_string().as_bytes(), 1).ok()?;
        outline.shrink_to_fit();
        Some(Self { hash: digest(json.as_bytes()), outline })
    }

    pub(super) fn unpack(&self, live: &Value, manifest: &Value) -> Option<Value> {
        let mut json = Vec::new();
        let decoder = zstd::Decoder::with_buffer(&self.outline[..]).ok()?;
        decoder.take(MAX_BYTES).read_to_end(&mut json).ok()?;
        let mut baseline = serde_json::from_slice(&json).ok()?;

        let mut texts = HashMap::new();
        add_long_texts(live, &mut texts);
        add_long_texts(manifest, &mut texts);
        edit_texts(&mut baseline, &|text| {
            if let Some(long) = texts.get(text) {
                (*long).clone_into(text);
            }
        });
        (digest(baseline.to_string().as_bytes()) == self.hash).then_some(baseline)
    }
}

fn stand_in(text: &str) -> String {
    format!("\0{}", digest(text.as_bytes()))
}

fn edit_texts(value: &mut Value, edit: &impl Fn(&mut String)) {
    match value {
        Value::String(text) => edit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| edit_texts(item, edit)),
        Value::Object(fields) => fields.values_mut().for_each(|field| edit_texts(field, edit)),
        _ => {}
    }
}

/// By their stand-ins.
fn add_long_texts<'a>(value: &'a Value, texts: &mut HashMap<String, &'a str>) {
    match value {
        Value::String(text) if text.len() > LONG_TEXT_BYTES => {
            texts.insert(stand_in(text), text);
        }
        Value::Array(items) => items.iter().for_each(|item| add_long_texts(item, texts)),
        Value::Object(fields) => fields.values().for_each(|field| add_long_texts(field, texts)),
        _ => {}
    }
}
