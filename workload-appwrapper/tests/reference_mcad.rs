//! MCAD's own samples and CRDs, read from the folder that `WORKLOAD_REFERENCE_DIR` names.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::{Value, json};
use workload_appwrapper::migrate::{Options, migrate};
use workload_appwrapper::v1beta1::{AppWrapper, ClusterInfo};
use workload_core::manifest;
use workload_core::resources::{Quantity, ResourceList};
use workload_testkit::{ControlPlane, Namespace, Result};

fn reference(path: &str) -> PathBuf {
    let root =
        std::env::var_os("WORKLOAD_REFERENCE_DIR").expect("WORKLOAD_REFERENCE_DIR is not set");
    PathBuf::from(root).join(path)
}

/// The objects in a folder's files, of one kind.
fn objects(folder: &str, kind: &str) -> Vec<Value> {
    let files: BTreeSet<_> = reference(folder)
        .read_dir()
        .unwrap()
        .map(|file| file.unwrap().path())
        .collect();
    let all = files.iter().flat_map(|file| manifest::read(file).unwrap());
    let objects: Vec<_> = all.filter(|object| object["kind"] == kind).collect();
    assert!(!objects.is_empty(), "{folder} has no {kind}");
    objects
}

fn samples() -> Vec<Value> {
    objects("upstream/mcad/samples", "AppWrapper")
}

fn upstream_crds() -> Vec<Value> {
    objects("upstream/mcad/crds", "CustomResourceDefinition")
}

async fn serving(crds: &[Value]) -> Result<ControlPlane> {
    let plane = ControlPlane::builder().api_server_only().start().await?;
    for crd in crds {
        plane.install_crd(crd).await?;
    }
    Ok(plane)
}

async fn namespace_of(plane: &ControlPlane, object: &Value) -> Result<Namespace> {
    let name = object["metadata"]["namespace"]
        .as_str()
        .unwrap_or("default");
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    plane.in_namespace("default")?.apply(&namespace).await?;
    plane.in_namespace(name)
}

fn is_same_amount(sent: &Value, stored: &Value) -> bool {
    Quantity::from_json(sent).is_ok_and(|sent| Quantity::from_json(stored) == Ok(sent))
}

/// Where `stored` lacks something that `sent` has. Quantities may be spelt differently.
fn losses(sent: &Value, stored: &Value, path: &str) -> Vec<String> {
    match sent {
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, sent)| losses(sent, &stored[key], &format!("{path}.{key}")))
            .collect(),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .flat_map(|(i, sent)| losses(sent, &stored[i], &format!("{path}[{i}]")))
            .collect(),
        _ if sent == stored => Vec::new(),
        _ if path.contains(".custompodresources") && is_same_amount(sent, stored) => Vec::new(),
        _ => vec![format!("{path}: {sent} became {stored}")],
    }
}

#[test]
fn every_sample_has_the_expected_totals() {
    let expected = std::fs::read(reference("cases/appwrapper/expected.json")).unwrap();
    let expected: Value = serde_json::from_slice(&expected).unwrap();
    let cases = expected["v1beta1"].as_array().unwrap();
    assert_eq!(cases.len(), samples().len());
    for case in cases {
        let documents =
            manifest::read(reference("upstream").join(case["file"].as_str().unwrap())).unwrap();
        let position: usize = serde_json::from_value(case["document"].clone()).unwrap();
        let wrapper = AppWrapper::from_json(&documents[position]).unwrap();
        let list = |key: &str| serde_json::from_value::<ResourceList>(case[key].clone()).unwrap();
        assert_eq!(case["name"], wrapper.metadata.name.unwrap());
        assert_eq!(
            wrapper.spec.total_requests().unwrap(),
            list("requests"),
            "{case}"
        );
        assert_eq!(
            wrapper.spec.total_limits().unwrap(),
            list("limits"),
            "{case}"
        );
    }
}

