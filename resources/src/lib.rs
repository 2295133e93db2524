//! What a pod asks for and what a cluster has. The agent counts with this, and the hub schedules
//! with it, so they cannot disagree. For the same reason, this says which objects are Kubernetes' own.

pub mod builtin;
mod quantity;

use std::collections::BTreeMap;

use serde::Deserialize;

pub const PODS: &str = "pods";
/// A change in what is free matters once it is more than this part of it.
const NOTABLE: i128 = 50;

/// Quantities by resource name, as Kubernetes writes them.
pub type Quantities = BTreeMap<String, String>;

/// Amounts by resource name. None is zero.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Resources(BTreeMap<String, i128>);

impl Resources {
    /// Leaves out what is not a quantity.
    pub fn parse(quantities: &Quantities) -> Self {
        let amount = |(name, text): (&String, &String)| {
            Some((name.clone(), quantity::parse(text).filter(|milli| *milli > 0)?))
        };
        Self(quantities.iter().filter_map(amount).collect())
    }

    pub fn quantities(&self) -> Quantities {
        self.0.iter().map(|(name, milli)| (name.clone(), quantity::format(*milli))).collect()
    }

    fn get(&self, name: &str) -> i128 {
        self.0.get(name).copied().unwrap_or(0)
    }

    fn merge(&mut self, other: &Self, combine: fn(i128, i128) -> i128) {
        for (name, theirs) in &other.0 {
            match combine(self.get(name), *theirs) {
                ..=0 => self.0.remove(name),
                amount => self.0.insert(name.clone(), amount),
            };
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.merge(other, i128::saturating_add);
    }

    /// Stops at zero.
    pub fn subtract(&mut self, other: &Self) {
        self.merge(other, i128::saturating_sub);
    }

    /// These requests, and the slot of the pod that makes them.
    pub fn with_slot(mut self) -> Self {
        self.0.insert(PODS.into(), 1000);
        self
    }

    /// How many pods with these requests fit.
    pub fn holds(&self, requests: &Self) -> i64 {
        let by_resource = requests.0.iter().map(|(name, each)| self.get(name) / each);
        by_resource.fold(self.get(PODS) / 1000, i128::min).min(i32::MAX.into()) as i64
    }

    /// How much of the whole's one resource this is. `None` if the whole has none.
    pub fn percent_of(&self, whole: &Self, name: &str) -> Option<i64> {
        self.get(name).saturating_mul(100).checked_div(whole.get(name))?.try_into().ok()
    }

    /// Whether some amount has changed enough to be worth a write. The less there is, the less it takes.
    pub fn differs_notably(&self, other: &Self) -> bool {
        self.0.keys().chain(other.0.keys()).any(|name| {
            let (ours, theirs) = (self.get(name), other.get(name));
            (ours - theirs).abs() > ours.min(theirs) / NOTABLE
        })
    }
}

/// As much of a pod's spec as says what it asks for.
#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodSpec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    overhead: Quantities,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Container {
    resources: Requirements,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Requirements {
    requests: Quantities,
    limits: Quantities,
}

impl PodSpec {
    /// The larger of all containers and the largest init container, and the overhead. A limit stands
    /// in for a missing request.
    pub fn requests(&self) -> Resources {
        let asked = |Container { resources }: &Container| {
            Resources::parse(
                &resources.limits.clone().into_iter().chain(resources.requests.clone()).collect(),
            )
        };
        let mut total = Resources::default();
        self.containers.iter().for_each(|container| total.add(&asked(container)));
        self.init_containers.iter().for_each(|container| total.merge(&asked(container), i128::max));
        total.add(&Resources::parse(&self.overhead));
        total
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn resources(quantities: Value) -> Resources {
        Resources::parse(&serde_json::from_value(quantities).unwrap())
    }

    #[test]
    fn a_pod_asks_for_its_containers_or_its_largest_init_container() {
        let spec = json!({
            "containers": [{"resources": {"requests": {"cpu": "1"}, "limits": {"cpu": "4", "memory": "1Gi"}}}, {"resources": {"requests": {"cpu": "500m"}}}, {}],
            "initContainers": [{"resources": {"requests": {"cpu": "1", "memory": "2Gi"}}}],
            "overhead": {"cpu": "100m"},
        });
        assert_eq!(
            PodSpec::deserialize(spec).unwrap().requests(),
            resources(json!({"cpu": "1600m", "memory": "2Gi"}))
        );
    }

    #[test]
    fn the_scarcest_resource_says_how_many_fit() {
        let free = resources(json!({"cpu": "10", "memory": "7Gi", "pods": "20"}));
        let holds = |requests| free.holds(&resources(requests));
        assert_eq!(
            [
                holds(json!({})),
                holds(json!({"cpu": "1", "memory": "2Gi"})),
                holds(json!({"gpu": "1"})),
                holds(json!({"gpu": "0"}))
            ],
            [20, 3, 0, 20]
        );
    }

    #[test]
    fn a_small_change_matters_only_when_little_is_free() {
        let matters = |before: &str, after: &str| {
            resources(json!({"pods": before})).differs_notably(&resources(json!({"pods": after})))
        };
        assert_eq!(
            [matters("1000", "990"), matters("1000", "970"), matters("10", "9"), matters("1", "0")],
            [false, true, true, true]
        );
    }
}
