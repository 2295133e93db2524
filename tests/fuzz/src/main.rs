//! One libFuzzer program. `FUZZ_TARGET` names what it tries; `tests/fuzz/run` builds and runs it.
//! A finding becomes a unit test beside the code that was at fault.
#![no_main]
#![allow(clippy::unwrap_used, reason = "a finding is a panic")]

mod shapes;

use std::sync::{Arc, LazyLock};

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use prost::Message;
use serde_json::{from_value, json};
use towline_agent::internals as agent;
use towline_api::overrides::{ImageOverrider, Operator};
use towline_api::work::{Work, WorkStatus};
use towline_plan::fleet::Member;
use towline_plan::internals as plan;
use towline_plan::situation::Situation;
use towline_plan::template::Template;
use towline_proto::Token;
use towline_proto::v1::agent_message::Body;
use towline_proto::v1::{ObjectId, Order, Orders, Strategy};
use towline_resources::Resources;

use crate::shapes::{object, owned, pointer, several, value, varied, word};

const OPERATORS: [&str; 3] = ["add", "remove", "replace"];

type Target = fn(&mut Unstructured) -> Result<()>;

static TARGET: LazyLock<Target> =
    LazyLock::new(|| match std::env::var("FUZZ_TARGET").unwrap().as_str() {
        "tokens" => tokens,
        "store" => store,
        "orders" => orders,
        "reports" => reports,
        "images" => images,
        "patches" => patches,
        "overrides" => overrides,
        "paths" => paths,
        "quantities" => quantities,
        other => panic!("there is no target {other}"),
    });

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = TARGET(&mut Unstructured::new(bytes));
});

fn rest<'a>(bytes: &mut Unstructured<'a>) -> Result<&'a [u8]> {
    bytes.bytes(bytes.len())
}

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

fn store(bytes: &mut Unstructured) -> Result<()> {
    let parts = if bytes.ratio(1, 8)? { word(bytes)? } else { "1".into() };
    let packed = match bytes.ratio(1, 8)? {
        true => rest(bytes)?.into(),
        false => zstd::bulk::compress(&[b"\x0a\x06member", rest(bytes)?].concat(), 1).unwrap(),
    };
    agent::open_store(&packed, parts.as_bytes()).unwrap();
    Ok(())
}

fn orders(bytes: &mut Unstructured) -> Result<()> {
    let manifest = object(bytes)?;
    let key = towline_api::object::Manifest::new(manifest.clone()).key().clone();
    let order = Order {
        id: Some(ObjectId {
            group: key.group,
            kind: key.kind,
            namespace: key.namespace,
            name: key.name,
        }),
        intent: 1,
        manifest: manifest.to_string().into(),
        strategy: Some(Strategy { ignore_paths: several(bytes, pointer)?, ..Strategy::default() }),
        ..Order::default()
    };
    agent::take_orders(
        &[&Orders { orders: vec![order], ..Orders::default() }.encode_to_vec(), rest(bytes)?]
            .concat(),
    );
    Ok(())
}

/// Whatever an agent sends, what is stored of it fits in etcd and can be read back.
fn reports(bytes: &mut Unstructured) -> Result<()> {
    let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "cart"}});
    let strategy = json!({"type": bytes.choose(&["ServerSideApply", "ReportDiff"])?});
    let spec =
        json!({"workload": {"manifests": [manifest]}, "towline": {"applyStrategy": strategy}});
    let work: Work = from_value(json!({"metadata": {}, "spec": spec})).unwrap();
    let Some(body) =
        towline_proto::decode_from_agent(rest(bytes)?).and_then(|message| message.body)
    else {
        return Ok(());
    };
    let is_status = matches!(body, Body::Reports(_));
    for stored in towline_server::internals::stored(&work, body) {
        let json = stored.to_string();
        assert!(json.len() < 1 << 20);
        assert!(!is_status || serde_json::from_str::<WorkStatus>(&json).is_ok(), "{json}");
    }
    Ok(())
}

/// In a well-formed name, changing the tag or the registry leaves the other parts alone.
fn images(bytes: &mut Unstructured) -> Result<()> {
    let change = |image: &str, component: &str, operator: &str, value: &str| {
        let overrider: ImageOverrider =
            from_value(json!({"component": component, "operator": operator, "value": value}))
                .unwrap();
        plan::override_image(image, &overrider)
    };
    let (component, operator) =
        (*bytes.choose(&["Registry", "Repository", "Tag"])?, *bytes.choose(&OPERATORS)?);
    change(bytes.arbitrary()?, component, operator, bytes.arbitrary()?);

    let part = |bytes: &mut Unstructured, alphabet: &[u8]| -> Result<String> {
        Ok(format!(
            "x{}",
            String::from_utf8_lossy(&several(bytes, |bytes| bytes.choose(alphabet).copied())?)
        ))
    };
    let registry =
        *bytes.choose(&["", "r.example/", "localhost/", "r:5000/", "[::1]:5000/", "Registry/"])?;
    let repository = [
        part(bytes, b"a0_-")?,
        several(bytes, |bytes| Ok(format!("/{}", part(bytes, b"a0._-")?)))?.concat(),
    ]
    .concat();
    let tag =
        if bytes.arbitrary()? { format!(":{}", part(bytes, b"aA0._-")?) } else { String::new() };
    let digest = *bytes.choose(&["", "@sha256:0123456789abcdef0123456789abcdef"])?;
    let image = [registry, &repository, &tag, digest].concat();
    assert_eq!(change(&image, "Tag", "replace", "v2"), format!("{registry}{repository}:v2"));
    assert_eq!(
        change(&image, "Registry", "replace", "m.example"),
        format!("m.example/{repository}{tag}{digest}")
    );
    assert_eq!(
        change(&image, "Repository", "replace", "web"),
        format!("{registry}web{tag}{digest}")
    );
    Ok(())
}

