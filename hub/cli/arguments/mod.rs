//! The flags that choose a cluster, a namespace and labels, as kubectl has them.

pub(crate) mod objects;

use std::ffi::OsString;
use std::path::PathBuf;

use kube::Client;
use towline_api::object::ResourceIdentifier;
use towline_client::Kinds;
use towline_kube::api::Exported;

#[derive(clap::Args)]
#[command(next_help_heading = "Finding the cluster")]
pub(crate) struct ClusterFlags {
    /// A kubeconfig (default: KUBECONFIG, ~/.kube/config, then the pod's own account)
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context to use in that kubeconfig
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
}

impl ClusterFlags {
    pub(crate) async fn connect(&self) -> anyhow::Result<Client> {
        towline_kube::api::connect(self.kubeconfig.as_deref(), self.context.as_deref()).await
    }

    pub(crate) fn export(&self) -> anyhow::Result<Exported> {
        Exported::read(self.kubeconfig.as_deref(), self.context.as_deref())
    }

    pub(crate) fn is_pipe(&self) -> bool {
        self.kubeconfig.as_ref().is_some_and(|path| !path.is_file())
    }

    /// The flags as they were given, for a command that the user is told to run.
    pub(crate) fn words(&self) -> Vec<String> {
        let file =
            self.kubeconfig.as_ref().map(|path| ("--kubeconfig", path.display().to_string()));
        let context = self.context.clone().map(|name| ("--context", name));
        file.into_iter().chain(context).flat_map(|(flag, value)| [flag.into(), value]).collect()
    }
}

#[derive(clap::Args)]
pub(crate) struct Namespace {
    /// The namespace (default: the kubeconfig's)
    #[arg(long, short)]
    pub(crate) namespace: Option<String>,
}

impl Namespace {
    pub(crate) fn get<'a>(&'a self, client: &'a Client) -> &'a str {
        let given = self.namespace.as_deref().filter(|name| !name.is_empty());
        given.unwrap_or(client.default_namespace())
    }
}

#[derive(clap::Args)]
pub(crate) struct Scope {
    #[command(flatten)]
    within: Namespace,
    /// All namespaces, and the templates that have none
    #[arg(long, short = 'A')]
    all_namespaces: bool,
    /// Only templates with these labels
    #[arg(long, short = 'l')]
    pub(crate) selector: Option<String>,
}

impl Scope {
    /// Empty for all of them.
    pub(crate) fn namespace<'a>(&'a self, client: &'a Client) -> &'a str {
        if self.all_namespaces { "" } else { self.within.get(client) }
    }

    /// Whether the user named no namespace, and so may not know that others are left out.
    pub(crate) fn is_default_namespace(&self) -> bool {
        !self.all_namespaces && self.within.namespace.is_none()
    }

    /// Keeps only the items whose template matches `--selector`.
    pub(crate) async fn retain_selected<T>(
        &self,
        client: &Client,
        items: &mut Vec<T>,
        template: impl Fn(&T) -> ResourceIdentifier,
    ) -> anyhow::Result<()> {
        if let Some(selector) = &self.selector
            && !items.is_empty()
        {
            let kinds = Kinds::discover(client).await?;
            kinds.retain_matching(client, items, template, selector).await?;
        }
        Ok(())
    }
}

/// kubectl also takes `-n` before the command. Here it belongs to the command, so it is moved behind it.
pub(crate) fn move_namespace_last(arguments: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    const WITH_VALUE: [&str; 5] =
        ["-n", "--namespace", "--kubeconfig", "--context", "--log-format"];
    let mut rest = arguments.into_iter().peekable();
    let mut front = Vec::from_iter(rest.next());
    let mut moved = Vec::new();
    while let Some(flag) = rest.next_if(|argument| argument.as_encoded_bytes().starts_with(b"-")) {
        let text = flag.to_string_lossy().into_owned();
        let is_namespace = text.starts_with("-n") || text.starts_with("--namespace");
        let side = if is_namespace { &mut moved } else { &mut front };
        side.push(flag);
        if WITH_VALUE.contains(&text.as_str()) {
            side.extend(rest.next());
        }
    }
    front.into_iter().chain(rest).chain(moved).collect()
}
