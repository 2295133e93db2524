//! The settings of the hub's API server. They are the chart's.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use super::shape::Shape;

const CHARTS_SETTINGS: &str = include_str!("../../../charts/towline-hub/files/apiserver.yaml");

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Settings {
    flags: Vec<String>,
    pub(super) env: BTreeMap<String, String>,
    disabled_plugins: Vec<String>,
    webhook_plugins: Vec<String>,
    pub(super) controllers: Vec<String>,
    authorization: Value,
    fixed_rights: Vec<Value>,
    authentication: Value,
    audit: Value,
}

impl Settings {
    pub(super) fn read() -> anyhow::Result<Self> {
        Ok(serde_saphyr::from_str(CHARTS_SETTINGS)?)
    }

    /// Also writes the files that they name. The API server finds the warden at this address.
    pub(super) fn flags(
        mut self,
        pki: &Path,
        warden: &str,
        shape: &Shape,
    ) -> anyhow::Result<Vec<String>> {
        let kubeconfig = pki.join("ask-warden.kubeconfig");
        let server = json!({"server": format!("https://{warden}"), "certificate-authority": pki.join("ca.crt")});
        let user = json!({"client-certificate": pki.join("apiserver.crt"), "client-key": pki.join("apiserver.key")});
        std::fs::write(
            &kubeconfig,
            super::credentials::kubeconfig_text("warden", server, "apiserver", user)?,
        )?;

        self.authorization["authorizers"][0]["webhook"]["connectionInfo"]["kubeConfigFile"] =
            json!(kubeconfig);
        let mut files = vec![
            ("authorization-config", "hub-authorization.json", self.authorization.to_string()),
            ("authorization-policy-file", "hub-fixed-rights.jsonl", abac_lines(&self.fixed_rights)),
        ];
        if let Some(oidc) = &shape.oidc {
            self.authentication["jwt"][0]["issuer"] = json!({"url": oidc.issuer_url, "audiences": [oidc.client_id], "certificateAuthority": oidc.ca});
            files.push((
                "authentication-config",
                "hub-authentication.json",
                self.authentication.to_string(),
            ));
        }
        if shape.audit {
            files.push(("audit-policy-file", "hub-audit.json", self.audit.to_string()));
            self.flags.push("--audit-log-path=-".into());
        }
        for (flag, name, content) in files {
            std::fs::write(pki.join(name), content)?;
            self.flags.push(format!("--{flag}={}", pki.join(name).display()));
        }

        if !shape.hub_webhooks {
            self.disabled_plugins.extend(self.webhook_plugins);
        }
        self.flags.push(format!("--disable-admission-plugins={}", self.disabled_plugins.join(",")));
        Ok(self.flags)
    }
}

fn abac_lines(specs: &[Value]) -> String {
    let api_version = "abac.authorization.kubernetes.io/v1beta1";
    let policy = |spec| json!({"apiVersion": api_version, "kind": "Policy", "spec": spec});
    Vec::from_iter(specs.iter().map(|spec| policy(spec).to_string())).join("\n")
}
