//! Queued AppWrappers under the quota audit, with users who do as they please.
#![allow(clippy::unwrap_used)]

use serde_json::{Value, json};
use workload_appwrapper::v1beta2::{AppWrapper, AppWrapperWebhook, Config, LifecycleReconciler};
use workload_core::kueue::{JobKind, JobReconciler, JobWebhook, Options};
use workload_core::resources::Quantity;
use workload_testkit::simulation::{Check, JobController, Kubelet, Kueue, RandomUsers, Simulation};

const SCHEDULES: u64 = 40;

/// It is retried once, to keep a schedule short.
fn wrapper(name: &str, component: &Value) -> Value {
    let builder = AppWrapper::builder(name).namespace("team").queue("main");
    let builder = builder.annotation("workload.codeflare.dev.appwrapper/retryLimit", "1");
    json!(builder.component(component).build().unwrap())
}

#[test]
fn wrappers_keep_to_their_quota() {
    let container = json!({"name": "c", "image": "i", "resources": {"requests": {"cpu": "1"}}});
    let spec = json!({"restartPolicy": "Never", "containers": [container]});
    let job = json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "train"},
        "spec": {"parallelism": 2, "completions": 2, "backoffLimit": 0, "template": {"spec": spec}},
    });
    let pod =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "solo"}, "spec": spec});
    let mut urgent = wrapper("solo", &pod);
    urgent["metadata"]["labels"]["kueue.x-k8s.io/priority-class"] = json!("urgent");
    let class = json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "WorkloadPriorityClass", "metadata": {"name": "urgent"}, "value": 1});
    let kueue = Kueue::new().quota("cpu", Quantity::from_units(2));
    let kind = JobKind::<AppWrapper>::of;

    let report = Simulation::new()
        .object(class)
        .webhook(AppWrapperWebhook::defaulting(Config::new()))
        .webhook(AppWrapperWebhook::validating(Config::new()))
        .webhook(JobWebhook::defaulting(kind(), Options::new()))
        .webhook(JobWebhook::validating(kind(), Options::new()))
        .reconciler(|| LifecycleReconciler::new(Config::new()))
        .reconciler(move || JobReconciler::new(kind(), Options::new()))
        .actor(kueue.node_label("pool", "gpu"))
        .actor(JobController::new())
        .actor(Kubelet::random())
        .actor(RandomUsers::new([wrapper("train", &job), urgent]))
        .skip(Check::SameEndState)
        .explore(SCHEDULES);
    println!("{:?}", report.unwrap());
}
