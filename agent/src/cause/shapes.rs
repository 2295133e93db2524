//! The messages of Kubernetes that are understood. Only names are taken from them, except from the scheduler's.

use std::collections::BTreeSet;

const MAX_NAME_BYTES: usize = 253;
const MAX_LISTED: usize = 4;
const MAX_REASON_BYTES: usize = 120;

fn is_name(text: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./:@".contains(&byte);
    (1..=MAX_NAME_BYTES).contains(&text.len()) && text.bytes().all(is_plain)
}

/// The name between two pieces of text. An empty `after` is the end of the message.
pub(super) fn name_between<'a>(message: &'a str, before: &str, after: &str) -> Option<&'a str> {
    let (_, rest) = message.split_once(before)?;
    let name = if after.is_empty() { rest } else { rest.split_once(after)?.0 };
    is_name(name).then_some(name)
}

/// A Secret, ConfigMap or key that the kubelet needs for a variable or a volume, and does not find.
pub(super) fn missing_configuration(message: &str) -> Option<String> {
    for (kind, resource) in [("Secret", "secret"), ("ConfigMap", "configmap")] {
        if let Some(name) = name_between(message, &format!("{resource} \""), "\" not found") {
            return Some(format!("{kind} {name} does not exist"));
        }
        let within = format!(" in {kind} ");
        if let Some(key) = name_between(message, "couldn't find key ", &within) {
            let (_, name) = name_between(message, &within, "")?.split_once('/')?;
            return Some(format!("{kind} {name} has no key {key}"));
        }
    }
    None
}

pub(super) fn mount_failure(message: &str) -> String {
    let volume = name_between(message, "for volume \"", "\"");
    let key = name_between(message, "references non-existent secret key: ", "")
        .or_else(|| name_between(message, "references non-existent config key: ", ""));
    match (missing_configuration(message), volume, key) {
        (Some(missing), ..) => missing,
        (None, Some(volume), Some(key)) => {
            format!("the source of volume {volume} has no key {key}")
        }
        _ => "a volume cannot be mounted".into(),
    }
}

/// Each container runtime and registry has its own words, so this looks for the common ones.
pub(super) fn pull_failure(message: &str) -> Option<&'static str> {
    const WORDS: [(&str, &[&str]); 6] = [
        (
            "it is not built for the node's platform",
            &["no match for platform", "no matching manifest"],
        ),
        ("the registry limits pulls", &["toomanyrequests", "too many requests"]),
        ("the registry's certificate is not trusted", &["x509: "]),
        (
            "access is denied, or it does not exist",
            &["access denied", "unauthorized", "403 forbidden", "no basic auth"],
        ),
        ("it is not in the registry", &["not found", "manifest unknown"]),
        ("the registry cannot be reached", &["dial tcp", "i/o timeout", "no such host"]),
    ];
    let message = message.to_lowercase();
    let found = WORDS.iter().find(|(_, words)| words.iter().any(|word| message.contains(word)));
    found.map(|(why, _)| *why)
}

/// How a probe over the network failed. `output` is what follows "probe failed: ".
pub(super) fn probe_failure(output: &str) -> Option<String> {
    if let Some(code) = output.strip_prefix("HTTP probe failed with statuscode: ") {
        return Some(format!("it answers {}", code.get(..3)?.parse::<u16>().ok()?));
    }
    if output.ends_with("connection refused") {
        return Some("the connection is refused".into());
    }
    let timed_out = output.contains("context deadline exceeded") || output.ends_with("i/o timeout");
    timed_out.then(|| "it times out".into())
}

/// The scheduler's reasons, without its counts of nodes and its remarks on preemption.
pub(super) fn no_node(message: &str) -> String {
    let reasons = message.split_once(" nodes are available: ").map_or("", |(_, reasons)| reasons);
    let first_sentence = reasons.split(". ").next().unwrap_or_default().trim_end_matches('.');
    let reasons = first_sentence.split(", ").map(|reason| {
        reason.trim_start_matches(|letter: char| letter.is_ascii_digit()).trim_start()
    });
    let reasons: BTreeSet<_> =
        reasons.filter(|reason| (1..=MAX_REASON_BYTES).contains(&reason.len())).collect();
    if reasons.is_empty() {
        return "no node fits".into();
    }
    format!("no node fits: {}", Vec::from_iter(reasons.into_iter().take(MAX_LISTED)).join(", "))
}

/// Why the API server refuses a controller's pods.
pub(super) fn refusal(message: &str) -> String {
    /// What stands before and after a name in the message, and then in the cause.
    const SHAPES: [[&str; 4]; 8] = [
        ["failed quota: ", ": must specify", "quota ", " needs requests or limits that they lack"],
        ["serviceaccount \"", "\" not found", "ServiceAccount ", " does not exist"],
        ["no PriorityClass with name ", " was found", "PriorityClass ", " does not exist"],
        ["RuntimeClass \"", "\" not found", "RuntimeClass ", " does not exist"],
        ["violates PodSecurity \"", "\"", "they violate PodSecurity ", ""],
        ["admission webhook \"", "\" denied", "webhook ", " denies them"],
        ["failed calling webhook \"", "\"", "webhook ", " does not answer"],
        ["ValidatingAdmissionPolicy '", "'", "admission policy ", " denies them"],
    ];
    let named = SHAPES.iter().find_map(|[before, after, opening, closing]| {
        Some(format!("{opening}{}{closing}", name_between(message, before, after)?))
    });
    let why = exceeded_quota(message).or(named).unwrap_or_else(|| {
        let is_limited = message.contains(" usage per ");
        if is_limited { "they are outside a LimitRange" } else { "the member refuses them" }.into()
    });
    format!("cannot create pods: {why}")
}

fn exceeded_quota(message: &str) -> Option<String> {
    let quota = name_between(message, "exceeded quota: ", ", requested: ")?;
    let (requested, _) = message.split_once(", requested: ")?.1.split_once(", used: ")?;
    let resources = requested.split(',').filter_map(|amount| Some(amount.split_once('=')?.0));
    let resources: Vec<_> = resources.filter(|name| is_name(name)).take(MAX_LISTED).collect();
    Some(format!("quota {quota} has no room for {}", resources.join(", ")))
}

/// What the node was short of when it evicted a pod.
pub(super) fn eviction(message: &str) -> String {
    match name_between(message, "The node was low on resource: ", ". ") {
        Some(resource) => format!("a pod was evicted, because its node was low on {resource}"),
        None if message.contains("exceed") => {
            "a pod was evicted, because it used more local storage than its limit".into()
        }
        None => "a pod was evicted".into(),
    }
}
