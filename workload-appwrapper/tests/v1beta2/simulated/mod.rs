//! The lifecycle in virtual time, through crashes, lost replies and stale caches.

mod charges;
mod creation;
mod failures;
mod queued;
mod removal;
mod reports;
mod success;

use std::time::Duration;

use serde_json::{Value, json};
use workload_appwrapper::v1beta2::{
    AppWrapper, Builder, Config, FaultTolerance, LifecycleReconciler, keys,
};
use workload_core::object::Gvk;
use workload_testkit::simulation::{
    Change, Cluster, JobController, Kubelet, Object, PodFate, Script, Simulation,
};

use crate::fixtures::{condition, manifest};

const SCHEDULES: u64 = 40;
const JOB: Gvk = Gvk::from_static("batch/v1", "Job");
const POD: Gvk = Gvk::from_static("v1", "Pod");
const SHORT: Duration = Duration::from_secs(20);

fn all_pods(fate: PodFate) -> Kubelet {
    Kubelet::new().fates(move |_, _| fate)
}

/// The lifecycle reconciler, and the rules that hold whatever happens.
fn cluster_with(config: Config, kubelet: Kubelet) -> Simulation {
    Simulation::new()
        .reconciler(move || LifecycleReconciler::new(config.clone()))
        .actor(JobController::new())
        .actor(kubelet)
        .invariant("no pod runs without quota", |cluster, change| {
            let wrapper = change.object();
            let released =
                *wrapper.gvk() == AppWrapper::GVK && change.ceased(|w| w.is_true("QuotaReserved"));
            let runs = |pod: &&Object| {
                pod.label(keys::OWNER_LABEL) == Some(wrapper.name())
                    && !pod["metadata"]["ownerReferences"].is_null()
                    && !["Succeeded", "Failed"]
                        .iter()
                        .any(|over| pod["status"]["phase"] == *over)
            };
            let pods = if released {
                cluster.list(&POD)
            } else {
                Vec::new()
            };
            pods.iter()
                .find(runs)
                .map_or(Ok(()), |pod| Err(format!("{pod} is left")))
        })
        .end_state(|cluster| {
            let wrappers = cluster.list(&AppWrapper::GVK);
            let statuses = wrappers.iter().map(|w| {
                json!([
                    w["status"]["phase"],
                    w["status"]["resettingCount"],
                    w.is_true("QuotaReserved")
                ])
            });
            let mut kinds: Vec<_> = cluster
                .objects()
                .map(|object| object.gvk().kind())
                .collect();
            kinds.sort_unstable();
            json!([statuses.collect::<Value>(), kinds])
        })
}

/// A run of outages can last for minutes, and would then rightly cost a retry under the defaults.
fn patient() -> Config {
    let mut tolerance = FaultTolerance::default();
    tolerance.admission_grace_period = Duration::from_hours(1);
    tolerance.warmup_grace_period = Duration::from_hours(1);
    Config::new().fault_tolerance(tolerance).unwrap()
}

fn cluster(kubelet: Kubelet) -> Simulation {
    cluster_with(patient(), kubelet)
}

fn submit(wrapper: Builder) -> Script {
    Script::new().create(manifest(wrapper.namespace("a")))
}

/// Explores the schedules, and returns the end of the run without faults, which they all share.
fn settle(simulation: &Simulation) -> Cluster {
    simulation.explore(SCHEDULES).unwrap();
    simulation.run().unwrap()
}

fn wrapper(cluster: &Cluster) -> Object {
    cluster.get(&AppWrapper::GVK, "a", "train").unwrap()
}

fn is_ready(cluster: &Cluster) -> bool {
    let wrapper = cluster.get(&AppWrapper::GVK, "a", "train");
    wrapper.is_some_and(|w| w["status"]["phase"] == "Running" && w.is_true("PodsReady"))
}

fn is_in(phase: &'static str) -> impl Fn(&Cluster) -> bool {
    move |cluster| wrapper(cluster)["status"]["phase"] == phase
}

/// The phase, the number of retries and the reason for being unhealthy or not.
fn outcome(cluster: &Cluster) -> Value {
    let wrapper = wrapper(cluster);
    let retries = wrapper["status"]["resettingCount"].as_i64().unwrap_or(0);
    json!([
        wrapper["status"]["phase"],
        retries,
        condition(&wrapper, "Unhealthy")["reason"]
    ])
}

/// The seconds from the start of the run to each change that `matches`.
fn times(cluster: &Cluster, matches: impl Fn(&Change) -> bool) -> Vec<i64> {
    let start = cluster.history()[0].time().as_second();
    let changes = cluster.history().iter().filter(|change| matches(change));
    changes
        .map(|change| change.time().as_second() - start)
        .collect()
}

fn entered(cluster: &Cluster, phase: &str) -> Vec<i64> {
    times(cluster, |change| {
        change.became(|o| *o.gvk() == AppWrapper::GVK && o["status"]["phase"] == phase)
    })
}

fn created(cluster: &Cluster, gvk: &Gvk) -> Vec<i64> {
    times(cluster, |change| {
        change.before().is_none() && change.object().gvk() == gvk
    })
}

fn removed(cluster: &Cluster, gvk: &Gvk) -> Vec<i64> {
    times(cluster, |change| {
        change.after().is_none() && change.object().gvk() == gvk
    })
}
