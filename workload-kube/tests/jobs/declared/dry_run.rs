//! `podsets --declare`.

use std::io::Write;

use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::projects::{flink, spark, sweep};
use crate::examples::example;

/// What it prints on stdout, if it succeeds, and on stderr.
fn podsets(description: Option<&Value>, job: &Value) -> (Option<Value>, String) {
    let save = |object: &Value| {
        let mut file = NamedTempFile::new().unwrap();
        file.write_all(object.to_string().as_bytes()).unwrap();
        file
    };
    let (description, job, mut command) = (description.map(save), save(job), example("podsets"));
    if let Some(file) = &description {
        command.arg("--declare").arg(file.path());
    }
    let output = command.arg(job.path()).output().unwrap();
    let printed = output
        .status
        .success()
        .then(|| serde_json::from_slice(&output.stdout).unwrap());
    (printed, String::from_utf8(output.stderr).unwrap())
}

#[test]
fn it_prints_the_pod_sets_of_a_described_or_a_known_kind() {
    let (printed, _) = podsets(Some(&sweep().description), &sweep().job);
    assert_eq!(
        printed.unwrap(),
        json!([{"name": "main", "count": 6, "requests": {"cpu": "1"}}])
    );

    let executors =
        json!({"name": "executor", "count": 2, "requests": {"cpu": "500m", "memory": "896Mi"}});
    for description in [None, Some(&spark().description)] {
        let (printed, log) = podsets(description, &spark().job);
        assert_eq!((&printed.unwrap()[1], log.as_str()), (&executors, ""));
    }
}

#[test]
fn it_names_what_is_wrong_or_suspect() {
    let misspelt = |right: &str, wrong| {
        let text = sweep().description.to_string().replace(right, wrong);
        serde_json::from_str::<Value>(&text).unwrap()
    };
    let table = [
        (
            misspelt("spec.trials", "spec.trails"),
            true,
            "warning: the job has no spec.trails",
        ),
        (misspelt("spec.cores", "spec.cpus"), true, "charged nothing"),
        (
            misspelt("spec.template", "spec.pods.template"),
            false,
            "finds no pod template",
        ),
        (
            misspelt("minCount", "minimum"),
            false,
            "podSets[0].minimum: unknown field",
        ),
        (
            flink().description,
            false,
            "has no FlinkDeployment of flink.apache.org/v1beta1",
        ),
    ];
    for (description, succeeds, expected) in table {
        let (printed, log) = podsets(Some(&description), &sweep().job);
        assert!(
            printed.is_some() == succeeds && log.contains(expected),
            "{log}"
        );
    }
}
