mod cache;

use std::collections::VecDeque;
use std::error::Error;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::WatchEvent::{Changed, Deleted, ListFinished, ListStarted, Listed};
use super::{Cluster, Driver, Outcome, Pass, PassError, StreamId, Task, WatchEvent};
use crate::names::InvalidName;
use crate::object::{ApiResource, Gvk, ObjectRef};
use crate::reconcile::ApiErrorKind::{self, Conflict, Forbidden, NotFound};
use crate::reconcile::{
    AccessQuery, ApiError, Declaration, Effect, Event, Index, Key, Observed, Pinned, Plan,
    ReadError, Reader, ReconcileError, Reconciler, Selector, ServedKind, Watch, Write,
};

const ITEMS: ApiResource = ApiResource::from_static("example.com/v1", "Item", "items");
const STREAM: StreamId = StreamId(0);
const BY_GROUP: Index<Item> = Index::new("group", |item| {
    assert_ne!(item.group, "cursed");
    vec![item.group.clone()]
});

#[derive(Debug, Deserialize)]
struct Item {
    group: String,
}

fn items() -> Watch<Item> {
    Watch::new(ITEMS).selecting(Selector::all().exists("managed"))
}

fn item(name: &str, version: u64, group: impl Into<Value>) -> String {
    let (namespace, name) = name.split_once('/').unwrap_or(("ns", name));
    let metadata = json!({"namespace": namespace, "name": name, "uid": name, "resourceVersion": version.to_string()});
    json!({"metadata": metadata, "group": group.into()}).to_string()
}

/// The metadata of a reply that leaves the object selected.
fn at(version: u64) -> Value {
    json!({"resourceVersion": version.to_string(), "labels": {"managed": ""}})
}

/// Answers writes from a script, and has a clock that only the test moves.
#[derive(Default)]
struct Fake {
    now: Timestamp,
    replies: Mutex<VecDeque<Result<Value, ApiErrorKind>>>,
    writes: Mutex<Vec<Write>>,
    events: Mutex<Vec<String>>,
    /// The answer to a live list; with `None` the kind is not served.
    listed: Option<Result<Vec<String>, ApiErrorKind>>,
}

fn unserved<T>() -> Result<T, ApiError> {
    Err(ApiError::new(ApiErrorKind::KindNotServed, "not served"))
}

#[async_trait]
impl Cluster for Fake {
    fn now(&self) -> Timestamp {
        self.now
    }

    async fn get(&self, _: &ObjectRef) -> Result<Box<RawValue>, ApiError> {
        unserved()
    }

    async fn list(&self, _: &Gvk, _: &str, _: &Selector) -> Result<Vec<Box<RawValue>>, ApiError> {
        let raw = |json| RawValue::from_string(json).unwrap();
        match self.listed.clone() {
            None => unserved(),
            Some(Ok(items)) => Ok(items.into_iter().map(raw).collect()),
            Some(Err(kind)) => Err(ApiError::new(kind, "refused")),
        }
    }

    async fn discover(&self, _: &Gvk) -> Result<ServedKind, ApiError> {
        unserved()
    }

    async fn is_allowed(&self, _: &AccessQuery) -> Result<bool, ApiError> {
        unserved()
    }

    async fn write(&self, write: &Write) -> Result<String, ApiError> {
        self.writes.lock().unwrap().push(write.clone());
        let reply = self.replies.lock().unwrap().pop_front();
        match reply.expect("an unscripted write") {
            Ok(metadata) => Ok(json!({"metadata": metadata}).to_string()),
            Err(kind) => Err(ApiError::new(kind, "refused")),
        }
    }

    fn record(&self, reporter: &str, event: Event) {
        let line = format!("{reporter} {}", event.reason);
        self.events.lock().unwrap().push(line);
    }
}

/// The members of a group, and how the last write failed.
struct Seen(Vec<Arc<Observed<Item>>>, Option<ApiErrorKind>);

