//! Direct access to a sandbox's etcd, through its JSON gateway.

use anyhow::{Context, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::rig::{Rig, http};

#[derive(Clone)]
pub(crate) struct Etcd {
    address: String,
}

/// The gateway writes 64-bit numbers as strings.
fn number(value: &Value) -> anyhow::Result<u64> {
    value.as_str().and_then(|text| text.parse().ok()).context("etcd gave no revision")
}

impl Etcd {
    /// `process` is `hub-etcd` or `members-etcd`.
    pub(crate) fn of(rig: &Rig, process: &str) -> anyhow::Result<Self> {
        Ok(Self { address: rig.sandbox.etcd(process).context("no such etcd")?.into() })
    }

    async fn post(&self, path: &str, body: Value) -> anyhow::Result<Value> {
        let answer = http(&self.address, &format!("POST /v3/kv/{path}"), &body.to_string()).await?;
        let answer: Value = serde_json::from_str(&answer)?;
        ensure!(answer["header"].is_object(), "etcd answered {answer}");
        Ok(answer)
    }

    /// The revision of the latest write.
    pub(crate) async fn revision(&self) -> anyhow::Result<u64> {
        number(&self.post("range", json!({"key": "AA=="})).await?["header"]["revision"])
    }

    pub(crate) async fn put(&self, key: &str, value: &str) -> anyhow::Result<()> {
        let body = json!({"key": STANDARD.encode(key), "value": STANDARD.encode(value)});
        self.post("put", body).await.map(drop)
    }

    /// Deletes every key that begins with `folder/`.
    pub(crate) async fn clear(&self, folder: &str) -> anyhow::Result<()> {
        let [from, until] = ['/', '0'].map(|last| STANDARD.encode(format!("{folder}{last}")));
        self.post("deleterange", json!({"key": from, "range_end": until})).await.map(drop)
    }

    /// Drops the history, so that no watch or paged list can go on from before this revision.
    pub(crate) async fn compact(&self, revision: u64) -> anyhow::Result<()> {
        match self.post("compaction", json!({"revision": revision, "physical": true})).await {
            Err(error) if !error.to_string().contains("has been compacted") => Err(error),
            _ => Ok(()),
        }
    }
}
