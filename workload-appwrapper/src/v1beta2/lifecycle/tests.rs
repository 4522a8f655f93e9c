use serde_json::{Value, json};
use workload_core::reconcile::Reconciler;

use super::LifecycleReconciler;
use super::snapshot::{Snapshot, address};
use super::views::Wrapper;
use crate::components::Presence;
use crate::fixtures::{Edit, at, observed, outline, reads, stored};
use crate::lineage::Wrapped;
use crate::v1beta2::{AppWrapper, fixtures, keys};

/// A new wrapper of a Job of two pods.
fn new_wrapper() -> Value {
    stored(AppWrapper::GVK.api_version(), "AppWrapper", "train").with(
        "spec.components",
        json!([{"template": fixtures::job("a", 2)}]),
    )
}

/// That wrapper in a phase in which it has a Job, made at the second `made`.
fn deployed_at(phase: &str, made: i64) -> Value {
    let created = json!({"type": "ResourcesDeployed", "status": "True", "lastTransitionTime": at(made).to_string()});
    let component = json!({
        "apiVersion": "batch/v1", "kind": "Job", "name": "a", "conditions": [created],
        "podSets": [{"path": "template.spec.template", "replicas": 2}],
    });
    new_wrapper()
        .with("metadata.finalizers", json!([keys::FINALIZER]))
        .with(
            "status",
            json!({"phase": phase, "componentStatus": [component]}),
        )
        .holding("QuotaReserved")
        .holding("ResourcesDeployed")
}

fn deployed(phase: &str) -> Value {
    deployed_at(phase, 0)
}

fn job() -> Value {
    stored("batch/v1", "Job", "a")
        .controlled_by(&new_wrapper())
        .with("metadata.labels", json!({keys::OWNER_LABEL: "train"}))
}

fn pod(name: &str, phase: &str) -> Value {
    stored("v1", "Pod", name)
        .controlled_by(&job())
        .with("metadata.labels", json!({keys::OWNER_LABEL: "train"}))
        .with("status.phase", phase)
}

fn decide(wrapper: &Value, job: Option<Value>, pods: &[Value], second: i64) -> String {
    let mut seen = Snapshot::of(Wrapper::decode(observed(wrapper)).unwrap().unwrap());
    let presence = match job {
        None => Presence::Absent,
        Some(job) if job["metadata"]["ownerReferences"].is_null() => {
            Presence::Foreign(observed(&job))
        }
        Some(job) => Presence::Owned(observed(&job)),
    };
    let status = seen.wrapper.status.component_status.first();
    seen.components = Vec::from_iter(status.map(|status| Wrapped {
        address: address(status, "team"),
        presence,
        makes_pods: true,
    }));
    seen.pods = pods.iter().map(observed).collect();
    let plan = LifecycleReconciler::default().decide(&Some(seen), at(second));
    outline(&plan.unwrap(), &["phase"])
}

#[test]
fn a_wrapper_gets_to_running() {
    let recorded = json!([{"name": "", "kind": "", "apiVersion": "", "podSets": [{"path": "template.spec.template", "replicas": 2}]}]);
    let in_phase = |phase| {
        new_wrapper().with(
            "status",
            json!({"phase": phase, "componentStatus": recorded}),
        )
    };
    let resuming = in_phase("Resuming").holding("ResourcesDeployed");
    let other = stored("batch/v1", "Job", "a");
    for (wrapper, job, expected) in [
        (new_wrapper(), None, "status Suspended"),
        (
            in_phase("Suspended"),
            None,
            "patch AppWrapper, status Resuming",
        ),
        (resuming.clone(), None, "status, create Job, status Running"),
        (resuming.clone(), Some(job()), "status Running"),
        (resuming.clone(), Some(other), "status Failed"),
        (
            resuming.with("spec.suspend", true),
            None,
            "status Suspending",
        ),
    ] {
        assert_eq!(decide(&wrapper, job, &[], 0), expected, "{wrapper}");
    }
}