impl Seen {
    fn first(&self) -> &Pinned {
        self.0[0].pinned()
    }
}

/// Reconciles groups of items.
struct Groups(fn(&Seen) -> Result<Plan, ReconcileError>);

#[async_trait]
impl Reconciler for Groups {
    type Snapshot = Seen;

    fn declare(&self) -> Declaration {
        Declaration::new("groups")
            .index(&items(), &BY_GROUP)
            .watch(&items(), |item| {
                assert_ne!(item.group, "cursed");
                vec![Key::new(item.namespace(), &item.group)]
            })
    }

    async fn observe(&self, key: &Key, cluster: &Reader<'_>) -> Result<Seen, ReadError> {
        let members = if cluster.is_confirming() {
            let (resource, all) = (ITEMS, Selector::all());
            let live = cluster.list_live(resource.gvk(), key.namespace(), &all);
            live.await?.into_iter().map(Arc::new).collect()
        } else {
            cluster.lookup(&items(), &BY_GROUP, key.namespace(), key.name())?
        };
        if members.iter().any(|item| item.name() == "unreadable") {
            return Err(ReadError::Malformed("unreadable".to_owned()));
        }
        let failure = cluster.failed_write().map(|failed| failed.error.kind);
        Ok(Seen(members, failure))
    }

    fn decide(&self, seen: &Seen, _: Timestamp) -> Result<Plan, ReconcileError> {
        (self.0)(seen)
    }
}

/// A synced driver whose cache holds the item `a`, at version 1, in the group `g`.
struct Rig {
    driver: Driver,
    cluster: Fake,
}

impl Rig {
    fn new(decide: fn(&Seen) -> Result<Plan, ReconcileError>) -> Self {
        let mut driver = Driver::new();
        driver.add(Groups(decide));
        assert!(!driver.is_synced());
        for event in [ListStarted, Listed(&item("a", 1, "g")), ListFinished] {
            driver.apply(STREAM, event);
        }
        assert!(driver.is_synced());
        let cluster = Fake::default();
        Self { driver, cluster }
    }

    fn idle() -> Self {
        Self::new(|_| Ok(Plan::new()))
    }

    /// The names of the keys that the event triggers.
    fn apply(&self, event: WatchEvent<'_>) -> Vec<String> {
        names(&self.driver.apply(STREAM, event).tasks)
    }

    fn members(&self, namespace: &str, group: &str) -> Vec<String> {
        let found = self
            .driver
            .cache
            .lookup(&items(), &BY_GROUP, namespace, group);
        found.unwrap().iter().map(|i| i.name().to_owned()).collect()
    }

    /// One pass over `g`, whose writes get these replies.
    async fn pass(&self, replies: &[Result<Value, ApiErrorKind>]) -> Pass {
        *self.cluster.replies.lock().unwrap() = replies.iter().cloned().collect();
        let task = Task {
            reconciler: 0,
            key: Key::new("ns", "g"),
        };
        let pass = self.driver.reconcile(&task, &self.cluster).await;
        assert!(self.cluster.replies.lock().unwrap().is_empty());
        pass
    }

    async fn assert_deferred(&self) {
        let pass = self.pass(&[]).await;
        assert!(matches!(pass.outcome, Outcome::Deferred), "{pass:?}");
        assert!(pass.again_in.is_some());
    }

    fn sent_versions(&self) -> Vec<Option<String>> {
        let writes = self.cluster.writes.lock().unwrap();
        let version = |write: &Write| write.target().unwrap().resource_version.clone();
        writes.iter().map(version).collect()
    }
}

fn names(tasks: &[(Task, Duration)]) -> Vec<String> {
    let name = |(task, _): &(Task, _)| task.key().name().to_owned();
    tasks.iter().map(name).collect()
}

fn touch(target: &Pinned) -> Write {
    Write::patch(target, json!({}))
}

fn touching_all() -> Rig {
    Rig::new(|seen| Ok(seen.0.iter().map(|item| touch(item.pinned())).collect()))
}

