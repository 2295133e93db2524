//! A sandbox's folder, and the record in it from which any process can be started again.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::layout::Node;
use crate::process::Process;

const FILE: &str = "sandbox.json";
pub(crate) const FORMAT: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    #[serde(skip)]
    pub(crate) dir: PathBuf,
    pub(crate) format: u32,
    pub(crate) kubectl: PathBuf,
    pub(crate) gateway: String,
    pub(crate) processes: Vec<Process>,
    /// The real ones.
    #[serde(default)]
    pub(crate) nodes: Vec<Node>,
}

impl Record {
    pub(crate) fn load(dir: &Path) -> anyhow::Result<Self> {
        let not_one =
            || format!("{} is not a sandbox; `towline sandbox up --dir` makes one", dir.display());
        let dir = dir.canonicalize().with_context(not_one)?;
        let json = fs::read(dir.join(FILE)).with_context(not_one)?;
        let record: Self = serde_json::from_slice(&json).with_context(not_one)?;
        let is_known = record.format == FORMAT;
        ensure!(is_known, "{} was made by another version of Towline", dir.display());
        Ok(Self { dir, ..record })
    }

    /// Replaces the file by a rename, so that the guard never reads half a record.
    pub(crate) fn save(&self) -> anyhow::Result<()> {
        let file = tempfile::NamedTempFile::new_in(&self.dir)?;
        serde_json::to_writer_pretty(&file, self)?;
        file.persist(self.dir.join(FILE)).map(drop).with_context(|| format!("writing {FILE}"))
    }

    pub(crate) fn process(&self, name: &str) -> anyhow::Result<&Process> {
        self.processes.iter().find(|process| process.name == name).with_context(|| {
            let names = Vec::from_iter(self.processes.iter().map(|process| process.name.as_str()));
            format!("the sandbox has no process {name:?}; it has {}", names.join(", "))
        })
    }

    /// Tries every process, and then returns the first failure.
    pub(crate) fn kill_all(&self) -> anyhow::Result<()> {
        let outcomes = self.processes.iter().rev().map(|process| process.kill(&self.dir));
        Vec::from_iter(outcomes).into_iter().collect()
    }
}

/// Takes an empty folder, or clears one whose sandbox is down. Nothing else is ever cleared.
pub(crate) fn prepare_folder(dir: &Path) -> anyhow::Result<PathBuf> {
    fs::create_dir_all(dir).with_context(|| format!("creating {}", dir.display()))?;
    let dir = dir.canonicalize()?;
    let path = dir.display();
    let is_reused = dir.join(FILE).exists();
    let earlier = if is_reused { Record::load(&dir)?.processes } else { Vec::new() };
    if let Some(Process { name, .. }) = earlier.iter().find(|process| process.is_running(&dir)) {
        bail!("{name} is still running in {path}; use `towline sandbox down` first");
    }
    for cluster in earlier.iter().filter_map(|process| process.name.strip_suffix("-apiserver")) {
        let _ = fs::remove_file(dir.join(format!("{cluster}.kubeconfig")));
    }
    let folders = ["data", "pki", "run", "logs"].map(|name| dir.join(name));
    for folder in folders.iter().filter(|folder| folder.exists()) {
        let path = folder.display();
        ensure!(is_reused, "{path} exists, and is not a sandbox's; give --dir an empty folder");
        fs::remove_dir_all(folder).with_context(|| format!("clearing {path}"))?;
    }
    for folder in folders {
        let created = fs::DirBuilder::new().mode(0o700).create(folder);
        created.with_context(|| format!("writing in {path}"))?;
    }
    Ok(dir)
}
