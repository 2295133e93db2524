//! Prints an error in at most three lines: what went wrong, and what to do.

use std::process::ExitCode;

use clap::error::{ContextKind, ErrorKind};
use towline_kube::api::ApiError;

use super::page::{Page, RED, plain, styled};

const KEPT_CHARS: usize = 300;

/// Cuts the middle out of a long line. An API server may quote a whole pod between a field's name
/// and what is wrong with it.
fn shortened(line: &str) -> String {
    let start = line.char_indices().nth(KEPT_CHARS);
    let end = line.char_indices().nth_back(KEPT_CHARS);
    match start.zip(end) {
        Some(((start, _), (end, _))) if start < end => {
            format!("{} … {}", &line[..start], &line[end..])
        }
        _ => line.into(),
    }
}

fn print<'a>(lines: impl IntoIterator<Item = &'a str>) {
    let mut page = Page::default();
    for (index, line) in lines.into_iter().enumerate() {
        page.line([styled(RED, if index == 0 { "error: " } else { "" }), plain(shortened(line))]);
    }
    page.print_to_stderr();
}

fn advice(error: &ApiError) -> Option<&'static str> {
    Some(match (error, error.code()) {
        (ApiError::Unreachable(_), _) => {
            "Check that it is running, and that --kubeconfig, KUBECONFIG or --context names it."
        }
        (_, Some(401)) => "Renew the credentials in the kubeconfig.",
        (_, Some(403)) => {
            "Ask the administrator for that right, or name another namespace with -n."
        }
        (_, Some(404)) => {
            "Check that --kubeconfig, KUBECONFIG or --context names the hub, and not a member."
        }
        (_, Some(429)) => "The API server is running, but busy. Try again in a moment.",
        _ => return None,
    })
}

pub(crate) fn report(error: &anyhow::Error) {
    let advice = error.downcast_ref().and_then(advice);
    print(format!("{error:#}").trim_end().splitn(2, '\n').chain(advice));
}

/// Shortens clap's error about the arguments. Help and the version are printed as they are.
pub(crate) fn report_usage(error: &clap::Error) -> ExitCode {
    use ErrorKind::{DisplayHelp, DisplayHelpOnMissingArgumentOrSubcommand, DisplayVersion};
    if let DisplayHelp | DisplayVersion | DisplayHelpOnMissingArgumentOrSubcommand = error.kind() {
        error.exit();
    }
    let text = error.to_string();
    let tidy = |paragraph: &str| paragraph.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut paragraphs = text.trim_start_matches("error: ").split("\n\n").map(tidy);
    let what = paragraphs.next().unwrap_or_default();
    let tip = paragraphs.find(|paragraph| paragraph.starts_with("tip:"));
    let usage = error.get(ContextKind::Usage).map(ToString::to_string).unwrap_or_default();
    let words = usage.split_whitespace().skip(1);
    let words: Vec<_> = words.take_while(|word| word.starts_with(char::is_lowercase)).collect();
    let help = if words.is_empty() {
        "Add --help to see what it takes.".into()
    } else {
        format!("See `{} --help`.", words.join(" "))
    };
    print([Some(what.as_str()), tip.as_deref(), Some(help.as_str())].into_iter().flatten());
    ExitCode::from(2)
}
