use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use workload_core::reconcile::{ApiError, Write};

use super::{Actor, ActorError, set_condition};
use crate::json::items;
use crate::simulation::clock::stamp;
use crate::simulation::kinds::POD;
use crate::simulation::{Change, Cluster, Object};

/// The exit code of a container that `SIGTERM` ended.
const TERMINATED: i32 = 143;

type Fates = dyn Fn(&Cluster, &Object) -> PodFate + Send + Sync;
type Shutdowns = dyn Fn(&Cluster, &Object) -> (Duration, i32) + Send + Sync;

/// The scheduler and the kubelets: binds each pod without gates to a node, runs it, and finishes
/// its deletion.
#[derive(Clone)]
#[must_use]
pub struct Kubelet {
    fates: Arc<Fates>,
    shutdowns: Arc<Shutdowns>,
    /// By UID, when a pod was seen to start running or to be deleted.
    started: BTreeMap<String, Timestamp>,
    deleted: BTreeMap<String, Timestamp>,
}

/// What becomes of a pod, unless a deletion ends it first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PodFate {
    /// It runs and is ready.
    Runs,
    /// It runs for this long, and succeeds.
    Succeeds(Duration),
    /// It runs for this long, and its containers exit with this code.
    Fails(Duration, i32),
    /// It gets no node.
    Unschedulable,
    /// It runs, and then its node falls silent: a graceful deletion never finishes.
    LosesNode,
}

impl Default for Kubelet {
    fn default() -> Self {
        Self {
            fates: Arc::new(|_, _| PodFate::Runs),
            shutdowns: Arc::new(|_, _| (Duration::from_secs(1), TERMINATED)),
            started: BTreeMap::new(),
            deleted: BTreeMap::new(),
        }
    }
}

impl Kubelet {
    /// The node that pods are bound to. No Node object is made for it.
    #[doc(hidden)]
    pub const NODE: &str = "node-1";

    /// Pods run until they are deleted, and exit with 143 a second later.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses the fate of each pod. It is asked again whenever any pod changes.
    pub fn fates(
        self,
        fate: impl Fn(&Cluster, &Object) -> PodFate + Send + Sync + 'static,
    ) -> Self {
        let fates = Arc::new(fate);
        Self { fates, ..self }
    }

    /// Sets how long a deleted pod keeps running before it exits with 143.
    #[doc(hidden)]
    pub fn stop_time(self, stop_time: Duration) -> Self {
        self.shutdowns(move |_, _| (stop_time, TERMINATED))
    }

    /// Chooses how long each deleted pod keeps running, and its exit code. With 0 it is `Succeeded`.
    /// A time beyond its grace period plays a node that is slow to kill it.
    pub fn shutdowns(
        self,
        shutdown: impl Fn(&Cluster, &Object) -> (Duration, i32) + Send + Sync + 'static,
    ) -> Self {
        let shutdowns = Arc::new(shutdown);
        Self { shutdowns, ..self }
    }

    /// Each pod runs on, succeeds or fails, as the schedule has it. One that is deleted exits with 0
    /// or 143, early or at the end of its grace period. With `restartPolicy: Always` a pod runs on.
    pub fn random() -> Self {
        let fate = |cluster: &Cluster, pod: &Object| {
            let draw = cluster.draw(("fate", pod.uid()));
            let lifetime = Duration::from_secs(draw / 8 % 60);
            match draw % 8 {
                _ if pod["spec"]["restartPolicy"] == "Always" => PodFate::Runs,
                0 => PodFate::Fails(lifetime, 1),
                1..=3 => PodFate::Succeeds(lifetime),
                _ => PodFate::Runs,
            }
        };
        Self::new().fates(fate).shutdowns(|cluster, pod| {
            let draw = cluster.draw(("shutdown", pod.uid()));
            let grace = pod["metadata"]["deletionGracePeriodSeconds"]
                .as_u64()
                .unwrap_or(0);
            let seconds = if draw & 1 == 0 { grace } else { grace.min(1) };
            let exit_code = if draw & 2 == 0 { 0 } else { TERMINATED };
            (Duration::from_secs(seconds), exit_code)
        })
    }

