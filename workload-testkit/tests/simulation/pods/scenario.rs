//! The cluster that pods are queued in, and what users do to them.

use serde_json::{Value, json};
use workload_core::kueue::keys::{PRIORITY_CLASS, QUEUE_NAME};
use workload_core::kueue::pod::{PodIntegration, PodWebhook, keys};
use workload_core::kueue::{JobReconciler, Options};
use workload_core::reconcile::ApiError;
use workload_core::resources::Quantity;
use workload_testkit::simulation::{Cluster, Kubelet, Kueue, Object, Script, Simulation};

use super::{SCHEDULES, rules};
use crate::{NAMESPACE, POD};

/// A group of three that takes up all the quota.
pub(super) const TRAIN: Group = Group {
    name: "train",
    size: 3,
};

/// The parts of a simulation that some tests vary.
#[derive(Default)]
pub(super) struct Setup {
    pub(super) integration: PodIntegration,
    pub(super) options: Options,
    pub(super) kubelet: Kubelet,
}

impl Setup {
    pub(super) fn playing(self, script: Script) -> Simulation {
        let class = json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "WorkloadPriorityClass", "metadata": {"name": "urgent"}, "value": 1});
        let kueue = Kueue::new().quota("cpu", Quantity::from_units(3));
        rules::added_to(Simulation::new())
            .object(class)
            .webhook(PodWebhook::defaulting(self.options.clone()))
            .webhook(PodWebhook::validating(self.options.clone()))
            .reconciler(move || JobReconciler::new(self.integration.clone(), self.options.clone()))
            .actor(kueue.node_label("pool", "gpu"))
            .actor(self.kubelet)
            .actor(script)
            .end_state(end_state)
    }
}

pub(super) fn playing(script: Script) -> Simulation {
    Setup::default().playing(script)
}

/// Explores a script, and returns the cluster of the run without faults.
pub(super) fn explore(script: Script) -> Cluster {
    let simulation = playing(script);
    simulation.explore(SCHEDULES).unwrap();
    simulation.run().unwrap()
}

/// Which conditions an object has gathered on its way depends on who won each race.
fn end_state(cluster: &Cluster) -> Value {
    let pods = cluster.list(&POD).into_iter().map(|pod| {
        json!([
            pod.name(),
            pod["status"]["phase"],
            is_gated(&pod),
            is_held(&pod)
        ])
    });
    pods.chain([workloads(cluster)]).collect()
}

pub(super) fn workloads(cluster: &Cluster) -> Value {
    let summary = |workload: Object| {
        json!({
            "name": workload.name(),
            "finalizers": workload.finalizers().count(),
            "sets": counts(&workload),
            "conditions": (["Admitted", "Finished"].map(|type_| workload.is_true(type_))),
        })
    };
    cluster
        .list(&Kueue::WORKLOAD)
        .into_iter()
        .map(summary)
        .collect()
}

pub(super) fn counts(workload: &Object) -> Vec<i64> {
    let sets = workload["spec"]["podSets"].as_array().unwrap();
    sets.iter()
        .map(|set| set["count"].as_i64().unwrap())
        .collect()
}

pub(super) fn merged(mut object: Value, patch: &Value) -> Value {
    json_patch::merge(&mut object, patch);
    object
}

pub(super) fn annotated(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

pub(super) fn labeled(key: &str, value: &str) -> Value {
    json!({"metadata": {"labels": {key: value}}})
}

pub(super) fn urgent() -> Value {
    labeled(PRIORITY_CLASS, "urgent")
}

/// A queued pod of one CPU.
pub(super) fn single(name: &str) -> Value {
    let container = json!({"name": "c", "image": "i", "resources": {"requests": {"cpu": "1"}}});
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"namespace": NAMESPACE, "name": name, "labels": {QUEUE_NAME: "q"}},
        "spec": {"containers": [container]},
    })
}

pub(super) fn pod(cluster: &Cluster, name: &str) -> Option<Object> {
    cluster.get(&POD, NAMESPACE, name)
}

pub(super) fn is_gated(pod: &Object) -> bool {
    let mut gates = pod["spec"]["schedulingGates"]
        .as_array()
        .into_iter()
        .flatten();
    gates.any(|gate| gate["name"] == keys::ADMISSION_GATE)
}

pub(super) fn is_held(pod: &Object) -> bool {
    pod.finalizers().any(|name| name == keys::MANAGED)
}

pub(super) fn has_ended(pod: &Object) -> bool {
    matches!(
        pod["status"]["phase"].as_str(),
        Some("Succeeded" | "Failed")
    )
}

pub(super) fn runs(pod: &Object) -> bool {
    pod.is_true("Ready") && !pod.is_deleting() && pod["spec"]["nodeSelector"]["pool"] == "gpu"
}

pub(super) fn is(name: &'static str, holds: fn(&Object) -> bool) -> impl Fn(&Cluster) -> bool {
    move |cluster| pod(cluster, name).is_some_and(|pod| holds(&pod))
}

