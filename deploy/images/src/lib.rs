//! Packs static programs as an OCI image archive. The same programs always give the same bytes.

mod program;
#[cfg(test)]
mod tests;

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tar::{EntryType, Header};

use crate::program::Needs;

const PROGRAM_FOLDER: &str = "usr/local/bin";
/// A number, so that a kubelet can tell that it is not root.
const USER: &str = "65532:65532";
const MEDIA_TYPE: &str = "application/vnd.oci.image";

/// An image that holds only these programs, on its `PATH`.
#[derive(Debug, Clone)]
pub struct Image {
    /// As a pod would name it, with its tag.
    pub name: String,
    /// Each one's name in the image, and its file. The first is the entry point.
    pub programs: Vec<(String, PathBuf)>,
    /// The arguments, where a container gives none.
    pub args: Vec<String>,
    /// Adds this machine's loader for a program that names one. Some Go programs need it, but no library.
    pub may_add_loader: bool,
}

#[derive(Debug, Clone, Copy)]
pub enum Packing {
    Compressed,
    /// Quicker, for an image that stays on this machine.
    Plain,
}

impl Image {
    pub fn of(name: &str, program: &str, file: &Path) -> Self {
        let programs = vec![(program.into(), file.into())];
        Self { name: name.into(), programs, args: Vec::new(), may_add_loader: false }
    }

    /// Towline's own two images, from the folder that holds its programs.
    pub fn hub_and_agent(programs: &Path) -> [Self; 2] {
        let [hub, agent] = ["towline", "towline-agent"].map(|name| {
            Self::of(&format!("{name}:{}", env!("CARGO_PKG_VERSION")), name, &programs.join(name))
        });
        [Self { args: vec!["hub".into()], ..hub }, agent]
    }

    /// Writes the archive, and returns the image's digest.
    pub fn write(&self, path: &Path, packing: Packing) -> Result<String> {
        let (layer, architecture) = self.layer()?;
        let config = self.config(architecture, &layer);
        let (layer, layer_type) = match packing {
            Packing::Compressed => (gzip(&layer)?, "layer.v1.tar+gzip"),
            Packing::Plain => (layer, "layer.v1.tar"),
        };
        let (config, layer) =
            (Blob::new("config.v1+json", config.to_string().into()), Blob::new(layer_type, layer));
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": format!("{MEDIA_TYPE}.manifest.v1+json"),
            "config": config.descriptor(),
            "layers": [layer.descriptor()],
        });
        let manifest = Blob::new("manifest.v1+json", manifest.to_string().into());

        let mut entry = manifest.descriptor();
        entry["platform"] = json!({"architecture": architecture, "os": "linux"});
        entry["annotations"] = json!({"io.containerd.image.name": full_name(&self.name)});
        let index = json!({"schemaVersion": 2, "manifests": [entry]});
        let for_docker_load =
            json!([{"Config": config.path(), "Layers": [layer.path()], "RepoTags": [self.name]}]);

        let writing = || format!("writing {}", path.display());
        let mut archive = tar::Builder::new(fs::File::create(path).with_context(writing)?);
        for (name, content) in [
            ("oci-layout", json!({"imageLayoutVersion": "1.0.0"})),
            ("index.json", index),
            ("manifest.json", for_docker_load),
        ] {
            append(&mut archive, name, 0o644, content.to_string().as_bytes())
                .with_context(writing)?;
        }
        for blob in [&manifest, &config, &layer] {
            append(&mut archive, &blob.path(), 0o644, &blob.bytes).with_context(writing)?;
        }
        archive.finish().with_context(writing)?;
        Ok(format!("sha256:{}", manifest.hash))
    }

    /// The one layer, and the architecture of its programs.
    fn layer(&self) -> Result<(Vec<u8>, &'static str)> {
        let mut layer = tar::Builder::new(Vec::new());
        for folder in ["usr/", "usr/local/", "usr/local/bin/"] {
            append(&mut layer, folder, 0o755, &[])?;
        }
        let mut architecture = None;
        for (name, file) in &self.programs {
            let packing = || format!("packing {}", file.display());
            let program = fs::read(file).with_context(packing)?;
            let needs = Needs::of(&program).with_context(packing)?;
            architecture = Some(needs.architecture);
            if let Some(loader) = needs.loader {
                ensure!(self.may_add_loader, "{} is not statically linked", file.display());
                let content = fs::read(loader).with_context(packing)?;
                append(&mut layer, loader.trim_start_matches('/'), 0o755, &content)?;
            }
            append(&mut layer, &format!("{PROGRAM_FOLDER}/{name}"), 0o755, &program)?;
        }
        Ok((layer.into_inner()?, architecture.context("an image needs a program")?))
    }

    fn config(&self, architecture: &str, layer: &[u8]) -> Value {
        let entry_point =
            self.programs.iter().take(1).map(|(name, _)| format!("/{PROGRAM_FOLDER}/{name}"));
        json!({
            "architecture": architecture,
            "os": "linux",
            "config": {
                "User": USER,
                "Env": [format!("PATH=/{PROGRAM_FOLDER}")],
                "Entrypoint": Vec::from_iter(entry_point),
                "Cmd": self.args,
            },
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", sha256(layer))]},
        })
    }
}

struct Blob {
    kind: &'static str,
    hash: String,
    bytes: Vec<u8>,
}

impl Blob {
    fn new(kind: &'static str, bytes: Vec<u8>) -> Self {
        Self { kind, hash: sha256(&bytes), bytes }
    }

    fn path(&self) -> String {
        format!("blobs/sha256/{}", self.hash)
    }

    fn descriptor(&self) -> Value {
        json!({
            "mediaType": format!("{MEDIA_TYPE}.{}", self.kind),
            "digest": format!("sha256:{}", self.hash),
            "size": self.bytes.len(),
        })
    }
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

fn gzip(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(bytes)?;
    Ok(encoder.finish()?)
}

/// Adds a file, or a folder if the path ends in a slash. It has no date, and belongs to root.
fn append(to: &mut tar::Builder<impl Write>, path: &str, mode: u32, content: &[u8]) -> Result<()> {
    let mut header = Header::new_ustar();
    let kind = if path.ends_with('/') { EntryType::Directory } else { EntryType::Regular };
    header.set_entry_type(kind);
    header.set_size(content.len() as u64);
    header.set_mode(mode);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    Ok(to.append_data(&mut header, path, content)?)
}

/// The name under which containerd looks an image up.
fn full_name(name: &str) -> String {
    match name.split_once('/') {
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => name.into(),
        Some(_) => format!("docker.io/{name}"),
        None => format!("docker.io/library/{name}"),
    }
}
