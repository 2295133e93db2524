//! `towline logs`: prints the logs of a workload's pods on all its clusters.

use std::collections::BTreeSet;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use jiff::Timestamp;
use kube::Client;
use tokio::sync::mpsc;
use towline_api::object::{ResourceIdentifier, split_api_version};
use towline_client::member::logs::{self, Containers, Job, Output, Request, Since, Source};
use towline_client::member::{LogLine, Member, clusters_of, has_pods};
use towline_client::{self as hub, Kinds, key_of, unless_forbidden};
use towline_kube::discovery::discover_all;

use crate::arguments::{Namespace, objects};
use crate::terminal::{command_line, escape_log, warn};

/// Batches of lines that wait to be printed.
const QUEUE: usize = 32;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// A workload, a Service or a pod, as KIND/NAME or KIND NAME
    #[arg(value_name = "KIND/NAME", num_args = 1..=2, required = true)]
    object: Vec<String>,
    #[command(flatten)]
    within: Namespace,
    /// Only these clusters (default: those that it is placed on)
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    cluster: Vec<String>,
    /// Keep printing, also from new pods and restarted containers
    #[arg(long, short)]
    follow: bool,
    /// The container (default: the pod's default, or its first)
    #[arg(long, short, value_name = "NAME")]
    container: Option<String>,
    /// Every container, init containers too
    #[arg(long, conflicts_with = "container")]
    all_containers: bool,
    /// Each container's run before its latest
    #[arg(long, short, conflicts_with = "follow")]
    previous: bool,
    /// Only the last lines of each container; -1 for all
    #[arg(long, value_name = "LINES", default_value = "-1", allow_negative_numbers = true,
        value_parser = clap::value_parser!(i64).range(-1..))]
    tail: i64,
    /// Only lines that are newer than this, such as 5m
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    since: Option<Duration>,
    /// Only lines from this time on, such as 2030-01-31T09:00:00Z
    #[arg(long, value_name = "TIME", conflicts_with = "since")]
    since_time: Option<Timestamp>,
    /// Put each line's time before its text
    #[arg(long)]
    timestamps: bool,
    /// At most this many bytes of each container; 0 for no limit
    #[arg(long, value_name = "BYTES", default_value = "0")]
    limit_bytes: usize,
    /// How many logs may be open at once, on all clusters together
    #[arg(long, value_name = "COUNT", default_value = "50",
        value_parser = clap::value_parser!(u16).range(1..))]
    max_log_requests: u16,
}

pub(crate) async fn run(client: &Client, options: Options) -> anyhow::Result<ExitCode> {
    let (workload, clusters) = locate(client, &options).await?;
    let key = workload.key();
    let layout = Layout {
        with_container: options.all_containers,
        with_time: options.timestamps,
        is_terminal: io::stdout().is_terminal(),
    };
    let (sender, receiver) = mpsc::channel(QUEUE);
    let printing = tokio::task::spawn_blocking(move || layout.print_all(receiver));
    let job = Job::new(request(workload, &options), sender.clone());
    let reading = async {
        if options.follow {
            return logs::follow(client, &clusters, options.cluster.is_empty(), &job).await;
        }
        if logs::read(client, &clusters, &job).await? > 0 {
            return Ok(());
        }
        let clusters = Vec::from_iter(clusters.clone()).join(",");
        let namespace = options.within.get(client);
        let events = command_line(&["get", "events", "-n", namespace, "--cluster", &clusters]);
        bail!("no log of {key} could be read\nIts Events may say why: {events}")
    };
    let outcome = tokio::select! {
        outcome = reading => outcome,
        () = sender.closed() => Ok(()),
    };
    drop((job, sender));
    match printing.await? {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(ExitCode::SUCCESS),
        Err(error) => Err(error).context("writing to standard output"),
        Ok(is_whole) => outcome.map(|()| ExitCode::from(u8::from(!is_whole))),
    }
}

