//! `kubectl towline`. kubectl looks for a program of this name, which hands over to the `towline` beside it.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let beside = std::env::current_exe().map(|own| own.with_file_name("towline"));
    let program = beside.ok().filter(|path| path.exists()).unwrap_or("towline".into());
    let arguments = std::env::args_os().skip(1);
    let error = Command::new(&program).arg0("kubectl towline").args(arguments).exec();
    eprintln!(
        "error: cannot run {}: {error}; keep it in the same folder as kubectl-towline",
        program.display()
    );
    // Not 1, which is how `diff` says that it found a difference.
    ExitCode::from(2)
}