#[tokio::test]
async fn a_key_waits_until_the_cache_shows_its_write() {
    let rig = touching_all();
    assert!(rig.pass(&[Ok(at(5))]).await.again_in.is_some());
    rig.apply(Changed(&item("a", 4, "g")));
    rig.assert_deferred().await;
    rig.apply(Changed(&item("a", 5, "g")));
    // A write that changes nothing keeps the version, and leaves nothing to wait for or remember.
    assert_eq!(rig.pass(&[Ok(at(5))]).await.again_in, None);
    assert!(rig.driver.memories.lock().unwrap().is_empty());
}

#[tokio::test]
async fn a_cache_that_never_catches_up_delays_a_key_by_thirty_seconds() {
    let mut rig = touching_all();
    rig.pass(&[Ok(at(5))]).await;
    rig.cluster.now += Duration::from_secs(29);
    rig.assert_deferred().await;
    rig.cluster.now += Duration::from_secs(1);
    rig.pass(&[Err(Conflict)]).await;
}

#[tokio::test]
async fn a_write_that_deselects_or_finalizes_an_object_waits_for_it_to_go() {
    let mut finalized = at(1);
    finalized["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
    for reply in [json!({"resourceVersion": "2"}), finalized] {
        let rig = touching_all();
        rig.pass(&[Ok(reply)]).await;
        rig.apply(Changed(&item("other", 9, "h")));
        rig.assert_deferred().await;
        rig.apply(Deleted(&item("a", 10, "g")));
        assert!(matches!(rig.pass(&[]).await.outcome, Outcome::Done));
    }
}

#[tokio::test]
async fn deleting_what_is_already_gone_succeeds_and_waits_for_the_cache() {
    let rig = Rig::new(|seen| Ok(Plan::new().then(Write::delete(seen.first()))));
    assert!(matches!(
        rig.pass(&[Err(NotFound)]).await.outcome,
        Outcome::Done
    ));
    rig.assert_deferred().await;
}

#[tokio::test]
async fn a_second_write_takes_the_version_that_only_an_exact_first_one_produced() {
    let version = |text: &str| Some(text.to_owned());
    let rig = Rig::new(|seen| Ok(Plan::from_iter([touch(seen.first()), touch(seen.first())])));
    rig.pass(&[Ok(at(2)), Ok(at(3))]).await;
    assert_eq!(rig.sent_versions(), [version("1"), version("2")]);

    let rig = Rig::new(|seen| {
        let loose = touch(&seen.first().any_version());
        Ok(Plan::from_iter([loose, touch(seen.first())]))
    });
    rig.pass(&[Ok(at(7)), Err(Conflict)]).await;
    assert_eq!(rig.sent_versions(), [None, version("1")]);
}

#[tokio::test]
async fn parallel_writes_are_all_tried_and_a_refusal_outranks_a_conflict() {
    let rig = Rig::new(|seen| {
        let mut plan = Plan::new().then(Event::normal(seen.first(), "Before", ""));
        plan.extend(Effect::parallel(2, vec![touch(seen.first()); 3]));
        Ok(plan.then(Event::normal(seen.first(), "After", "")))
    });
    let pass = rig
        .pass(&[Err(Conflict), Err(Forbidden), Err(Conflict)])
        .await;
    let Outcome::Failed(PassError::Write(failed)) = pass.outcome else {
        panic!("{pass:?}")
    };
    assert_eq!(failed.error.kind, Forbidden);
    assert_eq!(
        *rig.cluster.events.lock().unwrap(),
        ["groups Before", "groups FailedUpdate"]
    );
}

#[tokio::test]
async fn retries_double_up_to_five_minutes_and_a_success_resets_them() {
    let rig = touching_all();
    let mut delays = Vec::new();
    for _ in 0..40 {
        delays.push(
            rig.pass(&[Err(Forbidden)])
                .await
                .again_in
                .unwrap()
                .as_millis(),
        );
    }
    assert_eq!(
        [delays[0], delays[1], delays[2], delays[39]],
        [10, 20, 40, 300_000]
    );
    rig.pass(&[Ok(at(1))]).await;
    let again = rig.pass(&[Err(Forbidden)]).await.again_in;
    assert_eq!(again, Some(Duration::from_millis(10)));
}

#[tokio::test]
async fn the_next_pass_sees_the_failed_write_and_a_permanent_error_is_not_retried() {
    let rig = Rig::new(|seen| match seen.1 {
        Some(Forbidden) => Err(ReconcileError::permanent("no").reported_on(seen.first(), "GaveUp")),
        _ => Ok(Plan::new().then(touch(seen.first()))),
    });
    rig.pass(&[Err(Forbidden)]).await;
    assert_eq!(rig.pass(&[]).await.again_in, None);
    assert_eq!(
        *rig.cluster.events.lock().unwrap(),
        ["groups FailedUpdate", "groups GaveUp"]
    );
}

#[tokio::test]
async fn a_failed_write_is_still_known_after_a_pass_that_could_not_read() {
    let rig = Rig::new(|seen| match seen.1 {
        Some(Forbidden) => Ok(Plan::new()),
        _ => Ok(Plan::new().then(touch(seen.first()))),
    });
    rig.pass(&[Err(Forbidden)]).await;
    rig.apply(Changed(&item("unreadable", 2, "g")));
    let outcome = rig.pass(&[]).await.outcome;
    assert!(matches!(outcome, Outcome::Failed(PassError::Read(_))));
    rig.apply(Deleted(&item("unreadable", 3, "g")));
    assert!(matches!(rig.pass(&[]).await.outcome, Outcome::Done));
    assert_eq!(rig.sent_versions().len(), 1);
}

#[tokio::test]
async fn a_wake_up_time_becomes_a_delay_that_is_never_zero() {
    let mut rig = Rig::new(|_| Ok(Plan::new().waking_at(Timestamp::constant(60, 0))));
    assert_eq!(rig.pass(&[]).await.again_in, Some(Duration::from_mins(1)));
    rig.cluster.now += Duration::from_hours(1);
    assert_eq!(
        rig.pass(&[]).await.again_in,
        Some(Duration::from_millis(10))
    );
}

/// Deletes the only member of a group.
fn deleting_the_lonely() -> Rig {
    Rig::new(|seen| {
        let plan = Plan::new().then(Event::normal(seen.first(), "Counted", ""));
        let deletion = Plan::new().then(Write::delete(seen.first()));
        Ok(match seen.0.len() {
            1 => plan.and(deletion.confirming_live()),
            _ => plan,
        })
    })
}

#[tokio::test]
async fn a_plan_that_live_reads_confirm_is_performed_once_as_they_saw_it() {
    let mut rig = deleting_the_lonely();
    rig.cluster.listed = Some(Ok(vec![item("a", 7, "g")]));
    rig.pass(&[Ok(at(8))]).await;
    assert_eq!(rig.sent_versions(), [Some("7".to_owned())]);
    assert_eq!(*rig.cluster.events.lock().unwrap(), ["groups Counted"]);
}

#[tokio::test]
async fn a_plan_that_live_reads_refute_is_replaced() {
    let mut rig = deleting_the_lonely();
    rig.cluster.listed = Some(Ok(vec![item("a", 1, "g"), item("b", 2, "g")]));
    assert!(matches!(rig.pass(&[]).await.outcome, Outcome::Done));
    assert_eq!(*rig.cluster.events.lock().unwrap(), ["groups Counted"]);
}

#[tokio::test]
async fn a_plan_that_cannot_be_confirmed_is_retried_and_no_other_reads_live() {
    let mut rig = deleting_the_lonely();
    rig.cluster.listed = Some(Err(Forbidden));
    let pass = rig.pass(&[]).await;
    assert!(matches!(pass.outcome, Outcome::Failed(PassError::Read(_))));
    assert!(pass.again_in.is_some());
    assert!(rig.cluster.events.lock().unwrap().is_empty());

    rig.apply(Changed(&item("b", 2, "g")));
    assert!(matches!(rig.pass(&[]).await.outcome, Outcome::Done));
}

#[test]
fn the_cause_of_a_failed_decision_is_its_source() {
    let cause = ReadError::Undeclared(ITEMS);
    let error = ReconcileError::transient(cause.clone());
    let source = error.source().unwrap();
    assert_eq!(source.downcast_ref(), Some(&cause));
}

#[tokio::test]
async fn a_kind_that_is_not_served_reads_as_empty() {
    let rig = Rig::idle();
    let (reader, gvk) = (rig.driver.reader(&rig.cluster), ITEMS.gvk().clone());
    let listed = reader.list_live::<Item>(&gvk, "", &Selector::all()).await;
    assert!(listed.unwrap().is_empty());
    assert_eq!(reader.discover(&gvk).await, Ok(None));
    let object = ObjectRef::namespaced(gvk, "ns", "a");
    assert!(reader.get_live::<Item>(&object).await.unwrap().is_none());
}

#[tokio::test]
async fn a_malformed_selector_is_an_error_unless_nothing_could_match() {
    let mut rig = Rig::idle();
    rig.cluster.listed = Some(Ok(vec![item("a", 1, "g")]));
    let (reader, resource) = (rig.driver.reader(&rig.cluster), ITEMS);
    let list = async |selector| {
        reader
            .list_live::<Item>(resource.gvk(), "", &selector)
            .await
    };
    assert!(
        list(Selector::all().equals("k", "a b"))
            .await
            .unwrap()
            .is_empty()
    );
    for selector in [
        Selector::all().not_equals("k", "a b"),
        Selector::all().exists("a b"),
    ] {
        let error = list(selector).await.unwrap_err();
        assert!(error.source().unwrap().is::<InvalidName>(), "{error}");
    }
}

fn refusal(pass: Pass) -> ApiErrorKind {
    match pass.outcome {
        Outcome::Failed(PassError::Write(failed)) => failed.error.kind,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn an_unreadable_answer_counts_as_a_lost_one() {
    let pass = touching_all().pass(&[Ok(json!("nonsense"))]).await;
    assert_eq!(refusal(pass), ApiErrorKind::Unavailable);
}

#[tokio::test]
async fn a_patch_that_is_no_object_is_refused_unsent() {
    let rig = Rig::new(|seen| {
        let operations = json!([{"op": "remove", "path": "/group"}]);
        Ok(Plan::new().then(Write::patch(seen.first(), operations)))
    });
    assert_eq!(refusal(rig.pass(&[]).await), ApiErrorKind::Invalid);
}

#[tokio::test]
async fn a_refusal_is_a_warning_at_once_an_outage_when_it_repeats_and_a_lost_race_never() {
    use ApiErrorKind::{AlreadyExists, Invalid, Unavailable};
    for (kind, warnings) in [
        (Forbidden, 12),
        (Invalid, 12),
        (Unavailable, 11),
        (AlreadyExists, 2),
        (Conflict, 0),
    ] {
        let rig = Rig::new(|seen| {
            let metadata = json!({"namespace": "ns", "name": "b", "ownerReferences": [seen.first().controller_reference()]});
            let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata});
            Ok(Plan::new().then(Write::create(pod)))
        });
        for _ in 0..12 {
            rig.pass(&[Err(kind)]).await;
        }
        assert_eq!(
            *rig.cluster.events.lock().unwrap(),
            vec!["groups FailedCreate"; warnings],
            "{kind:?}"
        );
    }
}

#[tokio::test]
async fn an_error_that_is_not_retried_keeps_its_wake_up_time() {
    let rig = Rig::new(|_| {
        Err(ReconcileError::permanent("no").waking_at(Timestamp::from_second(7).unwrap()))
    });
    assert_eq!(rig.pass(&[]).await.again_in, Some(Duration::from_secs(7)));
}