/// The type, default and required keys of each field, down to those that we leave unchecked.
fn outline(ours: &Value, theirs: &Value, path: &str) {
    for key in [
        "type",
        "default",
        "x-kubernetes-embedded-resource",
        "x-kubernetes-int-or-string",
    ] {
        // Ours reads a condition leniently, which gives its fields defaults.
        if key != "default" || !path.contains(".conditions") {
            assert_eq!(ours[key], theirs[key], "{key} of {path}");
        }
    }
    if ours["properties"].is_null() && ours["x-kubernetes-preserve-unknown-fields"] == true {
        return;
    }
    let required = |schema: &Value| {
        schema["required"]
            .as_array()
            .into_iter()
            .flatten()
            .map(Value::to_string)
            .collect::<BTreeSet<_>>()
    };
    if !path.contains(".conditions") {
        assert_eq!(required(ours), required(theirs), "required keys of {path}");
    }
    let keys = |schema: &Value| {
        schema["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, _)| key.clone())
            .collect::<BTreeSet<_>>()
    };
    assert_eq!(keys(ours), keys(theirs), "keys of {path}");
    for key in keys(theirs) {
        outline(
            &ours["properties"][&key],
            &theirs["properties"][&key],
            &format!("{path}.{key}"),
        );
    }
    for key in ["items", "additionalProperties"]
        .into_iter()
        .filter(|key| theirs[key].is_object())
    {
        outline(&ours[key], &theirs[key], &format!("{path}[]"));
    }
}

#[test]
fn the_generated_crds_have_upstreams_fields_and_defaults() {
    for (ours, theirs) in [AppWrapper::crd().to_json(), ClusterInfo::crd().to_json()]
        .iter()
        .zip(upstream_crds())
    {
        assert_eq!(ours["metadata"]["name"], theirs["metadata"]["name"]);
        let [ours, theirs] = [ours, &theirs].map(|crd| &crd["spec"]["versions"][0]);
        assert_eq!(ours["subresources"], theirs["subresources"]);
        outline(
            &ours["schema"]["openAPIV3Schema"],
            &theirs["schema"]["openAPIV3Schema"],
            "",
        );
    }
}

#[tokio::test]
async fn a_round_trip_loses_nothing_under_upstreams_crds_or_ours() -> Result<()> {
    let time = "2024-05-07T10:00:00Z";
    let status = json!({
        "state": "Running", "step": "created", "restarts": 0, "transitionCount": 1, "dispatchTimestamp": time, "requeueTimestamp": time,
        "transitions": [{"time": time, "state": "Running", "step": "created", "reason": "r", "controller": "Runner"}],
        "conditions": [{"type": "Pending", "status": "False", "reason": "Dispatched", "message": "", "lastTransitionTime": time}],
    });
    for crds in [
        upstream_crds(),
        vec![AppWrapper::crd().to_json(), ClusterInfo::crd().to_json()],
    ] {
        let plane = serving(&crds).await?;
        for mut sample in samples() {
            sample["status"] = status.clone();
            let sent = json!(AppWrapper::from_json(&sample).unwrap());
            let namespace = namespace_of(&plane, &sample).await?;
            let created = namespace.create(&sent).await?;
            let stored = namespace.patch_status(&created, &sent["status"]).await?;
            assert_eq!(losses(&sample, &stored, ""), [""; 0]);
        }
        for sample in objects("upstream/mcad/samples", "ClusterInfo") {
            let sent = json!(serde_json::from_value::<ClusterInfo>(sample.clone()).unwrap());
            let stored = namespace_of(&plane, &sample).await?.create(&sent).await?;
            assert_eq!(
                losses(&sample["metadata"], &stored["metadata"], ""),
                [""; 0]
            );
        }
    }
    Ok(())
}

#[tokio::test]
async fn every_migrated_sample_is_stored_under_upstreams_v1beta2_crd_or_refused_with_a_reason()
-> Result<()> {
    let crd = reference("upstream/appwrapper/crds/workload.codeflare.dev_appwrappers.yaml");
    let plane = serving(&manifest::read(crd).unwrap()).await?;
    let mut refused = Vec::new();
    for sample in samples() {
        match migrate(
            &AppWrapper::from_json(&sample).unwrap(),
            &Options::new().queue("main"),
        ) {
            Ok(migration) => {
                migration.wrapper.validate().unwrap();
                let sent = json!(migration.wrapper);
                let stored = namespace_of(&plane, &sent).await?.create(&sent).await?;
                assert_eq!(losses(&sent, &stored, ""), [""; 0]);
                for (i, item) in sample["spec"]["resources"]["GenericItems"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .enumerate()
                {
                    assert_eq!(
                        stored["spec"]["components"][i]["template"],
                        item["generictemplate"]
                    );
                }
            }
            Err(error) => refused.push(error.to_string()),
        }
    }
    assert_eq!(refused.len(), 1, "{refused:?}");
    assert!(
        refused[0].contains("\"aw-01\"") && refused[0].contains("no pod set"),
        "{refused:?}"
    );
    Ok(())
}
