//! When an X.509 certificate expires. rustls does not tell, and this takes only a few steps of DER.

use k8s_openapi::jiff::Timestamp;
use k8s_openapi::jiff::civil::DateTime;
use k8s_openapi::jiff::tz::Offset;

const VERSION: u8 = 0xa0;
const UTC_TIME: u8 = 0x17;

/// The `notAfter` of RFC 5280, section 4.1.
pub(super) fn not_after(certificate: &[u8]) -> Option<Timestamp> {
    let (_, certificate) = elements(certificate).next()?;
    let (_, signed) = elements(certificate).next()?;
    // The serial number, the algorithm and the issuer come first.
    let mut fields = elements(signed).skip_while(|(tag, _)| *tag == VERSION);
    let (_, validity) = fields.nth(3)?;
    let (tag, time) = elements(validity).nth(1)?;
    let time = str::from_utf8(time).ok()?;
    let century = match tag {
        UTC_TIME if time < "50" => "20",
        UTC_TIME => "19",
        _ => "",
    };
    let time = DateTime::strptime("%Y%m%d%H%M%SZ", format!("{century}{time}")).ok()?;
    Offset::UTC.to_timestamp(time).ok()
}

/// The tag and contents of each element, up to the first that is malformed.
fn elements(mut der: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let (&[tag, first], rest) = der.split_first_chunk()?;
        let (length, rest) = match first.checked_sub(0x80) {
            None => (usize::from(first), rest),
            Some(count) => {
                let (digits, rest) = rest.split_at_checked(count.into())?;
                let append =
                    |sum: usize, digit: &u8| Some(sum.checked_mul(256)? | usize::from(*digit));
                (digits.iter().try_fold(0, append)?, rest)
            }
        };
        let (contents, rest) = rest.split_at_checked(length)?;
        der = rest;
        Some((tag, contents))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn element(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
        let contents = parts.concat();
        let length = match u16::try_from(contents.len()).unwrap().to_be_bytes() {
            [0, short @ ..0x80] => vec![short],
            [high, low] => vec![0x82, high, low],
        };
        [vec![tag], length, contents].concat()
    }

    #[test]
    fn both_forms_of_a_time_are_read_and_a_cut_certificate_has_none() {
        for (tag, written, expected) in [
            (UTC_TIME, "990309010203Z", "1999-03-09T01:02:03Z"),
            (UTC_TIME, "490309010203Z", "2049-03-09T01:02:03Z"),
            (0x18, "20500309010203Z", "2050-03-09T01:02:03Z"),
        ] {
            let (start, end) = (
                element(UTC_TIME, &[b"750101000000Z"]),
                element(tag, &[written.as_bytes()]),
            );
            let (version, other) = (element(VERSION, &[]), element(0x30, &[&[0; 300]]));
            let validity = element(0x30, &[&start, &end]);
            let signed = element(0x30, &[&version, &other, &other, &other, &validity]);
            let der = element(0x30, &[&signed]);
            assert_eq!(not_after(&der), Some(expected.parse().unwrap()));
            assert!((0..der.len()).all(|length| not_after(&der[..length]).is_none()));
        }
    }
}
