//! What the hub's own RBAC objects grant.

pub(crate) mod grants;
pub(crate) mod objects;
pub(crate) mod rules;
#[cfg(test)]
mod tests;
