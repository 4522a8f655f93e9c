//! Upstream's samples and CRDs, read from the folder that `WORKLOAD_REFERENCE_DIR` names.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::mpsc;

use serde_json::{Value, json};
use workload_core::manifest;
use workload_core::resources::Quantity;
use workload_kaiwo::api::{KaiwoConfig, KaiwoConfigSpec, Resources};
use workload_kaiwo::{ClusterContext, GpuNode, GpuShape, KaiwoReconciler, KaiwoService, handler};
use workload_kube::operator::Operator;
use workload_testkit::simulation::{Cluster, Simulation};
use workload_testkit::{ControlPlane, Node, kueue};

const SERVICE_CRD: &str = "upstream/kaiwo/crds/kaiwo.silogen.ai_kaiwoservices.yaml";
const CONFIG_CRD: &str = "upstream/kaiwo/crds/config.kaiwo.silogen.ai_kaiwoconfigs.yaml";

fn reference(path: &str) -> PathBuf {
    let folder = std::env::var_os("WORKLOAD_REFERENCE_DIR").expect("set WORKLOAD_REFERENCE_DIR");
    PathBuf::from(folder).join(path)
}

fn read(path: &str) -> Value {
    manifest::read(reference(path)).unwrap().remove(0)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn names(list: &Value) -> Value {
    items(list)
        .iter()
        .map(|item| item["name"].clone())
        .collect()
}

struct Case {
    expected: Value,
    sample: Value,
    nodes: Vec<Value>,
    queues: Vec<Value>,
}

fn cases() -> Vec<Case> {
    let all = read("cases/kaiwo/expected.json");
    let covered: BTreeSet<_> = items(&all["cases"])
        .iter()
        .map(|case| case["sample"].as_str())
        .collect();
    let samples = std::fs::read_dir(reference("upstream/kaiwo/samples")).unwrap();
    assert_eq!(covered.len(), samples.count(), "every sample has a case");
    let node = |node: &Value| {
        let metadata = json!({"name": node["name"], "labels": node["labels"]});
        json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": {"allocatable": node["allocatable"]}})
    };
    let queue = |name| json!({"apiVersion": kueue::API_VERSION, "kind": "ClusterQueue", "metadata": {"name": name}});
    let case = |case: &Value| Case {
        expected: case.clone(),
        sample: read(&format!(
            "upstream/kaiwo/samples/{}",
            case["sample"].as_str().unwrap()
        )),
        nodes: items(&all["clusters"][case["cluster"].as_str().unwrap()]["nodes"])
            .iter()
            .map(node)
            .collect(),
        queues: items(&all["clusterQueues"]).iter().map(queue).collect(),
    };
    items(&all["cases"]).iter().map(case).collect()
}

impl Case {
    fn build(&self) -> (Value, GpuShape) {
        let (service, config) = (
            KaiwoService::from_json(&self.sample).unwrap(),
            KaiwoConfigSpec::default(),
        );
        let nodes: Vec<GpuNode> = serde_json::from_value(json!(self.nodes)).unwrap();
        let cluster = ClusterContext::new(&service.spec.common, &config, &nodes);
        let shape = GpuShape::of(&service.spec.common, &cluster.gpus).unwrap();
        (
            handler::for_service(service)
                .build_desired(&config, &cluster)
                .unwrap(),
            shape,
        )
    }

    /// A cluster in which only the reconciler has acted, and the objects that it sent to be created.
    fn simulate(&self, namespace: &str) -> (Cluster, Vec<Value>) {
        let mut sample = self.sample.clone();
        sample["metadata"]["namespace"] = namespace.into();
        let (record, sent) = mpsc::channel();
        let simulation =
            Simulation::new()
                .reconciler(KaiwoReconciler::new)
                .refuse(move |_, write| {
                    if write.target().is_none() {
                        record.send(write.body()).unwrap();
                    }
                    None
                });
        let objects = self
            .nodes
            .iter()
            .chain(&self.queues)
            .cloned()
            .chain([sample]);
        let end = objects.fold(simulation, Simulation::object).run().unwrap();
        (end, sent.try_iter().collect())
    }
}

fn schedulable_reason(service: &Value) -> &Value {
    let mut conditions = items(&service["status"]["conditions"]).iter();
    &conditions
        .find(|condition| condition["type"] == "Schedulable")
        .unwrap()["reason"]
}

#[test]
fn every_case_holds() {
    for case in cases() {
        let ((child, shape), (end, _)) = (case.build(), case.simulate("team"));
        let of_kind = |kind: &str| {
            end.objects()
                .filter(|object| object.gvk().kind() == kind)
                .collect::<Vec<_>>()
        };
        let service = of_kind("KaiwoService")[0];
        let component = &child["spec"]["components"][0];
        let ray = &component["template"]["spec"]["rayClusterConfig"];
        let group = ray.pointer("/workerGroupSpecs/0").unwrap_or(&child["spec"]);
        let (template, mut labels) = (&group["template"], child["metadata"]["labels"].clone());
        labels
            .as_object_mut()
            .unwrap()
            .remove("kaiwo.silogen.ai/run-id");
        let container = &template["spec"]["containers"][0];
        let mut found = json!({
            "name": child["metadata"]["name"],
            "schedulableReason": schedulable_reason(service),
            "firstStatus": service["status"]["status"],
            "childCreatedOnFirstPass": !of_kind(child["kind"].as_str().unwrap()).is_empty(),
            "childKind": child["kind"],
            "wrappedKind": component["template"]["kind"],
            "childLabels": labels,
            "replicas": group["replicas"],
            "gpusPerReplica": shape.gpus_per_replica,
            "totalGpus": shape.total(),
            "container": container["name"],
            "image": container["image"],
            "command": container["command"],
            "resourcesPerReplica": container["resources"],
            "headResources": ray["headGroupSpec"]["template"]["spec"]["containers"][0]["resources"],
            "podSets": component["podSets"],
            "envNames": names(&container["env"]),
            "volumeNames": names(&template["spec"]["volumes"]),
            "podAnnotations": template["metadata"].get("annotations").unwrap_or(&json!({})),
            "claims": of_kind("PersistentVolumeClaim").iter().map(|claim| claim.name()).collect::<Vec<_>>(),
            "downloadJob": of_kind("Job").first().map(|job| job.name()),
        });
        let mut expected = case.expected.as_object().unwrap().clone();
        let [sample, _] = ["sample", "cluster"].map(|input| expected.remove(input).unwrap());
        for (key, wanted) in expected {
            let got = found.get_mut(&key).unwrap().take();
            if key.to_lowercase().contains("resources") {
                let [got, wanted] =
                    [got, wanted].map(|it| serde_json::from_value::<Resources>(it).unwrap());
                assert_eq!(got, wanted, "{key} of {sample}");
            } else {
                assert_eq!(got, wanted, "{key} of {sample}");
            }
        }
    }
}

/// The paths at which `stored` lacks something of `sent`. The API server adds defaults, writes
/// quantities its own way and leaves out what is empty.
fn lost(sent: &Value, stored: &Value, path: &str) -> Vec<String> {
    let amount = |value| Quantity::from_json(value).ok();
    match sent {
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, field)| lost(field, &stored[key], &format!("{path}.{key}")))
            .collect(),
        Value::Array(list) => list
            .iter()
            .enumerate()
            .flat_map(|(index, item)| lost(item, &stored[index], &format!("{path}[{index}]")))
            .collect(),
        _ if sent == stored || amount(sent).is_some() && amount(sent) == amount(stored) => {
            Vec::new()
        }
        _ => vec![path.to_owned()],
    }
}

