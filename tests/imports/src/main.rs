//! Checks that no two modules of a crate import each other, in every crate of a workspace.
//!
//! `towline-imports [WORKSPACE]` prints each cycle with the imports that form it, and exits 1 if there is one.
//!
//! An import is a `use` or a path in the code, followed through re-exports to the module that defines the item. A `mod`
//! declaration is none, nor is a `pub use` of a child's item, and `#[cfg(test)]` code is left out. A folder counts as a
//! whole beside its siblings and its parent's file. Types are not inferred, so a method call alone is no import.
//!
//! The modules, in import order: `cycles`, `resolve`, `parse`, `tree`.

mod cycles;
mod parse;
mod resolve;
#[cfg(test)]
mod tests;
mod tree;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

fn main() -> Result<ExitCode> {
    if let Some(workspace) = std::env::args_os().nth(1) {
        std::env::set_current_dir(workspace).context("entering the workspace")?;
    }
    let roots = crate_roots()?;
    let mut found = 0;
    for root in &roots {
        let tree = parse::read_crate(root)?;
        for cycle in cycles::find(&tree) {
            println!("{}: {cycle}", root.display());
            found += 1;
        }
    }
    println!("{found} import cycles in {} crates", roots.len());
    Ok(if found == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The root file of every library, program, test and benchmark in the workspace.
fn crate_roots() -> Result<Vec<PathBuf>> {
    let output = Command::new("cargo")
        .args(["metadata", "--no-deps", "--format-version=1"])
        .output()
        .context("running cargo metadata")?;
    ensure!(output.status.success(), "cargo metadata: {}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout)?;
    let here = std::env::current_dir()?;
    let mut roots = Vec::new();
    for package in metadata["packages"].as_array().context("cargo listed no packages")? {
        for target in package["targets"].as_array().context("a package has no targets")? {
            let root = Path::new(target["src_path"].as_str().context("a target has no source")?);
            roots.push(root.strip_prefix(&here).unwrap_or(root).to_owned());
        }
    }
    Ok(roots)
}
