use serde_json::json;

use super::*;

fn locate(kind: &str, spec: &Value) -> Result<Vec<String>, String> {
    let known = KnownKind::all()
        .iter()
        .find(|known| known.resource().gvk().kind() == kind)
        .unwrap();
    let found = known
        .locate(&json!({"spec": spec}))
        .map_err(|error| error.to_string())?;
    Ok(found
        .iter()
        .map(|found| format!("{} x{} at {}", found.name, found.count, found.path))
        .collect())
}

#[test]
fn every_kind_finds_its_templates() {
    let two = json!({"replicas": 2, "template": {}});
    let ray = json!({
        "headGroupSpec": {"template": {}},
        "workerGroupSpecs": [{"groupName": "gpu", "replicas": 3, "numOfHosts": 2, "template": {}}],
    });
    let job = json!({"parallelism": 5, "completions": 3, "template": {}});
    let table = [
        ("Pod", json!({}), vec!["main x1 at "]),
        ("Job", job.clone(), vec!["main x3 at spec.template"]),
        (
            "Deployment",
            json!({"template": {}}),
            vec!["main x1 at spec.template"],
        ),
        ("StatefulSet", two.clone(), vec!["main x2 at spec.template"]),
        (
            "JobSet",
            json!({"replicatedJobs": [{"name": "a", "replicas": 2, "template": {"spec": job}}]}),
            vec!["a x6 at spec.replicatedJobs[0].template.spec.template"],
        ),
        (
            "PyTorchJob",
            json!({"pytorchReplicaSpecs": {"Worker": two}}),
            vec!["worker x2 at spec.pytorchReplicaSpecs.Worker.template"],
        ),
        (
            "TFJob",
            json!({"tfReplicaSpecs": {"Evaluator": two, "PS": two}}),
            vec![
                "ps x2 at spec.tfReplicaSpecs.PS.template",
                "evaluator x2 at spec.tfReplicaSpecs.Evaluator.template",
            ],
        ),
        (
            "MPIJob",
            json!({"mpiReplicaSpecs": {"Launcher": two}}),
            vec!["launcher x2 at spec.mpiReplicaSpecs.Launcher.template"],
        ),
        (
            "RayCluster",
            ray.clone(),
            vec![
                "head x1 at spec.headGroupSpec.template",
                "gpu x6 at spec.workerGroupSpecs[0].template",
            ],
        ),
        (
            "RayJob",
            json!({"rayClusterSpec": ray}),
            vec![
                "head x1 at spec.rayClusterSpec.headGroupSpec.template",
                "gpu x6 at spec.rayClusterSpec.workerGroupSpecs[0].template",
            ],
        ),
    ];
    assert_eq!(table.len(), KnownKind::all().len());
    for (kind, spec, expected) in table {
        assert_eq!(locate(kind, &spec).unwrap(), expected, "{kind}");
    }
}

#[test]
fn a_bad_count_names_its_field() {
    for count in [json!(-1), json!(1.5), json!("2"), json!(1_u64 << 31)] {
        let error = locate("Deployment", &json!({"replicas": count, "template": {}})).unwrap_err();
        assert!(
            error.starts_with(&format!("spec.replicas is {count},")),
            "{error}"
        );
    }
}

#[test]
fn counts_do_not_overflow() {
    let entry = json!({"name": "a", "replicas": 65536, "template": {"spec": {"parallelism": 65536, "template": {}}}});
    assert!(
        locate("JobSet", &json!({"replicatedJobs": [entry]}))
            .unwrap_err()
            .contains("more than 2147483647 pods")
    );
}

#[test]
fn a_required_template_must_exist() {
    assert_eq!(
        locate("RayJob", &json!({})).unwrap_err(),
        "spec.rayClusterSpec.headGroupSpec.template is missing"
    );
}
