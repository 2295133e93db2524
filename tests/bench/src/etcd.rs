//! Direct access to a sandbox's etcd, through its JSON gateway.

use std::convert::Infallible;

use anyhow::{Context, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::objects::{items, text};
use crate::rig::{Rig, http, send};

#[derive(Clone)]
pub(crate) struct Etcd {
    address: String,
}

pub(crate) struct Write {
    pub(crate) key: String,
    pub(crate) revision: u64,
    /// `None` for a deletion.
    pub(crate) value: Option<Vec<u8>>,
}

/// The gateway writes 64-bit numbers as strings.
fn number(value: &Value) -> anyhow::Result<u64> {
    value.as_str().and_then(|text| text.parse().ok()).context("etcd gave no number")
}

impl Etcd {
    /// `process` is `hub-etcd` or `members-etcd`.
    pub(crate) fn of(rig: &Rig, process: &str) -> anyhow::Result<Self> {
        Ok(Self { address: rig.sandbox.etcd(process).context("no such etcd")?.into() })
    }

    async fn post(&self, path: &str, body: Value) -> anyhow::Result<Value> {
        let answer = http(&self.address, &format!("POST /v3/{path}"), &body.to_string()).await?;
        let answer: Value = serde_json::from_str(&answer)?;
        ensure!(answer["header"].is_object(), "etcd answered {answer}");
        Ok(answer)
    }

    /// The revision of the latest write.
    pub(crate) async fn revision(&self) -> anyhow::Result<u64> {
        number(&self.post("kv/range", json!({"key": "AA=="})).await?["header"]["revision"])
    }

    pub(crate) async fn put(&self, key: &str, value: &str) -> anyhow::Result<()> {
        let body = json!({"key": STANDARD.encode(key), "value": STANDARD.encode(value)});
        self.post("kv/put", body).await.map(drop)
    }

    /// Deletes every key that begins with `folder/`.
    pub(crate) async fn clear(&self, folder: &str) -> anyhow::Result<()> {
        let [from, until] = ['/', '0'].map(|last| STANDARD.encode(format!("{folder}{last}")));
        self.post("kv/deleterange", json!({"key": from, "range_end": until})).await.map(drop)
    }

    /// Passes on every write from this revision on, in order. It fails rather than skip one.
    pub(crate) async fn follow(
        &self,
        from: u64,
        mut see: impl FnMut(Write) -> anyhow::Result<()>,
    ) -> anyhow::Result<Infallible> {
        let watch =
            json!({"create_request": {"key": "AA==", "range_end": "AA==", "start_revision": from}});
        let connection = send(&self.address, "POST /v3/watch", &watch.to_string()).await?;
        let mut lines = BufReader::new(connection).lines();
        while lines.next_line().await?.is_some_and(|header| !header.is_empty()) {}
        while let Some(line) = lines.next_line().await? {
            let result = serde_json::from_str::<Value>(&line)?["result"].take();
            ensure!(result.is_object() && result["canceled"] != true, "etcd answered {line}");
            for event in items(&result["events"]) {
                let field = |name| STANDARD.decode(text(&event["kv"][name]));
                see(Write {
                    key: String::from_utf8(field("key")?)?,
                    revision: number(&event["kv"]["mod_revision"])?,
                    value: if event["type"] == "DELETE" { None } else { Some(field("value")?) },
                })?;
            }
        }
        bail!("etcd has ended the watch")
    }

    /// The size of what it holds, without history and free pages.
    pub(crate) async fn live_mebibytes(&self) -> anyhow::Result<f64> {
        self.compact(self.revision().await?).await?;
        let status = self.post("maintenance/status", json!({})).await?;
        Ok(number(&status["dbSizeInUse"])? as f64 / f64::from(1 << 20))
    }

    /// Drops the history, so that no watch or paged list can go on from before this revision.
    pub(crate) async fn compact(&self, revision: u64) -> anyhow::Result<()> {
        match self.post("kv/compaction", json!({"revision": revision, "physical": true})).await {
            Err(error) if !error.to_string().contains("has been compacted") => Err(error),
            _ => Ok(()),
        }
    }
}
