//! Shares a ServiceAccount's `imagePullSecrets` with the member.
//!
//! An apply replaces that list whole. So the agent sends the member's entries along with the manifest's, and notes
//! on the account which are which.

use serde_json::Value;
use towline_proto::v1::ObjectId;

use crate::drift::Managers;
use crate::ownership::PULL_SECRETS_ANNOTATION;

const LIST: &str = "imagePullSecrets";

pub(crate) fn is_account(id: &ObjectId) -> bool {
    id.group.is_empty() && id.kind == "ServiceAccount"
}

fn entries(account: &Value) -> &[Value] {
    account[LIST].as_array().map_or(&[], Vec::as_slice)
}

fn noted(live: &Value) -> Option<Vec<Value>> {
    serde_json::from_str(live["metadata"]["annotations"][PULL_SECRETS_ANNOTATION].as_str()?).ok()
}

/// The entries of the manifest that `live` was written from.
fn sent_before(live: &Value) -> Vec<Value> {
    // The first release left no note, and wrote nothing but the manifest's.
    let without_note =
        || if Managers::of(live).agent_wrote(LIST) { entries(live).into() } else { Vec::new() };
    noted(live).unwrap_or_else(without_note)
}

/// Adds the member's entries and the note to a manifest that has the agent's marks. `live` is null for a new account.
pub(crate) fn share(body: &mut Value, live: &Value) {
    let (wanted, before) = (entries(body).to_vec(), sent_before(live));
    // A list that the agent has never written stays the member's alone.
    if wanted.is_empty() && before.is_empty() && noted(live).is_none() {
        return;
    }
    body["metadata"]["annotations"][PULL_SECRETS_ANNOTATION] =
        Value::from(wanted.clone()).to_string().into();
    let mut shared = entries(live).to_vec();
    shared.retain(|entry| wanted.contains(entry) || !before.contains(entry));
    if shared.iter().all(|entry| wanted.contains(entry)) {
        shared = wanted;
    } else {
        let missing: Vec<_> = wanted.into_iter().filter(|entry| !shared.contains(entry)).collect();
        shared.extend(missing);
    }
    if !shared.is_empty() || !entries(live).is_empty() {
        body[LIST] = shared.into();
    }
}

/// Whether the member has added to a list that the first release wrote. The note is due then, since a later
/// manifest would not show which entries came from this one.
pub(crate) fn lacks_note(manifest: &Value, live: &Value) -> bool {
    let wanted = entries(manifest);
    !wanted.is_empty()
        && noted(live).is_none()
        && entries(live).iter().any(|entry| !wanted.contains(entry))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn account(names: &str) -> Value {
        let list: Value = names.split_whitespace().map(|name| json!({"name": name})).collect();
        if names.is_empty() { json!({}) } else { json!({LIST: list}) }
    }

    /// `live` was written from `before`, and has been edited since.
    fn shared(before: &str, live: &str, wanted: &str) -> Value {
        let mut written = account(before);
        share(&mut written, &Value::Null);
        let mut live = account(live);
        live["metadata"] = written["metadata"].take();
        let mut body = account(wanted);
        share(&mut body, &live);
        body[LIST].take()
    }

    #[test]
    fn the_members_entries_stay_and_one_that_the_template_drops_goes() {
        for (before, live, wanted, expected) in [
            ("a", "own a", "a", "own a"),
            ("a", "own", "a", "own a"),
            ("a b", "a b own", "b c", "b own c"),
            ("a", "a own", "", "own"),
            ("", "own", "a", "own a"),
            ("", "own", "", ""),
        ] {
            assert_eq!(shared(before, live, wanted), account(expected)[LIST], "{live} to {wanted}");
        }
        assert_eq!(shared("a", "a", ""), json!([]));
    }

    #[test]
    fn a_list_that_the_first_release_wrote_is_the_manifests_until_the_member_adds_to_it() {
        let mut live = account("a b");
        let entry = json!({"manager": "towline", "fieldsV1": {"f:imagePullSecrets": {}}});
        live["metadata"] = json!({"managedFields": [entry]});
        let mut body = account("a");
        share(&mut body, &live);
        assert_eq!(body[LIST], account("a")[LIST]);
        assert!(!lacks_note(&account("a b"), &live));
        assert!(!lacks_note(&account(""), &account("own")));
        assert!(lacks_note(&account("a"), &account("a own")));
    }
}
