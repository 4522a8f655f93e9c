//! Quantities against the known answers in the reference folder.

use std::path::PathBuf;

use serde_json::{Value, json};
use workload_core::resources::Quantity;

#[test]
fn quantities_serialize_as_go_does() {
    let folder = std::env::var_os("WORKLOAD_REFERENCE_DIR").expect("WORKLOAD_REFERENCE_DIR is set");
    let file = std::fs::read(PathBuf::from(folder).join("cases/kueue/vectors.json")).unwrap();
    let vectors: Value = serde_json::from_slice(&file).unwrap();
    let cases = vectors["derived"]["quantities"].as_array().unwrap();
    assert!(!cases.is_empty());
    for case in cases {
        let quantity = Quantity::from_json(&case["input"]).unwrap();
        assert_eq!(json!(quantity), case["serialized"], "{case}");
    }
}
