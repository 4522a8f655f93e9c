use serde_json::{Value, json};
use workload_core::session::{GenericRuntime, Inject, PodSummary, Session, Sidecar};

pub(crate) const IMAGE: &str = "example.test/side:v1.2.3";

/// A session with no sidecar.
pub(crate) fn plain() -> Session {
    let labels = [("okdev.io/run-id", "1a2b3c4d"), ("okdev.io/name", "proj")];
    Session::new("demo").discoverable().labels(labels)
}

pub(crate) fn okdev() -> Session {
    plain()
        .workload_name("okdev-demo-1a2b3c4d")
        .sidecar(Sidecar::new(IMAGE))
}

pub(crate) fn case(file: &str, kind: &str, session: Session) -> GenericRuntime {
    let path = format!("{}/tests/session/cases/{file}", env!("CARGO_MANIFEST_DIR"));
    GenericRuntime::from_file(session, path).workload_type(kind.parse().unwrap())
}

pub(crate) fn inject(path: &str) -> Inject {
    Inject::new(path.parse().unwrap())
}

pub(crate) fn yaml(text: &str) -> Value {
    workload_core::manifest::parse("test", format!("v: {text}")).unwrap()[0]["v"].clone()
}

pub(crate) fn names(list: &Value) -> Vec<&str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item["name"].as_str().unwrap())
        .collect()
}

pub(crate) fn merged(mut base: Value, patch: &Value) -> Value {
    json_patch::merge(&mut base, patch);
    base
}

/// A pod in a phase, or `Ready`, with a merge patch in YAML on top.
pub(crate) fn pod(name: &str, state: &str, patch: &str) -> PodSummary {
    let ready = state == "Ready";
    let base = json!({
        "metadata": {"name": name, "namespace": "work", "uid": name},
        "status": {
            "phase": if ready { "Running" } else { state },
            "conditions": [{"type": "Ready", "status": if ready { "True" } else { "False" }}],
            "containerStatuses": [{"name": "dev", "ready": ready}],
        },
    });
    PodSummary::from_pod(&merged(base, &yaml(&format!("{{{patch}}}")))).unwrap()
}

pub(crate) const DELETING: &str = "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}";

#[track_caller]
pub(crate) fn assert_says<T: std::fmt::Debug>(result: Result<T, impl ToString>, parts: &[&str]) {
    let message = result.map_err(|error| error.to_string()).unwrap_err();
    assert!(
        parts.iter().all(|part| message.contains(part)),
        "{parts:?} not all in: {message}"
    );
}