    /// Ends a pod's containers with `exit_code`: it succeeds if that is 0, and otherwise fails.
    ///
    /// # Errors
    ///
    /// If the pod is gone.
    pub fn exit(cluster: &mut Cluster, pod: &Object, exit_code: i32) -> Result<Object, ApiError> {
        let (phase, reason, why_unready) = match exit_code {
            0 => ("Succeeded", "Completed", "PodCompleted"),
            _ => ("Failed", "Error", "PodFailed"),
        };
        let state = json!({"terminated": {"exitCode": exit_code, "reason": reason}});
        let status = status(cluster, pod, phase, why_unready, &state);
        cluster.patch_status(pod, status)
    }

    /// Takes the pod one step further if it is time, and says whether it did.
    fn advance(&mut self, cluster: &mut Cluster, pod: &Object) -> Result<bool, ApiError> {
        let (fate, now) = ((self.fates)(cluster, pod), cluster.now());
        let since = |seen: &mut BTreeMap<_, _>| *seen.entry(pod.uid().to_owned()).or_insert(now);
        let phase = pod["status"]["phase"].as_str().unwrap_or_default();
        let ended = pod.has_ended();
        let own_end = match fate {
            PodFate::Succeeds(lifetime) => Some((lifetime, 0)),
            PodFate::Fails(lifetime, exit_code) => Some((lifetime, exit_code)),
            _ => None,
        };
        if let Some((lifetime, exit_code)) = own_end
            && phase == "Running"
            && cluster.has_passed(lifetime, since(&mut self.started))
        {
            Self::exit(cluster, pod, exit_code)?;
        } else if pod["spec"]["nodeName"].is_null() {
            let gated = !items(&pod["spec"]["schedulingGates"]).is_empty();
            if gated || ended || pod.is_deleting() || fate == PodFate::Unschedulable {
                return Ok(false);
            }
            cluster.patch(pod, json!({"spec": {"nodeName": Self::NODE}}))?;
        } else if pod.is_deleting() {
            let (stop_time, exit_code) = (self.shutdowns)(cluster, pod);
            if fate == PodFate::LosesNode {
                return Ok(false);
            } else if !ended && cluster.has_passed(stop_time, since(&mut self.deleted)) {
                Self::exit(cluster, pod, exit_code)?;
            } else if ended && pod["metadata"]["deletionGracePeriodSeconds"] != 0 {
                cluster.write(&Write::delete_at_once(pod.pinned()))?;
            } else {
                return Ok(false);
            }
        } else if phase == "Pending" {
            let state = json!({"running": {"startedAt": stamp(now)}});
            let status = status(cluster, pod, "Running", "", &state);
            cluster.patch_status(pod, status)?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }
}

fn status(cluster: &Cluster, pod: &Object, phase: &str, reason: &str, state: &Value) -> Value {
    let ready = phase == "Running";
    let mut conditions = items(&pod["status"]["conditions"]).to_vec();
    for type_ in ["Ready", "ContainersReady"] {
        set_condition(&mut conditions, (type_, ready, reason), cluster);
    }
    let containers: Vec<Value> = items(&pod["spec"]["containers"])
        .iter()
        .map(|container| json!({"name": container["name"], "ready": ready, "state": state}))
        .collect();
    [
        ("phase", Value::from(phase)),
        ("conditions", conditions.into()),
        ("containerStatuses", containers.into()),
    ]
    .into_iter()
    .collect()
}

impl Actor for Kubelet {
    fn name(&self) -> &'static str {
        "kubelet"
    }

    fn act(&mut self, cluster: &mut Cluster) -> Result<(), ActorError> {
        for pod in cluster.list(&POD) {
            if self.advance(cluster, &pod)? {
                break;
            }
        }
        Ok(())
    }

    fn is_concerned(&self, change: &Change) -> bool {
        *change.object.gvk() == POD
    }
}

impl fmt::Debug for Kubelet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kubelet").finish_non_exhaustive()
    }
}
