//! Running a program or a request, and reading what it answers.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

pub(crate) const TOWLINE: &str = env!("CARGO_BIN_EXE_towline");

/// Standard output, followed by standard error.
pub(crate) fn text(output: &Output) -> String {
    format!(
        "{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    )
}

/// A folder for one sandbox. It is kept after the run, so that a failure's logs can be read.
pub(crate) fn folder(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

/// What a command printed. It must succeed.
#[track_caller]
pub(crate) fn run(command: &mut Command) -> String {
    let output = output_of(command);
    assert!(output.status.success(), "{command:?} failed: {}", text(&output));
    text(&output)
}

/// What a command printed. It must fail.
#[track_caller]
pub(crate) fn run_failing(command: &mut Command) -> String {
    let output = output_of(command);
    assert!(!output.status.success(), "{command:?} succeeded: {}", text(&output));
    text(&output)
}

/// What a command printed when given this input, as an error if it failed.
pub(crate) fn run_with_input(command: &mut Command, input: &str) -> Result<String, String> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    if output.status.success() { Ok(text(&output)) } else { Err(text(&output)) }
}

#[track_caller]
fn output_of(command: &mut Command) -> Output {
    command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"))
}

/// The status line and body of a plain GET.
pub(crate) fn http_get(address: &str, path: &str) -> Result<String, String> {
    let get = || {
        let mut connection = std::net::TcpStream::connect(address)?;
        connection.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
        std::io::read_to_string(connection)
    };
    get().map_err(|error| error.to_string())
}
