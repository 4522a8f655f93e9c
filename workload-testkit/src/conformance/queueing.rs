//! The job under the real reconciler, in a simulated cluster where it never gets pods.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use workload_core::kueue::{GenericJob, JobKind, JobReconciler, Options, PodSet, keys};
use workload_core::reconcile::ApiError;

use super::ensure;
use super::stored::Stored;
use crate::simulation::{Cluster, Kueue, Object, Script, Simulation};

pub(super) const SCHEDULES: u64 = 20;
pub(super) const NAMESPACE: &str = "conformance";
pub(super) const QUEUE: &str = "queue";

pub(super) fn check<J: GenericJob>(
    kind: &JobKind<J>,
    waiting: &Stored<'_, J>,
) -> Result<(), String> {
    let own = kind.clone();
    let script = Script::new()
        .until("the job to start", move |cluster| runs_in(&own, cluster))
        .then("evict", evict);
    let simulation = simulation(kind, waiting)?.object(queued(waiting)?);
    let outcome = simulation.actor(script).explore_seeds(0..SCHEDULES);
    outcome.map(drop).map_err(|failure| failure.to_string())
}

/// Starts the job, gives its Workload earlier pod sets, and starts a new operator on both.
pub(super) fn upgrade<J: GenericJob>(
    kind: &JobKind<J>,
    waiting: &Stored<'_, J>,
    earlier: &[Vec<PodSet>],
) -> Result<(), String> {
    let current = waiting.pod_sets()?.into_iter();
    let invented = (waiting.job.computes_pods()).then(|| current.map(outdated).collect());
    for sets in earlier.iter().chain(&invented) {
        let before = simulation(kind, waiting)?.object(queued(waiting)?).run();
        let before = before.map_err(|failure| failure.to_string())?;
        let own = kind.clone();
        let mut after =
            simulation(kind, waiting)?.invariant("it keeps running", move |_, change| {
                let problem = "its pod sets differ from the earlier ones in what is compared";
                ensure(!change.ceased(|object| runs(&own, object)), problem)
            });
        for workload in before.list(&Kueue::WORKLOAD) {
            let mut workload = Value::clone(&workload);
            json_patch::merge(&mut workload, &json!({"spec": {"podSets": sets}}));
            after = after.object(workload);
        }
        for job in before.list(kind.resource().gvk()) {
            after = after.object(Value::clone(&job));
        }
        after.run().map_err(|failure| failure.to_string())?;
    }
    Ok(())
}

/// The pod set as another version might compute it, with the same requests.
fn outdated(mut set: PodSet) -> PodSet {
    if let Some(container) = set.template.pointer_mut("/spec/containers/0") {
        let earlier = json!({"image": "earlier", "env": [{"name": "EARLIER", "value": "yes"}]});
        json_patch::merge(container, &earlier);
    }
    set
}

pub(super) fn queued<J: GenericJob>(waiting: &Stored<'_, J>) -> Result<Value, String> {
    let labels =
        json!({keys::QUEUE_NAME: QUEUE, keys::PRIORITY_CLASS: null, keys::PREBUILT_WORKLOAD: null});
    let metadata = json!({"namespace": NAMESPACE, "labels": labels, "ownerReferences": null});
    Ok(waiting.patched(&json!({"metadata": metadata}))?.json)
}

pub(super) fn runs<J: GenericJob>(kind: &JobKind<J>, object: &Object) -> bool {
    object.gvk() == kind.resource().gvk()
        && kind.decode(object).is_ok_and(|job| !job.is_suspended())
}

pub(super) fn runs_in<J: GenericJob>(kind: &JobKind<J>, cluster: &Cluster) -> bool {
    cluster.objects().any(|object| runs(kind, object))
}

fn simulation<J: GenericJob>(
    kind: &JobKind<J>,
    waiting: &Stored<'_, J>,
) -> Result<Simulation, String> {
    simulation_with(kind, waiting, Options::new())
}

/// A cluster without the job, in which that has to end up running without losing a Workload.
pub(super) fn simulation_with<J: GenericJob>(
    kind: &JobKind<J>,
    waiting: &Stored<'_, J>,
    options: Options,
) -> Result<Simulation, String> {
    let judged = kind.clone();
    Ok(reconciling(kind, waiting, options)?
        .actor(Kueue::new().node_label("conformance.example.com/flavor", "default"))
        .invariant("the job keeps its first Workload", |_, change| {
            let lost = change.ceased(|object| *object.gvk() == Kueue::WORKLOAD);
            ensure(!lost, "the job has stopped matching it")
        })
        .finally("the job runs in the end", move |cluster| {
            ensure(runs_in(&judged, cluster), "it does not")
        }))
}

/// The job's reconciler, and the objects that it refers to.
pub(super) fn reconciling<J: GenericJob>(
    kind: &JobKind<J>,
    waiting: &Stored<'_, J>,
    options: Options,
) -> Result<Simulation, String> {
    let reconciled = kind.clone();
    let mut simulation = Simulation::new()
        .reconciler(move || JobReconciler::new(reconciled.clone(), options.clone()))
        .job_invariants(kind.clone())
        .end_state(|_| Value::Null);
    for class in priority_classes(waiting)? {
        let metadata = json!({"name": class});
        simulation = simulation.object(
            json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": metadata, "value": 0}),
        );
    }
    Ok(simulation)
}

fn evict(cluster: &mut Cluster) -> Result<(), ApiError> {
    for workload in cluster.list(&Kueue::WORKLOAD) {
        Kueue::evict(cluster, &workload, "Preempted")?;
    }
    Ok(())
}

fn priority_classes<J: GenericJob>(stored: &Stored<'_, J>) -> Result<BTreeSet<String>, String> {
    let sets = stored.pod_sets()?;
    let named = sets
        .iter()
        .filter_map(|set| set.template["spec"]["priorityClassName"].as_str());
    let classes = named.map(str::to_owned).chain(stored.job.priority_class());
    Ok(classes.filter(|name| !name.is_empty()).collect())
}
