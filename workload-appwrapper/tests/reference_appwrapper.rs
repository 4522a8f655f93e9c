//! Upstream's v1beta2 samples and CRD, read from the folder that `WORKLOAD_REFERENCE_DIR` names.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::{Value, json};
use workload_appwrapper::v1beta2::{AppWrapper, FaultTolerance, LifecycleReconciler, Phase};
use workload_core::kueue::{GenericJob, PodSetInfo};
use workload_core::manifest;
use workload_kube::operator::Operator;
use workload_testkit::ControlPlane;

fn reference(path: &str) -> PathBuf {
    let folder = std::env::var_os("WORKLOAD_REFERENCE_DIR").expect("set WORKLOAD_REFERENCE_DIR");
    PathBuf::from(folder).join(path)
}

fn read(path: &str) -> Value {
    manifest::read(reference(path)).unwrap().remove(0)
}

/// Each case, with its sample.
fn cases() -> Vec<(Value, Value)> {
    let cases = read("cases/appwrapper/expected.json")["v1beta2"]
        .as_array()
        .unwrap()
        .clone();
    let samples = std::fs::read_dir(reference("upstream/appwrapper/samples")).unwrap();
    assert_eq!(cases.len(), samples.count(), "every sample has a case");
    let sample = |case: &Value| read(&format!("upstream/{}", case["file"].as_str().unwrap()));
    cases
        .into_iter()
        .map(|case| (sample(&case), case))
        .collect()
}

fn upstream_crd() -> Value {
    read("upstream/appwrapper/crds/workload.codeflare.dev_appwrappers.yaml")
}

fn decode(object: &Value) -> AppWrapper {
    serde_json::from_value(object.clone()).unwrap()
}

#[test]
fn samples_have_the_expected_pod_sets() {
    for (sample, mut case) in cases() {
        let wrapper = decode(&sample);
        wrapper.validate().unwrap();
        let located = wrapper.component_pod_sets().unwrap().concat();
        let found = wrapper.pod_sets().unwrap().into_iter().zip(located);
        let found: Value = found
            .map(|(set, at)| json!({"name": set.name, "count": set.count, "path": at.path}))
            .collect();
        for set in case["podSets"].as_array_mut().unwrap() {
            set.as_object_mut().unwrap().remove("nameV0_10");
        }
        assert_eq!(found, case["podSets"], "{}", case["file"]);
        assert_eq!(json!(wrapper.metadata.name), case["name"]);
        assert_eq!(wrapper.expected_pods().unwrap(), case["expectedPods"]);
    }
}

#[test]
fn the_samples_with_ineffective_annotations_or_too_few_pods_get_warnings() {
    let warned: Vec<_> = cases()
        .iter()
        .flat_map(|(sample, _)| decode(sample).warnings(&FaultTolerance::default()))
        .collect();
    assert_eq!(warned.len(), 3, "{warned:?}");
    assert!(warned[0].contains("Kueue reads only the label"));
    assert!(warned[1].contains("delectionOnFailureGracePeriodDuration"));
    // Two groups of three have four workers, and the sample declares three.
    assert!(warned[2].contains(r#"workerTemplate": 4"#));
}

/// The path and type of each field of a schema, down to those that keep whatever they are given.
fn fields(schema: &Value, path: &str, found: &mut BTreeSet<String>) {
    found.insert(format!("{path}: {}", schema["type"]));
    if path.ends_with("tolerations[]") || path.ends_with("schedulingGates[]") {
        return;
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        fields(field, &format!("{path}.{name}"), found);
    }
    if schema["items"].is_object() {
        fields(&schema["items"], &format!("{path}[]"), found);
    }
}

#[test]
fn the_generated_crd_has_upstreams_fields_and_columns() {
    let [ours, theirs] = [AppWrapper::crd().to_json(), upstream_crd()].map(|crd| {
        let version = &crd["spec"]["versions"][0];
        let mut found = BTreeSet::new();
        fields(&version["schema"]["openAPIV3Schema"], "", &mut found);
        let rest = [
            &crd["metadata"]["name"],
            &crd["spec"]["names"]["shortNames"],
            &version["subresources"],
            &version["additionalPrinterColumns"],
        ];
        (found, json!(rest))
    });
    assert_eq!(ours, theirs);
}

#[tokio::test]
async fn samples_are_stored_whole_and_reconciled_under_upstreams_crd() {
    let plane = ControlPlane::builder()
        .api_server_only()
        .crds([upstream_crd()])
        .start()
        .await
        .unwrap();
    let _operator = plane
        .run_operator(|| Operator::new().reconciler(LifecycleReconciler::default()))
        .await
        .unwrap();
    let info: PodSetInfo = serde_json::from_value(json!({
        "labels": {"a": "b"}, "annotations": {"c": "d"}, "nodeSelector": {"pool": "gpu"},
        "tolerations": [{"key": "gpu", "operator": "Exists"}], "schedulingGates": [{"name": "wait"}],
    }))
    .unwrap();

    for (sample, case) in cases() {
        let mut wrapper = decode(&sample);
        assert_eq!(json!(wrapper), sample, "{}", case["file"]);
        let ns = match &wrapper.metadata.namespace {
            Some(name) => plane.in_namespace(name).unwrap(),
            None => plane.namespace().await.unwrap(),
        };
        ns.apply(
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ns.name()}}),
        )
        .await
        .unwrap();
        let stored = ns.dry_run(&json!(wrapper)).await.unwrap();
        assert_eq!(stored["spec"], sample["spec"], "{}", case["file"]);
        for key in ["labels", "annotations"] {
            assert_eq!(stored["metadata"][key], sample["metadata"][key]);
        }

        wrapper
            .run(&vec![info.clone(); wrapper.pod_sets().unwrap().len()])
            .unwrap();
        assert_eq!(
            decode(&ns.create(&json!(wrapper)).await.unwrap()).spec,
            wrapper.spec
        );
        // Built-in kinds are created. The others have no CRD here.
        let kind = sample["spec"]["components"][0]["template"]["kind"]
            .as_str()
            .unwrap();
        let phase = if ["Pod", "Job", "Deployment"].contains(&kind) {
            Phase::Running
        } else {
            Phase::Failed
        };
        let name = case["name"].as_str().unwrap();
        let reached = |stored: &Value| decode(stored).status.phase == phase;
        let stored = ns
            .wait_for(AppWrapper::GVK.api_version(), "AppWrapper", name, reached)
            .await
            .unwrap();
        assert_eq!(json!(decode(&stored).status), stored["status"]);
    }
}
