//! What the hub's API server does with templates.

use std::collections::BTreeSet;

#[derive(Debug, Clone, PartialEq)]
pub struct HubServer {
    /// It asks Towline's warden.
    pub has_warden: bool,
    /// Its admission plugins. `None` if the hub may not read its metrics.
    pub plugins: Option<BTreeSet<String>>,
}
