use std::time::Duration;

use serde_json::{Value, json};
use workload_core::kueue::keys::{self, MULTIKUEUE, MULTIKUEUE_ORIGIN};
use workload_core::object::{Gvk, merge_patch};
use workload_core::reconcile::ApiError;

use super::kueue::{Kueue, apply, holds_quota};
use super::{Actor, ActorError, check_states};
use crate::json::{condition, time_of};
use crate::simulation::clock::stamp;
use crate::simulation::kinds::WORKLOAD;
use crate::simulation::{Change, Cluster, Object};

const WORKER_LOST_TIMEOUT: Duration = Duration::from_mins(15);
/// On the check's object, while the worker cannot be reached.
const LOST_SINCE: &str = "workload-testkit/worker-lost-since";

/// The MultiKueue controller of Kueue v0.19, with the generic adapter for one kind.
///
/// The namespace [`WORKER`](Self::WORKER) stands for the worker cluster, so the same reconcilers
/// serve both sides. Add it with [`Simulation::multikueue`](crate::simulation::Simulation::multikueue).
#[derive(Clone, Debug)]
pub struct MultiKueue {
    pub(in crate::simulation) kind: Gvk,
    pub(in crate::simulation) namespace: String,
}

impl MultiKueue {
    /// The name of its check, for [`Kueue::admission_check`].
    pub const CHECK: &str = "multikueue";
    /// The namespace that gets the copies, and the name of the cluster that it stands for.
    pub const WORKER: &str = "worker";

    /// Cuts the manager off from the worker, or lets it through again. The worker's jobs run on.
    /// After 15 minutes the manager takes them back.
    ///
    /// # Errors
    ///
    /// If the simulation has no MultiKueue.
    pub fn set_reachable(cluster: &mut Cluster, is_reachable: bool) -> Result<Object, ApiError> {
        let check = cluster.require(&Kueue::ADMISSION_CHECK, "", Self::CHECK)?;
        let since = (!is_reachable).then(|| stamp(cluster.now()));
        let annotations = json!({"annotations": {LOST_SINCE: since}});
        cluster.patch(&check, json!({"metadata": annotations}))
    }

    /// Deletes the copies that belong to a Workload of this name.
    fn remove(&self, cluster: &mut Cluster, workload: &str) -> Result<(), ApiError> {
        for copy in self.copies(cluster) {
            if workload_name(&copy) == workload {
                cluster.delete(&copy)?;
            }
        }
        Ok(())
    }

    fn copies(&self, cluster: &Cluster) -> Vec<Object> {
        let mut all = [cluster.list(&self.kind), cluster.list(&WORKLOAD)].concat();
        all.retain(|object| object.label(MULTIKUEUE_ORIGIN).is_some() && !object.is_deleting());
        all
    }

    /// Takes the next step for a Workload that holds quota, while the worker can be reached.
    fn dispatch(&self, cluster: &mut Cluster, own: &Object, job: &Object) -> Result<(), ApiError> {
        let (is_ready, is_evicted) = (check_states::has(own, "Ready"), own.is_true("Evicted"));
        let retry = |cluster: &mut Cluster| answer(cluster, own, "Retry");
        let Some(copy) = cluster.get(&WORKLOAD, Self::WORKER, own.name()) else {
            let mut copy = copied(own);
            let unowned = json!({"metadata": {"labels": {keys::JOB_UID: null}}});
            json_patch::merge(&mut copy, &unowned);
            return if is_ready {
                retry(cluster)
            } else {
                cluster.create(copy).map(drop)
            };
        };
        let end = condition(&copy, "Finished")["reason"].as_str();
        let is_running = copy.is_true("Admitted") && !copy.is_true("Evicted") && end.is_none();
        if let Some(reason) = end.filter(|reason| *reason != "OutOfSync") {
            if !sync(cluster, own, job)? {
                apply(cluster, own, None, [("Finished", true, reason)])?;
            }
        } else if is_evicted && copy.is_true("Evicted") {
            sync(cluster, own, job)?;
        } else if is_ready && !is_running {
            retry(cluster)?;
        } else if copy["spec"] != own["spec"] {
            self.remove(cluster, own.name())?;
        } else if is_running && is_evicted {
            let copy = cluster.patch(&copy, json!({"spec": {"active": false}}))?;
            Kueue::evict(cluster, &copy, "DeactivatedDueToEvictedOnManagerCluster")?;
        } else if is_running && !sync(cluster, own, job)? && !is_ready {
            answer(cluster, own, "Ready")?;
        }
        Ok(())
    }

