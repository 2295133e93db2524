//! Answers the API server's reviews. The warden only takes rights away: what it lets pass, Kubernetes' own
//! RBAC must then allow. So a watch that has fallen behind cannot keep a revoked right alive.

use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SubjectAccessReviewSpec, SubjectAccessReviewStatus,
};
use k8s_openapi::api::rbac::v1 as stored;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, Client};
use towline_api::access;
use towline_api::keys::{WARDEN_GROUP, WARDEN_PROBE};
use towline_kube::api::{call, found};

use crate::install::objects::GRANTS;
use crate::mirror::Mirror;
use crate::own::HUB_USER;
use crate::rbac::grants::{Asker, Grants};
use crate::rbac::objects::{Binding, Role};
use crate::rbac::rules::Action;

/// In whose name a policy asks what the warden must be asked for an administrator too.
const ADMISSION_USER: &str = "system:serviceaccount:towline-system:admission";

pub(crate) struct Authorizer {
    client: Client,
    roles: Mirror<Role>,
    cluster_roles: Mirror<Role>,
    bindings: Mirror<Binding>,
    cluster_bindings: Mirror<Binding>,
}

impl Authorizer {
    pub(crate) fn new(client: Client) -> Self {
        Self {
            client,
            roles: Mirror::new(),
            cluster_roles: Mirror::new(),
            bindings: Mirror::new(),
            cluster_bindings: Mirror::new(),
        }
    }

    pub(crate) async fn watch(&self) {
        let client = || self.client.clone();
        tokio::join!(
            self.roles.follow(Api::<stored::Role>::all(client()), reduced),
            self.cluster_roles.follow(Api::<stored::ClusterRole>::all(client()), reduced),
            self.bindings.follow(Api::<stored::RoleBinding>::all(client()), reduced),
            self.cluster_bindings.follow(Api::<stored::ClusterRoleBinding>::all(client()), reduced),
        );
    }

    /// `None` until all four kinds are listed.
    pub(crate) fn grants(&self) -> Option<Grants> {
        Some(Grants {
            roles: self.roles.read()?,
            cluster_roles: self.cluster_roles.read()?,
            bindings: self.bindings.read()?,
            cluster_bindings: self.cluster_bindings.read()?,
        })
    }

    pub(crate) async fn review(&self, spec: &SubjectAccessReviewSpec) -> SubjectAccessReviewStatus {
        let Some(grants) = self.grants() else {
            return denied(format!("{WARDEN_PROBE} is starting"));
        };
        let target = spec.resource_attributes.as_ref();
        let asker = Asker {
            user: text(&spec.user),
            groups: spec.groups.as_deref().unwrap_or_default(),
            namespace: target.map_or("", |target| text(&target.namespace)),
        };
        let checked = match (target, &spec.non_resource_attributes) {
            (Some(question), _) if text(&question.group) == WARDEN_GROUP => {
                let allowed = self.answer(&grants, asker, question).await;
                let (denied, reason) = (Some(!allowed), Some(WARDEN_PROBE.into()));
                return SubjectAccessReviewStatus {
                    allowed,
                    denied,
                    reason,
                    evaluation_error: None,
                };
            }
            (Some(target), _) if text(&target.group) == access::GROUP && has_padded_name(asker) => {
                Err("your user name or one of your groups begins or ends with white space, which the tunnel cannot carry".into())
            }
            (Some(target), _) if asker.user == HUB_USER && changes_grants_policy(target) => {
                Err(format!("the hub may not change {GRANTS}, which limits it"))
            }
            (Some(target), _) => {
                let resource = match text(&target.subresource) {
                    "" => text(&target.resource).into(),
                    subresource => format!("{}/{subresource}", text(&target.resource)),
                };
                let (verb, group) = (text(&target.verb), text(&target.group));
                let name = target.name.as_deref();
                grants.check(asker, Action::OnResource { verb, group, resource: &resource, name })
            }
            (None, Some(target)) => {
                let (verb, path) = (text(&target.verb), text(&target.path));
                grants.check(asker, Action::OnPath { verb, path })
            }
            (None, None) => Err(String::new()),
        };
        checked.map_or_else(denied, |()| SubjectAccessReviewStatus::default())
    }

    /// The questions of the warden's admission policies: whether the asker holds a role or some rules,
    /// and whether the hub lacks objects of a kind.
    async fn answer(
        &self,
        grants: &Grants,
        asker: Asker<'_>,
        question: &ResourceAttributes,
    ) -> bool {
        let (client, name) = (self.client.clone(), text(&question.name));
        // A role is often made just before its binding, so the watch may not have it yet.
        let role = match (text(&question.verb), text(&question.resource)) {
            ("hold", "rules") => {
                let rules = serde_json::from_str::<Vec<_>>(name);
                return rules.is_ok_and(|rules| grants.holds_rules(asker, &rules));
            }
            ("hold", "roles") => {
                let api = Api::<stored::Role>::namespaced(client, asker.namespace);
                call(api.get(name)).await.map(Role::from)
            }
            ("hold", "clusterroles") => {
                call(Api::<stored::ClusterRole>::all(client).get(name)).await.map(Role::from)
            }
            ("lack", "objects") if asker.user == ADMISSION_USER => {
                return lacks_objects(client, name, text(&question.subresource)).await;
            }
            _ => return false,
        };
        role.is_ok_and(|role| grants.holds_role(asker, &role))
    }
}

/// The API server passes names on in headers, which lose that white space. The name would then be another's.
fn has_padded_name(asker: Asker<'_>) -> bool {
    let mut names = asker.groups.iter().map(String::as_str).chain([asker.user]);
    names.any(|name| name.trim() != name)
}

/// No admission policy can guard this, since Kubernetes applies none to admission policies.
fn changes_grants_policy(target: &ResourceAttributes) -> bool {
    text(&target.group) == "admissionregistration.k8s.io"
        && text(&target.name) == GRANTS
        && !["get", "list", "watch"].contains(&text(&target.verb))
}

async fn lacks_objects(client: Client, crd: &str, version: &str) -> bool {
    let Some((plural, group)) = crd.split_once('.') else { return false };
    let kind =
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, ""), plural);
    let api = Api::<DynamicObject>::all_with(client, &kind);
    let listed = found(call(api.list_metadata(&ListParams::default().limit(1))).await);
    listed.is_ok_and(|listed| listed.is_none_or(|listed| listed.items.is_empty()))
}

fn reduced<T>(object: impl Into<T>) -> Option<T> {
    Some(object.into())
}

fn text(field: &Option<String>) -> &str {
    field.as_deref().unwrap_or_default()
}

fn denied(reason: String) -> SubjectAccessReviewStatus {
    SubjectAccessReviewStatus { denied: Some(true), reason: Some(reason), ..Default::default() }
}
