//! The names of a namespace's view: what the hub shows a user of the objects that they may not read themselves.
//!
//! A request lists `views` in the namespace, with the field selector `resource=PLURAL`. The items are objects of that
//! resource, cut down to what bears on the namespace.

/// The resource in the group `access.towline.dev`.
pub const VIEWS: &str = "views";

/// The resources that a view has, besides Towline's own kinds.
pub const NAMESPACES: &str = "namespaces";
pub const DEFINITIONS: &str = "customresourcedefinitions";
/// The Secrets that hold stored manifests. Each must be asked for by its name.
pub const MANIFESTS: &str = "manifests";
/// With the fields `apiVersion` and `kind`: one item if the namespace has a template of that kind, and otherwise none.
pub const TEMPLATES: &str = "templates";

/// An annotation on an item that lacks its content. Its value is the resource that the user would have to read.
pub const WITHHELD: &str = "towline.dev/withheld";
/// The same on a Work that lacks only the digests of the Secrets that its pods read.
pub const DIGESTS_WITHHELD: &str = "towline.dev/digests-withheld";
/// An annotation on an override policy that lacks some selectors: the id of the whole policy.
pub const WHOLE_ID: &str = "towline.dev/whole-id";
