//! The targets that feed the hub: agents' messages, and users' overrides.

use std::sync::Arc;

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use serde_json::{Value, from_value, json};
use towline_api::overrides::{ImageOverrider, Operator};
use towline_api::work::{Work, WorkStatus};
use towline_plan::model::{ClusterCopy, Member, Situation, Template};
use towline_plan::render::overrides::image::override_image;
use towline_plan::render::overrides::patch::patch;
use towline_plan::status::work::{WorkFacts, work_status};
use towline_proto::v1::AgentMessage;
use towline_proto::v1::agent_message::Body;
use towline_server::wire;

use crate::shapes::{object, pointer, rest, several, value};

const OPERATORS: [&str; 3] = ["add", "remove", "replace"];

/// What the hub would store of a message, as if each report were on this copy.
fn stored(copy: &ClusterCopy, body: Body) -> Vec<Value> {
    let status = |mut report: towline_proto::v1::Report| {
        report.stamp = wire::order(copy).stamp;
        let update = wire::report_update(copy, report).ok()?;
        let facts = WorkFacts { update: update.as_ref(), ..WorkFacts::default() };
        Some(json!(work_status(copy, facts, Default::default())))
    };
    match body {
        Body::Reports(reports) => reports.reports.into_iter().filter_map(status).collect(),
        Body::Orphans(orphans) => wire::orphans(orphans).iter().map(|all| json!(all)).collect(),
        Body::Survey(survey) => {
            vec![json!(survey.apis.map(wire::apis)), json!(survey.capacity.map(wire::capacity))]
        }
        Body::Inventory(inventory) => {
            let holdings = inventory.holdings.into_iter().flat_map(wire::holding);
            holdings.map(|(key, held)| json!([key.to_string(), held.report_digest])).collect()
        }
        Body::Hello(_) | Body::Heartbeat(_) => Vec::new(),
    }
}

/// Whatever an agent sends, what is stored of it fits in etcd and can be read back.
pub(crate) fn reports(bytes: &mut Unstructured) -> Result<()> {
    let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "cart"}});
    let strategy = json!({"type": bytes.choose(&["ServerSideApply", "ReportDiff"])?});
    let spec =
        json!({"workload": {"manifests": [manifest]}, "towline": {"applyStrategy": strategy}});
    let work: Work = from_value(json!({"metadata": {}, "spec": spec})).unwrap();
    let Some(body) =
        towline_proto::decode::<AgentMessage>(rest(bytes)?).ok().and_then(|message| message.body)
    else {
        return Ok(());
    };
    let is_status = matches!(body, Body::Reports(_));
    for stored in stored(&work.into(), body) {
        let json = stored.to_string();
        assert!(json.len() < 1 << 20);
        assert!(!is_status || serde_json::from_str::<WorkStatus>(&json).is_ok(), "{json}");
    }
    Ok(())
}

/// In a well-formed name, changing the tag or the registry leaves the other parts alone.
pub(crate) fn images(bytes: &mut Unstructured) -> Result<()> {
    let change = |image: &str, component: &str, operator: &str, value: &str| {
        let overrider: ImageOverrider =
            from_value(json!({"component": component, "operator": operator, "value": value}))
                .unwrap();
        override_image(image, &overrider)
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
pub(crate) fn patches(bytes: &mut Unstructured) -> Result<()> {
    let (original, path, new, name) =
        (value(bytes, 4)?, pointer(bytes)?, value(bytes, 1)?, *bytes.choose(&OPERATORS)?);
    let (mut ours, mut theirs, operator) =
        (original.clone(), original.clone(), from_value::<Operator>(name.into()).unwrap());
    let succeeded = patch(&mut ours, &path, operator, new.clone()).is_ok();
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
pub(crate) fn overrides(bytes: &mut Unstructured) -> Result<()> {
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
        if let towline_plan::model::WorkChange::Write(spec) = change {
            assert_eq!(*spec.manifest.key(), situation.key);
        }
    }
    Ok(())
}
