//! The features that each side lists in its first message. One is used only if the other side lists it.

/// The agent applies, deletes and releases objects, and reports on them.
pub const CAPABILITY_WORKS: &str = "works";

/// The agent says what its member offers.
pub const CAPABILITY_SURVEY: &str = "survey";

/// The agent takes a new certificate over its stream.
pub const CAPABILITY_RENEWAL: &str = "renewal";

/// The agent looks for volume claims before it deletes, and honours an order's cascade.
pub const CAPABILITY_CAREFUL_REMOVAL: &str = "careful-removal";

/// The agent runs the Lua scripts in an order.
pub const CAPABILITY_SCRIPTS: &str = "scripts";

/// The agent names an order's policy in the object's annotations.
pub const CAPABILITY_POLICY_ANNOTATIONS: &str = "policy-annotations";

/// The agent carries users' requests to its API server. It does not list this if it is switched off.
pub const CAPABILITY_TUNNEL: &str = "tunnel";

/// Every capability of this release.
pub fn capabilities() -> Vec<String> {
    [
        CAPABILITY_WORKS,
        CAPABILITY_SURVEY,
        CAPABILITY_RENEWAL,
        CAPABILITY_CAREFUL_REMOVAL,
        CAPABILITY_SCRIPTS,
        CAPABILITY_POLICY_ANNOTATIONS,
        CAPABILITY_TUNNEL,
    ]
    .map(Into::into)
    .into()
}
