//! What one of MCAD's dispatch rounds costs as the queue grows: reading the caches, ordering and
//! walking the whole queue, and building the plan.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic, missing_docs)]

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use futures_util::FutureExt;
use k8s_openapi::jiff::Timestamp;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use workload_appwrapper::v1beta1::DispatchReconciler;
use workload_appwrapper::v1beta1::keys::{LAST_DISPATCH_ANNOTATION, NAME_LABEL, NAMESPACE_LABEL};
use workload_core::object::{Gvk, ObjectRef};
use workload_core::reconcile::driver::{Cluster, Driver, WatchEvent};
use workload_core::reconcile::{
    AccessQuery, ApiError, Event, Key, Plan, Reconciler, Selector, ServedKind, Write, async_trait,
};

const SIZES: [usize; 2] = [1_000, 10_000];
const NAMESPACES: usize = 20;

/// A round over current caches asks the API server nothing.
struct NoServer;

#[async_trait]
impl Cluster for NoServer {
    fn now(&self) -> Timestamp {
        Timestamp::constant(1_800_000_000, 0)
    }
    async fn get(&self, _: &ObjectRef) -> Result<Box<RawValue>, ApiError> {
        unreachable!()
    }
    async fn list(&self, _: &Gvk, _: &str, _: &Selector) -> Result<Vec<Box<RawValue>>, ApiError> {
        unreachable!()
    }
    async fn discover(&self, _: &Gvk) -> Result<ServedKind, ApiError> {
        unreachable!()
    }
    async fn is_allowed(&self, _: &AccessQuery) -> Result<bool, ApiError> {
        unreachable!()
    }
    async fn write(&self, _: &Write) -> Result<String, ApiError> {
        unreachable!()
    }
    fn record(&self, _: &str, _: Event) {}
}

fn namespace(n: usize) -> String {
    format!("team-{}", n % NAMESPACES)
}

fn pod_spec() -> Value {
    let requests = json!({"cpu": 4, "memory": "16Gi", "nvidia.com/gpu": 1});
    json!({"nodeName": "node", "containers": [{"name": "main", "image": "trainer:1", "resources": {"requests": requests}}]})
}

fn wrapper(n: usize, priority: i32, status: &Value, random: &mut fastrand::Rng) -> Value {
    let created = Timestamp::from_second(1_700_000_000 + random.i64(0..3600)).unwrap();
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": format!("w{n}")}, "spec": {"template": {"spec": pod_spec()}}});
    let declared =
        json!([{"replicas": 1, "requests": pod_spec()["containers"][0]["resources"]["requests"]}]);
    json!({
        "metadata": {
            "namespace": namespace(n), "name": format!("w{n}"), "uid": format!("{:032x}", random.u128(..)),
            "resourceVersion": (n + 2).to_string(), "creationTimestamp": created.to_string(),
        },
        "spec": {"priority": priority, "resources": {"GenericItems": [{"generictemplate": job, "custompodresources": declared}]}},
        "status": status,
    })
}

/// The caches of a cluster with `queued` wrappers, a tenth as many running, and `free` GPUs.
/// With them comes the key of a round.
fn caches(queued: usize, free: usize) -> (Driver, Key) {
    let running = queued / 10;
    let mut random = fastrand::Rng::with_seed(1);
    let why = json!({"type": "Pending", "status": "True", "reason": "InsufficientResources", "message": "the cluster has too little nvidia.com/gpu: 1 requested; 0 available"});
    let (waits, runs) = (
        json!({"state": "Pending", "conditions": [why]}),
        json!({"state": "Running", "step": "created"}),
    );
    let wrappers: Vec<_> = (0..running + queued)
        .map(|n| {
            if n < running {
                wrapper(n, 10, &runs, &mut random)
            } else {
                wrapper(n, random.i32(0..10), &waits, &mut random)
            }
        })
        .collect();
    let pod = |n| {
        let labels = json!({NAME_LABEL: format!("w{n}"), NAMESPACE_LABEL: namespace(n)});
        json!({"metadata": {"namespace": namespace(n), "name": format!("w{n}"), "uid": format!("pod-{n}"), "labels": labels}, "spec": pod_spec()})
    };
    let quota = |n| json!({"metadata": {"namespace": namespace(n), "name": "quota", "uid": format!("quota-{n}")}, "status": {"hard": {"requests.cpu": "1M"}}});
    let info = json!({
        "metadata": {"namespace": "mcad", "name": "cluster", "uid": "info", "annotations": {LAST_DISPATCH_ANNOTATION: r#"{"seen":1,"chosen":["0"]}"#}},
        "status": {"capacity": {"cpu": "1M", "memory": "1E", "nvidia.com/gpu": running + free}},
    });

    let mut driver = Driver::new();
    driver.add(DispatchReconciler::new());
    let mut round_key = None;
    for (id, stream) in driver.streams() {
        let objects = match stream.resource().plural() {
            "appwrappers" => wrappers.clone(),
            "pods" => (0..running).map(pod).collect(),
            "resourcequotas" => (0..NAMESPACES).map(quota).collect(),
            "namespaces" => Vec::new(),
            _ => vec![info.clone()],
        };
        for object in objects {
            let applied = driver.apply(id, WatchEvent::Changed(&object.to_string()));
            assert_eq!(applied.error, None);
            if object == info {
                let mut keys = applied.tasks.iter().map(|(task, _)| task.key());
                round_key = keys.find(|key| key.tag() == "round").cloned();
            }
        }
    }
    (driver, round_key.unwrap())
}

/// Not inlined, so that callgrind can count its instructions.
#[inline(never)]
fn round((driver, key): &(Driver, Key)) -> Plan {
    let (dispatcher, reader) = (DispatchReconciler::new(), driver.reader(&NoServer));
    let seen = dispatcher
        .observe(key, &reader)
        .now_or_never()
        .unwrap()
        .unwrap();
    dispatcher.decide(&seen, NoServer.now()).unwrap()
}

fn rounds(criterion: &mut Criterion) {
    for (name, percent) in [("nothing fits", 0), ("1% fit", 1)] {
        let mut group = criterion.benchmark_group(format!("dispatch round, {name}"));
        group
            .sample_size(30)
            .warm_up_time(Duration::from_millis(500))
            .measurement_time(Duration::from_secs(3));
        let fastest = SIZES.map(|queued| {
            let free = queued * percent / 100;
            let cluster = caches(queued, free);
            // The record of its choice is a round's only write.
            assert_eq!(round(&cluster).writes().count(), usize::from(free > 0));
            let mut fastest = Duration::MAX;
            group.bench_function(BenchmarkId::from_parameter(queued), |bencher| {
                bencher.iter_custom(|rounds| {
                    let timed = |_| {
                        let start = Instant::now();
                        drop(black_box(round(&cluster)));
                        start.elapsed()
                    };
                    (0..rounds)
                        .map(timed)
                        .inspect(|time| fastest = fastest.min(*time))
                        .sum()
                });
            });
            fastest
        });
        group.finish();
        if let [small, large] = fastest
            && !fastest.contains(&Duration::MAX)
        {
            println!(
                "{name}: the fastest rounds took {small:.1?} and {large:.1?}, a ratio of {:.1}\n",
                large.div_duration_f64(small)
            );
        }
    }
}

criterion_group!(benches, rounds);
criterion_main!(benches);
