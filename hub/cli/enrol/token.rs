//! `towline token`: creates, lists and revokes join tokens.

use std::io::Write;

use jiff::Timestamp;
use kube::Client;
use towline_agent::Address;
use towline_server::tokens::{self, Summary, Terms};

use super::release::agent_chart;
use crate::terminal::{Output, say, shell_quote};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Print a new join token, and on standard error how to use it. The hub keeps only its hash
    Create {
        #[command(flatten)]
        terms: Terms,
        /// The address that agents dial (default: the one that the hub advertises)
        #[arg(long, value_name = "HOST:PORT")]
        hub: Option<Address>,
    },
    /// List the tokens
    List(Output),
    /// End a token. Clusters that have joined with it stay
    Revoke {
        /// The token, or its ID
        token: String,
    },
}

pub(crate) async fn run(client: &Client, command: Command) -> anyhow::Result<()> {
    match command {
        Command::Create { terms, hub } => {
            let (token, summary) = tokens::create(client, terms).await?;
            say(&token);
            let hub = match hub {
                Some(hub) => Some(hub.to_string()),
                None => tokens::hub_address(client).await.ok().flatten(),
            };
            let _ = writeln!(std::io::stderr(), "{}", instructions(&token, &summary, hub));
        }
        Command::List(output) => {
            let headings = ["ID", "STATE", "EXPIRES", "USED", "CLUSTERS", "LABELS", "APPROVAL"];
            output.list(&tokens::list(client).await?, headings, row)?;
        }
        Command::Revoke { token } => {
            say(format_args!("token {} is revoked.", tokens::revoke(client, &token).await?))
        }
    }
    Ok(())
}

fn row(token: &Summary) -> [String; 7] {
    let state = if token.expires <= Timestamp::now() {
        "Expired"
    } else if token.void {
        "Void"
    } else if token.used < token.uses as usize {
        "Valid"
    } else {
        "UsedUp"
    };
    let labels: Vec<_> = token.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let listed =
        |items: &[String], none: &str| if items.is_empty() { none.into() } else { items.join(",") };
    [
        token.id.clone(),
        state.into(),
        token.expires.to_string(),
        format!("{}/{}", token.used, token.uses),
        listed(&token.clusters, "<any>"),
        listed(&labels, "<none>"),
        if token.require_approval { "Required" } else { "Automatic" }.into(),
    ]
}

fn instructions(token: &str, summary: &Summary, hub: Option<String>) -> String {
    let hub = towline_proto::tidy(hub.as_deref().unwrap_or("HUB_HOST:7443"));
    let cluster = match summary.clusters.as_slice() {
        [only] => only,
        _ => "NAME",
    };
    let chart = agent_chart();
    // To Helm, a bare comma separates two values.
    let for_helm = shell_quote(&hub.replace(',', "\\,"));
    let hub = shell_quote(&hub);
    format!(
        "
It lets {uses} cluster(s) join until {expires}. On the member, run:

  helm install towline-agent {chart} \\
    --namespace towline-system --create-namespace \\
    --set-string hub={for_helm} --set-string cluster={cluster} \\
    --set-string token={token}

or, without Helm:

  towline join --hub {hub} --cluster {cluster} \\
    --token {token}",
        uses = summary.uses,
        expires = summary.expires,
    )
}
