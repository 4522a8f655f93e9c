use std::str::FromStr;

use super::{BINARY_SUFFIXES, DECIMAL_SUFFIXES, Family, NANOS_PER_UNIT, Quantity, Spelling};

/// Kubernetes caps amounts with a binary suffix here.
const MAX_BINARY_NANOS: i128 = i64::MAX as i128 * NANOS_PER_UNIT;

/// How much of a refused text an error repeats.
const MAX_QUOTED_CHARS: usize = 64;

/// Why a text is not a [`Quantity`]. Each variant holds the start of that text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseQuantityError {
    /// It does not start with a number.
    #[error("{0:?} is not a quantity: write a number and an optional suffix, such as 500m or 2Gi")]
    NoNumber(String),
    /// What follows the number is neither a known suffix nor an exponent.
    #[error(
        "{0:?} is not a quantity: the suffix must be one of n, u, m, k, M, G, T, P, E, \
         Ki, Mi, Gi, Ti, Pi, Ei, or an exponent such as e3"
    )]
    UnknownSuffix(String),
    /// The amount is too large to hold.
    #[error("the quantity {0:?} is too large: the limit is about 1.7e29")]
    OutOfRange(String),
    /// A JSON value is of another type than string, number or null.
    #[error("{0} is not a quantity: write a string or a number")]
    WrongType(&'static str),
}

impl FromStr for Quantity {
    type Err = ParseQuantityError;

    /// Takes time in proportion to the length of `text`, whatever its exponent.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let quoted = || text.chars().take(MAX_QUOTED_CHARS).collect();
        let (number, suffix) = Number::split(text);
        if number.whole.is_empty() && number.fraction.is_empty() {
            return Err(ParseQuantityError::NoNumber(quoted()));
        }
        let scale = Scale::of(suffix).ok_or_else(|| ParseQuantityError::UnknownSuffix(quoted()))?;
        let nanos = match (scale.family, number.nanos(scale)) {
            (Family::Binary, nanos) => nanos.unwrap_or(i128::MAX).min(MAX_BINARY_NANOS),
            (_, Some(nanos)) => nanos,
            (_, None) => return Err(ParseQuantityError::OutOfRange(quoted())),
        };
        let family = match scale.family {
            Family::Binary if (1..NANOS_PER_UNIT).contains(&nanos) => Family::Decimal,
            family => family,
        };
        let kept = number.is_kept_as_written(scale).then_some(text);
        Ok(Self {
            nanos: if number.negative { -nanos } else { nanos },
            family,
            spelling: kept.and_then(Spelling::new).unwrap_or_default(),
        })
    }
}

/// What a suffix multiplies by: 10^`tens` × 2^`twos`.
#[derive(Clone, Copy)]
struct Scale {
    family: Family,
    tens: i64,
    twos: u32,
}

impl Scale {
    fn of(suffix: &str) -> Option<Self> {
        let scale = |family, tens, twos| Some(Self { family, tens, twos });
        let mut decimal = DECIMAL_SUFFIXES.into_iter().zip((-9..).step_by(3));
        if let Some((_, tens)) = decimal.find(|(known, _)| *known == suffix) {
            return scale(Family::Decimal, tens, 0);
        }
        let mut binary = BINARY_SUFFIXES.into_iter().zip((10..).step_by(10));
        if let Some((_, twos)) = binary.find(|(known, _)| *known == suffix) {
            return scale(Family::Binary, 0, twos);
        }
        let exponent = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
        scale(Family::Exponent, exponent, 0)
    }
}

/// The digits on either side of the decimal point.
struct Number<'a> {
    negative: bool,
    whole: &'a str,
    fraction: &'a str,
}

impl<'a> Number<'a> {
    fn split(text: &'a str) -> (Self, &'a str) {
        let (whole, rest) = leading_digits(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), leading_digits);
        let number = Self {
            negative: text.starts_with('-'),
            whole,
            fraction,
        };
        (number, suffix)
    }

    fn digits(&self) -> impl DoubleEndedIterator<Item = i128> {
        let bytes = self.whole.bytes().chain(self.fraction.bytes());
        bytes.map(|byte| i128::from(byte - b'0'))
    }

    /// The power of ten of the last digit.
    fn last_power(&self, scale: Scale) -> i64 {
        let places = i64::try_from(self.fraction.len()).unwrap_or(i64::MAX);
        scale.tens.saturating_sub(places)
    }

    /// The magnitude in units of 10^-9, rounded up; `None` if that does not fit.
    fn nanos(&self, scale: Scale) -> Option<i128> {
        let shift = self.last_power(scale).saturating_add(9);
        let too_fine = usize::try_from(shift.min(0).unsigned_abs()).unwrap_or(usize::MAX);
        let coarse = (self.whole.len() + self.fraction.len()).saturating_sub(too_fine);
        let factor = 1_i128 << scale.twos;

        let mut nanos = self
            .digits()
            .take(coarse)
            .try_fold(0_i128, |sum, digit| sum.checked_mul(10)?.checked_add(digit))?;
        if nanos != 0 && shift > 0 {
            nanos = nanos.checked_mul(10_i128.checked_pow(u32::try_from(shift).ok()?)?)?;
        }

        // Long multiplication, since a binary suffix can lift the finer digits into range.
        let (mut carry, mut inexact) = (0, false);
        for digit in self.digits().rev().take(too_fine) {
            let product = digit * factor + carry;
            inexact |= product % 10 != 0;
            carry = product / 10;
        }
        nanos
            .checked_mul(factor)?
            .checked_add(carry + i128::from(inexact))
    }

    /// Whether Kubernetes takes the text for canonical without looking closer, and so prints it
    /// back as it came. Role hashes depend on these spellings.
    fn is_kept_as_written(&self, scale: Scale) -> bool {
        let significant = self.whole.trim_start_matches('0');
        if scale.family == Family::Binary {
            let max_digits = match scale.twos {
                10 => 11,
                20 => 8,
                30 => 5,
                40 => 2,
                _ => 0,
            };
            return self.fraction.is_empty()
                && significant.len() <= max_digits
                && significant.parse::<u64>().is_ok_and(|n| n % 8 != 0);
        }
        let power = self.last_power(scale);
        !significant.is_empty()
            && significant.len() + self.fraction.len() <= 18
            && power >= -9
            && power % 3 == 0
            && self.digits().rev().take(3).any(|digit| digit != 0)
    }
}

fn leading_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}
