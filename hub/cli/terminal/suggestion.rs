//! Command lines that the user is told to run. They reach the same hub as this one did.

use std::sync::OnceLock;

use super::escape::shell_quote;

static CLUSTER_FLAGS: OnceLock<Vec<String>> = OnceLock::new();

/// Takes this run's `--kubeconfig` and `--context`.
pub(crate) fn remember_flags(words: Vec<String>) {
    let _ = CLUSTER_FLAGS.set(words);
}

pub(crate) fn command_line(arguments: &[impl AsRef<str>]) -> String {
    let flags = CLUSTER_FLAGS.get().into_iter().flatten().map(String::as_str);
    let words = arguments.iter().map(AsRef::as_ref).chain(flags).map(shell_quote);
    format!("towline {}", Vec::from_iter(words).join(" "))
}
