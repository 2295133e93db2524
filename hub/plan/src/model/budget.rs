//! A policy's counts and percentages of clusters, as numbers.

use towline_api::policy::IntOrString;

/// `None` if it is neither a count nor a percentage, which the CRD does not let happen.
fn of_targets(amount: &IntOrString, targets: usize) -> Option<usize> {
    match amount {
        IntOrString::Int(count) => usize::try_from(*count).ok(),
        IntOrString::String(percent) => {
            let percent = percent.trim_end_matches('%').parse::<u8>().ok()?;
            Some((targets * usize::from(percent)).div_ceil(100))
        }
    }
}

/// How many of this many targets may be unavailable. It is at least one.
pub(crate) fn allowed_unavailable(max_unavailable: &IntOrString, targets: usize) -> usize {
    of_targets(max_unavailable, targets).unwrap_or(1).max(1)
}

/// How many of this many targets may be out of touch. It is never all of them.
pub fn allowed_silent(max_silent: Option<&IntOrString>, targets: usize) -> usize {
    let allowed = max_silent.and_then(|amount| of_targets(amount, targets)).unwrap_or(0);
    allowed.min(targets.saturating_sub(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentage_is_rounded_up_and_some_target_must_be_in_touch() {
        let percent = |text: &str| IntOrString::String(text.into());
        assert_eq!(allowed_silent(Some(&percent("2%")), 3), 1);
        assert_eq!(allowed_silent(Some(&percent("2%")), 300), 6);
        assert_eq!(allowed_silent(Some(&percent("100%")), 3), 2);
        assert_eq!(allowed_silent(Some(&IntOrString::Int(5)), 1), 0);
        assert_eq!(allowed_silent(None, 300), 0);
        let amounts = [
            (percent("25%"), 6),
            (percent("1%"), 0),
            (percent("100%"), 3),
            (IntOrString::Int(2), 9),
        ];
        assert_eq!(
            amounts.map(|(most, targets)| allowed_unavailable(&most, targets)),
            [2, 1, 3, 2]
        );
    }
}
