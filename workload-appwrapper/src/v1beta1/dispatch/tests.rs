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

fn round(info: &Value, wrappers: &[Value]) -> Subject {
    let wrappers: Vec<_> = wrappers.iter().map(observed).collect();
    Subject::Queue(Round::new(Some(observed(info)), &wrappers))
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
    const DISPATCH: &str = "patch ClusterInfo, status Running dispatching";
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
        (info(), vec![waiting(3), running], "status"),
        (after(0), vec![waiting(4)], DISPATCH),
        (after(1), vec![waiting(4)], &format!("{DISPATCH}, confirm")),
        (
            info().with(
                "metadata.annotations",
                json!({LAST_DISPATCH_ANNOTATION: "edited"}),
            ),
            vec![waiting(4)],
            &format!("{DISPATCH}, confirm"),
        ),
        (after(1), vec![waiting(5)], "status"),
    ] {
        assert_eq!(decide(round(&info, &wrappers)), expected, "{info}");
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
    assert_eq!(decide(round(&info(), &queue)), ["status"; 32].join(", "));
}
