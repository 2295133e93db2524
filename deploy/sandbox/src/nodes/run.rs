//! The network's process and a node's, and loading an image into a node.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use super::namespace::{self, Holder};
use super::relay;
use crate::layout::{INSIDE, MACHINE, NETWORK, Node, shared};
use crate::record::Record;

pub(crate) use super::relay::RELAYING;
/// What `node.sh` prints once all of a node's programs serve.
pub(crate) const NODE_IS_UP: &str = "the node is up";

fn holder_file(dir: &Path) -> PathBuf {
    dir.join("run/nodes-namespace.pid")
}

/// Holds the nodes' namespaces, and relays these ports. The sandbox's folder is the working one.
pub async fn run_network(ports: &[u16]) -> Result<()> {
    let record = Record::load(".".as_ref())?;
    for node in &record.nodes {
        let is_stranded = record.process(&node.process)?.is_running(&record.dir);
        ensure!(!is_stranded, "{} still runs on the earlier network; stop it first", node.process);
    }
    let holder = Holder::new(&shared(&record.dir))?;
    fs::write(holder_file(&record.dir), format!("{}\n", holder.pid()))?;
    let outside = relay::listen_outside(ports)?;

    let mut inside = namespace::enter(holder.pid());
    inside.args(["setpriv", "--pdeathsig", "KILL", "bash", "network.sh", &MACHINE.to_string()]);
    inside.args(ports.iter().map(u16::to_string));
    let mut inside = tokio::process::Command::from(inside);
    tokio::select! {
        outcome = outside => outcome,
        status = inside.kill_on_drop(true).status() => {
            bail!("the nodes' network ended ({})", status.context("running nsenter")?)
        }
    }
}

/// Becomes the node of this name. The sandbox's folder is the working one.
pub fn run_node(name: &str) -> Result<()> {
    let record = Record::load(".".as_ref())?;
    let node = record.nodes.iter().find(|node| node.name == name).context("no such node")?;
    let mut command = on_network(&record)?;
    command.args(["bash", &format!("{INSIDE}/node.sh"), name, &node.number.to_string()]);
    command.args([node.address().to_string(), node.pod_range(), MACHINE.to_string()]);
    Err(command.exec()).context("running nsenter")
}

/// Returns the names of the images that were in the archive.
pub(crate) fn load_image(record: &Record, node: &Node, archive: &Path) -> Result<Vec<String>> {
    let is_running = record.process(&node.process)?.is_running(&record.dir);
    ensure!(is_running, "{} is not running", node.process);
    let mut ctr = on_network(record)?;
    ctr.args(["ctr", "--address", &node.containerd_socket(), "--namespace", "k8s.io"]);
    ctr.args(["images", "import", "--snapshotter", "native", "-"]);
    let output = ctr.stdin(File::open(archive)?).output().context("running nsenter")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    let said = String::from_utf8_lossy(&output.stdout);
    let names =
        said.lines().filter_map(|line| line.split_whitespace().find(|word| word.contains(':')));
    Ok(names.map(Into::into).collect())
}

/// The holder ends with the network's process, so while that runs, its id has not been reused.
fn on_network(record: &Record) -> Result<Command> {
    ensure!(record.process(NETWORK)?.is_running(&record.dir), "{NETWORK} is not running");
    let holder = fs::read_to_string(holder_file(&record.dir))?;
    Ok(namespace::enter(holder.trim().parse()?))
}
