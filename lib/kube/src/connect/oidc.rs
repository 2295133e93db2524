//! Refreshes the token of a kubeconfig's `oidc` auth-provider.
//!
//! kube's own feature forgets the new refresh token. Where each is good only once, that would log the
//! user out of kubectl too. It also needs a client secret and the system's CAs, and knows no proxy.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Request, StatusCode, Uri};
use http_body_util::{BodyExt, Limited};
use jiff::Timestamp;
use kube::Config;
use serde_json::Value;

use super::kubeconfig::Files;
use super::target::user_named;
use super::transport::{Route, certificates};
use crate::proxy::ProxyVariables;

const ID_TOKEN: &str = "id-token";
const REFRESH_TOKEN: &str = "refresh-token";
const REQUEST_DEADLINE: Duration = Duration::from_secs(15);
const MAX_ANSWER_BYTES: usize = 1024 * 1024;
/// A text of this length is not in a file by chance.
const UNMISTAKABLE: usize = 16;

type Settings = HashMap<String, String>;

pub(super) struct Oidc {
    settings: Settings,
    /// What the kubeconfig said when it was last read. It falls behind if it cannot be written.
    stored: Settings,
    user: String,
    files: Files,
    proxies: ProxyVariables,
}

impl Oidc {
    pub(super) fn new(
        settings: Settings,
        user: String,
        mut files: Files,
        proxies: ProxyVariables,
    ) -> Self {
        // A pipe can be neither read again nor written.
        files.paths.retain(|path| path.is_file());
        Self { stored: settings.clone(), settings, user, files, proxies }
    }

    pub(super) fn token(&self) -> &str {
        self.setting(ID_TOKEN).unwrap_or_default()
    }

    /// A token that is missing or cannot be read has expired.
    pub(super) fn expiry(&self) -> Timestamp {
        expiry(self.token()).unwrap_or(Timestamp::UNIX_EPOCH)
    }

    /// Gets a new token, unless there is one that is good beyond `needed_until`.
    pub(super) async fn refresh(&mut self, needed_until: Timestamp) -> anyhow::Result<()> {
        // kubectl may have refreshed it meanwhile, and used up the refresh token.
        if let Some(stored) = self.read_stored().filter(|stored| *stored != self.stored) {
            self.settings.clone_from(&stored);
            self.stored = stored;
        }
        if self.expiry() > needed_until {
            return Ok(());
        }
        let granted = self.ask_for_tokens().await.context("refreshing the OIDC token")?;
        for (setting, field) in [(ID_TOKEN, "id_token"), (REFRESH_TOKEN, "refresh_token")] {
            if let Some(token) = granted[field].as_str().filter(|token| !token.is_empty()) {
                self.settings.insert(setting.into(), token.into());
            }
        }
        if let Err(error) = self.store() {
            tracing::warn!(%error, "cannot save the new OIDC tokens in the kubeconfig");
        }
        ensure!(granted["id_token"].is_string(), "the OIDC provider granted no id_token");
        Ok(())
    }

