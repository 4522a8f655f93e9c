use serde_json::{Value, json};
use workload_core::reconcile::Reconciler;

use super::LifecycleReconciler;
use super::objects::{ItemObject, ItemObjects};
use super::reconciler::{Snapshot, Stage};
use crate::components::Presence;
use crate::fixtures::{Edit, at, observed, outline, reads, stored};
use crate::lineage::Wrapped;
use crate::v1beta1::AppWrapper;
use crate::v1beta1::keys::{NAME_LABEL, OWNED_ATTEMPT_ANNOTATION, RUNNER_FINALIZER};

/// A wrapper of one Job that needs two pods, dispatched at the epoch.
fn wrapper() -> Value {
    stored(AppWrapper::GVK.api_version(), "AppWrapper", "train")
        .with(
            "spec.resources.GenericItems",
            json!([{"generictemplate": template()}]),
        )
        .with("spec.schedulingSpec.minAvailable", 2)
        .with(
            "status",
            json!({"state": "Running", "dispatchTimestamp": at(0).to_string()}),
        )
}

fn template() -> Value {
    stored("batch/v1", "Job", "a")
}

fn job() -> Value {
    template().controlled_by(&wrapper())
}

fn pod(name: &str, phase: &str) -> Value {
    stored("v1", "Pod", name)
        .controlled_by(&job())
        .with("metadata.labels", json!({NAME_LABEL: "train"}))
        .with("spec.containers", json!([]))
        .with("status.phase", phase)
}

fn items(presence: Presence) -> ItemObjects {
    let object = Wrapped {
        address: observed::<Value>(&template()).pinned().object.clone(),
        presence,
        makes_pods: true,
    };
    let item = ItemObject {
        position: 0,
        template: template(),
        object,
        is_watched: true,
    };
    ItemObjects {
        found: vec![item],
        obstacle: None,
    }
}

fn owned(job: &Value) -> ItemObjects {
    items(Presence::Owned(observed(job)))
}

fn decide(wrapper: &Value, stage: Stage, second: i64) -> String {
    let wrapper = observed(wrapper);
    let plan =
        LifecycleReconciler::default().decide(&Some(Snapshot { wrapper, stage }), at(second));
    outline(&plan.unwrap(), &["state", "step"])
}

#[test]
fn objects_are_created_and_deleted() {
    let (absent, taken) = (
        || items(Presence::Absent),
        items(Presence::Foreign(observed(&template()))),
    );
    let leaving = observed(&pod("0", "Running").deleted());
    for (stage, expected) in [
        (
            Stage::Accepting,
            "patch AppWrapper, status Running creating",
        ),
        (
            Stage::Creating(absent(), None),
            "create Job, status Running created",
        ),
        (
            Stage::Creating(owned(&job()), None),
            "status Running created",
        ),
        (Stage::Creating(taken, None), "status Failed deleting"),
        (Stage::Completed(owned(&job())), ""),
        (Stage::Deleting(owned(&job()), vec![]), "delete Job, wake 5"),
        (Stage::Deleting(absent(), vec![leaving]), "wake 5"),
        (
            Stage::Deleting(absent(), vec![]),
            "status Running deleted, confirm",
        ),
    ] {
        assert_eq!(decide(&wrapper(), stage, 0), expected);
    }
}

#[test]
fn a_running_wrapper_is_judged_and_each_verdict_is_confirmed() {
    const COMPLETED: &str = "status Completed, confirm";
    const REQUEUED: &str = "status Running deleting, confirm";
    let both = |phase| vec![pod("0", phase), pod("1", phase)];
    let one_and = |other: Value| vec![pod("0", "Succeeded"), other];
    let complete = || job().holding("Complete");
    for (keywords, job, pods, second, expected) in [
        ("", job(), both("Pending"), 269, "wake 270"),
        ("", job(), both("Pending"), 270, REQUEUED),
        ("", job(), both("Running"), 270, ""),
        ("", job(), both("Succeeded"), 270, ""),
        (
            "",
            job(),
            one_and(pod("1", "Succeeded").deleted()),
            270,
            REQUEUED,
        ),
        (
            "",
            job(),
            one_and(pod("1", "Succeeded").holding("DisruptionTarget")),
            270,
            REQUEUED,
        ),
        ("", complete(), one_and(pod("1", "Failed")), 270, COMPLETED),
        (
            "",
            complete(),
            one_and(pod("1", "Running").deleted()),
            270,
            "",
        ),
        ("done", complete(), both("Succeeded"), 270, ""),
        (
            "done",
            job().holding("AllDone"),
            both("Succeeded"),
            0,
            COMPLETED,
        ),
        (
            "failed",
            job().holding("Failed"),
            one_and(pod("1", "Failed")),
            270,
            REQUEUED,
        ),
    ] {
        let wrapper = wrapper().with("spec.resources.GenericItems[0].completionstatus", keywords);
        let stage = Stage::Watching(owned(&job), pods.iter().map(observed).collect());
        assert_eq!(
            decide(&wrapper, stage, second),
            expected,
            "{keywords:?}: {job} with {pods:?}"
        );
    }
}

#[tokio::test]
async fn pods_are_listed_only_where_the_cache_cannot_vouch_for_them() {
    let in_step = |state, step| {
        let attempt = json!({OWNED_ATTEMPT_ANNOTATION: "AppWrapper/train/0"});
        (wrapper().with("metadata.annotations", attempt))
            .with("metadata.finalizers", json!([RUNNER_FINALIZER]))
            .with(
                "spec.resources.GenericItems[0].generictemplate.spec.template.spec.containers",
                json!([]),
            )
            .with("status.state", state)
            .with("status.step", step)
    };
    let (running, deleting) = (
        in_step("Running", "created"),
        in_step("Running", "deleting"),
    );
    let (first, second) = (pod("0", "Succeeded"), pod("1", "Succeeded"));
    let complete = job().holding("Complete").with("status.succeeded", 2);
    for (objects, expected) in [
        (vec![&running, &complete, &first, &second], "get Job"),
        (vec![&running, &complete, &first], "get Job, list Pod"),
        (vec![&deleting, &pod("0", "Running").deleted()], ""),
        (vec![&deleting], "get Job, list Pod"),
        (vec![&in_step("Completed", "").deleted()], "get Job"),
    ] {
        let made = reads(LifecycleReconciler::default(), &objects, 5).await;
        assert_eq!(made, expected, "{objects:?}");
    }
}
