//! Durations in Go's syntax, as Kubernetes annotations and `metav1.Duration` fields hold them.
//!
//! ```
//! use k8s_openapi::jiff::SignedDuration;
//! use workload_core::duration;
//!
//! let grace = duration::parse("1.5h")?;
//! assert_eq!(grace, SignedDuration::from_mins(90));
//! assert_eq!(duration::format(grace), "1h30m0s");
//! # Ok::<(), duration::ParseDurationError>(())
//! ```

// kube-core's `Duration` is not used. It accepts "" and "--1s", which Go refuses, computes in floating
// point, and writes 90 minutes as "5400s" where Go writes "1h30m0s".

use k8s_openapi::jiff::SignedDuration;

const MICROSECOND: u128 = 1_000;
const MILLISECOND: u128 = 1_000 * MICROSECOND;
const SECOND: u128 = 1_000 * MILLISECOND;
const MINUTE: u128 = 60 * SECOND;
const HOUR: u128 = 60 * MINUTE;

/// Later digits of a fraction are worth far less than a nanosecond, even of an hour.
const MAX_FRACTION_DIGITS: usize = 20;

/// How much of a refused text an error repeats.
const MAX_QUOTED_CHARS: usize = 64;

/// Why a text is not a duration. Each variant holds the start of that text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseDurationError {
    /// A number is missing.
    #[error("{0:?} is not a duration: write numbers with units, such as 90s or 1h30m")]
    NoNumber(String),
    /// A number has no unit, or an unknown one.
    #[error("{0:?} is not a duration: each number needs one of the units ns, us, ms, s, m, h")]
    UnknownUnit(String),
    /// It does not fit 64 bits of nanoseconds.
    #[error("the duration {0:?} is too long: the limit is about 292 years")]
    OutOfRange(String),
}

/// Reads an optional sign and a sequence of decimal numbers with units, such as `1h30m`, `1.5h`
/// or `-300ms`. Only `0` needs no unit. Parts of a nanosecond are dropped.
///
/// # Errors
///
/// If the text has another form, or the duration is longer than Go can hold.
#[doc(alias = "ParseDuration")]
pub fn parse(text: &str) -> Result<SignedDuration, ParseDurationError> {
    let quoted = || text.chars().take(MAX_QUOTED_CHARS).collect();
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Ok(SignedDuration::ZERO);
    }
    let is_digit = |c: char| c.is_ascii_digit();
    let mut total = 0_u128;
    loop {
        let whole = take_while(&mut rest, is_digit);
        rest = rest.strip_prefix('.').unwrap_or(rest);
        let fraction = take_while(&mut rest, is_digit);
        if whole.is_empty() && fraction.is_empty() {
            return Err(ParseDurationError::NoNumber(quoted()));
        }
        let unit = match take_while(&mut rest, |c| c != '.' && !is_digit(c)) {
            "ns" => 1,
            "us" | "\u{b5}s" | "\u{3bc}s" => MICROSECOND,
            "ms" => MILLISECOND,
            "s" => SECOND,
            "m" => MINUTE,
            "h" => HOUR,
            _ => return Err(ParseDurationError::UnknownUnit(quoted())),
        };
        total = total.saturating_add(nanoseconds(whole, fraction, unit));
        if rest.is_empty() {
            break;
        }
    }
    let sign = if text.starts_with('-') { -1 } else { 1 };
    i128::try_from(total)
        .and_then(|total| i64::try_from(sign * total))
        .map(SignedDuration::from_nanos)
        .map_err(|_| ParseDurationError::OutOfRange(quoted()))
}

/// Writes a duration as Go does: `1h30m0s`, `1m30s`, `1.5ms`, `0s`.
pub fn format(duration: SignedDuration) -> String {
    let sign = if duration.is_negative() { "-" } else { "" };
    let nanos = duration.as_nanos().unsigned_abs();
    let (hours, minutes) = (nanos / HOUR, nanos % HOUR / MINUTE);
    let seconds = || decimal(nanos % MINUTE, SECOND);
    match nanos {
        0 => "0s".to_owned(),
        1..MICROSECOND => format!("{sign}{nanos}ns"),
        MICROSECOND..MILLISECOND => format!("{sign}{}\u{b5}s", decimal(nanos, MICROSECOND)),
        MILLISECOND..SECOND => format!("{sign}{}ms", decimal(nanos, MILLISECOND)),
        SECOND..MINUTE => format!("{sign}{}s", seconds()),
        MINUTE..HOUR => format!("{sign}{minutes}m{}s", seconds()),
        HOUR.. => format!("{sign}{hours}h{minutes}m{}s", seconds()),
    }
}

fn take_while<'a>(rest: &mut &'a str, wanted: impl Fn(char) -> bool) -> &'a str {
    let (taken, left) = rest.split_at(rest.find(|c| !wanted(c)).unwrap_or(rest.len()));
    *rest = left;
    taken
}

fn nanoseconds(whole: &str, fraction: &str, unit: u128) -> u128 {
    let append = |n: u128, digit: u8| n.saturating_mul(10).saturating_add((digit - b'0').into());
    let (numerator, denominator) = fraction
        .bytes()
        .take(MAX_FRACTION_DIGITS)
        .fold((0, 1), |(n, power), digit| (append(n, digit), power * 10));
    let whole = whole.bytes().fold(0, append).saturating_mul(unit);
    whole.saturating_add(numerator * unit / denominator)
}

/// `nanos` in a unit that is a power of ten, without trailing zeros.
fn decimal(nanos: u128, unit: u128) -> String {
    let billionths = nanos % unit * (SECOND / unit);
    let text = format!("{}.{billionths:09}", nanos / unit);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn reads_and_writes_as_go_does() {
        for (text, written) in [
            ("0", "0s"),
            ("-0", "0s"),
            ("90s", "1m30s"),
            ("+10s", "10s"),
            ("168h", "168h0m0s"),
            ("30m1h", "1h30m0s"),
            (".5s", "500ms"),
            ("5.m", "5m0s"),
            ("-1500us", "-1.5ms"),
            ("1\u{3bc}s1\u{b5}s", "2\u{b5}s"),
            ("1.9ns", "1ns"),
            ("0.100000000000000000000000000000000000000000h", "6m0s"),
            ("-9223372036854775808ns", "-2562047h47m16.854775808s"),
        ] {
            assert_eq!(format(parse(text).unwrap()), written, "{text}");
        }
    }

    #[test]
    fn says_what_is_wrong() {
        for text in ["", "-", "s", ".s", " 1s", "1s."] {
            assert_eq!(parse(text), Err(ParseDurationError::NoNumber(text.into())));
        }
        for text in ["90", "00", "1d", "1h30", "1s ", "1.2.3s", "1h-5m"] {
            let error = ParseDurationError::UnknownUnit(text.into());
            assert_eq!(parse(text), Err(error));
        }
        for text in ["9223372036854775808ns", &format!("{}h", "9".repeat(60))] {
            let error = ParseDurationError::OutOfRange(text.into());
            assert_eq!(parse(text), Err(error));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn writing_loses_nothing(nanos: i64, shift in 0..64) {
            let duration = SignedDuration::from_nanos(nanos >> shift);
            prop_assert_eq!(parse(&format(duration)), Ok(duration));
        }
    }
}
