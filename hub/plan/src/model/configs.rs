//! The two sides of `restartOnChange`: the ConfigMaps and Secrets that a workload's pods read, which are
//! its configs, and the workloads that read one config.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use towline_api::binding::Binding;
use towline_api::manifest::Manifest;
use towline_api::object::{LocalReference, ObjectKey};

use super::copy::ClusterCopy;
use super::names::hash_of;
use super::template::Template;

pub(crate) fn is_config(key: &ObjectKey) -> bool {
    key.is("", "ConfigMap") || key.is("", "Secret")
}

/// A hash of what pods can read of a config. Works store it, so it can never change.
pub(crate) fn data_digest(manifest: &Manifest) -> String {
    let object = manifest.to_value();
    let entries = |field: &str| object[field].as_object().filter(|entries| !entries.is_empty());
    hash_of(&["data", "binaryData", "stringData"].map(entries))
}

/// One config, as a workload's plan sees it.
#[derive(Debug, Clone, Default)]
pub struct Config {
    /// By cluster, each with its `data_digest`.
    pub(crate) copies: BTreeMap<String, (Arc<ClusterCopy>, String)>,
    pub(crate) template: Option<Arc<Template>>,
    pub(crate) binding: Option<Arc<Binding>>,
    /// It is on the hub and can be sent, or its kind is still being listed.
    pub(crate) is_on_hub: bool,
    pub(crate) is_loading: bool,
    /// The hub does not watch its kind, and starts to once a Work has it as a dependency.
    pub(crate) is_unwatched: bool,
    /// A policy selects it, and has yet to give it a binding.
    pub(crate) awaits_binding: bool,
    /// The workloads of more than one policy with stages have it as a dependency.
    pub(crate) is_shared: bool,
}

/// By cluster.
pub type Readers = BTreeMap<String, Vec<Reader>>;

/// A workload that a change of the config restarts on one cluster.
#[derive(Debug, Clone)]
pub struct Reader {
    pub(crate) key: ObjectKey,
    /// `None` if its Work is lost, or not made yet.
    pub(crate) copy: Option<Arc<ClusterCopy>>,
    /// Its pod template stands for the data that the config's Work has.
    pub(crate) has_data: bool,
    pub(crate) is_suspended: bool,
}

impl Reader {
    /// Its copy, once that was sent the restart.
    pub(crate) fn restarted(&self) -> Option<&ClusterCopy> {
        self.copy.as_deref().filter(|_| self.has_data)
    }

    /// Whether it has been healthy since it was restarted.
    pub(crate) fn is_proven(&self) -> bool {
        self.restarted().is_some_and(|copy| copy.was_last_healthy_with(&copy.spec.manifest))
    }
}

/// The config that a workload's pods wait for.
#[derive(Debug, Clone, PartialEq)]
pub struct ConfigWait {
    pub(crate) config: LocalReference,
    pub(crate) delay: ConfigDelay,
}

/// Worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ConfigDelay {
    Refused,
    Drifted,
    Suspended,
    Unapplied,
    Unsent,
}

impl fmt::Display for ConfigWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let LocalReference { kind, name, .. } = &self.config;
        let which = match self.delay {
            ConfigDelay::Refused => "the member refuses",
            ConfigDelay::Drifted => "has drifted there",
            ConfigDelay::Suspended => "is suspended there",
            ConfigDelay::Unapplied => "is not applied there yet",
            ConfigDelay::Unsent => "is not sent there yet",
        };
        write!(f, "its new pods wait for {kind} {name}, which {which}")
    }
}
