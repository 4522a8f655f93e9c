mod convert;
mod parse;
mod print;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

pub use parse::ParseQuantityError;

const NANOS_PER_MILLI: i128 = 1_000_000;
const NANOS_PER_UNIT: i128 = 1_000_000_000;

/// The suffixes for 10^-9, 10^-6 and so on up to 10^18.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// The suffixes for 1024^1 up to 1024^6.
const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// An exact amount of a resource, such as `500m` or `16Gi`.
///
/// Quantities compare and hash by value: `1` equals `1000m`. They hold any multiple of 10^-9
/// below about 1.7 × 10^29; finer input is rounded away from zero, as Kubernetes does.
///
/// They print and serialize as the API server does: in the suffix family they were written in
/// (binary, decimal or exponent), as an integer with the largest suffix that loses nothing. Like
/// the API server, a parsed quantity keeps a few other spellings as they are, among them `+1`,
/// `1E3` and `1.500`; [`canonical`](Self::canonical) drops those.
#[derive(Clone, Copy, Default)]
pub struct Quantity {
    /// Never `i128::MIN`, so that it can be negated.
    nanos: i128,
    family: Family,
    spelling: Spelling,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Family {
    #[default]
    Decimal,
    Binary,
    Exponent,
}

/// The text that a quantity was parsed from, where it is printed back; otherwise empty.
#[derive(Clone, Copy, Default)]
struct Spelling {
    len: u8,
    bytes: [u8; 30],
}

impl Spelling {
    /// Only padding with zeros can make a text that is kept too long to fit.
    fn new(text: &str) -> Option<Self> {
        let mut bytes = [0; 30];
        bytes
            .get_mut(..text.len())?
            .copy_from_slice(text.as_bytes());
        let len = u8::try_from(text.len()).ok()?;
        Some(Self { len, bytes })
    }

    fn as_str(&self) -> Option<&str> {
        let text = str::from_utf8(self.bytes.get(..usize::from(self.len))?).ok()?;
        (!text.is_empty()).then_some(text)
    }
}

impl Quantity {
    /// No amount at all.
    pub const ZERO: Self = Self::new(0, Family::Decimal);

    const fn new(nanos: i128, family: Family) -> Self {
        let spelling = Spelling {
            len: 0,
            bytes: [0; 30],
        };
        Self {
            nanos,
            family,
            spelling,
        }
    }

    fn checked(nanos: Option<i128>, family: Family) -> Option<Self> {
        let nanos = nanos.filter(|&nanos| nanos != i128::MIN)?;
        Some(Self::new(nanos, family))
    }

    /// This many whole units, printed with decimal suffixes.
    #[doc(alias = "NewQuantity")]
    pub const fn from_units(units: i64) -> Self {
        Self::new(units as i128 * NANOS_PER_UNIT, Family::Decimal)
    }

    /// This many thousandths, printed with decimal suffixes.
    #[doc(alias = "NewMilliQuantity")]
    pub const fn from_millis(millis: i64) -> Self {
        Self::new(millis as i128 * NANOS_PER_MILLI, Family::Decimal)
    }

    /// This many whole units, printed with binary suffixes.
    pub const fn from_bytes(bytes: i64) -> Self {
        Self::new(bytes as i128 * NANOS_PER_UNIT, Family::Binary)
    }

    /// The amount in whole units, rounded away from zero, if that fits.
    #[doc(alias = "Value")]
    pub fn to_units(self) -> Option<i64> {
        i64::try_from(self.count(NANOS_PER_UNIT)).ok()
    }

    /// The amount in thousandths, rounded away from zero, if that fits.
    #[doc(alias = "MilliValue")]
    pub fn to_millis(self) -> Option<i64> {
        i64::try_from(self.count(NANOS_PER_MILLI)).ok()
    }

    fn count(self, step: i128) -> i128 {
        self.nanos / step + (self.nanos % step).signum()
    }

    /// Whether the amount is zero.
    pub const fn is_zero(self) -> bool {
        self.nanos == 0
    }

    /// Whether the amount is above zero.
    pub const fn is_positive(self) -> bool {
        self.nanos > 0
    }

    /// Whether the amount is below zero.
    pub const fn is_negative(self) -> bool {
        self.nanos < 0
    }

    /// The sum, or `None` if it is out of range. It has the suffix family of `self`, or of `other`
    /// if `self` is zero.
    #[doc(alias = "Add")]
    pub fn checked_add(self, other: Self) -> Option<Self> {
        Self::checked(self.nanos.checked_add(other.nanos), self.family_with(other))
    }

    /// The difference, or `None` if it is out of range. Its suffix family is that of a sum.
    #[doc(alias = "Sub")]
    pub fn checked_sub(self, other: Self) -> Option<Self> {
        Self::checked(self.nanos.checked_sub(other.nanos), self.family_with(other))
    }

    /// The amount times `count`, or `None` if that is out of range.
    #[doc(alias = "Mul")]
    pub fn checked_mul(self, count: i64) -> Option<Self> {
        Self::checked(self.nanos.checked_mul(count.into()), self.family)
    }

    fn family_with(self, other: Self) -> Family {
        if self.is_zero() {
            other.family
        } else {
            self.family
        }
    }

    /// Rounds away from zero to thousandths, as the API server does with a pod's requests.
    #[must_use]
    #[doc(alias = "RoundUp")]
    #[doc(hidden)]
    pub fn round_up_to_millis(self) -> Self {
        self.round_up(NANOS_PER_MILLI)
    }

    /// Rounds away from zero to whole units.
    #[must_use]
    #[doc(hidden)]
    pub fn round_up_to_units(self) -> Self {
        self.round_up(NANOS_PER_UNIT)
    }

    /// Within one step of the end of the range, the last multiple of `step` has to do.
    fn round_up(self, step: i128) -> Self {
        if self.nanos % step == 0 {
            return self;
        }
        let rounded = self.count(step).checked_mul(step);
        Self::new(rounded.unwrap_or(self.nanos / step * step), self.family)
    }

    /// The same amount, printed with decimal suffixes: `16Gi` becomes `17179869184`.
    #[must_use]
    #[doc(hidden)]
    pub const fn to_decimal(self) -> Self {
        Self::new(self.nanos, Family::Decimal)
    }

    /// The same amount in the same suffix family, without the spelling it was parsed from:
    /// `1.500` becomes `1500m`.
    #[must_use]
    pub const fn canonical(self) -> Self {
        Self::new(self.nanos, self.family)
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl Hash for Quantity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.nanos.hash(state);
    }
}
