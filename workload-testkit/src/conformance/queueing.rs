//! The job under the real reconciler, in a simulated cluster where it never gets pods.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use workload_core::kueue::{GenericJob, JobKind, JobReconciler, Options, keys};
use workload_core::object::ObjectRef;
use workload_core::reconcile::ApiError;

use super::ensure;
use super::stored::Stored;
use crate::simulation::{Cluster, Kueue, Script, Simulation};

const SCHEDULES: u64 = 20;

pub(super) fn check<J: GenericJob>(
    kind: &JobKind<J>,
    waiting: &Stored<'_, J>,
) -> Result<(), String> {
    let labels = json!({keys::QUEUE_NAME: "queue", keys::PRIORITY_CLASS: null, keys::PREBUILT_WORKLOAD: null});
    let (gvk, name) = (
        kind.resource().gvk(),
        waiting.json["metadata"]["name"].as_str(),
    );
    let address = ObjectRef::namespaced(gvk.clone(), "conformance", name.unwrap_or("sample"));
    let queued = waiting.patched(&json!({
        "apiVersion": gvk.api_version(),
        "kind": gvk.kind(),
        "metadata": {"namespace": address.namespace, "name": address.name, "labels": labels, "ownerReferences": null},
    }))?;

    let is_suspended = |expected: bool| {
        let (kind, at) = (kind.clone(), address.clone());
        move |cluster: &Cluster| {
            let job = cluster.get(&at.gvk, &at.namespace, &at.name);
            let job = job.and_then(|job| kind.decode(&job).ok());
            job.is_some_and(|job| job.is_suspended() == expected)
        }
    };
    let script = Script::new()
        .until("the job to start", is_suspended(false))
        .then("evict", evict);
    let (is_running, own) = (is_suspended(false), kind.clone());
    let mut simulation = Simulation::new()
        .reconciler(move || JobReconciler::new(own.clone(), Options::new()))
        .job_invariants(kind.clone())
        .actor(Kueue::new().node_label("conformance.example.com/flavor", "default"))
        .actor(script)
        .object(queued.json)
        .invariant("the job keeps its first Workload", |_, change| {
            let lost = change.ceased(|object| *object.gvk() == Kueue::WORKLOAD);
            ensure(!lost, "the job has stopped matching it")
        })
        .finally("the job runs again", move |cluster| {
            ensure(is_running(cluster), "it does not")
        })
        .end_state(|_| Value::Null);
    for class in priority_classes(waiting)? {
        let metadata = json!({"name": class});
        simulation = simulation.object(
            json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": metadata, "value": 0}),
        );
    }
    let outcome = simulation.explore_seeds(0..SCHEDULES);
    outcome.map(drop).map_err(|failure| failure.to_string())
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
