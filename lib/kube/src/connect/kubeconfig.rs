//! Finds the kubeconfig's files, and merges them.

use std::ffi::OsString;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use kube::config::{Kubeconfig, KubeconfigError};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Origin {
    Flag,
    Variable,
    Home,
}

#[derive(Debug)]
pub(super) struct Files {
    pub(super) paths: Vec<PathBuf>,
    origin: Origin,
}

impl Files {
    /// From the flag, `KUBECONFIG` and `HOME`.
    pub(super) fn find(given: Option<&Path>) -> Self {
        Self::choose(given, std::env::var_os("KUBECONFIG"), std::env::var_os("HOME"))
    }

    fn choose(given: Option<&Path>, variable: Option<OsString>, home: Option<OsString>) -> Self {
        let is_set = |path: &PathBuf| !path.as_os_str().is_empty();
        let listed: Vec<_> =
            variable.iter().flat_map(std::env::split_paths).filter(is_set).collect();
        if let Some(path) = given {
            Self { paths: vec![path.into()], origin: Origin::Flag }
        } else if listed.is_empty() {
            let path = home.map(PathBuf::from).filter(is_set).map(|home| home.join(".kube/config"));
            Self { paths: path.into_iter().collect(), origin: Origin::Home }
        } else {
            Self { paths: listed, origin: Origin::Variable }
        }
    }

    /// The first file to set something wins. `None` if nobody named a file, and there is none at home.
    pub(super) fn read(&self) -> anyhow::Result<Option<Kubeconfig>> {
        let mut merged: Option<Kubeconfig> = None;
        for path in &self.paths {
            let mut next = match Kubeconfig::read_from(path) {
                Ok(next) => next,
                Err(error) if self.origin == Origin::Flag => return Err(brief(error)),
                Err(error) if is_missing(&error) => continue,
                Err(error) => return Err(brief(error).context(path.display().to_string())),
            };
            // kubectl writes an empty one where there is none.
            next.current_context.take_if(|name| name.is_empty());
            let both = merged.unwrap_or_default().merge(next).map_err(brief);
            merged = Some(both.with_context(|| path.display().to_string())?);
        }
        // Whoever set the variable did not mean the pod's own cluster.
        let is_in_order = merged.is_some() || self.origin == Origin::Home;
        ensure!(is_in_order, "none of the files in KUBECONFIG exists: {:?}", self.paths);
        Ok(merged)
    }
}

fn is_missing(error: &KubeconfigError) -> bool {
    matches!(error, KubeconfigError::ReadConfig(cause, _)
        if matches!(cause.kind(), NotFound | NotADirectory))
}

/// A YAML error goes on to quote the file, which holds credentials.
pub(super) fn brief(error: KubeconfigError) -> anyhow::Error {
    anyhow!("{}", error.to_string().lines().next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_absence_of_any_kubeconfig_leaves_the_choice_to_the_pod() {
        let home = tempfile::tempdir().unwrap();
        let missing = home.path().join("missing");
        let read = |given: Option<&Path>, variable: &Path| {
            let files = Files::choose(given, Some(variable.into()), Some(home.path().into()));
            files.read().ok().map(|found| found.is_some())
        };
        assert!(Files::choose(None, None, None).read().unwrap().is_none());
        assert_eq!(read(None, Path::new("")), Some(false));
        assert_eq!(read(None, &missing), None);
        assert_eq!(read(Some(&missing), Path::new("")), None);

        std::fs::create_dir(home.path().join(".kube")).unwrap();
        for (text, outcome) in [("", Some(true)), ("clusters: [", None)] {
            std::fs::write(home.path().join(".kube/config"), text).unwrap();
            assert_eq!(read(None, Path::new("")), outcome);
        }
    }
}
