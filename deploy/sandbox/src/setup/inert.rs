//! The settings that keep templates inert on the hub's API server. They are the chart's.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

const CHARTS_SETTINGS: &str = include_str!("../../../charts/towline-hub/files/apiserver.yaml");

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Settings {
    flags: Vec<String>,
    disabled_plugins: Vec<String>,
    webhook_plugins: Vec<String>,
    pub(super) controllers: Vec<String>,
    authorization: Value,
}

impl Settings {
    pub(super) fn read() -> anyhow::Result<Self> {
        Ok(serde_saphyr::from_str(CHARTS_SETTINGS)?)
    }

    /// Also writes the files with which the API server finds the warden at this address.
    pub(super) fn flags(
        mut self,
        pki: &Path,
        warden: &str,
        webhooks: bool,
    ) -> anyhow::Result<Vec<String>> {
        let kubeconfig = pki.join("ask-warden.kubeconfig");
        let server = json!({"server": format!("https://{warden}"), "certificate-authority": pki.join("ca.crt")});
        let user = json!({"client-certificate": pki.join("apiserver.crt"), "client-key": pki.join("apiserver.key")});
        std::fs::write(
            &kubeconfig,
            super::credentials::kubeconfig_text("warden", server, "apiserver", user)?,
        )?;

        let authorization = pki.join("hub-authorization.json");
        self.authorization["authorizers"][0]["webhook"]["connectionInfo"]["kubeConfigFile"] =
            json!(kubeconfig);
        std::fs::write(&authorization, self.authorization.to_string())?;
        if !webhooks {
            self.disabled_plugins.extend(self.webhook_plugins);
        }
        self.flags.push(format!("--authorization-config={}", authorization.display()));
        self.flags.push(format!("--disable-admission-plugins={}", self.disabled_plugins.join(",")));
        Ok(self.flags)
    }
}
