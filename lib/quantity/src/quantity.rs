//! Parses and formats one quantity, as a whole number of thousandths.
//!
//! The existing crates for this go through floats, whose rounding can lose a replica.

const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// Amounts stay below this, so that any number of them can be added up without overflow.
const LIMIT: u128 = 1 << 80;

/// Rounds up, as Kubernetes does. `None` if the text is malformed, negative or too large.
pub fn parse(text: &str) -> Option<i128> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let suffix_start = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, suffix) = text.split_at(suffix_start);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let mut digits: u128 = format!("{whole}{fraction}").parse().ok()?;

    // The result is `digits` times ten to the power of `exponent`.
    let mut exponent = 3 - i32::try_from(fraction.len()).ok()?;
    if let Some(index) = BINARY.iter().position(|unit| *unit == suffix) {
        digits = digits.checked_mul(1024u128.pow(index as u32 + 1))?;
    } else if let Some(index) = DECIMAL.iter().position(|unit| *unit == suffix) {
        exponent += 3 * index as i32 - 9;
    } else {
        exponent += i32::from(suffix.strip_prefix(['e', 'E'])?.parse::<i8>().ok()?);
    }
    let power = 10u128.checked_pow(exponent.unsigned_abs())?;
    let milli = if exponent < 0 { digits.div_ceil(power) } else { digits.checked_mul(power)? };
    (milli < LIMIT).then_some(milli as i128)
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
        for text in ["", "-1", "1x", "1..2", "Gi", "1e99", "9e-99", "é"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }
}
