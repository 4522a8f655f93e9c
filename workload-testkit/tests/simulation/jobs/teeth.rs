//! The job reconciler, broken on purpose in ways that the simulation has to find.

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use workload_core::kueue::{BatchJob, JobKind, JobReconciler, Options};
use workload_core::reconcile::{
    Declaration, Effect, Key, Pinned, Plan, ReadError, Reader, ReconcileError, Reconciler, Write,
    async_trait,
};
use workload_testkit::simulation::{Cause, Failure, Simulation};

use super::scenario::{cluster, kueue, preemption};
use crate::broken_rule;

type Sound = JobReconciler<JobKind<BatchJob>>;

/// Replaces each write of the sound reconciler's plans with any number of others.
struct Tampered(Sound, fn(Write) -> Vec<Write>);

#[async_trait]
impl Reconciler for Tampered {
    type Snapshot = <Sound as Reconciler>::Snapshot;

    fn declare(&self) -> Declaration {
        self.0.declare()
    }

    async fn observe(&self, key: &Key, cluster: &Reader<'_>) -> Result<Self::Snapshot, ReadError> {
        self.0.observe(key, cluster).await
    }

    fn decide(&self, seen: &Self::Snapshot, now: Timestamp) -> Result<Plan, ReconcileError> {
        let plan = self.0.decide(seen, now)?;
        Ok(plan
            .writes()
            .cloned()
            .flat_map(self.1)
            .map(Effect::from)
            .collect())
    }
}

fn tampered(tamper: fn(Write) -> Vec<Write>) -> Simulation {
    let kind = JobKind::batch();
    cluster(&kind, kueue())
        .reconciler(move || Tampered(JobReconciler::new(JobKind::batch(), Options::new()), tamper))
        .actor(preemption(kind.resource().gvk()))
}

/// The failure of a mistake that does no harm until there are faults.
fn found_by_faults(tamper: fn(Write) -> Vec<Write>) -> Failure {
    let failure = tampered(tamper).explore_seeds(0..2000).unwrap_err();
    assert!(failure.seed.is_some(), "{failure}");
    failure
}

#[test]
fn starting_a_job_along_with_its_workload_is_caught() {
    let failure = tampered(|write| {
        let body = write.body();
        let owner = &body["metadata"]["ownerReferences"][0];
        let Some((name, uid)) = owner["name"].as_str().zip(owner["uid"].as_str()) else {
            return vec![write];
        };
        let mut job = write.object();
        (job.gvk, job.name) = (JobKind::batch().resource().gvk().clone(), name.to_owned());
        let job = Pinned::new(job, uid);
        vec![
            write,
            Write::patch(&job, json!({"spec": {"suspend": false}})),
        ]
    })
    .run()
    .unwrap_err();
    assert_eq!(broken_rule(&failure), "no job starts without admission");
}

#[test]
fn a_start_without_a_version_is_caught() {
    let failure = found_by_faults(|write| match write {
        Write::Patch { target, patch, .. } if patch["spec"]["suspend"] == false => {
            vec![Write::patch(&target.any_version(), patch)]
        }
        write => vec![write],
    });
    assert_eq!(
        broken_rule(&failure),
        "no quota is released under running pods"
    );
}

#[test]
fn a_stop_that_leaves_the_flavors_selector_is_caught() {
    let failure = tampered(|mut write| {
        if let Write::Patch { patch, .. } = &mut write
            && patch["spec"]["suspend"] != false
            && let Some(pod_spec) = patch.pointer_mut("/spec/template/spec")
        {
            *pod_spec = json!({});
        }
        vec![write]
    })
    .run()
    .unwrap_err();
    assert_eq!(broken_rule(&failure), "a job without quota is restored");
}

#[test]
fn a_forgotten_finalizer_is_caught() {
    let failure = tampered(|write| match &write {
        Write::Patch { patch, .. } if !patch["metadata"]["finalizers"].is_null() => Vec::new(),
        _ => vec![write],
    })
    .run()
    .unwrap_err();
    assert!(
        matches!(failure.cause, Cause::FinalizerLeft(_)),
        "{failure}"
    );
}

#[test]
fn a_write_that_never_takes_effect_is_caught_once_all_is_settled() {
    let failure = tampered(|mut write| {
        if let Write::Patch { patch, .. } = &mut write
            && !patch["metadata"]["finalizers"].is_null()
        {
            *patch = json!({"metadata": {"labels": {"released": "true"}}});
        }
        vec![write]
    })
    .run()
    .unwrap_err();
    assert!(matches!(failure.cause, Cause::SettledWrite(_)), "{failure}");
}
