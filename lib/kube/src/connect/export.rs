//! A kubeconfig with one context's credential, for an API that its server serves under a path.

use std::path::Path;

use anyhow::Context as _;
use kube::config::{AuthInfo, Cluster, Kubeconfig};
use serde_json::{Value, json};

use super::kubeconfig::Files;
use super::target::{Target, config_of_pod, context_named, user_named};
use crate::proxy::ProxyVariables;

const ACCOUNT_FOLDER: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// A context's entries. Every file that they name has an absolute path.
pub struct Exported {
    context: String,
    namespace: Option<String>,
    cluster: Cluster,
    user_name: String,
    user: AuthInfo,
}

impl Exported {
    /// Finds the context as `connect` does.
    pub fn read(given: Option<&Path>, context: Option<&str>) -> anyhow::Result<Self> {
        match Files::find(given).read()? {
            Some(kubeconfig) => Self::of(&kubeconfig, context),
            None => config_of_pod(context).map(Self::of_pod),
        }
    }

    fn of(kubeconfig: &Kubeconfig, context: Option<&str>) -> anyhow::Result<Self> {
        let target = Target::of(kubeconfig, context, &ProxyVariables::read())?;
        let (name, context, cluster) = context_named(kubeconfig, context)?;
        let mut cluster = cluster.clone();
        // This has the scheme, which a kubeconfig may leave out.
        cluster.server = Some(target.route.config.cluster_url.to_string());
        let mut user = user_named(kubeconfig, &target.user).unwrap_or_default();

        let command = user.exec.as_mut().and_then(|exec| exec.command.as_mut());
        let provider = user.auth_provider.as_mut();
        let paths = [
            cluster.certificate_authority.as_mut(),
            user.client_certificate.as_mut(),
            user.client_key.as_mut(),
            user.token_file.as_mut(),
            // A bare name is looked up in PATH.
            command.filter(|command| command.contains('/')),
            provider.and_then(|provider| provider.config.get_mut("idp-certificate-authority")),
        ];
        for path in paths.into_iter().flatten().filter(|path| !path.is_empty()) {
            let absolute = std::path::absolute(&path).with_context(|| format!("finding {path}"))?;
            *path = absolute.to_str().with_context(|| format!("{absolute:?} is not UTF-8"))?.into();
        }
        let namespace = context.namespace.clone();
        Ok(Self { context: name.into(), namespace, cluster, user_name: target.user, user })
    }

    fn of_pod(config: kube::Config) -> Self {
        let cluster = Cluster {
            server: Some(config.cluster_url.to_string()),
            certificate_authority: Some(format!("{ACCOUNT_FOLDER}/ca.crt")),
            ..Cluster::default()
        };
        Self {
            context: "hub".into(),
            namespace: Some(config.default_namespace),
            cluster,
            user_name: "service-account".into(),
            user: config.auth_info,
        }
    }

    /// Whether it holds a refresh token, which some providers accept only once.
    pub fn has_refresh_token(&self) -> bool {
        let provider = self.user.auth_provider.as_ref();
        provider.is_some_and(|provider| provider.config.contains_key("refresh-token"))
    }

    /// The user keeps its name. So if both kubeconfigs are in `KUBECONFIG`, they share the first's credential.
    pub fn under(mut self, path: &str, name: &str, namespace: Option<&str>) -> Value {
        let server = self.cluster.server.take().unwrap_or_default();
        self.cluster.server = Some(format!("{}{path}", server.trim_end_matches('/')));
        let name = format!("{name}-via-{}", self.context);
        let mut context = json!({"cluster": name, "user": self.user_name});
        if let Some(namespace) = namespace.or(self.namespace.as_deref()) {
            context["namespace"] = namespace.into();
        }
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": context}],
            "clusters": [{"name": name, "cluster": self.cluster}],
            "users": [{"name": self.user_name, "user": self.user}],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Exports the context `work`, which has this cluster and user, and is not the current one.
    fn export(cluster: Value, user: Value, namespace: Option<&str>) -> Value {
        let kubeconfig = serde_json::from_value(json!({
            "current-context": "other",
            "contexts": [
                {"name": "other", "context": {"cluster": "hub", "user": "root"}},
                {"name": "work", "context": {"cluster": "hub", "user": "ada", "namespace": "shop"}},
            ],
            "clusters": [{"name": "hub", "cluster": cluster}],
            "users": [{"name": "root", "user": {"token": "root's"}}, {"name": "ada", "user": user}],
        }));
        Exported::of(&kubeconfig.unwrap(), Some("work")).unwrap().under("/proxy", "edge", namespace)
    }

    #[test]
    fn the_way_to_the_server_is_kept_and_only_one_credential() {
        let mut cluster = json!({
            "server": "127.0.0.1:6443/k8s/",
            "insecure-skip-tls-verify": true,
            "proxy-url": "socks5://127.0.0.1:1080",
            "tls-server-name": "hub",
        });
        let exported = export(cluster.clone(), json!({"token": "ada's", "as": "bob"}), None);
        cluster["server"] = "https://127.0.0.1:6443/k8s/proxy".into();
        assert_eq!(exported["clusters"], json!([{"name": "edge-via-work", "cluster": cluster}]));
        let user = json!({"token": "ada's", "as": "bob"});
        assert_eq!(exported["users"], json!([{"name": "ada", "user": user}]));
        assert_eq!(exported["contexts"][0]["context"]["namespace"], "shop");
        assert_eq!(
            export(cluster, user, Some("till"))["contexts"][0]["context"]["namespace"],
            "till"
        );
    }

    #[test]
    fn every_file_gets_an_absolute_path() {
        let user = |folder: &str| {
            let provider = json!({"idp-certificate-authority": format!("{folder}idp.crt")});
            json!({
                "tokenFile": format!("{folder}token"),
                "client-certificate": format!("{folder}keys/ada.crt"),
                "client-key": "/keys/ada.key",
                "exec": {"command": format!("{folder}bin/login"), "provideClusterInfo": false},
                "auth-provider": {"name": "oidc", "config": provider},
            })
        };
        let exported = |user| {
            export(json!({"server": "https://127.0.0.1"}), user, None)["users"][0]["user"].take()
        };
        let here = format!("{}/", std::env::current_dir().unwrap().display());
        assert_eq!(exported(user("")), user(&here));
        assert_eq!(exported(json!({"exec": {"command": "aws"}}))["exec"]["command"], "aws");
    }
}
