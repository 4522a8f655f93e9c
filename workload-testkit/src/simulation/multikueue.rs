//! A manager and a worker in one simulated cluster.

use serde_json::{Value, json};
use workload_core::kueue::KueueVersion;
use workload_core::kueue::keys::{MULTIKUEUE, MULTIKUEUE_ORIGIN};
use workload_core::object::Gvk;

use super::kinds::{POD, WORKLOAD};
use super::{Change, Kueue, MultiKueue, Simulation};

impl Simulation {
    /// Has [`MultiKueue`] dispatch the jobs of `kind` in `namespace`, where it creates the LocalQueue
    /// `queue`. The [`Kueue`] actor has to list its [check](MultiKueue::CHECK).
    ///
    /// It adds two invariants:
    ///
    /// - **nothing runs on the manager**: no pod in `namespace` is without a scheduling gate;
    /// - **the worker keeps to the manager's Workload**: it has no other, and only the manager
    ///   changes its spec.
    pub fn multikueue(self, kind: &Gvk, namespace: &str, queue: &str) -> Self {
        let object = |kind: &str, metadata: Value, spec: Value| json!({"apiVersion": KueueVersion::V1Beta2.api_version(), "kind": kind, "metadata": metadata, "spec": spec});
        let (check, shared) = (json!({"name": MultiKueue::CHECK}), Kueue::NAME);
        let strategy = json!({"admissionChecksStrategy": {"admissionChecks": [check]}});
        let local = json!({"namespace": namespace, "name": queue});
        let mut check = object(
            "AdmissionCheck",
            check,
            json!({"controllerName": MULTIKUEUE}),
        );
        let active = json!({"status": {"conditions": [{"type": "Active", "status": "True"}]}});
        json_patch::merge(&mut check, &active);
        let (kind, namespace) = (kind.clone(), namespace.to_owned());
        let manager = namespace.clone();
        self.object(check)
            .object(object("ClusterQueue", json!({"name": shared}), strategy))
            .object(object("LocalQueue", local, json!({"clusterQueue": shared})))
            .actor(MultiKueue { kind, namespace })
            .invariant("nothing runs on the manager", move |_, change| {
                stays_idle(&manager, change)
            })
            .invariant("the worker keeps to the manager's Workload", |_, change| {
                keeps_to_the_copy(change)
            })
    }
}

fn stays_idle(manager: &str, change: &Change) -> Result<(), String> {
    let pod = change.object();
    let is_gated = pod["spec"]["schedulingGates"][0].is_object();
    if *pod.gvk() == POD && pod.namespace() == manager && !is_gated {
        return Err(format!("{} lets {pod} run", change.author()));
    }
    Ok(())
}

fn keeps_to_the_copy(change: &Change) -> Result<(), String> {
    let (workload, author) = (change.object(), change.author());
    if *workload.gvk() != WORKLOAD || workload.namespace() != MultiKueue::WORKER {
        return Ok(());
    }
    let is_edited = (change.before()).is_some_and(|old| old["spec"] != workload["spec"]);
    if workload.label(MULTIKUEUE_ORIGIN).is_none() {
        Err(format!("{author} creates {workload}"))
    } else if is_edited && author != "multikueue" {
        Err(format!("{author} changes the spec of {workload}"))
    } else {
        Ok(())
    }
}
