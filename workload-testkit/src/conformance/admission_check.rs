//! An admission check under the real reconcilers, in a simulated cluster with one Job.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use workload_core::kueue::checks::{AdmissionCheck, CheckReconciler};
use workload_core::kueue::{JobKind, JobReconciler, Options, keys};
use workload_core::object::{ApiResource, Gvk};
use workload_core::reconcile::{ApiError, Scope, ServedKind};

use super::ensure;
use crate::json::condition;
use crate::simulation::{Cluster, Failure, JobController, Kubelet, Kueue, Script, Simulation};

const SCHEDULES: u64 = 20;
const NAME: &str = "conformance";
const JOB: Gvk = Gvk::from_static("batch/v1", "Job");
/// Longer than any fault lasts, so that the check has had its say.
const PHASE: Duration = Duration::from_secs(20);

/// The conformance check for an [`AdmissionCheck`].
///
/// In a simulated cluster with faults, a Job waits for the check, is evicted, waits again and is
/// deleted. Whatever the check answers, all of this has to hold:
///
/// - it becomes active with the sample parameters;
/// - it says something about the Job;
/// - its pod set updates are well-formed, name the Job's pod set and contradict nothing in it;
/// - it declares the permissions that it uses;
/// - it stops writing once the Job is gone, and a restart does not make it write again.
#[must_use]
pub struct CheckConformance<C> {
    make: Arc<dyn Fn() -> C + Send + Sync>,
    job: Value,
    parameters: Value,
}

impl<C: AdmissionCheck> CheckConformance<C> {
    /// Checks what `make` gives, at the start and after each crash, on `job`: a `batch/v1` Job as a
    /// user would submit it. Its ClusterQueue is [`Kueue::NAME`].
    pub fn new(make: impl Fn() -> C + Send + Sync + 'static, job: Value) -> Self {
        Self {
            make: Arc::new(make),
            job,
            parameters: json!({}),
        }
    }

    /// Sets the fields of the parameters, such as their `spec`. For a check without a kind of
    /// parameters, they are merged into the `AdmissionCheck` object.
    pub fn parameters(self, parameters: Value) -> Self {
        Self { parameters, ..self }
    }

    /// Runs it.
    ///
    /// # Errors
    ///
    /// The first schedule in which something does not hold.
    pub fn check(&self) -> Result<(), Failure> {
        let script = Script::new()
            .wait(PHASE)
            .then("evict", evict)
            .wait(PHASE)
            .then("delete the Job", |cluster| {
                cluster.delete(&cluster.require(&JOB, NAME, NAME)?)
            });
        let make = self.make.clone();
        let simulation = Simulation::new()
            .reconciler(move || CheckReconciler::new(make()))
            .reconciler(|| JobReconciler::new(JobKind::batch(), Options::new()))
            .job_invariants(JobKind::batch())
            .actor(Kueue::new().admission_check(NAME))
            .actor(JobController::new())
            .actor(Kubelet::new())
            .actor(script)
            .finally("the check is active", is_active)
            .finally("the check's answers can be used", are_usable)
            .finally("the check answers", has_answered)
            .end_state(|_| Value::Null);
        let outcome = self.populate(simulation).explore_seeds(0..SCHEDULES);
        outcome.map(drop)
    }

    fn populate(&self, mut simulation: Simulation) -> Simulation {
        let check = (self.make)();
        let mut spec = json!({"controllerName": check.controller_name()});
        let mut fields = self.parameters.clone();
        if let Some(kind) = check.parameters_kind() {
            let gvk = ApiResource::gvk(&kind);
            spec["parameters"] = json!({"apiGroup": gvk.group(), "kind": gvk.kind(), "name": NAME});
            simulation = simulation
                .object(named(gvk, std::mem::take(&mut fields), &json!({})))
                .serve(ServedKind::new(kind, Scope::Cluster));
        }
        let metadata = json!({"namespace": NAME, "labels": {keys::QUEUE_NAME: "queue"}});
        let queued = json!({"metadata": metadata, "spec": {"suspend": true}});
        simulation
            .object(named(
                &Kueue::ADMISSION_CHECK,
                fields,
                &json!({"spec": spec}),
            ))
            .object(named(&JOB, self.job.clone(), &queued))
    }
}

impl<C> fmt::Debug for CheckConformance<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CheckConformance").finish_non_exhaustive()
    }
}

fn named(gvk: &Gvk, mut object: Value, patch: &Value) -> Value {
    let identity =
        json!({"apiVersion": gvk.api_version(), "kind": gvk.kind(), "metadata": {"name": NAME}});
    json_patch::merge(&mut object, &identity);
    json_patch::merge(&mut object, patch);
    object
}

fn evict(cluster: &mut Cluster) -> Result<(), ApiError> {
    for workload in cluster.list(&Kueue::WORKLOAD) {
        if workload.is_true("QuotaReserved") && !workload.is_true("Evicted") {
            Kueue::evict(cluster, &workload, "Preempted")?;
        }
    }
    Ok(())
}

fn is_active(cluster: &Cluster) -> Result<(), String> {
    let checks = cluster.list(&Kueue::ADMISSION_CHECK);
    checks.iter().try_for_each(|check| {
        let active = condition(check, "Active");
        ensure(active["status"] == "True", &active["message"])
    })
}

fn are_usable(cluster: &Cluster) -> Result<(), String> {
    let mut events = cluster.events().iter();
    let unusable = events.find(|event| event.reason == "UnusableAnswer");
    unusable.map_or(Ok(()), |event| Err(event.message.clone()))
}

fn has_answered(cluster: &Cluster) -> Result<(), String> {
    let answered = cluster.history().iter().any(|change| {
        let entry = &change.object()["status"]["admissionChecks"][0];
        // Kueue never adds this field.
        !entry["podSetUpdates"].is_null()
    });
    ensure(
        answered,
        "the Job waits, and no message tells its owner why",
    )
}