#[tokio::test]
async fn upstreams_crds_take_all_that_we_write_and_prune_nothing() {
    let upstream = [
        SERVICE_CRD,
        CONFIG_CRD,
        "upstream/appwrapper/crds/workload.codeflare.dev_appwrappers.yaml",
        "upstream/kuberay/crds/ray.io_rayservices.yaml",
    ];
    let plane = ControlPlane::builder()
        .api_server_only()
        .nodes([])
        .crds(upstream.map(read))
        .crds(kueue::stand_in_crds());
    let plane = plane.start().await.unwrap();
    let mut operator = plane
        .run_operator(|| Operator::new().reconciler(KaiwoReconciler::new()))
        .await
        .unwrap();

    for case in cases() {
        let ns = plane.namespace().await.unwrap();
        for node in &case.nodes {
            let text = |value: &Value| {
                serde_json::from_value::<BTreeMap<String, String>>(value.clone()).unwrap()
            };
            let mut added = Node::new(node["metadata"]["name"].as_str().unwrap());
            added = text(&node["metadata"]["labels"])
                .iter()
                .fold(added, |node, (key, value)| node.label(key, value));
            added = text(&node["status"]["allocatable"])
                .iter()
                .fold(added, |node, (key, value)| node.capacity(key, value));
            plane.add_node(&added).await.unwrap();
        }
        for queue in &case.queues {
            ns.apply(queue).await.unwrap();
        }

        let (child, _) = case.build();
        let wrapped = child.pointer("/spec/components/0/template").cloned();
        let mut config = json!(KaiwoConfig::default());
        config["metadata"]["name"] = KaiwoConfig::NAME.into();
        let (_, made) = case.simulate(ns.name());
        assert_eq!(made.is_empty(), case.expected["firstStatus"] == "ERROR");
        let service = json!(KaiwoService::from_json(&case.sample).unwrap());
        assert_eq!(lost(&case.sample, &service, ""), [""; 0]);
        for object in [service, config, child]
            .into_iter()
            .chain(wrapped)
            .chain(made)
        {
            let stored = ns.dry_run(&object).await.unwrap();
            assert_eq!(
                lost(&object, &stored, ""),
                [""; 0],
                "{} of {}",
                object["kind"],
                case.expected["sample"]
            );
        }

        // With fresh caches, its first pass sees this case's nodes.
        operator.restart().await.unwrap();
        let name = case.expected["name"].as_str().unwrap();
        ns.create(&case.sample).await.unwrap();
        let has_status = |service: &Value| service["status"]["status"].is_string();
        let stored = ns
            .wait_for(
                "kaiwo.silogen.ai/v1alpha1",
                "KaiwoService",
                name,
                has_status,
            )
            .await
            .unwrap();
        assert_eq!(stored["status"]["status"], case.expected["firstStatus"]);
        assert_eq!(
            *schedulable_reason(&stored),
            case.expected["schedulableReason"]
        );
        assert_eq!(stored["status"]["observedGeneration"], 1);
        ns.delete(&stored).await.unwrap();
    }
    let mut refused = operator.writes().unwrap();
    refused.retain(|write| [400, 403, 422].contains(&write.code));
    assert_eq!(refused, []);
}

