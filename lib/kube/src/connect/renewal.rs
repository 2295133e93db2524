//! Replaces the client when its credentials are about to expire, or have been refused.
//!
//! A certificate belongs to a connection, so a new one needs a new client. kube itself renews a
//! plugin's token that has an expiry, and reads a token's file again.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::anyhow;
use http::{Request, Response, StatusCode};
use jiff::{SignedDuration, Timestamp};
use kube::Client;
use kube::client::{AuthError, Body};
use kube::core::Status;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::oidc::Oidc;
use super::transport::{Route, without_secrets};
use crate::retry::Retry;

/// Credentials are renewed this long before they expire.
const LEAD: SignedDuration = SignedDuration::from_secs(10);
/// A plugin may be waiting for a person to log in.
const RENEWAL_DEADLINE: Duration = Duration::from_secs(300);
/// Renewals that follow each other more closely than this are slowed down.
const CALM: Duration = Duration::from_secs(60);

pub(super) struct Renewing {
    current: Mutex<Arc<Login>>,
    /// Whoever holds it is renewing.
    source: Arc<tokio::sync::Mutex<Source>>,
}

/// A client with one set of credentials.
struct Login {
    client: Client,
    is_refused: AtomicBool,
    /// No renewal is tried before this.
    rests_until: Instant,
    /// Why the last renewal failed.
    failure: Option<String>,
}

impl Login {
    fn new(client: Client, rests_until: Instant, failure: Option<String>) -> Arc<Self> {
        Arc::new(Self { client, is_refused: false.into(), rests_until, failure })
    }

    fn expires_within(&self, time: SignedDuration) -> bool {
        let expiry = self.client.valid_until();
        expiry.is_some_and(|expiry| expiry.duration_since(Timestamp::now()) <= time)
    }

    fn is_due(&self) -> bool {
        (self.is_refused.load(Ordering::Relaxed) || self.expires_within(LEAD))
            && Instant::now() >= self.rests_until
    }
}

struct Source {
    route: Route,
    oidc: Option<Oidc>,
    retry: Retry,
}

impl Source {
    async fn client(&self) -> anyhow::Result<Client> {
        let mut route = self.route.clone();
        let Some(oidc) = &self.oidc else { return route.client().await };
        route.config.auth_info.token = Some(oidc.token().into());
        Ok(route.client().await?.with_valid_until(Some(oidc.expiry())))
    }

    async fn new_client(&mut self) -> anyhow::Result<Client> {
        if let Some(oidc) = &mut self.oidc {
            oidc.refresh(Timestamp::now().checked_add(LEAD)?).await?;
        }
        self.client().await
    }

    /// If that fails, the old credentials serve for as long as they last.
    async fn renew(&mut self, old: &Login) -> Arc<Login> {
        if old.rests_until.elapsed() > CALM {
            self.retry.reset();
        }
        let late = |_| Err(anyhow!("it took more than {RENEWAL_DEADLINE:?}"));
        let renewed = timeout(RENEWAL_DEADLINE, self.new_client()).await.unwrap_or_else(late);
        let rests_until = Instant::now() + self.retry.next_delay();
        match renewed {
            Ok(client) => Login::new(client, rests_until, None),
            Err(error) => Login::new(old.client.clone(), rests_until, Some(format!("{error:#}"))),
        }
    }
}

impl Renewing {
    pub(super) async fn start(route: Route, oidc: Option<Oidc>) -> anyhow::Result<Arc<Self>> {
        let retry = Retry::new(Duration::from_millis(250), Duration::from_secs(10));
        let source = Source { route, oidc, retry };
        let current = Mutex::new(Login::new(source.client().await?, Instant::now(), None));
        Ok(Arc::new(Self { current, source: Arc::new(source.into()) }))
    }

    pub(super) async fn send(
        self: Arc<Self>,
        request: Request<Body>,
    ) -> kube::Result<Response<Body>> {
        let login = self.login().await;
        if let Some(why) = &login.failure
            && login.expires_within(SignedDuration::ZERO)
        {
            return Err(unauthorized(why));
        }
        let response = login.client.send(request).await.map_err(|error| match &error {
            kube::Error::Service(cause) if let Some(cause) = cause.downcast_ref::<AuthError>() => {
                unauthorized(&without_secrets(cause))
            }
            _ => error,
        })?;
        if response.status() == StatusCode::UNAUTHORIZED {
            login.is_refused.store(true, Ordering::Relaxed);
            if let Some(why) = &login.failure {
                return Err(unauthorized(why));
            }
        }
        Ok(response)
    }

    fn current(&self) -> Arc<Login> {
        self.current.lock().clone()
    }

    async fn login(self: &Arc<Self>) -> Arc<Login> {
        if self.current().is_due() {
            let mut source = self.source.clone().lock_owned().await;
            let (this, old) = (self.clone(), self.current());
            if old.is_due() {
                // In a task, so that a caller who gives up does not lose what was granted.
                let renewal = tokio::spawn(async move {
                    let new = source.renew(&old).await;
                    *this.current.lock() = new;
                });
                drop(renewal.await);
            }
        }
        self.current()
    }
}

/// The API server is not to blame, so this must not pass for its silence.
fn unauthorized(why: &str) -> kube::Error {
    let message = format!("the credentials cannot be renewed: {why}");
    kube::Error::Api(Status::failure(&message, "Unauthorized").with_code(401).boxed())
}
