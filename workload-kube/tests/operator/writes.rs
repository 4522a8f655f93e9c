//! How the API server's answers to each sort of write reach a reconciler.

use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use workload_core::object::{ApiResource, MetadataOnly, ObjectRef};
use workload_core::reconcile::ApiErrorKind::{self, Conflict, NotFound};
use workload_core::reconcile::{
    Declaration, Key, Ownership, Permission, Pinned, Plan, ReadError, Reader, ReconcileError,
    Reconciler, Verb, Watch, Write, async_trait,
};
use workload_testkit::{ControlPlane, Namespace, eventually};

use crate::support::{WIDGETS, cluster, run, widget};

/// How a write failed, if it did.
type Verdict = Option<ApiErrorKind>;
type Progress = Vec<(bool, Option<Verdict>)>;

/// Tries each write once, under a key of its own, and notes how it failed.
#[derive(Clone)]
struct Trial {
    writes: Vec<Write>,
    /// For each write: tried, then its verdict.
    progress: Arc<Mutex<Progress>>,
}

#[async_trait]
impl Reconciler for Trial {
    type Snapshot = Option<Write>;

    fn declare(&self) -> Declaration {
        let keys: Vec<_> = (0..self.writes.len())
            .map(|n| Key::new("", n.to_string()))
            .collect();
        let namespaces = ApiResource::from_static("v1", "Namespace", "namespaces");
        let start = Watch::<MetadataOnly>::new(namespaces);
        let mut declaration = Declaration::new("trial").watch(&start, move |_| keys.clone());
        for resource in [WIDGETS, ApiResource::of::<Pod>()] {
            let verbs = [Verb::Create, Verb::Patch, Verb::Delete];
            declaration = declaration
                .permit(Permission::new(&resource, verbs))
                .permit(Permission::status(&resource));
        }
        declaration
    }

    async fn observe(&self, key: &Key, cluster: &Reader<'_>) -> Result<Option<Write>, ReadError> {
        let n: usize = key.name().parse().unwrap();
        let (tried, verdict) = &mut self.progress.lock().unwrap()[n];
        if std::mem::replace(tried, true) {
            verdict.get_or_insert(cluster.failed_write().map(|failed| failed.error.kind));
            return Ok(None);
        }
        Ok(Some(self.writes[n].clone()))
    }

    fn decide(&self, write: &Option<Write>, now: Timestamp) -> Result<Plan, ReconcileError> {
        let once = |write| Plan::new().then(write).waking_at(now);
        Ok(write.clone().map(once).unwrap_or_default())
    }
}

async fn verdicts(plane: &ControlPlane, ns: &Namespace, writes: Vec<Write>) -> Vec<Verdict> {
    let progress = Arc::new(Mutex::new(vec![(false, None); writes.len()]));
    let trial = Trial {
        writes,
        progress: progress.clone(),
    };
    let _operator = run(plane, ns, move |o| o.reconciler(trial.clone())).await;
    let all = || async {
        let verdicts = progress.lock().unwrap();
        let all: Option<Vec<Verdict>> = verdicts.iter().map(|(_, verdict)| *verdict).collect();
        all.ok_or("some are missing")
    };
    eventually("every verdict", all, |_| true).await.unwrap()
}

