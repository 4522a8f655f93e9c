//! Feeds libFuzzer's inputs to the parser that `PARSER` names.
#![no_main]

use std::sync::LazyLock;

static CHECK: LazyLock<workload_fuzz::Check> = LazyLock::new(|| {
    let name = std::env::var("PARSER").unwrap_or_default();
    let found = workload_fuzz::PARSERS
        .iter()
        .find(|(known, _)| *known == name);
    found.map_or_else(|| std::process::exit(2), |(_, check)| *check)
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    CHECK(&String::from_utf8_lossy(bytes));
});
