use serde_json::{Value, json};
use workload_core::reconcile::Reconciler;

use super::DispatchReconciler;
use super::reconciler::{Snapshot, Subject};
use super::round::Round;
use crate::fixtures::{Edit, at, observed, outline, stored};
use crate::v1beta1::AppWrapper;
use crate::v1beta1::keys::{DISPATCHER_FINALIZER, LAST_DISPATCH_ANNOTATION, RUNNER_FINALIZER};

fn wrapper(name: &str, cpus: i32, state: &str, step: &str) -> Value {
    let declared = json!([{"custompodresources": [{"replicas": cpus, "requests": {"cpu": 1}}]}]);
    stored(AppWrapper::GVK.api_version(), "AppWrapper", name)
        .with(
            "metadata.finalizers",
            json!([DISPATCHER_FINALIZER, RUNNER_FINALIZER]),
        )
        .with("spec.resources.GenericItems", declared)
        .with("status", json!({"state": state, "step": step}))
}

fn decide(subject: Subject) -> String {
    let plan = DispatchReconciler::new().decide(&Snapshot(subject), at(0));
    outline(&plan.unwrap(), &["state", "step"])
}

fn info() -> Value {
    stored(AppWrapper::GVK.api_version(), "ClusterInfo", "cluster").with("status.capacity.cpu", 4)
}

fn round(info: &Value, wrappers: &[Value]) -> Round {
    let wrappers: Vec<_> = wrappers.iter().map(observed).collect();
    Round::new(Some(observed(info)), &wrappers)
}

#[test]
fn one_wrapper_is_moved_on() {
    let new = |cpus| wrapper("a", cpus, "", "");
    let released = json!([DISPATCHER_FINALIZER]);
    for (wrapper, expected) in [
        (
            new(1).with("metadata.finalizers", json!([])),
            "patch AppWrapper, status Pending",
        ),
        (new(-1), "status Failed"),
        (wrapper("a", 1, "Pending", ""), ""),
        (
            wrapper("a", 1, "Running", "dispatching"),
            "status Running accepting",
        ),
        (wrapper("a", 1, "Running", "deleted"), "status Pending"),
        (wrapper("a", 1, "Failed", "deleted"), "status Failed"),
        (new(1).deleted(), ""),
        (
            new(1).deleted().with("metadata.finalizers", released),
            "patch AppWrapper",
        ),
    ] {
        let subject = Subject::Wrapper(Some(observed(&wrapper)));
        assert_eq!(decide(subject), expected, "{wrapper}");
    }
}

#[test]
fn a_round_confirms_its_choice_only_if_the_last_one_is_not_shown() {
    const DISPATCH: &str = "patch ClusterInfo";
    let after = |seen: u64| {
        let ledger = json!({"seen": seen, "chosen": ["another"]}).to_string();
        info().with(
            "metadata.annotations",
            json!({LAST_DISPATCH_ANNOTATION: ledger}),
        )
    };
    let waiting = |cpus| wrapper("a", cpus, "Pending", "");
    let running = wrapper("b", 2, "Running", "created");
    for (info, wrappers, expected) in [
        (info(), vec![waiting(4)], DISPATCH),
        (info(), vec![waiting(3), running], ""),
        (after(1), vec![waiting(4)], DISPATCH),
        (after(2), vec![waiting(4)], &format!("{DISPATCH}, confirm")),
        (
            info().with(
                "metadata.annotations",
                json!({LAST_DISPATCH_ANNOTATION: "edited"}),
            ),
            vec![waiting(4)],
            &format!("{DISPATCH}, confirm"),
        ),
        (after(2), vec![waiting(5)], ""),
    ] {
        assert_eq!(
            decide(Subject::Queue(round(&info, &wrappers))),
            expected,
            "{info}"
        );
    }
}

#[test]
fn a_change_in_what_is_available_rewrites_only_the_front_of_the_queue() {
    let told = json!([{
        "type": "Pending", "status": "True", "reason": "InsufficientResources",
        "message": "the cluster has too little cpu: 9 requested; 3 available",
    }]);
    let waiting =
        |n| wrapper(&format!("w{n}"), 9, "Pending", "").with("status.conditions", told.clone());
    let queue: Vec<_> = (0..100).map(waiting).collect();
    assert_eq!(
        decide(Subject::Explanation(round(&info(), &queue))),
        ["status"; 32].join(", ")
    );
}

#[test]
fn a_namespace_of_stuck_wrappers_keeps_its_claims_and_leaves_room_in_the_ledger() {
    let stuck = (0..200).map(|n| wrapper(&format!("a{n:03}"), 1, "Pending", ""));
    let other = |name| wrapper(name, 1, "Pending", "").with("metadata.namespace", "other");
    let queue: Vec<_> = stuck.chain(["b", "c"].map(other)).collect();
    let awaited: Vec<_> = (0..128).map(|n| format!("AppWrapper/a{n:03}")).collect();
    let ledger = json!({"seen": 1, "chosen": awaited}).to_string();
    let info = (info().with("status.capacity.cpu", 201)).with(
        "metadata.annotations",
        json!({LAST_DISPATCH_ANNOTATION: ledger}),
    );

    let plan = round(&info, &queue).commit(at(0));
    assert_eq!(outline(&plan, &[]), "patch ClusterInfo");
    let body = plan.writes().next().unwrap().body();
    let written = body["metadata"]["annotations"][LAST_DISPATCH_ANNOTATION].as_str();
    let written: Value = serde_json::from_str(written.unwrap()).unwrap();
    assert_eq!(
        written["chosen"],
        json!([awaited, vec!["AppWrapper/b".to_owned()]].concat())
    );
}