    fn setting(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn required(&self, name: &str) -> anyhow::Result<&str> {
        self.setting(name).with_context(|| format!("the kubeconfig has no {name}"))
    }

    fn read_stored(&self) -> Option<Settings> {
        Some(user_named(&self.files.read().ok()??, &self.user)?.auth_provider?.config)
    }

    /// Writes in place, as kubectl does, so that each file keeps its owner and its mode.
    fn store(&mut self) -> anyhow::Result<()> {
        for path in &self.files.paths {
            let before = std::fs::read_to_string(path)?;
            let after = with_tokens(&before, &self.stored, &self.settings);
            if after != before {
                std::fs::write(path, after)?;
            }
        }
        self.stored = self.read_stored().context("it cannot be read again")?;
        let is_saved = self.stored.get(REFRESH_TOKEN) == self.settings.get(REFRESH_TOKEN);
        ensure!(is_saved, "the refresh token is of an unusual form");
        Ok(())
    }

    async fn ask_for_tokens(&self) -> anyhow::Result<Value> {
        let (id, refresh_token) = (self.required("client-id")?, self.required(REFRESH_TOKEN)?);
        let issuer = self.required("idp-issuer-url")?.trim_end_matches('/');
        let discovery = Request::get(format!("{issuer}/.well-known/openid-configuration"));
        let (status, metadata) = self.send(discovery.body(String::new())?).await?;
        let endpoint = metadata["token_endpoint"].as_str();
        let endpoint =
            endpoint.with_context(|| format!("the provider names no token_endpoint ({status})"))?;

        let grant = [("grant_type", "refresh_token"), ("refresh_token", refresh_token)];
        let post =
            || Request::post(endpoint).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        // Some providers want the client in a header, and some in the form. kubectl tries both too.
        let secret = self.setting("client-secret");
        let login = STANDARD.encode(format!("{}:{}", escaped(id), escaped(secret.unwrap_or(""))));
        let in_header = post().header(AUTHORIZATION, format!("Basic {login}")).body(form(grant))?;
        let (mut status, mut answer) = self.send(in_header).await?;
        if status.is_client_error() {
            let client =
                [("client_id", id)].into_iter().chain(secret.map(|s| ("client_secret", s)));
            (status, answer) = self.send(post().body(form(client.chain(grant)))?).await?;
        }
        match answer["error"].as_str() {
            Some("invalid_grant") => bail!("the refresh token is no longer good; log in again"),
            _ if !status.is_success() => bail!("the provider answered {status}"),
            _ => Ok(answer),
        }
    }

    /// An answer that is not JSON is null.
    async fn send(&self, request: Request<String>) -> anyhow::Result<(StatusCode, Value)> {
        let mut origin = request.uri().clone().into_parts();
        origin.path_and_query = Some("/".parse()?);
        let origin = Uri::from_parts(origin)?;
        let proxy = self.proxies.choose_as_kubectl(&origin)?;
        let mut config = Config::new(origin);
        config.root_cert = self.authorities().context("reading the provider's CA")?;
        let client = Route { config, proxy }.client().await?;
        let exchange = async {
            let response = client.send(request.map(|body| body.into_bytes().into())).await;
            let response = response.map_err(|error| {
                anyhow!("the provider did not answer: {}", anyhow!(error).root_cause())
            })?;
            let (head, body) = response.into_parts();
            let body =
                Limited::new(body, MAX_ANSWER_BYTES).collect().await.map_err(|e| anyhow!(e))?;
            Ok((head.status, serde_json::from_slice(&body.to_bytes()).unwrap_or_default()))
        };
        let answer = tokio::time::timeout(REQUEST_DEADLINE, exchange).await;
        answer.ok().context("the provider did not answer in time")?
    }

    fn authorities(&self) -> anyhow::Result<Option<Vec<Vec<u8>>>> {
        let data = self.setting("idp-certificate-authority-data");
        let pem = match (data, self.setting("idp-certificate-authority")) {
            (Some(data), _) => STANDARD.decode(data)?,
            (None, Some(path)) => std::fs::read(path)?,
            (None, None) => return Ok(None),
        };
        certificates(&pem).map(Some)
    }
}

fn escaped(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

fn form<'a>(fields: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
}

fn expiry(token: &str) -> Option<Timestamp> {
    let claims = URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?.trim_end_matches('=')).ok()?;
    let second = serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_f64()?;
    Timestamp::from_second(second as i64).ok()
}

/// Swaps the tokens in a kubeconfig's text, and leaves the rest of it as it was written.
fn with_tokens(text: &str, old: &Settings, new: &Settings) -> String {
    // It must mean the same in YAML and in JSON, with or without quotes.
    let is_plain = |token: &str| {
        token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._~+/=*!$".contains(&byte))
            && !token.starts_with(['*', '!'])
    };
    let mut text = text.to_owned();
    for name in [ID_TOKEN, REFRESH_TOKEN] {
        if let Some((old, new)) = old.get(name).zip(new.get(name))
            && old.len() >= UNMISTAKABLE
            && is_plain(new)
        {
            text = text.replace(old, new);
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn saving_a_token_cannot_damage_the_kubeconfig() {
        let swapped = |old: &str, new: &str| {
            let [old_settings, new] =
                [old, new].map(|it| [(REFRESH_TOKEN.into(), it.into())].into());
            with_tokens(&format!("refresh-token: {old} # mine"), &old_settings, &new)
        };
        let old = "0123456789abcdef";
        assert_eq!(swapped(old, "1//new"), "refresh-token: 1//new # mine");
        assert_eq!(swapped(old, "a\nexec: {}"), format!("refresh-token: {old} # mine"));
        assert_eq!(swapped("e", "new"), "refresh-token: e # mine");
    }
}