fn pod(name: &str) -> Value {
    let spec = json!({"containers": [{"name": "c", "image": "i"}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}

fn pinned(object: &Value) -> Pinned {
    let text = |field: &str| object["metadata"][field].as_str().unwrap().to_owned();
    let mut pinned = Pinned::new(ObjectRef::of_json(object).unwrap(), text("uid"));
    pinned.resource_version = Some(text("resourceVersion"));
    pinned
}

/// A patch, a status patch, a status apply and a deletion.
fn each_sort(target: &Pinned) -> [Write; 4] {
    let status = || json!({"message": "written"});
    [
        Write::patch(target, json!({"metadata": {"labels": {"written": "yes"}}})),
        Write::patch_status(target, status()),
        Write::apply_status(target, "trial", Ownership::Force, status()),
        Write::delete(target),
    ]
}

#[tokio::test]
async fn no_write_touches_the_successor_of_its_target() {
    let (plane, ns) = cluster().await;
    let (mut writes, mut successors) = (Vec::new(), Vec::new());
    for manifest in [widget("replaced", 1), pod("replaced")] {
        let old = pinned(&ns.create(&manifest).await.unwrap());
        ns.delete(&manifest).await.unwrap();
        successors.push(ns.create(&manifest).await.unwrap());
        writes.extend(each_sort(&old));
        writes.extend(each_sort(&old.any_version()));
    }
    assert_eq!(verdicts(plane, &ns, writes).await, [Some(Conflict); 16]);
    for successor in successors {
        assert_eq!(ns.refresh(&successor).await.unwrap(), successor);
    }
}

#[tokio::test]
async fn an_apply_reaches_only_what_was_seen() {
    let (plane, ns) = cluster().await;
    let seen = pinned(&ns.create(&widget("seen", 1)).await.unwrap());
    ns.create(&widget("unseen", 1)).await.unwrap();
    let writes = [("new", None), ("seen", Some(&seen)), ("unseen", None)].map(|(name, seen)| {
        let mut object = widget(name, 2);
        object["metadata"]["namespace"] = json!(ns.name());
        Write::apply(seen, "trial", Ownership::Force, object)
    });
    let expected = [None, None, Some(Conflict)];
    assert_eq!(verdicts(plane, &ns, writes.into()).await, expected);
    for (name, size) in [("new", 2), ("seen", 2), ("unseen", 1)] {
        let stored = ns.refresh(&widget(name, 0)).await.unwrap();
        assert_eq!(stored["spec"]["size"], size, "{name}");
    }
}

#[tokio::test]
async fn no_write_brings_back_a_deleted_target() {
    let (plane, ns) = cluster().await;
    let mut writes = Vec::new();
    for manifest in [widget("gone", 1), pod("gone")] {
        let old = pinned(&ns.create(&manifest).await.unwrap());
        ns.delete(&manifest).await.unwrap();
        writes.extend(each_sort(&old));
        writes.extend(each_sort(&old.any_version()));
    }
    let expected = [Some(NotFound), Some(NotFound), Some(NotFound), None].repeat(4);
    assert_eq!(verdicts(plane, &ns, writes).await, expected);
    for manifest in [widget("gone", 1), pod("gone")] {
        ns.refresh(&manifest).await.unwrap_err();
    }
}

#[tokio::test]
async fn a_changed_target_refuses_only_the_writes_pinned_to_its_old_version() {
    let (plane, ns) = cluster().await;
    let mut writes = Vec::new();
    for sort in 0..4 {
        let name = format!("changed-{sort}");
        for manifest in [widget(&name, 1), pod(&name)] {
            for exact in [true, false] {
                let mut manifest = manifest.clone();
                manifest["metadata"]["name"] = json!(format!("{name}-{exact}"));
                let old = pinned(&ns.create(&manifest).await.unwrap());
                let change = json!({"metadata": {"labels": {"changed": "yes"}}});
                ns.patch(&manifest, &change).await.unwrap();
                let target = if exact { old } else { old.any_version() };
                writes.push(each_sort(&target)[sort].clone());
            }
        }
    }
    let expected = [Some(Conflict), None].repeat(8);
    assert_eq!(verdicts(plane, &ns, writes).await, expected);
}

#[tokio::test]
async fn a_refused_creation_says_why() {
    use ApiErrorKind::{AlreadyExists, Forbidden, Invalid, KindNotServed};
    let (plane, ns) = cluster().await;
    ns.create(&widget("taken", 1)).await.unwrap();
    let of_kind = |api_version, kind| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}});
    let table = [
        (widget("new", 1), ns.name(), None),
        (widget("taken", 1), ns.name(), Some(AlreadyExists)),
        (widget("Not_A_Name", 1), ns.name(), Some(Invalid)),
        (widget("a", 1), "no-such-namespace", Some(NotFound)),
        (widget("a", 1), "default/widgets?x=", Some(Invalid)),
        (of_kind("v1", "Secret"), ns.name(), Some(Forbidden)),
        (
            of_kind("none.example.com/v1", "A"),
            ns.name(),
            Some(KindNotServed),
        ),
    ];
    let writes = table.iter().cloned().map(|(mut object, namespace, _)| {
        object["metadata"]["namespace"] = json!(namespace);
        Write::create(object)
    });
    let found = verdicts(plane, &ns, writes.collect()).await;
    assert_eq!(found, table.map(|(_, _, verdict)| verdict));
}