pub(super) fn is_gone(name: &'static str) -> impl Fn(&Cluster) -> bool {
    move |cluster| pod(cluster, name).is_none()
}

pub(super) fn exit(
    name: &'static str,
    code: i32,
) -> impl Fn(&mut Cluster) -> Result<Object, ApiError> {
    move |cluster| Kubelet::exit(cluster, &cluster.require(&POD, NAMESPACE, name)?, code)
}

pub(super) fn delete(name: &'static str) -> impl Fn(&mut Cluster) -> Result<Object, ApiError> {
    move |cluster| cluster.delete(&cluster.require(&POD, NAMESPACE, name)?)
}

pub(super) fn messages<'a>(cluster: &'a Cluster, reason: &str) -> Vec<&'a str> {
    let events = cluster
        .events()
        .iter()
        .filter(|event| event.reason == reason);
    events.map(|event| event.message.as_str()).collect()
}

/// Pods that are called `train-0`, `train-1` and so on.
#[derive(Clone, Copy)]
pub(super) struct Group {
    pub(super) name: &'static str,
    pub(super) size: usize,
}

impl Group {
    pub(super) fn named(self, name: &str) -> Value {
        let pod = merged(single(name), &labeled(keys::GROUP_NAME, self.name));
        merged(
            pod,
            &annotated(keys::GROUP_TOTAL_COUNT, &self.size.to_string()),
        )
    }

    pub(super) fn member(self, rank: usize) -> Value {
        self.named(&format!("{}-{rank}", self.name))
    }

    /// Goes on to create the members, each with the change for its rank.
    pub(super) fn create(self, script: Script, change: impl Fn(usize) -> Value) -> Script {
        let members = (0..self.size).map(|rank| merged(self.member(rank), &change(rank)));
        members.fold(script, Script::create)
    }

    pub(super) fn created(self) -> Script {
        self.create(Script::new(), |_| json!({}))
    }

    pub(super) fn running(self) -> Script {
        self.created().until("the group runs", self.runs())
    }

    pub(super) fn members(self, cluster: &Cluster) -> Vec<Object> {
        let mut pods = cluster.list(&POD);
        pods.retain(|pod| pod.label(keys::GROUP_NAME) == Some(self.name));
        pods
    }

    pub(super) fn workload(self, cluster: &Cluster) -> Option<Object> {
        cluster.get(&Kueue::WORKLOAD, NAMESPACE, self.name)
    }

    /// Whether the condition holds for its Workload.
    pub(super) fn is(self, type_: &'static str) -> impl Fn(&Cluster) -> bool {
        move |cluster| self.workload(cluster).is_some_and(|w| w.is_true(type_))
    }

    pub(super) fn has_no_quota(self) -> impl Fn(&Cluster) -> bool {
        move |cluster| !self.is("QuotaReserved")(cluster)
    }

    pub(super) fn runs(self) -> impl Fn(&Cluster) -> bool {
        move |cluster| {
            self.members(cluster).into_iter().filter(runs).count() == self.size
                && !self.is("Evicted")(cluster)
        }
    }

    pub(super) fn change(self, patch: Value) -> impl Fn(&mut Cluster) -> Result<Object, ApiError> {
        move |cluster| cluster.patch(&self.workload(cluster).unwrap(), patch.clone())
    }

    pub(super) fn deactivate(self) -> impl Fn(&mut Cluster) -> Result<Object, ApiError> {
        self.change(json!({"spec": {"active": false}}))
    }

    /// Does something to each member in one step.
    pub(super) fn each(
        self,
        act: impl Fn(&mut Cluster, &Object) -> Result<Object, ApiError>,
    ) -> impl Fn(&mut Cluster) -> Result<(), ApiError> {
        move |cluster| {
            let members = self.members(cluster);
            members
                .iter()
                .try_for_each(|pod| act(cluster, pod).map(drop))
        }
    }

    pub(super) fn succeed(self) -> impl Fn(&mut Cluster) -> Result<(), ApiError> {
        self.each(|cluster, pod| {
            if runs(pod) {
                Kubelet::exit(cluster, pod, 0)
            } else {
                Ok(pod.clone())
            }
        })
    }

    pub(super) fn run_to_its_end(self, script: Script) -> Script {
        script
            .until("the group runs", self.runs())
            .then("its pods succeed", self.succeed())
            .until("it has finished", self.is("Finished"))
    }

    /// Adds the controller that makes a new pod for each that has failed.
    pub(super) fn replaced_in(self, simulation: Simulation) -> Simulation {
        let mut next = self.size;
        simulation.actor_fn("replacer", move |cluster| {
            let is_open = self.workload(cluster).is_some() && !self.is("Finished")(cluster);
            let is_lost = |pod: &Object| {
                pod["status"]["phase"] == "Failed"
                    || (pod.is_deleting() && pod["spec"]["nodeName"].is_null())
            };
            let members = self.members(cluster);
            if is_open && members.iter().filter(|pod| !is_lost(pod)).count() < self.size {
                cluster.create(self.member(next))?;
                next += 1;
            }
            Ok(())
        })
    }
}