/// It agrees with another implementation of RFC 6902, but for what Karmada accepts beyond that:
/// indexes with a sign or leading zeros, and a `~` that begins no escape.
fn patches(bytes: &mut Unstructured) -> Result<()> {
    let (original, path, new, name) =
        (value(bytes, 4)?, pointer(bytes)?, value(bytes, 1)?, *bytes.choose(&OPERATORS)?);
    let (mut ours, mut theirs, operator) =
        (original.clone(), original.clone(), from_value::<Operator>(name.into()).unwrap());
    let succeeded = plan::patch(&mut ours, &path, operator, new.clone());
    assert!(succeeded || ours == original);
    let is_lax = |step: &str| {
        step.len() > 1 && step.starts_with(['-', '+', '0'])
            || step.split('~').skip(1).any(|rest| !rest.starts_with(['0', '1']))
    };
    if !path.split('/').any(is_lax) {
        let patch =
            from_value::<json_patch::Patch>(json!([{"op": name, "path": path, "value": new}]));
        let expected = patch.is_ok_and(|patch| json_patch::patch(&mut theirs, &patch).is_ok());
        assert_eq!((succeeded, ours), (expected, theirs), "{name} {path:?} in {original}");
    }
    Ok(())
}

/// Through the whole plan: no override makes a Work for another object.
fn overrides(bytes: &mut Unstructured) -> Result<()> {
    let step = |bytes: &mut Unstructured, path: &str| {
        Ok(
            json!({"operator": bytes.choose(&OPERATORS)?, path: pointer(bytes)?, "value": value(bytes, 2)?}),
        )
    };
    let embedded = |bytes: &mut Unstructured| {
        Ok(
            json!({"fieldPath": pointer(bytes)?, *bytes.choose(&["json", "yaml"])?: [step(bytes, "subPath")?]}),
        )
    };
    let overriders = json!({"plaintext": several(bytes, |bytes| step(bytes, "path"))?, "fieldOverrider": several(bytes, embedded)?});
    let template = Arc::new(Template::new(object(bytes)?));
    let selector =
        json!({"apiVersion": template.manifest.api_version(), "kind": template.key().kind});
    let named = |spec| json!({"metadata": {"namespace": "shop", "name": "p"}, "spec": spec});
    let situation = Situation {
        key: template.key().clone(),
        versions: vec![template],
        policies: vec![from_value(named(json!({"resourceSelectors": [selector]}))).unwrap()],
        overrides: vec![
            from_value(named(json!({"overrideRules": [{"overriders": overriders}]}))).unwrap(),
        ],
        fleet: Arc::new([("east".into(), Member::default())].into()),
        ..Situation::default()
    };
    for change in towline_plan::placement::plan(&situation).works.values() {
        if let towline_plan::placement::WorkChange::Write(spec) = change {
            assert_eq!(*spec.manifest().key(), situation.key);
        }
    }
    Ok(())
}

/// A reported patch applies to the object that it is for, and a merge patch gets where it should.
fn paths(bytes: &mut Unstructured) -> Result<()> {
    let manifest = object(bytes)?;
    let [mut live, baseline, proposed] =
        [varied(bytes, &manifest)?, varied(bytes, &manifest)?, varied(bytes, &manifest)?];
    let mut merged = live.clone();
    json_patch::merge(&mut merged, &agent::merge_patch(&live, &baseline));
    assert!(
        merged == baseline || baseline.to_string().contains("null"),
        "from {live} to {baseline}"
    );

    let entry = |bytes: &mut Unstructured| {
        Ok(
            json!({"manager": bytes.choose(&["towline", "other"])?, "fieldsV1": owned(bytes, &live)?}),
        )
    };
    live["metadata"]["managedFields"] = several(bytes, entry)?.into();
    agent::follow_paths(&live, &manifest, &several(bytes, pointer)?);
    let [baseline, proposed] = [
        bytes.arbitrary::<bool>()?.then_some(&baseline),
        bytes.arbitrary::<bool>()?.then_some(&proposed),
    ];
    if let Some(found) =
        agent::diff(&live, &manifest, baseline, proposed).filter(|found| !found.patch.is_empty())
    {
        let patch: json_patch::Patch = serde_json::from_str(&found.patch).unwrap();
        assert!(json_patch::patch(&mut live.clone(), &patch).is_ok(), "{patch} on {live}");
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
