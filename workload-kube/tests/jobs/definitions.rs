//! The shipped descriptions against the CRDs of the projects that they describe, in the versions
//! that Kueue is built with.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use workload_core::kinds::KnownKind;
use workload_core::kueue::{GenericJob, JobDescription, JobKind, PodSet};
use workload_core::manifest;
use workload_core::object::Gvk;
use workload_core::path::{FieldPath, Step};

const TRAINING: &str = "github.com/kubeflow/training-operator";
const RAY: &str = "github.com/ray-project/kuberay/ray-operator";
/// A description, a Go module, and the CRD in it.
const SOURCES: [(&str, &str, &str); 8] = [
    (
        "jobset",
        "sigs.k8s.io/jobset",
        "config/components/crd/bases/jobset.x-k8s.io_jobsets.yaml",
    ),
    (
        "pytorchjob",
        TRAINING,
        "manifests/base/crds/kubeflow.org_pytorchjobs.yaml",
    ),
    (
        "tfjob",
        TRAINING,
        "manifests/base/crds/kubeflow.org_tfjobs.yaml",
    ),
    (
        "mpijob",
        "github.com/kubeflow/mpi-operator",
        "manifests/base/kubeflow.org_mpijobs.yaml",
    ),
    (
        "raycluster",
        RAY,
        "config/crd/bases/ray.io_rayclusters.yaml",
    ),
    (
        "jaxjob",
        TRAINING,
        "manifests/base/crds/kubeflow.org_jaxjobs.yaml",
    ),
    (
        "rayservice",
        RAY,
        "config/crd/bases/ray.io_rayservices.yaml",
    ),
    ("rayjob", RAY, "config/crd/bases/ray.io_rayjobs.yaml"),
];
const PATH_KEYS: [&str; 8] = [
    "suspend",
    "priorityClass",
    "template",
    "path",
    "atMost",
    "nameFrom",
    "hosts",
    "subGroupCount",
];

fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub(crate) fn module_dir(module: &str) -> PathBuf {
    let pinned = workspace().join("workload-testkit/src/kueue/modules/v0.19");
    let output = Command::new("go")
        .args(["mod", "download", "-json", module])
        .current_dir(pinned)
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice::<Value>(&output.stdout).unwrap()["Dir"]
        .as_str()
        .unwrap()
        .into()
}

/// Every path in a description, with the key that holds it.
fn paths<'a>(key: &'a str, value: &'a Value, found: &mut Vec<(&'a str, FieldPath)>) {
    match value {
        Value::String(path) if PATH_KEYS.contains(&key) => {
            found.push((key, path.parse().unwrap()));
        }
        Value::Array(items) => items.iter().for_each(|item| paths(key, item, found)),
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, field)| paths(key, field, found)),
        _ => {}
    }
}

fn schema_at<'a>(root: &'a Value, path: &FieldPath) -> &'a Value {
    path.steps().iter().fold(root, |schema, step| match step {
        Step::Key(key) => schema["properties"]
            .get(key)
            .unwrap_or(&schema["additionalProperties"]),
        Step::AnyKey => &schema["additionalProperties"],
        _ => &schema["items"],
    })
}

#[test]
#[ignore = "needs Go to fetch the definitions"]
fn every_shipped_path_exists_in_the_real_crd() {
    for (name, module, file) in SOURCES {
        let description =
            manifest::read(workspace().join(format!("workload-core/descriptions/{name}.yaml")))
                .unwrap()
                .remove(0);
        let gvk = Gvk::of_json(&description).unwrap();
        let known = KnownKind::find(&gvk).unwrap();
        let crd = manifest::read(module_dir(module).join(file))
            .unwrap()
            .remove(0);
        assert_eq!(crd["metadata"]["name"], known.resource().to_string());
        let version = crd["spec"]["versions"]
            .as_array()
            .unwrap()
            .iter()
            .find(|version| version["name"] == gvk.version())
            .unwrap();

        let spec = &version["schema"]["openAPIV3Schema"]["properties"]["spec"];
        let kind = JobKind::declared(JobDescription::known(&gvk).unwrap());
        let has_managed_by = spec["properties"]["managedBy"]["type"] == "string";
        assert_eq!(kind.controller_name().is_some(), has_managed_by, "{name}");

        let everything = json!({
            "suspend": known.suspend_field(),
            "priorityClass": known.priority_class_field(),
            "podSets": known.layouts(),
        });
        let mut found = Vec::new();
        paths("", &everything, &mut found);
        assert!(found.len() >= 4, "{name}: {found:?}");
        for (key, path) in found {
            let schema = schema_at(&version["schema"]["openAPIV3Schema"], &path);
            let fits = match key {
                "suspend" => schema["type"] == "boolean",
                "template" => schema["properties"]["spec"]["properties"]["containers"].is_object(),
                "priorityClass" | "nameFrom" => schema["type"] == "string",
                _ => schema["type"] == "integer",
            };
            assert!(fits, "{name}: {key} {path} is {}", schema["type"]);
        }
    }
}

#[test]
#[ignore = "needs Go to fetch the samples"]
fn every_real_sample_is_charged() {
    let folders = [
        (
            "SparkApplication",
            "github.com/kubeflow/spark-operator/v2",
            "examples",
        ),
        ("RayService", RAY, "config/samples"),
        ("JAXJob", TRAINING, "examples/jax/cpu-demo"),
    ];
    for (kind, module, folder) in folders {
        let files = std::fs::read_dir(module_dir(module).join(folder)).unwrap();
        let files = files.map(|file| file.unwrap().path());
        // One has a placeholder that is no YAML.
        let is_sample =
            |text: String| text.contains(&format!("\nkind: {kind}")) && !text.contains("image: {");
        let mut samples: Vec<_> = files
            .filter(|file| std::fs::read_to_string(file).is_ok_and(is_sample))
            .flat_map(|file| manifest::read(file).unwrap())
            .collect();
        samples.retain(|object| object["kind"] == kind);
        assert!(!samples.is_empty(), "{kind}");
        for sample in samples {
            let description = JobDescription::known(&Gvk::of_json(&sample).unwrap()).unwrap();
            let job = JobKind::declared(description).decode(&sample).unwrap();
            let sets = job.pod_sets().unwrap();
            assert!(sets.iter().any(|set| set.count > 0), "{sample}");
            let is_sized = |set: &_| {
                PodSet::requests_per_pod(set)
                    .unwrap()
                    .amount("memory")
                    .is_positive()
            };
            assert!(
                kind != "SparkApplication" || sets.iter().all(is_sized),
                "{sample}"
            );
        }
    }
}
