use futures_util::FutureExt;
use k8s_openapi::jiff::Timestamp;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use workload_core::kueue::keys::QUEUE_NAME;
use workload_core::object::{Gvk, ObjectRef};
use workload_core::reconcile::driver::{Cluster, Driver, WatchEvent};
use workload_core::reconcile::{
    AccessQuery, ApiError, Effect, Event, Key, Reconciler, Selector, ServedKind, Write, async_trait,
};

pub(crate) const NOW: &str = "2026-01-01T12:00:00Z";
pub(crate) const EARLIER: &str = "2026-01-01T11:00:00Z";

/// Every snapshot here comes from the cache, except for those of these objects that name no queue.
struct Offline<'a>(&'a [Value]);

#[async_trait]
impl Cluster for Offline<'_> {
    fn now(&self) -> Timestamp {
        NOW.parse().unwrap()
    }
    async fn get(&self, object: &ObjectRef) -> Result<Box<RawValue>, ApiError> {
        let is_unqueued = |found: &&Value| found["metadata"]["labels"][QUEUE_NAME].is_null();
        let mut unqueued = self.0.iter().filter(is_unqueued);
        match unqueued.find(|found| ObjectRef::of_json(found).as_ref() == Some(object)) {
            Some(found) => Ok(serde_json::value::to_raw_value(found).unwrap()),
            None => panic!("{object} is read live"),
        }
    }
    async fn list(&self, gvk: &Gvk, _: &str, _: &Selector) -> Result<Vec<Box<RawValue>>, ApiError> {
        panic!("{gvk} is listed live")
    }
    async fn discover(&self, gvk: &Gvk) -> Result<ServedKind, ApiError> {
        panic!("{gvk} is looked up")
    }
    async fn is_allowed(&self, query: &AccessQuery) -> Result<bool, ApiError> {
        panic!("{query:?} is asked")
    }
    async fn write(&self, write: &Write) -> Result<String, ApiError> {
        panic!("{write:?} is sent")
    }
    fn record(&self, _: &str, event: Event) {
        panic!("{event:?} is recorded")
    }
}

/// The decision on these objects, a line for each effect and for whatever else it says.
fn decide(reconciler: &impl Reconciler, key: &Key, objects: &[Value]) -> Vec<String> {
    let mut driver = Driver::new();
    driver.add_reads(&reconciler.declare());
    let namespace = object("v1", "Namespace", "", "ns");
    let flavor = merged(
        object("kueue.x-k8s.io/v1beta2", "ResourceFlavor", "", "gpu"),
        &json!({"spec": {"nodeLabels": {"pool": "gpu"}}}),
    );
    for (id, stream) in driver.streams() {
        for object in objects.iter().chain([&namespace, &flavor]) {
            let labels = serde_json::from_value(object["metadata"]["labels"].clone()).unwrap();
            if object["kind"] == stream.resource().gvk().kind()
                && stream.selector().matches(&labels)
            {
                let applied = driver.apply(id, WatchEvent::Changed(&object.to_string()));
                assert_eq!(applied.error.map(|error| error.to_string()), None);
            }
        }
    }
    let cluster = Offline(objects);
    let reader = driver.reader(&cluster);
    let seen = reconciler
        .observe(key, &reader)
        .now_or_never()
        .unwrap()
        .unwrap();
    let plan = match reconciler.decide(&seen, cluster.now()) {
        Ok(plan) => plan,
        Err(error) => {
            let wake = error.wake_at().map(|time| format!("wake {time}"));
            return [format!("refuse {:?}", error.warning())]
                .into_iter()
                .chain(wake)
                .collect();
        }
    };
    let describe = |write: &Write| {
        format!(
            "{} {} {}",
            write.verb().as_str(),
            write.object().name,
            write.body()
        )
    };
    let effects = plan.effects.iter().flat_map(|effect| match effect {
        Effect::Write(write) => vec![describe(write)],
        Effect::Parallel { writes, .. } => writes.iter().map(describe).collect(),
        _ => Vec::new(),
    });
    let wake = plan.wake_at.map(|time| format!("wake {time}"));
    effects
        .chain(wake)
        .chain(plan.confirm_live.then(|| "confirm".to_owned()))
        .collect()
}

/// A name, the objects, and for each line of the decision its start and then, after `|`, its parts.
pub(crate) type Case<'a> = (&'a str, Vec<Value>, &'a [&'a str]);

pub(crate) fn check(reconciler: &impl Reconciler, key: &Key, table: &[Case<'_>]) {
    for (name, objects, expected) in table {
        let lines = decide(reconciler, key, objects);
        let fits = |(line, pattern): (&String, &&str)| {
            let mut parts = pattern.split('|');
            line.starts_with(parts.next().unwrap()) && parts.all(|part| line.contains(part))
        };
        assert!(
            lines.len() == expected.len() && lines.iter().zip(*expected).all(fits),
            "{name}: expected {expected:#?}, got {lines:#?}"
        );
    }
}

pub(crate) fn merged(mut object: Value, patch: &Value) -> Value {
    json_patch::merge(&mut object, patch);
    object
}

/// Its UID is its name.
pub(crate) fn object(api_version: &str, kind: &str, namespace: &str, name: &str) -> Value {
    let metadata = json!({
        "namespace": namespace, "name": name, "uid": name, "resourceVersion": "1", "creationTimestamp": EARLIER, "labels": {},
    });
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
}

pub(crate) fn pod_spec(cpu: &str) -> Value {
    json!({"containers": [{"name": "c", "resources": {"requests": {"cpu": cpu}}}]})
}

/// A Workload with one pod set, `main`, of two pods of one CPU. Each condition is a type, which then
/// holds, or `Type=Reason`. `PodsReady` is false unless it is among them.
pub(crate) fn workload(name: &str, conditions: &[&str]) -> Value {
    let condition = |type_, status, reason| json!({"type": type_, "status": status, "reason": reason, "lastTransitionTime": EARLIER});
    let mut all: Vec<_> = conditions
        .iter()
        .map(|text| text.split_once('=').unwrap_or((text, "Started")))
        .map(|(type_, reason)| condition(type_, "True", reason))
        .collect();
    all.extend(
        (!conditions.contains(&"PodsReady"))
            .then(|| condition("PodsReady", "False", "WaitForStart")),
    );
    let assignment = json!({"name": "main", "count": 2, "flavors": {"cpu": "gpu"}});
    let admission = conditions
        .contains(&"QuotaReserved")
        .then(|| json!({"clusterQueue": "all", "podSetAssignments": [assignment]}));
    merged(
        object("kueue.x-k8s.io/v1beta2", "Workload", "ns", name),
        &json!({
            "metadata": {"finalizers": ["kueue.x-k8s.io/resource-in-use"]},
            "spec": {"queueName": "q", "podSets": [{"name": "main", "count": 2, "template": {"spec": pod_spec("1")}}]},
            "status": {"conditions": all, "admission": admission},
        }),
    )
}

pub(crate) const ADMITTED: &[&str] = &["QuotaReserved", "Admitted"];
pub(crate) const RUNNING: &[&str] = &["QuotaReserved", "Admitted", "PodsReady"];
pub(crate) const EVICTED: &[&str] = &["QuotaReserved", "Admitted", "Evicted=Preempted"];
