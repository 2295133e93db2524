//! The adapter between a copy and the Work that stores it.

use std::sync::Arc;

use towline_api::manifest::Manifest;
use towline_api::work::{Work, WorkExtras, WorkSpec, Workload};

use super::copy::{ClusterCopy, CopySpec, Order, Role};
use super::revision::Revision;
use super::stored_manifest::StoredManifest;

/// A manifest of up to this size stays in its Work, where users' scripts read it.
const MAX_INLINE_BYTES: usize = 16 << 10;

impl From<Work> for ClusterCopy {
    fn from(work: Work) -> Self {
        let spec = CopySpec::from(work.spec);
        let stored_as = spec.manifest.refers_to().map(Into::into);
        Self { metadata: work.metadata.into(), spec: spec.into(), status: work.status, stored_as }
    }
}

/// As it is stored.
impl From<ClusterCopy> for Work {
    fn from(ClusterCopy { metadata, spec, status, stored_as }: ClusterCopy) -> Self {
        let mut spec = Arc::unwrap_or_clone(spec);
        if stored_as.is_some() && spec.manifest.refers_to().is_none() {
            spec.manifest = spec.manifest.reference();
        }
        Self { metadata: metadata.whole(), spec: spec.into(), status }
    }
}

impl ClusterCopy {
    /// Whether the Work holds a large manifest itself, as in format 1. Any write of it is a new generation.
    pub(crate) fn is_oversized(&self) -> bool {
        self.stored_as.is_none() && self.spec.has_large_manifest()
    }
}

impl CopySpec {
    fn has_large_manifest(&self) -> bool {
        self.manifest.json().len() > MAX_INLINE_BYTES && self.manifest.refers_to().is_none()
    }

    /// The Work to write, and the manifest that must be stored before it, if it refers to one.
    pub fn into_stored(mut self) -> (WorkSpec, Option<StoredManifest>) {
        let mut apart = None;
        if self.has_large_manifest() {
            let reference = self.manifest.reference();
            apart = Some(StoredManifest::of_copy(std::mem::replace(&mut self.manifest, reference)));
        }
        (self.into(), apart)
    }
}

impl From<WorkSpec> for CopySpec {
    fn from(stored: WorkSpec) -> Self {
        let [manifest] = stored.workload.manifests;
        let extras = stored.towline;
        let role = if extras.follows_contents {
            Role::NamespaceOfContents
        } else if extras.revision.is_empty() {
            Role::HandWritten
        } else if extras.only_required {
            Role::Required
        } else {
            Role::Target
        };
        let order = if extras.remove {
            Order::Remove(extras.remove_reason)
        } else if extras.suppress_deletion {
            Order::Retain
        } else {
            Order::Keep
        };
        Self {
            manifest,
            role,
            order,
            revision: Revision(extras.revision),
            content_hash: extras.content_hash,
            content: extras.content,
            recreated: extras.recreated,
            replicas: extras.replicas,
            resized: extras.resized,
            basis: extras.basis,
            apply_strategy: extras.apply_strategy,
            suspended: stored.suspend_dispatching,
            preserve: stored.preserve_resources_on_deletion,
            needs_status: extras.needs_status,
            exists_is_enough: extras.exists_is_enough,
            scripts: extras.scripts,
            template_generation: extras.template_generation,
            keeps_claims: extras.keeps_claims,
            dependencies: extras.dependencies,
            dependency_rules: extras.dependency_rules,
            configs: extras.configs,
            required_by: extras.required_by,
            supports: extras.supports,
            serves_unmanaged: extras.serves_unmanaged,
            serves_orphan: extras.serves_orphan,
            held_removal: extras.held_removal,
            policy: extras.policy,
        }
    }
}

