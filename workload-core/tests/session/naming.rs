//! Labels, selectors, workload types and manifest paths.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use workload_core::object::Gvk;
use workload_core::session::{Keys, TargetRef, WorkloadType, resolve_manifest_path};

use crate::support::assert_says;

fn map(entries: &[(&str, &str)]) -> BTreeMap<String, String> {
    entries
        .iter()
        .map(|(key, value)| (format!("okdev.io/{key}"), (*value).to_owned()))
        .collect()
}

#[test]
fn empty_arguments_leave_the_base_alone() {
    let base = map(&[("workload-name", "old"), ("workload-resource-kind", "Old")]);
    let labels = Keys::default().labels_with_workload(&base, "", "PyTorchJob");
    assert_eq!(
        labels,
        map(&[
            ("workload-name", "old"),
            ("workload-resource-kind", "PyTorchJob")
        ])
    );
    let annotations = Keys::default().annotations_with_workload(&base, "new", &Gvk::new("v1", ""));
    let expected = [
        ("workload-name", "new"),
        ("workload-resource-kind", "Old"),
        ("workload-api-version", "v1"),
    ];
    assert_eq!(annotations, map(&expected));
}

#[test]
fn the_selector_holds_only_identifying_labels_and_only_as_text() {
    let selector = |entries| Keys::default().discovery_selector(&map(entries));
    let labels = [("session", "s"), ("owner", "me"), ("name", "")];
    assert_eq!(
        selector(&labels).unwrap(),
        "okdev.io/name=,okdev.io/session=s"
    );
    assert_eq!(selector(&[("repo", "r")]).unwrap(), "");
    assert_says(selector(&[("session", "a,b!=c")]), &["okdev.io/session"]);
    assert_says(Keys::with_prefix("a/b"), &["key prefix"]);
}

#[test]
fn workload_types_parse_in_any_case() {
    assert_eq!(
        " PyTorchJob ".parse::<WorkloadType>().unwrap(),
        WorkloadType::PyTorchJob
    );
    assert_eq!(" ".parse::<WorkloadType>().unwrap(), WorkloadType::Generic);
    assert_says("jobs".parse::<WorkloadType>(), &["\"jobs\""]);
}

#[test]
fn a_target_without_a_role_omits_it() {
    let target = TargetRef {
        pod_name: "p".into(),
        container: "c".into(),
        role: None,
    };
    assert_eq!(
        serde_json::to_string(&target).unwrap(),
        r#"{"podName":"p","container":"c"}"#
    );
}

#[test]
fn manifest_paths_are_cleaned_as_text() {
    let resolve = |config, manifest| resolve_manifest_path(Path::new(config), manifest);
    assert_eq!(resolve("a/c.yaml", " "), None);
    for (config, manifest, expected) in [
        ("a/c.yaml", " /x/../m ", "/x/../m"),
        ("a//b/c.yaml", "./../m", "a/m"),
        ("", "../../m", "../../m"),
        ("/c.yaml", "../m", "/m"),
        ("a/c.yaml", "..", "."),
    ] {
        assert_eq!(resolve(config, manifest).unwrap().as_os_str(), expected);
    }
}

#[test]
fn only_the_standard_config_also_looks_in_the_project_root() {
    let root = tempfile::tempdir().unwrap();
    let at = |path| root.path().join(path);
    let resolve = |config| resolve_manifest_path(&at(config), "m").unwrap();
    fs::create_dir(at(".okdev")).unwrap();
    assert_eq!(resolve(".okdev/okdev.yaml"), at(".okdev/m"));
    fs::write(at("m"), "").unwrap();
    assert_eq!(resolve(".okdev/okdev.yaml"), at("m"));
    assert_eq!(resolve(".okdev/other.yaml"), at(".okdev/m"));
    fs::write(at(".okdev/m"), "").unwrap();
    assert_eq!(resolve(".okdev/okdev.yaml"), at(".okdev/m"));
}
