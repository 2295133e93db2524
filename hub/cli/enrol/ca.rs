//! `towline ca`: lists, rotates and retires the hub's certificate authorities.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use kube::Client;
use serde::Serialize;
use towline_api::cluster::Cluster;
use towline_api::crd::CLUSTER;
use towline_client as hub;
use towline_server::ca::{self, Source};

use crate::terminal::{Output, say};

const MAX_PEM_BYTES: u64 = 64 << 10;
const MAX_LIFETIME: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the CA that signs, and the earlier ones that are still accepted
    List(Output),
    /// Sign with a new CA from now on. Each agent gets a new certificate when it is next connected
    Rotate {
        /// Your own CA's certificate, in PEM (default: make a new CA)
        #[arg(long, value_name = "FILE", requires = "key")]
        cert: Option<PathBuf>,
        /// Its key, in PEM
        #[arg(long, value_name = "FILE", requires = "cert")]
        key: Option<PathBuf>,
        /// How long a new CA lasts
        #[arg(long, default_value = "3650d", value_parser = humantime::parse_duration, value_name = "DURATION", conflicts_with = "cert")]
        lifetime: Duration,
    },
    /// Stop accepting the earlier CAs, and the tokens that were made under them
    Retire {
        /// Even if that shuts clusters out, until they join again
        #[arg(long)]
        force: bool,
    },
}

#[derive(Serialize)]
struct Listed {
    #[serde(flatten)]
    authority: ca::Summary,
    /// The clusters that last connected with a certificate from this CA.
    clusters: Vec<String>,
}

fn read_pem(path: &Path) -> anyhow::Result<String> {
    let read = std::fs::File::open(path)
        .and_then(|file| std::io::read_to_string(std::io::Read::take(file, MAX_PEM_BYTES)));
    let text = read.with_context(|| format!("reading {} as PEM text", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

pub(crate) async fn run(client: &Client, command: Command) -> anyhow::Result<()> {
    match command {
        Command::List(output) => list(client, output).await,
        Command::Rotate { cert, key, lifetime } => {
            ensure!(lifetime <= MAX_LIFETIME, "--lifetime must be at most 100 years");
            let source = match cert.zip(key) {
                Some((cert, key)) => {
                    Source::Supplied { certificate_pem: read_pem(&cert)?, key_pem: read_pem(&key)? }
                }
                None => Source::Generated { life: lifetime },
            };
            rotate(client, source).await
        }
        Command::Retire { force } => retire(client, force).await,
    }
}

async fn list(client: &Client, output: Output) -> anyhow::Result<()> {
    let clusters: Vec<Cluster> = hub::list(client, &CLUSTER, "").await?;
    let mut listed = Vec::new();
    for authority in ca::list(client).await? {
        let uses_it =
            |cluster: &&Cluster| cluster.status.certificate_authority == authority.fingerprint;
        let names = clusters.iter().filter(uses_it).map(|cluster| cluster.name().into());
        listed.push(Listed { clusters: names.collect(), authority });
    }
    output.list(&listed, ["FINGERPRINT", "STATE", "EXPIRES", "CLUSTERS", "NAME"], row)
}

fn row(Listed { authority, clusters }: &Listed) -> [String; 5] {
    [
        authority.fingerprint[..16].into(),
        if authority.current { "Current" } else { "Earlier" }.into(),
        authority.expires.to_string(),
        clusters.len().to_string(),
        authority.name.clone(),
    ]
}

async fn rotate(client: &Client, source: Source) -> anyhow::Result<()> {
    let id = &ca::rotate(client, source).await?[..16];
    say(format_args!("The hub now signs with CA {id}. Back it up: agents will trust no other."));
    say("`towline ca list` shows them move over; then `towline ca retire` ends the earlier CA.");
    Ok(())
}

async fn retire(client: &Client, force: bool) -> anyhow::Result<()> {
    let authorities = ca::list(client).await?;
    let [current, _, ..] = authorities.as_slice() else {
        say("There is no earlier CA.");
        return Ok(());
    };
    let clusters: Vec<Cluster> = hub::list(client, &CLUSTER, "").await?;
    let is_behind = |cluster: &&Cluster| {
        let has_joined = !cluster.whole_spec().towline.key_fingerprint.is_empty();
        has_joined && cluster.status.certificate_authority != current.fingerprint
    };
    let behind: Vec<_> = clusters.iter().filter(is_behind).map(Cluster::name).collect();
    ensure!(
        force || behind.is_empty(),
        "{} cluster(s) have yet to connect with the current CA: {}\nwait for them, or give --force, after which they must join again",
        behind.len(),
        towline_proto::tidy(&behind.join(", "))
    );
    ca::retire(client, &current.fingerprint).await?;
    say(
        "The earlier CAs are retired. `towline token list` shows the tokens made under them as Void.",
    );
    Ok(())
}
