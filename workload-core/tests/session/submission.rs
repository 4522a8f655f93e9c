//! What a file of several objects is prepared to.

use serde_json::Value;
use workload_core::session::{
    DIGEST_ANNOTATION, Desired, GenericRuntime, Keys, MockClient, Submission,
};

use crate::support::{assert_says, inject, plain};

const TEMPLATE: &str = "{spec: {containers: [{name: main, image: i}]}}";

fn file(documents: &[&str]) -> Submission {
    Submission::from_text(plain(), format!("---\n{}", documents.join("\n---\n")))
}

fn object(kind: &str, metadata: &str, spec: &str) -> String {
    let (version, kind) = kind.split_once(' ').unwrap();
    format!(
        "{{apiVersion: {version}, kind: {kind}, metadata: {{ {metadata} }}, spec: {{ {spec} }} }}"
    )
}

fn job(metadata: &str) -> String {
    object("batch/v1 Job", metadata, &format!("template: {TEMPLATE}"))
}

fn prepared(submission: &Submission) -> Vec<Value> {
    let all = submission.prepare().unwrap();
    all.iter().map(|it| it.object().clone()).collect()
}

#[test]
fn a_workload_is_the_same_object_as_a_runtime_makes() {
    let text = job("name: '{{ .WorkloadType }}'");
    let runtime = GenericRuntime::from_text(plain(), &text).infer().unwrap();
    let alone = Desired::new(
        runtime.prepare("default").unwrap(),
        "default",
        &Keys::default(),
    );
    let role = object("rbac.authorization.k8s.io/v1 Role", "name: 'no:label'", "");
    let objects = prepared(&file(&[&text, &role]));
    assert_eq!(objects[0], *alone.unwrap().object());
    assert_eq!(objects[1]["metadata"]["labels"]["okdev.io/session"], "demo");
}

#[test]
fn a_known_kind_needs_no_inject_path() {
    for (kind, spec) in [
        (
            "workload.codeflare.dev/v1beta2 AppWrapper",
            "components: []",
        ),
        (
            "trainer.kubeflow.org/v1alpha1 TrainJob",
            "runtimeRef: {name: torch}",
        ),
        (
            "ray.io/v1 RayJob",
            "clusterSelector: {ray.io/cluster: shared}",
        ),
    ] {
        let objects = prepared(&file(&[&object(kind, "name: x", spec)]));
        assert!(objects[0]["metadata"]["annotations"][DIGEST_ANNOTATION].is_string());
    }
}

#[test]
fn an_inject_path_goes_to_the_object_that_has_it() {
    let custom = object(
        "x.test/v1 Render",
        "name: r",
        &format!("worker: {TEMPLATE}"),
    );
    let objects = prepared(&file(&[&custom, &job("name: j")]).inject(inject("spec.worker")));
    for template in [
        &objects[0]["spec"]["worker"],
        &objects[1]["spec"]["template"],
    ] {
        assert_eq!(template["metadata"]["labels"]["okdev.io/session"], "demo");
    }
}

#[test]
fn a_generated_name_is_new_each_time_and_fits_in_a_label() {
    let submission = file(&[&job(&format!("generateName: {}", "a".repeat(100)))]);
    let (one, other) = (prepared(&submission), prepared(&submission));
    let name = &one[0]["metadata"]["name"];
    assert_eq!(name.as_str().unwrap().len(), 63);
    assert_ne!(*name, other[0]["metadata"]["name"]);
    let labels = &one[0]["spec"]["template"]["metadata"]["labels"];
    assert_eq!(labels["okdev.io/workload-name"], *name);
    let named = prepared(&file(&[&job("name: own, generateName: a-")]));
    assert_eq!(named[0]["metadata"]["name"], "own");
}

#[test]
fn a_manifests_namespace_is_honoured_and_a_conflict_refused() {
    let both = file(&[&job("name: a"), &job("name: b, namespace: lab")]);
    let namespaces = |submission: Submission| {
        let all = submission.prepare().unwrap();
        all.iter()
            .map(|it| it.reference().namespace.clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(namespaces(both.clone()), ["default", "lab"]);
    assert_eq!(
        namespaces(both.clone().default_namespace("mine")),
        ["mine", "lab"]
    );
    assert_eq!(namespaces(both.clone().namespace("lab")), ["lab", "lab"]);
    assert_says(
        both.namespace("mine").prepare(),
        &["manifest, object 2: metadata.namespace is \"lab\", but \"mine\""],
    );
}

#[tokio::test]
async fn nothing_is_sent_unless_every_object_is_sound() {
    for (second, said) in [
        (
            job("name: a"),
            "object 2: metadata.name is that of an earlier Job",
        ),
        (job(""), "object 2: metadata.name is missing"),
        (
            job("name: b, namespace: 7"),
            "object 2: metadata.namespace is 7",
        ),
        (
            job("name: b, namespace: a/b"),
            "object 2: metadata.namespace is not valid",
        ),
        (
            object("batch/v1 Job", "name: b", ""),
            "object 2: spec.template",
        ),
    ] {
        let submission = file(&[&job("name: a"), &second]);
        assert_says(submission.submit(&MockClient::new()).await, &[said]);
    }
    assert_says(file(&["# nothing"]).prepare(), &["holds 0 objects"]);
}
