//! Whether a member's Kubernetes is recent enough.

use anyhow::Context;
use k8s_openapi::apimachinery::pkg::version::Info;
use kube::Client;
use towline_kube::api::{ApiError, call};
use towline_proto::tidy;

/// The agent's chart has the same in its `kubeVersion`.
const OLDEST: (u32, u32) = (1, 30);

#[derive(Debug, thiserror::Error)]
#[error("this cluster runs Kubernetes {0}, and the oldest that Towline supports is {major}.{minor}", major = OLDEST.0, minor = OLDEST.1)]
pub(super) struct TooOld(String);

/// Fails if the member is too old, or with an `ApiError` if it is worth asking again.
pub async fn check_version(client: &Client) -> anyhow::Result<()> {
    match call(client.apiserver_version()).await {
        Ok(version) => Ok(judge(&version)?),
        // A cluster may keep its version to itself.
        Err(ApiError::Unreadable(_)) => Ok(()),
        Err(error) if matches!(error.code(), Some(403 | 404)) => Ok(()),
        Err(error) => Err(error).context("reading the cluster's version"),
    }
}

/// Vendors add to the numbers, as in `30+` and `v1.30.2-eks-1552ad0`, and some builds leave them empty
/// or zero. A version that cannot be read is not refused.
fn judge(version: &Info) -> Result<(), TooOld> {
    let read = |text: &str| {
        let (major, rest) = text.trim_start_matches('v').split_once('.')?;
        let minor = rest.split(|letter: char| !letter.is_ascii_digit()).next()?;
        let numbers: (u32, u32) = (major.parse().ok()?, minor.parse().ok()?);
        (numbers.0 > 0).then(|| (numbers, tidy(text)))
    };
    let short = format!("{}.{}", version.major, version.minor);
    match read(&version.git_version).or_else(|| read(&short)) {
        Some((numbers, name)) if numbers < OLDEST => Err(TooOld(name)),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_read_as_vendors_write_them() {
        for (major, minor, git_version, refused_as) in [
            ("1", "30", "v1.30.0", None),
            ("1", "30+", "v1.30.2-eks-1552ad0", None),
            ("1", "30", "v1.30.4+k3s1", None),
            ("1", "100", "v1.100.0", None),
            ("2", "0", "v2.0.0", None),
            ("1", "30+", "", None),
            ("1", "29+", "v1.29.15-gke.1170000", Some("v1.29.15-gke.1170000")),
            ("", "", "v1.29.4+k3s1", Some("v1.29.4+k3s1")),
            ("1", "9", "1.9", Some("1.9")),
            ("1", "29+", "v0.0.0-master+$Format:%H$", Some("1.29+")),
            ("", "", "v0.0.0-master", None),
            ("", "", "", None),
            ("é", ".", "v1.99999999999", None),
        ] {
            let [major, minor, git_version] = [major, minor, git_version].map(String::from);
            let version = Info { major, minor, git_version, ..Info::default() };
            let name = judge(&version).err().map(|TooOld(name)| name);
            assert_eq!(name.as_deref(), refused_as, "{version:?}");
        }
    }
}