/// The type of each field of a schema, down to those that we keep unchecked, and the spec's defaults.
fn fields(schema: &Value, path: &str) -> BTreeSet<String> {
    let default = Some(&schema["default"])
        .filter(|value| !value.is_null() && !value.is_object() && *value != "");
    let default = default
        .filter(|_| path.starts_with(".spec"))
        .map(|value| value.as_f64().map_or_else(|| value.clone(), Value::from));
    let mut found = BTreeSet::from([format!("{path}: {} = {default:?}", schema["type"])]);
    if [".deployment", ".rayService", ".valueFrom", ".claims[]"]
        .iter()
        .any(|open| path.ends_with(open))
    {
        return found;
    }
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        found.extend(fields(field, &format!("{path}.{name}")));
    }
    found.extend(
        schema
            .get("items")
            .into_iter()
            .flat_map(|item| fields(item, &format!("{path}[]"))),
    );
    found
}

#[test]
fn the_generated_crds_have_upstreams_fields_defaults_and_columns() {
    for (ours, theirs) in [
        (KaiwoService::crd(), SERVICE_CRD),
        (KaiwoConfig::crd(), CONFIG_CRD),
    ] {
        let [ours, theirs] = [ours.to_json(), read(theirs)].map(|crd| {
            let version = &crd["spec"]["versions"][0];
            let mut found = fields(&version["schema"]["openAPIV3Schema"], "");
            let rest = [
                &crd["metadata"]["name"],
                &crd["spec"]["scope"],
                &version["subresources"]["status"],
            ];
            found.extend(
                rest.into_iter()
                    .chain(items(&version["additionalPrinterColumns"]))
                    .map(Value::to_string),
            );
            found
        });
        let only = |a: &BTreeSet<String>, b| a.difference(b).cloned().collect::<Vec<_>>();
        assert_eq!(
            (only(&ours, &theirs), only(&theirs, &ours)),
            (vec![], vec![])
        );
    }
}
