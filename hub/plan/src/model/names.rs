//! The names that the hub gives to bindings and Works, and the hashes that it stores.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};
use towline_api::keys::{self, EXECUTION_PREFIX};
use towline_api::object::{NamespacedName, ObjectKey};

const MAX_NAME: usize = 253;

/// Such as "ClusterOverridePolicy base". `kind` is that of the namespaced policy.
pub fn title(kind: &str, policy: &NamespacedName) -> String {
    format!("{}{kind} {policy}", if policy.namespace.is_empty() { "Cluster" } else { "" })
}

pub fn policy_title(policy: &NamespacedName) -> String {
    title("PropagationPolicy", policy)
}

pub fn execution_namespace(cluster: &str) -> String {
    format!("{EXECUTION_PREFIX}{cluster}")
}

/// Karmada's name for a binding, unless that is invalid or `taken` by another object's.
pub fn binding_name(key: &ObjectKey, taken: impl Fn(&str) -> bool) -> String {
    choose(&format!("{}-{}", key.name, key.kind), key, taken)
}

/// Karmada's name for a Work, unless that is invalid or `taken` by another object's.
pub fn work_name(key: &ObjectKey, taken: impl Fn(&str) -> bool) -> String {
    let dash = if key.namespace.is_empty() { "" } else { "-" };
    let hashed = fold(&format!("{}{dash}{}-{}", key.namespace, key.name, key.kind));
    let digits = fnv1a(&hashed).to_string();
    let suffix: String =
        digits.bytes().map(|digit| char::from(b"456789bcdf"[usize::from(digit - b'0')])).collect();
    choose(&format!("{}-{suffix}", key.name), key, taken)
}

/// The name of one of a policy's releases.
pub(crate) fn release_name(policy: &str, number: u32) -> String {
    let key = ObjectKey { name: policy.into(), kind: number.to_string(), ..ObjectKey::default() };
    choose(&format!("{policy}-{number}"), &key, |_| false)
}

fn fold(name: &str) -> String {
    name.to_lowercase().replace(':', ".")
}

fn choose(usual: &str, key: &ObjectKey, taken: impl Fn(&str) -> bool) -> String {
    let usual = fold(usual);
    if usual.len() <= MAX_NAME && usual.split('.').all(is_label) && !taken(&usual) {
        return usual;
    }
    let suffix = short_hash(&[&key.group, &key.kind, &key.namespace, &key.name]);
    let plain = usual.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' });
    let stem: String = plain.take(MAX_NAME - suffix.len() - 1).collect();
    format!("{stem}-{suffix}").trim_start_matches('-').into()
}

/// Whether this has the characters of a DNS label.
pub fn is_label(text: &str) -> bool {
    let allowed = |b: u8| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-';
    !text.is_empty() && text.bytes().all(allowed) && !text.starts_with('-') && !text.ends_with('-')
}

/// Kubernetes' rule for the value of a label, which may be empty.
pub(crate) fn is_label_value(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    text.len() <= 63 && text.chars().all(allowed) && text.trim_matches(['-', '_', '.']) == text
}

/// The annotations that record a claim.
pub fn claim_annotations(policy: Option<&NamespacedName>) -> BTreeMap<String, String> {
    naming(policy, [keys::POLICY_NAMESPACE, keys::POLICY_NAME, keys::CLUSTER_POLICY_NAME])
}

/// The annotations by which a Work names its binding.
pub fn binding_annotations(binding: Option<&NamespacedName>) -> BTreeMap<String, String> {
    naming(binding, [keys::BINDING_NAMESPACE, keys::BINDING_NAME, keys::CLUSTER_BINDING_NAME])
}

fn naming(
    target: Option<&NamespacedName>,
    [namespace, name, cluster_name]: [&str; 3],
) -> BTreeMap<String, String> {
    match target.cloned() {
        None => BTreeMap::new(),
        Some(target) if target.namespace.is_empty() => [(cluster_name.into(), target.name)].into(),
        Some(target) => [(namespace.into(), target.namespace), (name.into(), target.name)].into(),
    }
}

/// The command that lets a held-back change or move of this template go ahead.
pub(crate) fn activate_command(key: &ObjectKey) -> String {
    let group = if key.group.contains('.') { format!(".{}", key.group) } else { String::new() };
    let command = format!("towline activate {}{group}/{}", key.kind.to_lowercase(), key.name);
    if key.namespace.is_empty() { command } else { format!("{command} -n {}", key.namespace) }
}

/// The template's UID decides which end wins a tie in dividing replicas, so that odd replicas do not
/// all land on the same cluster.
pub fn ties_go_to_last(uid: &str) -> bool {
    !uid.is_empty() && !fnv1a(uid).is_multiple_of(2)
}

fn fnv1a(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

/// 64 bits of SHA-256 over the parts, in hexadecimal.
pub fn short_hash(parts: &[&str]) -> String {
    let mut hash = long_hash(parts);
    hash.truncate(16);
    hash
}

/// 128 bits of it, for a name that every namespace shares.
pub(crate) fn long_hash(parts: &[&str]) -> String {
    let digest = parts
        .iter()
        .fold(Sha256::new(), |hasher, part| hasher.chain_update(part).chain_update([0]));
    hex::encode(&digest.finalize()[..16])
}

pub(crate) fn hash_of(value: &impl serde::Serialize) -> String {
    short_hash(&[&serde_json::to_string(value).unwrap_or_default()])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn usual_names_are_karmadas() {
        let cart = ObjectKey::new("apps/v1", "Deployment", "shop", "cart");
        assert_eq!(binding_name(&cart, |_| false), "cart-deployment");
        assert_eq!(work_name(&cart, |_| false), "cart-7b8f6bb9d6");
        assert_eq!(work_name(&ObjectKey::of_namespace("shop"), |_| false), "shop-55c4c4674c");
        let role = ObjectKey::new("rbac.authorization.k8s.io/v1", "ClusterRole", "", "team:Viewer");
        assert_eq!(binding_name(&role, |_| false), "team.viewer-clusterrole");
    }

    #[test]
    fn one_name_in_two_groups_gets_two_bindings() {
        let name = |api_version| {
            binding_name(&ObjectKey::new(api_version, "Db", "shop", "main"), |n| n == "main-db")
        };
        assert!(name("a.example/v1").starts_with("main-db-"));
        assert_ne!(name("a.example/v1"), name("b.example/v1"));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn every_name_is_valid(name in "[a-zA-Zé0-9:._ -]{1,253}", taken: bool) {
            let key = ObjectKey::new("v1", "Role", "shop", &name);
            for name in [binding_name(&key, |_| taken), work_name(&key, |_| taken)] {
                prop_assert!(name.len() <= MAX_NAME && name.split('.').all(is_label), "{name}");
            }
        }
    }
}
