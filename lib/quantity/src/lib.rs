//! Amounts of resources, such as a pod's requests or a cluster's capacity, with exact arithmetic.
//! `quantity` parses and formats one amount.

mod quantity;

use std::collections::BTreeMap;

pub use self::quantity::{format as format_thousandths, parse as parse_thousandths};

const PODS: &str = "pods";
/// A change in an amount is notable once it is more than one part in this many, which is 2%.
const NOTABLE_PARTS: i128 = 50;

/// Quantities by resource name, as Kubernetes writes them.
pub type Quantities = BTreeMap<String, String>;

/// Amounts in thousandths, by resource name. Only amounts above zero are stored.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Resources(BTreeMap<String, i128>);

impl Resources {
    /// Leaves out the values that are not valid quantities.
    pub fn parse(quantities: &Quantities) -> Self {
        let mut amounts = BTreeMap::new();
        for (name, text) in quantities {
            if let Some(milli @ 1..) = quantity::parse(text) {
                amounts.insert(name.clone(), milli);
            }
        }
        Self(amounts)
    }

    pub fn quantities(&self) -> Quantities {
        self.0.iter().map(|(name, milli)| (name.clone(), quantity::format(*milli))).collect()
    }

    fn get(&self, name: &str) -> i128 {
        self.0.get(name).copied().unwrap_or(0)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Whether some amount is too large to hold. Such requests fit nowhere.
    pub fn is_too_large(&self) -> bool {
        self.0.values().any(|amount| *amount >= quantity::TOO_LARGE)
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

    /// No amount goes below zero.
    pub fn subtract(&mut self, other: &Self) {
        self.merge(other, i128::saturating_sub);
    }

    /// Takes the larger of the two amounts of each resource.
    pub fn raise_to(&mut self, other: &Self) {
        self.merge(other, i128::max);
    }

    /// These requests, plus one of the `pods` resource, which every pod takes up.
    pub fn with_slot(mut self) -> Self {
        self.0.insert(PODS.into(), 1000);
        self
    }

    /// How many pods with these requests fit.
    pub fn pods_that_fit(&self, requests: &Self) -> i64 {
        if requests.is_too_large() {
            return 0;
        }
        let mut pods = self.get(PODS) / 1000;
        for (name, each) in &requests.0 {
            pods = pods.min(self.get(name) / each);
        }
        pods.min(i32::MAX.into()) as i64
    }

    /// This amount of one resource, as a percentage of `whole`'s. `None` if `whole` has none of it.
    pub fn percent_of(&self, whole: &Self, name: &str) -> Option<i64> {
        self.get(name).saturating_mul(100).checked_div(whole.get(name))?.try_into().ok()
    }

    /// Whether some amount has changed enough to be worth a status write. The threshold is relative, so
    /// a small change counts when little is left.
    pub fn differs_notably(&self, other: &Self) -> bool {
        self.0.keys().chain(other.0.keys()).any(|name| {
            let ours = self.get(name);
            let theirs = other.get(name);
            (ours - theirs).abs() > ours.min(theirs) / NOTABLE_PARTS
        })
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
    fn the_scarcest_resource_says_how_many_fit() {
        let free = resources(json!({"cpu": "10", "memory": "7Gi", "pods": "20"}));
        let holds = |requests| free.pods_that_fit(&resources(requests));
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
    fn what_is_too_large_to_hold_fits_nowhere_alone_or_in_a_sum() {
        let mut free = resources(json!({"cpu": "1e100", "pods": "20"}));
        free.add(&free.clone());
        assert_eq!(free.pods_that_fit(&resources(json!({"cpu": "1"}))), 40);
        assert_eq!(free.pods_that_fit(&resources(json!({"cpu": "1e100"}))), 0);
        let mut sum = resources(json!({"cpu": "1e21"}));
        assert!(!sum.is_too_large());
        for _ in 0..200 {
            sum.add(&sum.clone());
            assert_eq!(free.pods_that_fit(&sum), 0);
            assert!(Resources::parse(&sum.quantities()).is_too_large());
        }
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
