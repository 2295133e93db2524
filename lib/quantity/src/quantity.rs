//! Parses and formats one quantity, as a whole number of thousandths.
//!
//! The existing crates for this go through floats, whose rounding can lose a replica.

const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// Stands for every amount that is this large or larger, so that sums of amounts do not overflow.
pub(crate) const TOO_LARGE: i128 = 1 << 80;

/// Rounds up, as Kubernetes does. `None` if the text is malformed or negative.
pub fn parse(text: &str) -> Option<i128> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let suffix_start = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, suffix) = text.split_at(suffix_start);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let (factor, exponent) = multiplier(suffix)?;

    // The result is `digits` times ten to the power of `exponent`. Digits that do not fit are rounded up.
    let mut exponent = exponent.saturating_add(3).saturating_sub(fraction.len().try_into().ok()?);
    let mut digits: u128 = 0;
    let mut is_cut = false;
    for digit in whole.bytes().chain(fraction.bytes()).map(|digit| u128::from(digit - b'0')) {
        if digits < u128::MAX / factor / 20 {
            digits = digits * 10 + digit;
        } else {
            exponent = exponent.saturating_add(1);
            is_cut |= digit > 0;
        }
    }
    let digits = (digits + u128::from(is_cut)) * factor;
    let power = 10u128.saturating_pow(exponent.unsigned_abs().try_into().unwrap_or(u32::MAX));
    let milli = if exponent < 0 { digits.div_ceil(power) } else { digits.saturating_mul(power) };
    Some(i128::try_from(milli).map_or(TOO_LARGE, |milli| milli.min(TOO_LARGE)))
}

/// What a suffix multiplies by: a factor, and a power of ten.
fn multiplier(suffix: &str) -> Option<(u128, i64)> {
    if let Some(index) = BINARY.iter().position(|unit| *unit == suffix) {
        Some((1024u128.pow(index as u32 + 1), 0))
    } else if let Some(index) = DECIMAL.iter().position(|unit| *unit == suffix) {
        Some((1, 3 * index as i64 - 9))
    } else {
        Some((1, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
    }
}

/// Uses the largest binary suffix that is exact. Small numbers, such as counts of CPUs, get none.
pub fn format(milli: i128) -> String {
    if milli % 1000 != 0 {
        return format!("{milli}m");
    }
    let whole = milli / 1000;
    let steps = (whole.trailing_zeros() as usize / 10).min(BINARY.len());
    if steps == 0 || whole <= 16384 {
        return whole.to_string();
    }
    format!("{}{}", whole >> (10 * steps), BINARY[steps - 1])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_notation_is_read_exactly() {
        for (text, milli, canonical) in [
            ("100m", 100, "100m"),
            ("0.1", 100, "100m"),
            (".5", 500, "500m"),
            ("1n", 1, "1m"),
            ("1024", 1_024_000, "1024"),
            ("2e3", 2_000_000, "2000"),
            ("1E", 10i128.pow(21), "976562500000000Ki"),
            ("1.5Gi", 1_610_612_736_000, "1536Mi"),
            ("0", 0, "0"),
        ] {
            assert_eq!((parse(text), format(milli).as_str()), (Some(milli), canonical), "{text}");
        }
        for text in ["", "-1", "1x", "1..2", "Gi", ".", "1e", "é"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    #[test]
    fn no_size_or_length_makes_a_quantity_count_as_none() {
        let zeros = "0".repeat(60);
        for (text, milli) in [
            ("1e99", TOO_LARGE),
            ("10e9223372036854775807", TOO_LARGE),
            ("99999999Ei", TOO_LARGE),
            (&format!("1{zeros}"), TOO_LARGE),
            (&format!("{}Ei", "9".repeat(60)), TOO_LARGE),
            (&format(TOO_LARGE), TOO_LARGE),
            (&format!("1.{zeros}Ki"), 1_024_000),
            (&format!("1.{zeros}1"), 1001),
            ("9e-99", 1),
            ("0e999", 0),
        ] {
            assert_eq!(parse(text), Some(milli), "{text}");
        }
    }
}
