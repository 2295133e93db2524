//! The live object as it would be without its drift.

use std::collections::BTreeSet;

use serde_json::Value;
use towline_diff::pointer;

use super::align::{align, counterparts};

const MAX_STEPS: usize = 8;

/// The documents of a comparison, as `content` gives them.
#[derive(Clone, Copy)]
pub struct Sides<'a> {
    pub live: &'a Value,
    pub manifest: &'a Value,
    pub baseline: Option<&'a Value>,
    /// `None` if the server refused the dry run. The baseline, or else the manifest, then stands in,
    /// and what it lacks says nothing.
    pub proposed: Option<&'a Value>,
}

/// One place in all four documents.
#[derive(Clone, Copy)]
struct Place<'a> {
    live: Option<&'a Value>,
    manifest: Option<&'a Value>,
    baseline: Option<&'a Value>,
    proposed: Option<&'a Value>,
}

impl Sides<'_> {
    pub fn target(self) -> Value {
        // Putting an item into a list can change which of several like items pair up.
        let mut target = self.step();
        for _ in 0..MAX_STEPS {
            let next = Sides { live: &target, ..self }.step();
            if next == target {
                break;
            }
            target = next;
        }
        target
    }

    fn step(self) -> Value {
        let proposed = self.proposed.or(self.baseline).or(Some(self.manifest));
        let Self { live, manifest, baseline, .. } = self;
        let root = Place { live: Some(live), manifest: Some(manifest), baseline, proposed };
        self.settle(root).unwrap_or_default()
    }

    /// The target's value at one place, if it has one.
    fn settle(self, at: Place<'_>) -> Option<Value> {
        let unmoved = self.baseline.is_some() && at.live == at.baseline;
        match (at.live, at.proposed) {
            _ if unmoved || at.live == at.proposed => at.live.cloned(),
            (Some(Value::Object(live)), Some(Value::Object(proposed))) => {
                let names: BTreeSet<_> = live.keys().chain(proposed.keys()).collect();
                let field = |name: &String| {
                    let [live, manifest, baseline, proposed] =
                        [at.live, at.manifest, at.baseline, at.proposed]
                            .map(|side| side?.get(name));
                    Some((name.clone(), self.settle(Place { live, manifest, baseline, proposed })?))
                };
                Some(names.into_iter().filter_map(field).collect())
            }
            (Some(Value::Array(live)), Some(Value::Array(proposed))) => {
                Some(self.settle_list(at, live, proposed).into())
            }
            // Only a dry run can show that a write would remove a value.
            (_, None) if self.proposed.is_some() => None,
            (live, None) => live.cloned(),
            // The manifest asks for nothing here, so the value is the server's or a webhook's.
            (live, Some(_)) if at.manifest.is_none_or(Value::is_null) => live.cloned(),
            // The server drops an empty list, so the manifest's says nothing.
            (None, Some(Value::Array(items))) if self.proposed.is_none() && items.is_empty() => {
                None
            }
            (_, proposed) => proposed.cloned(),
        }
    }

    fn settle_list(self, at: Place<'_>, live: &[Value], proposed: &[Value]) -> Vec<Value> {
        let pairs = align(proposed, live);
        let in_manifest = counterparts(proposed, at.manifest);
        let in_baseline = counterparts(proposed, at.baseline);
        let live_in_baseline = counterparts(live, at.baseline);
        let mut items: Vec<(Option<usize>, Value)> = Vec::new();
        for (index, (pair, proposed)) in pairs.iter().zip(proposed).enumerate() {
            let baseline = pair.and_then(|pair| live_in_baseline[pair]).or(in_baseline[index]);
            let place = Place {
                live: pair.map(|pair| &live[pair]),
                manifest: in_manifest[index],
                baseline,
                proposed: Some(proposed),
            };
            items.extend(self.settle(place).map(|item| (*pair, item)));
        }
        // An order that the last real write gave is no drift, whatever a dry run makes of it.
        let written = at.baseline.and_then(Value::as_array);
        let as_written =
            written.is_some_and(|written| align(live, written).iter().flatten().is_sorted());
        if as_written && items.iter().all(|(pair, _)| pair.is_some()) {
            items.sort_by_key(|(pair, _)| *pair);
        }
        let paired: BTreeSet<_> = pairs.iter().flatten().collect();
        for (index, item) in live.iter().enumerate().filter(|(index, _)| !paired.contains(index)) {
            let baseline = live_in_baseline[index];
            let place = Place { live: Some(item), manifest: None, baseline, proposed: None };
            if let Some(kept) = self.settle(place) {
                items.insert(index.min(items.len()), (None, kept));
            }
        }
        items.into_iter().map(|(_, item)| item).collect()
    }
}

/// Gives each field that was taken out of `full` to make `bare` the value that the server `refilled`
/// it with, if any.
pub fn keep_defaults(bare: &mut Value, full: &Value, refilled: &Value) {
    match (bare, full) {
        (Value::Object(bare), Value::Object(full)) => {
            for (name, value) in full {
                match (bare.get_mut(name), refilled.get(name)) {
                    (Some(kept), Some(refilled)) => keep_defaults(kept, value, refilled),
                    (None, Some(refilled)) => {
                        bare.insert(name.clone(), refilled.clone());
                    }
                    (_, None) => {}
                }
            }
        }
        (Value::Array(bare), _) => {
            let sides =
                counterparts(bare, Some(full)).into_iter().zip(counterparts(bare, Some(refilled)));
            for (item, (full, refilled)) in bare.iter_mut().zip(sides.collect::<Vec<_>>()) {
                keep_defaults(item, full.unwrap_or(&Value::Null), refilled.unwrap_or(&Value::Null));
            }
        }
        _ => {}
    }
}

/// Gives `document` the values that `live` has at these pointers, whose list indexes are live's.
pub fn take_live_values(document: &mut Value, live: &Value, pointers: &[String]) {
    fn take(document: &mut Value, live: &Value, path: &[String]) {
        match (document, live, path) {
            (Value::Object(fields), _, [last]) => {
                match live.get(last) {
                    Some(value) => fields.insert(last.clone(), value.clone()),
                    None => fields.remove(last),
                };
            }
            (Value::Object(fields), _, [step, rest @ ..]) => {
                if let Some(value) = fields.get_mut(step) {
                    take(value, &live[step], rest);
                }
            }
            (Value::Array(items), Value::Array(live), [step, rest @ ..]) => {
                if let Ok(index) = step.parse::<usize>()
                    && let Some(&Some(ours)) = align(live, items).get(index)
                {
                    take(&mut items[ours], &live[index], rest);
                }
            }
            (document, live, []) => *document = live.clone(),
            _ => {}
        }
    }
    for path in pointers.iter().map(|text| pointer::parse(text)) {
        let is_content = match path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            [] | ["apiVersion" | "kind" | "status", ..] => false,
            ["metadata", ref rest @ ..] => matches!(rest, ["labels" | "annotations", ..]),
            _ => true,
        };
        if is_content {
            take(document, live, &path);
        }
    }
}
