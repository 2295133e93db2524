//! Finding the Services and workloads behind a webhook configuration or an APIService.
//!
//! This reads templates, and not bindings, so that it also finds those that have yet to be planned.

use std::sync::Arc;

use serde_json::Value;
use towline_api::object::ObjectKey;
use towline_api::policy::Policy;
use towline_kinds::callers;

use super::Index;
use crate::model::{
    Backend, BackendPart, Situation, Template, WatchState, facts, interpreter, is_caller,
    services_called_by,
};
use crate::select::policies::{governing, rank};

impl Index {
    /// Empty for an object that waits for nothing.
    pub(super) fn backends(&self, situation: &Situation) -> Vec<Backend> {
        if !is_caller(&situation.key) {
            return Vec::new();
        }
        let Some((policy, template)) = governing(situation) else { return Vec::new() };
        let caller = template.manifest.to_value();
        let mut backends = Vec::new();
        for service in services_called_by(&caller) {
            let workloads = self.workloads_of(policy, &service.namespace);
            let may_patch_it = |workload: &&Template| {
                let pods =
                    interpreter(workload.key()).pod_spec(&workload.manifest.to_value()).clone();
                callers::may_be_patched_by(&caller, &pods)
            };
            let (jobs, servers): (Vec<_>, Vec<_>) =
                workloads.into_iter().partition(|workload| workload.key().group == "batch");
            // Such a Job fails while the caller is missing, and the backend may well wait for the Job.
            if jobs.iter().filter(|job| job.key().kind == "Job").any(may_patch_it) {
                return Vec::new();
            }
            backends.extend(self.backend(policy, service, &servers));
        }
        backends
    }

    /// `None` if the Service is not this policy's, or has no pods of its own.
    fn backend(&self, policy: &Policy, key: ObjectKey, servers: &[&Template]) -> Option<Backend> {
        let is_unlisted = self.templates.kinds.iter().any(|(kind, entry)| {
            ["", "apps"].contains(&kind.group.as_str()) && entry.state == WatchState::Loading
        });
        if is_unlisted {
            return Some(Backend::Unlisted(key));
        }
        let Some(template) = self.templates.versions(&key).find(|found| !found.deleting) else {
            return Some(Backend::Absent(key));
        };
        let service: Value = template.manifest.to_value();
        if !self.is_placed_by(policy, template) || !callers::has_selector(&service) {
            return None;
        }
        let is_behind = |workload: &&&Template| {
            callers::is_behind(&service, &workload.manifest.to_value(), facts(workload.key()))
        };
        let part =
            |key: &ObjectKey| BackendPart { key: key.clone(), copies: self.works.by_cluster(key) };
        let workloads: Vec<_> =
            servers.iter().filter(is_behind).map(|workload| part(workload.key())).collect();
        if workloads.is_empty() {
            return Some(Backend::Absent(key));
        }
        Some(Backend::Found { service: part(&key), workloads })
    }

    /// The policy's templates in this namespace that run pods.
    fn workloads_of(&self, policy: &Policy, namespace: &str) -> Vec<&Template> {
        let mut workloads = Vec::new();
        for (kind, entry) in &self.templates.kinds {
            let first = ObjectKey::new(&kind.api_version(), &kind.kind, namespace, "");
            if facts(&first).pod_spec.is_none() {
                continue;
            }
            let from_first = entry.templates.range::<ObjectKey, _>(&first..);
            let templates = from_first.map(|(_, template)| Arc::as_ref(template));
            let within = templates.take_while(|template| template.key().namespace == namespace);
            workloads.extend(within.filter(|template| self.is_placed_by(policy, template)));
        }
        workloads
    }

    /// Whether the policy governs the template, or may be about to.
    fn is_placed_by(&self, policy: &Policy, template: &Template) -> bool {
        let binding = self.bindings.of(template.key()).filter(|found| !found.spec.towline.remove);
        let governor = binding.and_then(|binding| binding.spec.towline.policy.as_ref());
        !template.deleting
            && rank(policy, template).is_some()
            && governor.is_none_or(|governor| *governor == policy.reference())
    }
}