impl From<CopySpec> for WorkSpec {
    fn from(spec: CopySpec) -> Self {
        let towline = WorkExtras {
            follows_contents: spec.role == Role::NamespaceOfContents,
            only_required: spec.role == Role::Required,
            remove: spec.is_removal(),
            remove_reason: spec.remove_reason(),
            suppress_deletion: spec.order == Order::Retain,
            revision: spec.revision.0,
            content_hash: spec.content_hash,
            content: spec.content,
            recreated: spec.recreated,
            replicas: spec.replicas,
            resized: spec.resized,
            basis: spec.basis,
            apply_strategy: spec.apply_strategy,
            needs_status: spec.needs_status,
            exists_is_enough: spec.exists_is_enough,
            scripts: spec.scripts,
            template_generation: spec.template_generation,
            keeps_claims: spec.keeps_claims,
            dependencies: spec.dependencies,
            dependency_rules: spec.dependency_rules,
            configs: spec.configs,
            required_by: spec.required_by,
            supports: spec.supports,
            serves_unmanaged: spec.serves_unmanaged,
            serves_orphan: spec.serves_orphan,
            held_removal: spec.held_removal,
            policy: spec.policy,
        };
        Self {
            workload: Workload { manifests: [spec.manifest] },
            preserve_resources_on_deletion: spec.preserve,
            suspend_dispatching: spec.suspended,
            towline,
        }
    }
}

/// A copy that is kept and applied, with every other field at the Work's default.
pub(crate) fn default_spec(manifest: Manifest, role: Role) -> CopySpec {
    let stored = WorkSpec {
        workload: Workload { manifests: [manifest] },
        preserve_resources_on_deletion: false,
        suspend_dispatching: false,
        towline: WorkExtras::default(),
    };
    CopySpec { role, ..stored.into() }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::copy::{Action, Cascade};
    use crate::testing::deployment;

    fn stored(mut fields: Value) -> WorkSpec {
        fields["workload"] = json!({"manifests": [deployment(1)]});
        serde_json::from_value(fields).unwrap()
    }

    #[test]
    fn every_role_and_order_is_stored_as_it_was_read() {
        let secret = json!({"kind": "Secret", "name": "s"});
        let held = json!({"reason": "TemplateDeleted", "since": "2026-01-01T00:00:00Z"});
        let roles = [
            (Role::Target, json!({"revision": "r"})),
            (Role::Required, json!({"revision": "r", "onlyRequired": true})),
            (Role::NamespaceOfContents, json!({"followsContents": true})),
            (Role::HandWritten, json!({})),
        ];
        let orders = [
            (Order::Keep, json!({"resized": true, "replicas": 2, "contentHash": "c"})),
            (Order::Keep, json!({"needsStatus": true, "dependencies": [secret]})),
            (Order::Keep, json!({"keepsClaims": true, "requiredBy": [secret]})),
            (Order::Keep, json!({"servesUnmanaged": true, "supports": secret})),
            (Order::Keep, json!({"heldRemoval": held, "policy": {"name": "add-on"}})),
            (Order::Retain, json!({"suppressDeletion": true, "servesOrphan": true})),
            (Order::Remove(None), json!({"remove": true, "basis": {"divided": true}})),
        ];
        for (role, role_fields) in &roles {
            for (order, order_fields) in &orders {
                let mut towline = role_fields.as_object().unwrap().clone();
                towline.extend(order_fields.as_object().unwrap().clone());
                let work = stored(json!({"towline": towline, "suspendDispatching": true}));
                let spec = CopySpec::from(work.clone());
                assert_eq!((spec.role, spec.order), (*role, *order));
                assert_eq!(WorkSpec::from(spec), work);
            }
        }
    }

    #[test]
    fn a_removal_deletes_only_what_is_neither_preserved_nor_only_compared() {
        let delete =
            |cascade, spares| Action::Delete { cascade, spare_data: spares, spare_support: spares };
        for (reason, preserve, strategy, expected) in [
            ("TemplateDeleted", false, "ServerSideApply", delete(Cascade::Background, false)),
            ("TemplateOrphaned", false, "ServerSideApply", delete(Cascade::Orphan, false)),
            ("StoppedFirst", false, "ServerSideApply", delete(Cascade::Foreground, true)),
            ("Replaced", false, "ServerSideApply", delete(Cascade::Background, true)),
            ("TemplateDeleted", true, "ServerSideApply", Action::Release),
            ("TemplateDeleted", false, "ReportDiff", Action::Forget),
            ("TemplateDeleted", true, "ReportDiff", Action::Forget),
        ] {
            let towline = json!({"remove": true, "removeReason": reason, "applyStrategy": {"type": strategy}});
            let work = stored(json!({"towline": towline, "preserveResourcesOnDeletion": preserve}));
            assert_eq!(CopySpec::from(work).action(), expected, "{reason}");
        }
    }
}
