//! The cache behind one watch on templates.

use parking_lot::Mutex;
use tokio::sync::watch;
use towline_kube::api::Served;
use towline_kube::cache::Cache;
use towline_kube::raw::Raw;
use towline_plan::index::TemplateKind;
use towline_plan::model::Template;
use towline_plan::select::reserved::is_reserved;

pub(crate) struct TemplateCache {
    pub(super) kind: TemplateKind,
    pub(super) templates: Mutex<Cache<Template>>,
    /// How the API server serves the kind, once that is discovered.
    pub(crate) served: Mutex<Option<Served>>,
    /// Set when the index no longer needs the kind. If it does again, that is with another cache.
    pub(super) is_stopped: watch::Sender<bool>,
}

impl TemplateCache {
    pub(super) fn new(kind: TemplateKind) -> Self {
        let is_stopped = watch::Sender::new(false);
        Self { kind, templates: Mutex::default(), served: Mutex::default(), is_stopped }
    }

    /// Reduces an object to a template, unless no policy could ever select it.
    pub(crate) fn decode(&self, object: Raw) -> Option<Template> {
        let template =
            Template::listed(&self.kind.api_version(), &self.kind.kind, object.to_value());
        (template.key().is_namespace() || !is_reserved(template.key())).then_some(template)
    }
}
