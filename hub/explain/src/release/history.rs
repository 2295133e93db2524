//! The stored releases of one policy.

use towline_api::object::NamespacedName;
use towline_api::release::Release;
use towline_plan::model::{policy_title, some_of};

#[derive(Debug, Clone)]
pub struct History {
    pub policy: NamespacedName,
    /// Oldest first.
    releases: Vec<Release>,
}

impl History {
    /// Leaves out the releases of other policies.
    pub fn new(policy: NamespacedName, releases: impl IntoIterator<Item = Release>) -> Self {
        let own = releases.into_iter().filter(|release| release.policy() == policy);
        let mut releases: Vec<_> = own.collect();
        releases.sort_by_key(|release| release.spec.number);
        Self { policy, releases }
    }

    pub fn title(&self) -> String {
        policy_title(&self.policy)
    }

    /// Oldest first.
    pub fn all(&self) -> &[Release] {
        &self.releases
    }

    pub fn latest(&self) -> Option<&Release> {
        self.releases.last()
    }

    pub fn is_latest(&self, release: &Release) -> bool {
        self.latest().is_some_and(|latest| latest.spec.id == release.spec.id)
    }

    /// Whether the hub has acted on the latest release as it is now, if there is one.
    pub fn is_observed(&self) -> bool {
        self.latest().is_none_or(Release::is_observed)
    }

    /// The release with this number, or else the latest.
    pub fn find(&self, number: Option<u32>) -> Result<&Release, String> {
        let title = self.title();
        let Some(latest) = self.latest() else {
            return Err(format!(
                "{title} has no release; the hub makes one 5 s after the last edit, if the policy has stages"
            ));
        };
        let Some(number) = number else { return Ok(latest) };
        self.releases.iter().find(|release| release.spec.number == number).ok_or_else(|| {
            let kept = some_of(self.releases.iter().rev().map(|kept| kept.spec.number), ", ");
            format!("{title} has no release {number}; it has {kept}")
        })
    }
}
