use std::collections::HashSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

fn q(text: &str) -> Quantity {
    text.parse().unwrap()
}

#[test]
fn prints_the_largest_suffix_of_its_family_that_loses_nothing() {
    for (input, printed) in [
        ("0.5", "500m"),
        ("1000m", "1"),
        ("2000", "2k"),
        ("1.5Gi", "1536Mi"),
        ("1024Mi", "1Gi"),
        ("1073741824", "1073741824"),
        ("-0.000Ki", "0"),
        ("0.5Ki", "512"),
        ("0.9765625Ki", "1k"),
        ("1.953125Ki", "2000"),
        ("1.0001Ki", "1024102400u"),
        ("1Ei", "1Ei"),
        ("9Ei", "9223372036854775807"),
        ("-9Ei", "-9223372036854775807"),
        ("1e4", "10e3"),
        ("10e-1", "1"),
        ("1e-10", "1e-9"),
        ("-0.1n", "-1n"),
        ("0.0000000000000000001Ei", "115292151n"),
        ("1000E", "1000E"),
    ] {
        assert_eq!(q(input).to_string(), printed, "{input}");
    }
    assert_eq!(format!("{:>6}|{:<3}|", q("0.5"), q("1")), "  500m|1  |");
}

#[test]
fn keeps_the_spellings_that_kubernetes_keeps() {
    for (input, canonical) in [
        ("1.500", "1500m"),
        ("1E3", "1e3"),
        ("+1", "1"),
        ("5.", "5"),
        ("+1Gi", "1Gi"),
        ("01Gi", "1Gi"),
    ] {
        assert_eq!(q(input).to_string(), input);
        assert_eq!(q(input).canonical().to_string(), canonical);
    }
    for (input, printed) in [("+8Gi", "8Gi"), ("+1Pi", "1Pi"), ("+101Ti", "101Ti")] {
        assert_eq!(q(input).to_string(), printed);
    }
}

#[test]
fn refuses_what_is_not_a_quantity() {
    for text in ["", "Mi", "-", ".", " 1", "--1", "٣"] {
        let error = ParseQuantityError::NoNumber(text.into());
        assert_eq!(text.parse::<Quantity>(), Err(error));
    }
    for text in ["1K", "1GB", "1 Gi", "1e", "1e1.5", "1.2.3", "1é", "1mi"] {
        let error = ParseQuantityError::UnknownSuffix(text.into());
        assert_eq!(text.parse::<Quantity>(), Err(error));
    }
}

#[test]
fn huge_exponents_and_long_texts_are_answered_at_once() {
    for text in ["1e999999999", "1e9223372036854775807", &"9".repeat(100_000)] {
        let error = text.parse::<Quantity>().unwrap_err();
        assert!(matches!(&error, ParseQuantityError::OutOfRange(shown) if shown.len() <= 64));
    }
    assert_eq!(q("0e999999999"), Quantity::ZERO);
    assert_eq!(q("1.5e-9223372036854775808"), q("1n"));
    assert_eq!(q(&format!("1.{}1", "0".repeat(100_000))), q("1000000001n"));
    assert_eq!(q(&format!("{}1", "0".repeat(100_000))).to_string(), "1");
}

#[test]
fn compares_and_hashes_by_value() {
    let ones = HashSet::from([q("1"), q("1000m"), q("1e0"), q("+1")]);
    assert_eq!(ones.len(), 1);
    assert!(q("1Gi") > q("1G"));
    assert!(q("-1") < q("1n"));
}

#[test]
fn a_sum_takes_the_family_of_its_first_non_zero_term() {
    let sum = |a, b| q(a).checked_add(q(b)).unwrap().to_string();
    assert_eq!(sum("1Gi", "1073741824"), "2Gi");
    assert_eq!(sum("1073741824", "1Gi"), "2147483648");
    assert_eq!(sum("0", "1Gi"), "1Gi");
    assert_eq!(q("16Gi").to_decimal().to_string(), "17179869184");
    assert_eq!(q("1e29").checked_add(q("1e29")), None);
    assert_eq!(q("-1e29").checked_sub(q("1e29")), None);
    assert_eq!(q("1Ei").checked_mul(i64::MAX), None);
}

#[test]
fn rounds_away_from_zero() {
    assert_eq!(q("1.0001").round_up_to_millis().to_string(), "1001m");
    assert_eq!(q("-1n").round_up_to_units().to_string(), "-1");
    assert_eq!(q("1.500").round_up_to_millis().to_string(), "1.500");
    assert_eq!(q("1500u").to_millis(), Some(2));
    assert_eq!(q("100m").to_units(), Some(1));
    assert_eq!(q("10E").to_units(), None);
}

#[test]
fn reads_json_strings_numbers_and_null() {
    for (value, printed) in [
        (json!(" 1Gi "), "1Gi"),
        (json!(2000), "2k"),
        (json!(-3), "-3"),
        (json!(u64::MAX), "18446744073709551615"),
        (json!(0.1), "100m"),
        (json!(2.0), "2"),
        (json!(1e-7), "100e-9"),
        (json!(null), "0"),
    ] {
        assert_eq!(Quantity::from_json(&value).unwrap().to_string(), printed);
        let through_serde: Quantity = serde_json::from_value(value).unwrap();
        assert_eq!(json!(through_serde), json!(printed));
    }
    assert!(Quantity::from_json(&json!(true)).is_err());
    assert!(serde_json::from_value::<Quantity>(json!([1])).is_err());
}

const ANY_QUANTITY: &str = r"[+-]?[0-9]{1,9}(\.[0-9]{0,12})?([numkMGTPE]|[KMGTPE]i|e-?1?[0-8])?";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn printing_loses_nothing(text in ANY_QUANTITY) {
        let quantity = q(&text);
        for form in [quantity, quantity.canonical(), quantity.to_decimal()] {
            prop_assert_eq!(q(&form.to_string()), quantity);
        }
    }

    #[test]
    fn arithmetic_is_exact(a in ANY_QUANTITY, b in ANY_QUANTITY, count in 0..20_i64) {
        let (a, b) = (q(&a), q(&b));
        prop_assert_eq!(a.checked_add(b).unwrap().checked_sub(b), Some(a));
        prop_assert_eq!(a.checked_sub(b).unwrap().cmp(&Quantity::ZERO), a.cmp(&b));
        let repeated = (0..count).try_fold(Quantity::ZERO, |sum, _| sum.checked_add(a));
        prop_assert_eq!(a.checked_mul(count), repeated);
    }

    #[test]
    fn a_binary_fraction_is_rounded_once(digits in 0..10_i128.pow(19), power in 1..4_usize) {
        let text = format!("0.{digits:019}{}", BINARY_SUFFIXES[power - 1]);
        let exact = digits << (10 * power);
        prop_assert_eq!(q(&text).nanos, (exact + 9_999_999_999) / 10_000_000_000);
    }

    #[test]
    fn no_text_causes_a_panic(text in r"[-+.0-9eEiKm é]{0,45}") {
        if let Ok(quantity) = text.parse::<Quantity>() {
            prop_assert!(!quantity.round_up_to_units().to_string().is_empty());
        }
    }
}
