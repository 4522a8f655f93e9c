use std::fmt;

use super::{BINARY_SUFFIXES, DECIMAL_SUFFIXES, Family, NANOS_PER_UNIT, Quantity};

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let canonical = fmt::from_fn(|f| write_canonical(self.nanos, self.family, f));
        match self.spelling.as_str() {
            Some(text) => f.pad(text),
            None if f.width().is_some() => f.pad(&canonical.to_string()),
            None => canonical.fmt(f),
        }
    }
}

impl fmt::Debug for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

fn write_canonical(nanos: i128, family: Family, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let units = nanos / NANOS_PER_UNIT;
    match family {
        _ if nanos == 0 => f.write_str("0"),
        Family::Binary if nanos % NANOS_PER_UNIT == 0 && units.abs() >= 1024 => {
            let (number, suffix) = reduce(units, 1024, "", BINARY_SUFFIXES);
            write!(f, "{number}{suffix}")
        }
        Family::Binary | Family::Decimal => {
            let [smallest, larger @ ..] = DECIMAL_SUFFIXES;
            let (number, suffix) = reduce(nanos, 1000, smallest, larger);
            write!(f, "{number}{suffix}")
        }
        Family::Exponent => match reduce(nanos, 1000, -9, (-6..).step_by(3)) {
            (number, 0) => write!(f, "{number}"),
            (number, exponent) => write!(f, "{number}e{exponent}"),
        },
    }
}

/// Moves to the next larger unit for as long as that leaves a whole number.
fn reduce<U>(
    mut number: i128,
    base: i128,
    mut unit: U,
    larger: impl IntoIterator<Item = U>,
) -> (i128, U) {
    for next in larger {
        if number % base != 0 {
            break;
        }
        (number, unit) = (number / base, next);
    }
    (number, unit)
}
