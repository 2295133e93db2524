//! Join tokens. Each is a Secret that holds the token's terms and the hash of its secret.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, ensure};
use aws_lc_rs::constant_time::verify_slices_are_equal;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, ListParams};
use kube::{Client, ResourceExt};
use towline_kube::api::{ApiError, call, found};
use towline_kube::secret;
use towline_plan::join::{Grant, check_cluster_name, check_label};
use towline_plan::model::whole_seconds;
use towline_proto::Token;

use super::authorities::{Authorities, system_secrets};
use crate::field_manager::post_params;
use crate::random::random;

const SECRET_TYPE: &str = "towline.dev/join-token";
const PREFIX: &str = "join-token-";
const FORMAT: &str = "1";
const FIELD: &str = "grant.json";

/// What a new token allows.
#[derive(Debug, Clone, clap::Args)]
pub struct Terms {
    /// How long the token can be used
    #[arg(long, default_value = "1h", value_parser = crate::options::duration, value_name = "DURATION")]
    ttl: Duration,
    /// How many clusters may join with it
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=5000))]
    uses: u32,
    /// A name that may join (repeatable; default: any name that is free)
    #[arg(long = "cluster", value_name = "NAME", value_parser = cluster_name)]
    clusters: Vec<String>,
    /// A label for each Cluster that joins (repeatable)
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = label)]
    labels: Vec<(String, String)>,
    /// Make each request wait for `towline approve`
    #[arg(long)]
    require_approval: bool,
}

/// A stored token, without its secret's hash.
#[derive(Debug, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub id: String,
    pub expires: Timestamp,
    pub uses: u32,
    pub used: usize,
    pub clusters: Vec<String>,
    pub labels: BTreeMap<String, String>,
    pub require_approval: bool,
    /// The CA that it names has been retired.
    pub void: bool,
}

fn cluster_name(text: &str) -> Result<String, String> {
    check_cluster_name(text).map(|()| text.into())
}

fn label(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    check_label(key, value).map(|()| (key.into(), value.into()))
}

fn secret_name(token: &Token) -> String {
    format!("{PREFIX}{}", token.id)
}

fn from_secret(secret: &Secret) -> Result<Grant, ApiError> {
    secret::text(secret, FORMAT, FIELD)
        .and_then(|json| Ok(serde_json::from_str(json)?))
        .map_err(|error| ApiError::Unreadable(format!("Secret {}: {error}", secret.name_any())))
}

fn summary(id: &str, grant: Grant, authorities: &Authorities) -> Summary {
    let Grant { expires, uses, used_by, clusters, labels, require_approval, authority, .. } = grant;
    Summary {
        id: id.into(),
        expires: expires.0,
        uses,
        used: used_by.len(),
        clusters,
        labels,
        require_approval,
        void: authorities.all().all(|accepted| accepted.fingerprint != authority),
    }
}

fn to_secret(token: &Token, grant: &Grant) -> Secret {
    let json = serde_json::to_vec(grant).unwrap_or_default();
    secret::versioned(&secret_name(token), SECRET_TYPE, FORMAT, &[(FIELD, &json)])
}

/// Stores a new token, and returns the only copy of it.
pub async fn create(client: &Client, terms: Terms) -> anyhow::Result<(String, Summary)> {
    let authorities = Authorities::require(client).await?;
    let authority = authorities.current.fingerprint.clone();
    let token = Token::new(random()?, random()?, authority.clone());
    let grant = Grant {
        secret_hash: token.secret_hash(),
        expires: whole_seconds(Timestamp::now().checked_add(terms.ttl)?),
        uses: terms.uses,
        clusters: terms.clusters,
        labels: terms.labels.into_iter().collect(),
        used_by: Vec::new(),
        require_approval: terms.require_approval,
        authority,
    };
    let secret = to_secret(&token, &grant);
    call(system_secrets(client).create(&post_params(), &secret))
        .await
        .context("storing the token")?;
    Ok((token.reveal(), summary(&token.id, grant, &authorities)))
}

pub async fn list(client: &Client) -> anyhow::Result<Vec<Summary>> {
    let params = ListParams::default().fields(&format!("type={SECRET_TYPE}"));
    let secrets = call(system_secrets(client).list(&params)).await.context("listing the tokens")?;
    let authorities = Authorities::require(client).await?;
    let read = |secret: &Secret| {
        let grant = from_secret(secret)?;
        Ok(summary(secret.name_any().trim_start_matches(PREFIX), grant, &authorities))
    };
    secrets.iter().map(read).collect()
}

/// Takes a token or its ID, and returns the ID. Clusters that joined with it stay.
pub async fn revoke(client: &Client, given: &str) -> anyhow::Result<String> {
    let id = given.parse::<Token>().map_or_else(|_| given.into(), |token| token.id);
    // What was given may be a token with a typo, and so is not repeated.
    ensure!(
        id.len() == 12 && id.bytes().all(|byte| byte.is_ascii_hexdigit()),
        "that is neither a token nor a token's ID; `towline token list` shows the IDs"
    );
    let name = format!("{PREFIX}{id}");
    let deleted = call(system_secrets(client).delete(&name, &DeleteParams::default())).await;
    let deleted = found(deleted).context("deleting the token")?;
    ensure!(
        deleted.is_some(),
        "there is no token {id}; `towline token list` shows those there are"
    );
    Ok(id)
}

/// Where a running hub says that agents reach it.
pub async fn hub_address(client: &Client) -> anyhow::Result<Option<String>> {
    crate::ha::advertised(client).await.context("reading the hub's address")
}

/// A token whose secret was right.
pub(crate) struct VerifiedToken {
    token: Token,
    metadata: kube::api::ObjectMeta,
    pub(crate) grant: Grant,
}

impl VerifiedToken {
    pub(crate) async fn check(client: &Client, token: Token) -> Result<Option<Self>, ApiError> {
        let stored = found(call(system_secrets(client).get(&secret_name(&token))).await)?;
        let Some(secret) = stored else {
            return Ok(None);
        };
        let grant = from_secret(&secret)?;
        let shown = token.secret_hash();
        let right = verify_slices_are_equal(grant.secret_hash.as_bytes(), shown.as_bytes()).is_ok();
        Ok(right.then_some(Self { token, metadata: secret.metadata, grant }))
    }

    /// Counts a use, unless it is a repeat. It fails if the token has changed since it was read.
    pub(crate) async fn spend(&mut self, client: &Client, usage: String) -> Result<(), ApiError> {
        if self.grant.used_by.contains(&usage) {
            return Ok(());
        }
        self.grant.used_by.push(usage);
        let mut secret = to_secret(&self.token, &self.grant);
        secret.metadata = self.metadata.clone();
        let name = secret_name(&self.token);
        call(system_secrets(client).replace(&name, &post_params(), &secret)).await.map(drop)
    }
}