fn request(workload: ResourceIdentifier, options: &Options) -> Request {
    let containers = match &options.container {
        Some(name) => Containers::Named(name.clone()),
        None if options.all_containers => Containers::All,
        None => Containers::Default,
    };
    // As in kubectl, zero means no limit.
    let ago = options.since.filter(|ago| !ago.is_zero());
    Request {
        workload,
        containers,
        previous: options.previous,
        tail: (options.tail >= 0).then_some(options.tail),
        since: ago.map(Since::Ago).or(options.since_time.map(Since::Time)),
        limit_bytes: (options.limit_bytes > 0).then_some(options.limit_bytes),
        max_streams: options.max_log_requests,
    }
}

/// With `--cluster` no binding is needed, so the object can be a member's own.
async fn locate(
    client: &Client,
    options: &Options,
) -> anyhow::Result<(ResourceIdentifier, BTreeSet<String>)> {
    let mut kinds = Kinds::discover(client).await?;
    let spelled =
        options.object.first().and_then(|word| word.split('/').next()).unwrap_or_default();
    for cluster in &options.cluster {
        if kinds.find(spelled).is_err()
            && let Ok(discovery) = discover_all(&Member::new(client, cluster)?.client).await
        {
            kinds = discovery.kinds.into();
        }
    }
    const USAGE: &str = "name one object as KIND/NAME, such as deploy/cart or pod/cart-0";
    ensure!(options.object.len() == 2 || options.object.concat().contains('/'), USAGE);
    let [(kind, Some(name))] = objects::parse(&kinds, &options.object)?[..] else { bail!(USAGE) };
    let key = key_of(kind, options.within.get(client), name);
    ensure!(has_pods(&key), "a {} has no pods, and so no logs", key.kind);
    let identify =
        |api_version| ResourceIdentifier::new(key.clone(), split_api_version(api_version).1);
    if !options.cluster.is_empty() {
        return Ok((identify(&kind.group_version), options.cluster.iter().cloned().collect()));
    }

    let binding = unless_forbidden(hub::binding(client, &key).await)?.with_context(|| {
        format!("you may not read where {key} is placed; name its clusters with --cluster")
    })?;
    let binding = binding.with_context(|| {
        format!("the hub has not placed {key}; check the name and -n, or name its cluster with --cluster")
    })?;
    let clusters = clusters_of(&binding);
    ensure!(!clusters.is_empty(), "{key} is on no cluster; `towline explain` says why");
    Ok((identify(&binding.spec.resource.api_version), clusters))
}

#[derive(Clone, Copy)]
struct Layout {
    with_container: bool,
    with_time: bool,
    is_terminal: bool,
}

impl Layout {
    /// Says whether the logs were whole.
    fn print_all(self, mut receiver: mpsc::Receiver<Output>) -> io::Result<bool> {
        let mut out = BufWriter::new(io::stdout());
        let mut is_whole = true;
        while let Some(output) = receiver.blocking_recv() {
            is_whole &= !matches!(output, Output::Trouble(_));
            match output {
                Output::Lines(source, lines) => {
                    lines.iter().try_for_each(|line| self.print(&mut out, &source, line))?;
                }
                Output::Note(text) | Output::Trouble(text) => {
                    out.flush()?;
                    warn(text);
                }
            }
            if receiver.is_empty() {
                out.flush()?;
            }
        }
        out.flush().map(|()| is_whole)
    }

    fn print(self, out: &mut impl Write, source: &Source, line: &LogLine) -> io::Result<()> {
        let mark = if self.with_container {
            source.to_string()
        } else {
            format!("{}/{}", source.cluster, source.pod)
        };
        write!(out, "[{}] ", escape_log(&mark))?;
        if let Some(time) = line.time.filter(|_| self.with_time) {
            write!(out, "{time:.9} ")?;
        }
        if self.is_terminal {
            out.write_all(escape_log(&line.text()).as_bytes())?;
        } else {
            out.write_all(&line.bytes)?;
        }
        if line.omitted > 0 {
            write!(out, " [{} more bytes]", line.omitted)?;
        }
        writeln!(out)
    }
}
