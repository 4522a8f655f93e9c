//! Role hashes against the known answers in the reference folder.
#![allow(clippy::unwrap_used, clippy::expect_used)]

use std::path::PathBuf;

use serde_json::{Value, json};
use workload_core::kueue::pod::{ManagedPod, role_hash};
use workload_core::reconcile::Observed;

fn check(file: &str, list: &str) {
    let folder = std::env::var_os("WORKLOAD_REFERENCE_DIR").expect("WORKLOAD_REFERENCE_DIR is set");
    let file = std::fs::read(PathBuf::from(folder).join("cases/kueue").join(file)).unwrap();
    let vectors: Value = serde_json::from_slice(&file).unwrap();
    let cases = vectors.pointer(list).unwrap().as_array().unwrap();
    assert!(!cases.is_empty());
    for case in cases {
        let (spec, expected) = (&case["podSpec"], &case["expected"]);
        assert_eq!(role_hash(spec).unwrap(), *expected, "{case}");

        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": spec});
        let cached = Observed::<ManagedPod>::from_json(&pod).unwrap();
        assert_eq!(cached.role(), expected, "{case}");
    }
}

#[test]
fn the_hashes_in_the_tests_of_kueue() {
    check("vectors.json", "/roleHashes");
}

#[test]
fn the_hashes_of_the_json_that_go_writes() {
    check("vectors.json", "/derived/roleHashes");
}

#[test]
fn the_hashes_that_the_webhook_of_kueue_gave() {
    check("observed-role-hashes.json", "/roleHashes");
}