#[test]
fn a_running_wrapper_is_judged_and_each_verdict_is_confirmed() {
    let both = |phase| vec![pod("0", phase), pod("1", phase)];
    let (complete, failed) = (job().holding("Complete"), job().holding("Failed"));
    let one_leaving = vec![pod("0", "Running"), pod("1", "Running").deleted()];
    let one_unrelated = vec![
        pod("0", "Running"),
        pod("1", "Running").with("metadata.ownerReferences", json!([])),
    ];
    let namesake = job().with("metadata.uid", "earlier");
    let of_namesake = both("Running")
        .into_iter()
        .map(|pod| pod.controlled_by(&namesake));
    for (job, pods, second, expected) in [
        (Some(job()), vec![], 59, "wake 60"),
        (Some(job()), vec![], 60, "status Resetting, confirm"),
        (Some(job()), both("Pending"), 60, "wake 300"),
        (Some(job()), both("Running"), 0, "status"),
        (Some(job()), one_leaving.clone(), 0, "wake 60"),
        (Some(job()), one_unrelated, 0, "wake 60"),
        (Some(job()), of_namesake.collect(), 0, "wake 60"),
        (Some(job()), both("Failed"), 10, "status, wake 70"),
        (Some(job()), both("Succeeded"), 0, "status"),
        (
            Some(complete.clone()),
            vec![],
            0,
            "status Succeeded, confirm",
        ),
        (Some(complete.clone()), one_leaving, 0, "status"),
        (
            Some(complete.deleted()),
            vec![],
            0,
            "status Failed, confirm",
        ),
        (Some(failed), vec![], 0, "status Resetting, confirm"),
        (None, vec![], 0, "status Failed, confirm"),
    ] {
        let found = decide(&deployed("Running"), job.clone(), &pods, second);
        assert_eq!(found, expected, "{job:?} with {pods:?}");
    }
}

#[test]
fn the_admission_period_of_pods_starts_when_their_job_exists() {
    assert_eq!(
        decide(&deployed_at("Running", 300), Some(job()), &[], 301),
        "wake 360"
    );
}

#[test]
fn quota_is_given_up_only_once_nothing_is_left() {
    let leaving = [pod("0", "Running").deleted()];
    let deleted = deployed("Running").deleted();
    let orphaning = deleted
        .clone()
        .with("metadata.finalizers", json!([keys::FINALIZER, "orphan"]));
    let orphan = stored("batch/v1", "Job", "a");
    let staying = [pod("0", "Running")];
    for (wrapper, job, pods, expected) in [
        (
            deployed("Suspending"),
            Some(job()),
            &[][..],
            "status, delete Job, wake 5",
        ),
        (deployed("Suspending"), None, &leaving, "status, wake 5"),
        (
            deployed("Suspending"),
            None,
            &[],
            "status Suspended, confirm",
        ),
        (deployed("Failed"), None, &leaving, "status, wake 5"),
        (deployed("Succeeded"), Some(job()), &[], "wake 604800"),
        (
            deleted.clone(),
            None,
            &staying,
            "status Terminating, wake 5",
        ),
        (orphaning, Some(job()), &staying, ""),
        (deleted, Some(orphan), &staying, "patch AppWrapper, confirm"),
    ] {
        assert_eq!(decide(&wrapper, job, pods, 0), expected, "{wrapper}");
    }
}

#[tokio::test]
async fn pods_are_listed_only_where_the_cache_cannot_vouch_for_them() {
    let (first, second) = (pod("0", "Succeeded"), pod("1", "Succeeded"));
    let complete = job().holding("Complete").with("status.succeeded", 2);
    let draining = complete.clone().with("status.terminating", 1);
    let suspending = deployed("Suspending").holding("DeletingResources");
    let freed = deployed("Succeeded").with("status.conditions[0].status", "False");
    let leaving = freed.clone().deleted().holding("DeletingResources");
    let (running, staying) = (deployed("Running"), pod("0", "Running"));
    for (objects, second, expected) in [
        (vec![&running, &job(), &staying], 0, ""),
        (vec![&running, &complete, &first, &second], 0, "get Job"),
        (vec![&running, &complete, &first], 0, "get Job, list Pod"),
        (
            vec![&running, &draining, &first, &second],
            0,
            "get Job, list Pod",
        ),
        (vec![&suspending, &staying.clone().deleted()], 100, ""),
        (vec![&suspending, &staying], 5, ""),
        (vec![&suspending, &staying], 30, "get Job"),
        (vec![&suspending], 5, "get Job, list Pod"),
        (vec![&freed], 604_800, "get Job"),
        (vec![&leaving], 5, ""),
    ] {
        let made = reads(LifecycleReconciler::default(), &objects, second).await;
        assert_eq!(made, expected, "{objects:?}");
    }
}
