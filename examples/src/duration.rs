//! Durations on the command line.

use std::time::Duration;

/// Reads a duration such as `30m`.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    const EXPECTED: &str = "expected a whole number and a unit, as in 500ms, 60s, 30m, 1h or 7d";
    let (count, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).ok_or(EXPECTED)?);
    let millis_each: u64 = match unit {
        _ if count.is_empty() => return Err(EXPECTED),
        "ms" => 1,
        "s" => 1_000,
        "m" => 60_000,
        "h" => 3_600_000,
        "d" => 86_400_000,
        _ => return Err(EXPECTED),
    };
    let millis = count.parse().ok().and_then(|count| millis_each.checked_mul(count));
    millis.map(Duration::from_millis).ok_or("that is too long")
}

/// Reads a [`duration`] that is more than zero.
pub fn positive_duration(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?).filter(|length| !length.is_zero()).ok_or("it must be more than zero")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_a_whole_number_and_a_unit() {
        for (text, millis) in [("5ms", 5), ("0s", 0), ("2m", 120_000), ("1d", 86_400_000)] {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)));
        }
        for text in ["", "30", "m", "1.5h", "-1s", "1 s", "1M", "999999999999999999d"] {
            assert!(duration(text).is_err(), "{text}");
        }
        assert!(positive_duration("0h").is_err());
    }
}
