//! Quantities and Workload names against the known answers in the reference folder.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use std::path::PathBuf;

use serde_json::{Value, json};
use workload_core::kueue::WorkloadName;
use workload_core::object::Gvk;
use workload_core::resources::Quantity;

fn cases(pointer: &str) -> Vec<Value> {
    let folder = std::env::var_os("WORKLOAD_REFERENCE_DIR").expect("WORKLOAD_REFERENCE_DIR is set");
    let file = std::fs::read(PathBuf::from(folder).join("cases/kueue/vectors.json")).unwrap();
    let vectors: Value = serde_json::from_slice(&file).unwrap();
    let cases = vectors.pointer(pointer).unwrap().as_array().unwrap();
    assert!(!cases.is_empty());
    cases.clone()
}

#[test]
fn quantities_serialize_as_go_does() {
    for case in cases("/derived/quantities") {
        let quantity = Quantity::from_json(&case["input"]).unwrap();
        assert_eq!(json!(quantity), case["serialized"], "{case}");
    }
}

#[test]
fn workloads_are_named_as_kueue_names_them() {
    for case in cases("/workloadNames") {
        let text = |key: &str| case[key].as_str().unwrap_or_default();
        let api_version = format!("{}/v1", text("group"));
        let gvk = Gvk::new(api_version.trim_start_matches('/'), text("kind"));
        let mut name = match text("scheme") {
            "with-uid" => WorkloadName::new(&gvk, text("name"), text("uid")),
            _ => WorkloadName::without_uid(&gvk, text("name")),
        }
        .with_extra(text("extra"));
        if case["maxLength"] == 63 {
            name = name.short();
        }
        assert_eq!(name.to_string(), text("expected"));
    }
}