    fn review(&self, cluster: &mut Cluster, own: &Object) -> Result<(), ApiError> {
        let Some(job) = cluster.objects().find(|job| own.is_owned_by(job)).cloned() else {
            return Ok(());
        };
        if *job.gvk() != self.kind || job["spec"]["managedBy"] != MULTIKUEUE {
            return answer(cluster, own, "Rejected");
        }
        let Some(since) = lost_since(cluster).and_then(|since| time_of(&since)) else {
            return self.dispatch(cluster, own, &job);
        };
        if check_states::has(own, "Ready") && cluster.has_passed(WORKER_LOST_TIMEOUT, since) {
            answer(cluster, own, "Retry")?;
        }
        Ok(())
    }
}

impl Actor for MultiKueue {
    fn name(&self) -> &'static str {
        "multikueue"
    }

    fn act(&mut self, cluster: &mut Cluster) -> Result<(), ActorError> {
        let mut held = cluster.list(&WORKLOAD);
        held.retain(|it| it.namespace() == self.namespace && holds_quota(it) && !it.is_deleting());
        let is_unwanted = |copy: &Object| held.iter().all(|own| own.name() != workload_name(copy));
        let unwanted = self.copies(cluster).into_iter().find(is_unwanted);
        if let Some(copy) = unwanted.filter(|_| lost_since(cluster).is_none()) {
            return Ok(self.remove(cluster, workload_name(&copy))?);
        }
        for own in &held {
            if check_states::has(own, "Pending") || check_states::has(own, "Ready") {
                self.review(cluster, own)?;
            }
        }
        Ok(())
    }

    fn is_concerned(&self, change: &Change) -> bool {
        [&WORKLOAD, &Kueue::ADMISSION_CHECK, &self.kind].contains(&change.object.gvk())
    }
}

fn lost_since(cluster: &Cluster) -> Option<Value> {
    let check = cluster.get(&Kueue::ADMISSION_CHECK, "", MultiKueue::CHECK)?;
    check["metadata"]["annotations"].get(LOST_SINCE).cloned()
}

fn workload_name(copy: &Object) -> &str {
    let prebuilt = &copy["metadata"]["annotations"][keys::PREBUILT_WORKLOAD];
    prebuilt.as_str().unwrap_or(copy.name())
}

fn copied(object: &Object) -> Value {
    let mut copy = json!({"metadata": {"labels": object["metadata"]["labels"]}});
    let metadata = json!({
        "namespace": MultiKueue::WORKER,
        "name": object.name(),
        "labels": {MULTIKUEUE_ORIGIN: "multikueue"},
        "annotations": object["metadata"]["annotations"],
    });
    let whole = json!({
        "apiVersion": object["apiVersion"],
        "kind": object["kind"],
        "metadata": metadata,
    });
    json_patch::merge(&mut copy, &whole);
    if let Value::Object(fields) = &mut copy {
        fields.insert("spec".to_owned(), object["spec"].clone());
    }
    copy
}

/// Creates the job's copy or brings its status back, and says whether that took a write. Like
/// Kueue, it leaves the job's status alone while the copy has none.
fn sync(cluster: &mut Cluster, own: &Object, job: &Object) -> Result<bool, ApiError> {
    let Some(copy) = cluster.get(job.gvk(), MultiKueue::WORKER, job.name()) else {
        let (mut copy, marks) = (copied(job), json!({keys::PREBUILT_WORKLOAD: own.name()}));
        let change = json!({"metadata": {"annotations": marks}, "spec": {"managedBy": null}});
        json_patch::merge(&mut copy, &change);
        return cluster.create(copy).map(|_| true);
    };
    let news = (copy.get("status")).and_then(|status| merge_patch(&job["status"], status));
    news.map_or(Ok(false), |news| {
        cluster.patch_status(job, news).map(|_| true)
    })
}

fn answer(cluster: &mut Cluster, own: &Object, state: &str) -> Result<(), ApiError> {
    let mut entries = check_states::entries(own).to_vec();
    let change = json!({"state": state, "lastTransitionTime": stamp(cluster.now())});
    for entry in (entries.iter_mut()).filter(|entry| entry["name"] == MultiKueue::CHECK) {
        json_patch::merge(entry, &change);
    }
    let worker = match state {
        "Ready" => json!(MultiKueue::WORKER),
        _ => own["status"]["clusterName"].clone(),
    };
    let fields = json!({"admissionChecks": entries, "clusterName": worker});
    apply(cluster, own, Some(&fields), []).map(drop)
}
