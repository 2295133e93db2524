//! Webster (Sainte-Laguë) division.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

/// How strongly a cluster is owed the next replica.
#[derive(PartialEq, Eq)]
struct Quotient {
    weight: u128,
    received: u128,
    /// Lower wins a tie.
    precedence: usize,
    index: usize,
}

impl Ord for Quotient {
    /// Compares weight / (2 × received + 1) without dividing.
    fn cmp(&self, other: &Self) -> Ordering {
        (self.weight * (2 * other.received + 1))
            .cmp(&(other.weight * (2 * self.received + 1)))
            .then(other.received.cmp(&self.received))
            .then(other.precedence.cmp(&self.precedence))
    }
}

impl PartialOrd for Quotient {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Divides `total` by `weights`, which are in order of cluster name.
pub(crate) fn divide(total: i32, weights: &[i64], ties_go_to_last: bool) -> Vec<i32> {
    let wide = |n: i64| u128::try_from(n).unwrap_or(0);
    let total = wide(total.into());
    let sum: u128 = weights.iter().copied().map(wide).sum();
    // Every cluster is sure to get this much, which keeps a count of two billion from being dealt
    // one at a time.
    let sure = total.saturating_sub(weights.len() as u128);
    let mut quotients: BinaryHeap<Quotient> = (weights.iter().copied().map(wide).enumerate())
        .filter(|(_, weight)| *weight > 0)
        .map(|(index, weight)| Quotient {
            weight,
            received: (weight * sure / sum).saturating_sub(1),
            precedence: if ties_go_to_last { weights.len() - index } else { index },
            index,
        })
        .collect();
    for _ in quotients.iter().map(|quotient| quotient.received).sum()..total {
        let Some(mut strongest) = quotients.peek_mut() else { break };
        strongest.received += 1;
    }
    let mut shares = vec![0; weights.len()];
    for quotient in quotients {
        shares[quotient.index] = i32::try_from(quotient.received).unwrap_or(i32::MAX);
    }
    shares
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::ties_go_to_last;
    use crate::testing::seeded;

    const EVEN: bool = false;
    const ODD: bool = true;

    #[test]
    fn shares_are_karmadas() {
        assert_eq!(["a", "b", ""].map(ties_go_to_last), [EVEN, ODD, EVEN]);
        assert_eq!(divide(7, &[1, 1, 1], EVEN), [3, 2, 2]);
        assert_eq!(divide(7, &[1, 1, 1], ODD), [2, 2, 3]);
        assert_eq!(divide(8, &[1, 1, 1], EVEN), [3, 3, 2]);
        assert_eq!(divide(8, &[1, 1, 1], ODD), [2, 3, 3]);
        assert_eq!(divide(2, &[3, 1], EVEN), [1, 1]);
        assert_eq!(divide(6, &[3, 1], EVEN), [4, 2]);
        assert_eq!(divide(10, &[5, 3, 1], EVEN), [6, 3, 1]);
        assert_eq!(divide(11, &[5, 3, 1], EVEN), [6, 4, 1]);
        assert_eq!(divide(2, &[10, 1, 1], EVEN), [2, 0, 0]);
    }

    #[test]
    fn the_largest_inputs_are_divided_at_once() {
        assert_eq!(divide(i32::MAX, &[i64::MAX, i64::MAX], EVEN), [1 << 30, (1 << 30) - 1]);
        assert_eq!(divide(5, &[0, 0], EVEN), [0, 0]);
    }

    proptest! {
        #![proptest_config(seeded())]

        /// Each step gives exactly one replica to the strongest quotient, which is the definition.
        #[test]
        fn one_more_replica_goes_to_the_strongest_quotient(
            total in 0..5000,
            weights in prop::collection::vec(1..1000i64, 1..12),
        ) {
            let mut expected = divide(total, &weights, EVEN);
            prop_assert_eq!(expected.iter().sum::<i32>(), total);
            let strength = |i: usize| (weights[i] as f64 / f64::from(2 * expected[i] + 1), -expected[i], -(i as i32));
            let strongest = (0..weights.len()).max_by(|a, b| strength(*a).partial_cmp(&strength(*b)).unwrap());
            expected[strongest.unwrap()] += 1;
            prop_assert_eq!(divide(total + 1, &weights, EVEN), expected);
        }
    }
}
