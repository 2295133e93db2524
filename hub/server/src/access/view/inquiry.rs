//! Asks the API server what one request's audience needs to know. Nothing is kept, so a revoked right counts at once.

use std::collections::BTreeMap;

use http::HeaderMap;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{GroupVersionKind, ListParams};
use kube::{Api, Client, ResourceExt};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use towline_api::keys::HUB_ONLY;
use towline_api::object::split_api_version;
use towline_api::view::WITHHELD;
use towline_kube::api::{ApiError, Served, call, discover, found};
use towline_plan::select::reserved::is_wildcard_kind;

use super::audience::{Access, Audience};
use super::cut::Item;
use super::query::Kind;
use crate::field_manager::post_params;

const UID: &str = "x-remote-uid";
const EXTRA: &str = "x-remote-extra-";

/// A review that says who the user is, and has yet to say what they want.
pub(in crate::access) struct User(SubjectAccessReview);

impl User {
    /// An authorizer may narrow a user's rights by the extra fields, such as a token's scopes.
    pub(in crate::access) fn new(name: String, groups: Vec<String>, headers: &HeaderMap) -> Self {
        let text =
            |value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let mut extra = BTreeMap::<String, Vec<_>>::new();
        for (header, value) in headers {
            if let Some(key) = header.as_str().strip_prefix(EXTRA) {
                let key = percent_decode_str(key).decode_utf8_lossy();
                extra.entry(key.into()).or_default().push(text(value));
            }
        }
        let mut review = SubjectAccessReview::default();
        review.spec.user = Some(name);
        review.spec.groups = Some(groups);
        review.spec.uid = headers.get(UID).map(text);
        review.spec.extra = Some(extra);
        Self(review)
    }
}

pub(super) struct Inquiry {
    pub(super) client: Client,
    user: User,
    pub(super) audience: Audience,
}

impl Inquiry {
    pub(super) fn new(client: Client, namespace: String, user: User) -> Self {
        Self { client, user, audience: Audience { namespace, ..Audience::default() } }
    }

    /// Learns of the kinds that the item names, and then cuts it.
    pub(super) async fn cut(&mut self, item: Item) -> Result<Option<Value>, ApiError> {
        for kind in item.kinds(&self.audience.namespace) {
            if !self.audience.kinds.contains_key(&kind) {
                let access = self.access_to(&kind).await?;
                self.audience.kinds.insert(kind, access);
            }
        }
        Ok(item.cut(&self.audience))
    }

    pub(super) async fn learn_labels(&mut self) -> Result<(), ApiError> {
        let api = Api::<Namespace>::all(self.client.clone());
        let namespace = found(call(api.get_metadata(&self.audience.namespace)).await)?;
        self.audience.labels = namespace.map(|own| own.labels().clone()).unwrap_or_default();
        Ok(())
    }

    async fn served(&self, Kind { api_version, kind }: &Kind) -> Result<Option<Served>, ApiError> {
        let (group, version) = split_api_version(api_version);
        match discover(&self.client, &GroupVersionKind::gvk(group, version, kind)).await {
            // An aggregated API that is down has no templates, and must not fail every view.
            Err(error) if error.code() == Some(503) && group.contains('.') => Ok(None),
            answer => answer,
        }
    }

    async fn access_to(&self, kind: &Kind) -> Result<Access, ApiError> {
        let Some(served) = self.served(kind).await? else { return Ok(Access::NotServed) };
        if !served.namespaced {
            return Ok(Access::ClusterScoped);
        }
        let mut review = self.user.0.clone();
        review.spec.resource_attributes = Some(ResourceAttributes {
            verb: Some("list".into()),
            namespace: Some(self.audience.namespace.clone()),
            group: Some(served.resource.group),
            resource: Some(served.resource.plural.clone()),
            ..ResourceAttributes::default()
        });
        let answer = call(Api::all(self.client.clone()).create(&post_params(), &review)).await?;
        Ok(if answer.status.is_some_and(|status| status.allowed) {
            Access::Readable
        } else {
            Access::Forbidden(served.resource.plural)
        })
    }

    /// An item with no content, unless the namespace is sure to have no template of this kind.
    pub(super) async fn any_template(&mut self, kind: &Kind) -> Result<Option<Value>, ApiError> {
        let withheld = json!({"metadata": {"annotations": {WITHHELD: kind.kind}}});
        let is_template = is_wildcard_kind(split_api_version(&kind.api_version).0, &kind.kind);
        let Some(served) =
            self.served(kind).await?.filter(|served| served.namespaced && is_template)
        else {
            return Ok(Some(withheld));
        };
        let first = ListParams::default().labels(&format!("{HUB_ONLY}!=true")).limit(1);
        let listed =
            call(served.api(&self.client, &self.audience.namespace).list_metadata(&first)).await;
        let is_empty = listed.is_ok_and(|list| {
            list.items.is_empty() && list.metadata.continue_.is_none_or(|token| token.is_empty())
        });
        Ok((!is_empty).then_some(withheld))
    }
}
