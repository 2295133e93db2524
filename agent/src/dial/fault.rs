//! Which step on the way to the hub failed, and how to fix it.

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Step {
    Dns,
    Tcp,
    Proxy,
    Tls,
    Identity,
    Clock,
    Rbac,
}

#[derive(Debug, thiserror::Error)]
#[error("{cause}; {fix}")]
pub(crate) struct Fault {
    pub(crate) step: Step,
    pub(crate) cause: String,
    pub(crate) fix: String,
    /// A hub answered, but not one with the CA that was expected.
    pub(crate) other_hub: bool,
}

impl Step {
    pub(crate) fn failed(self, cause: impl Into<String>, fix: impl Into<String>) -> Fault {
        Fault { step: self, cause: cause.into(), fix: fix.into(), other_hub: false }
    }
}
