//! Running kubectl and towline against the hub.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, ensure};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::rig::Rig;

pub(crate) async fn kubectl(rig: &Rig, line: &str, input: &str) -> anyhow::Result<String> {
    run(rig, rig.sandbox.kubectl(), line, input).await
}

pub(crate) async fn towline(rig: &Rig, line: &str) -> anyhow::Result<String> {
    run(rig, &rig.towline, line, "").await
}

/// Returns the standard output of a command that has succeeded.
async fn run(rig: &Rig, program: &Path, line: &str, input: &str) -> anyhow::Result<String> {
    let mut child = Command::new(program)
        .args(line.split(' '))
        .env("KUBECONFIG", rig.sandbox.kubeconfig("hub"))
        .env("KUBECACHEDIR", rig.sandbox.dir().join("data/kubectl"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .with_context(|| format!("running {}", program.display()))?;
    child.stdin.take().context("it has no input")?.write_all(input.as_bytes()).await?;
    let output = child.wait_with_output().await?;
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    ensure!(output.status.success(), "`{line}` failed: {stdout}{stderr}");
    Ok(stdout)
}
