//! Quantities, in thousandths. The crates for this go through floats, which can lose a replica.

const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

/// Rounds up, as Kubernetes does. `None` if it is malformed, negative or absurdly large.
pub(crate) fn parse(text: &str) -> Option<i128> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let (number, suffix) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let step =
        |units: &[&str]| units.iter().position(|unit| *unit == suffix).map(|index| index as i32);
    let (factor, exponent) = match (step(&BINARY), step(&DECIMAL)) {
        (Some(step), _) => (1u128 << (10 * (step + 1)), 0),
        (_, Some(step)) => (1, 3 * (step - 3)),
        _ => (1, suffix.strip_prefix(['e', 'E'])?.parse::<i8>().ok()?.into()),
    };
    let exponent = exponent + 3 - i32::try_from(fraction.len()).ok()?;
    let (scaled, power) =
        (digits.checked_mul(factor)?, 10u128.checked_pow(exponent.unsigned_abs())?);
    let milli = if exponent < 0 { scaled.div_ceil(power) } else { scaled.checked_mul(power)? };
    // This leaves room to add any number of them up.
    (milli < 1 << 80).then_some(milli as i128)
}

pub(crate) fn format(milli: i128) -> String {
    if milli % 1000 != 0 {
        return format!("{milli}m");
    }
    let whole = milli / 1000;
    match (whole.trailing_zeros() as usize / 10).min(BINARY.len()) {
        steps if steps == 0 || whole <= 1 << 14 => whole.to_string(),
        steps => format!("{}{}", whole >> (10 * steps), BINARY[steps - 1]),
    }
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
