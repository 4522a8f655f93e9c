use std::time::Duration;

use serde_json::{Value, json};
use workload_core::admission::{FieldError, Operation, Request, Response, Route, Webhook};
use workload_core::reconcile::{ApiError, ApiErrorKind, ReadError, Reader, Verb, async_trait};
use workload_testkit::simulation::{
    Cause, Check, Cluster, Failure, Fault, Object, Script, Simulation,
};

use crate::mirror::{COPIES, Mirror, Mistake, SOURCES};
use crate::{NAMESPACE, broken_rule, ensure};

fn source(text: &str) -> Value {
    let metadata = json!({"namespace": NAMESPACE, "name": "a"});
    json!({"apiVersion": "example.com/v1", "kind": "Source", "metadata": metadata, "spec": {"text": text}})
}

fn the_source(cluster: &Cluster) -> Result<Object, ApiError> {
    cluster.require(SOURCES.gvk(), NAMESPACE, "a")
}

fn is_copied(text: &'static str) -> impl Fn(&Cluster) -> bool {
    move |cluster| (cluster.list(COPIES.gvk()).iter()).any(|copy| copy["spec"]["text"] == text)
}

fn created() -> Script {
    Script::new()
        .create(source("one"))
        .until("it is copied", is_copied("one"))
}

fn edited() -> Script {
    created()
        .then("edit", |cluster| {
            cluster.patch(&the_source(cluster)?, json!({"spec": {"text": "two"}}))
        })
        .until("the edit is copied", is_copied("two"))
}

fn deleted(script: Script) -> Script {
    script.then("delete", |cluster| cluster.delete(&the_source(cluster)?))
}

fn mirror(mistake: Mistake, script: Script) -> Simulation {
    Simulation::new()
        .reconciler(move || Mirror::new(mistake))
        .actor(script)
}

fn caught(simulation: &Simulation) -> Failure {
    simulation.explore_seeds(0..500).unwrap_err()
}

#[test]
fn a_sound_reconciler_survives_every_fault() {
    for script in [edited(), deleted(edited())] {
        let report = mirror(Mistake::None, script).explore_seeds(0..150).unwrap();
        assert_eq!(report.schedules, 150);
        assert_eq!(report.faults.len(), 6, "{report:?}");
    }
}

#[test]
fn a_long_run_of_outages_is_not_taken_for_rest() {
    let simulation = mirror(Mistake::ReadsOften, created()).faults([Fault::Outage]);
    simulation.explore_seeds(0..30).unwrap();
}

#[test]
fn a_seed_always_gives_the_same_run_and_another_seed_another() {
    let simulation = mirror(Mistake::None, deleted(edited()));
    let traces = || -> Vec<String> {
        let trace = |seed| simulation.replay(seed).unwrap().trace().to_string();
        (0..10).map(trace).collect()
    };
    let mut first = traces();
    assert_eq!(first, traces());
    first.dedup();
    assert!(first.len() > 5);
}

#[test]
fn a_crash_between_two_writes_finds_their_wrong_order() {
    let simulation = mirror(Mistake::ReleasesFirst, deleted(edited())).faults([Fault::Crash]);
    let failure = caught(&simulation);
    let text = failure.to_string();
    for part in [
        "the operator crashes",
        "Copy team/a: expected nothing, found",
        "WORKLOAD_SIMULATION_SEED=",
    ] {
        assert!(text.contains(part), "{text}");
    }
    let replayed = simulation.replay(failure.seed.unwrap()).unwrap_err();
    assert_eq!(replayed.trace, failure.trace);
}

#[test]
fn a_lost_reply_and_a_stale_cache_find_a_repeated_creation() {
    let at_most_one =
        |cluster: &Cluster, _: &_| ensure(cluster.list(COPIES.gvk()).len() < 2, "two");
    let simulation = mirror(Mistake::GeneratesName, created()).invariant("one copy", at_most_one);
    let failure = caught(
        &simulation
            .clone()
            .faults([Fault::LostReply, Fault::StaleCache]),
    );
    assert_eq!(broken_rule(&failure), "one copy");
    // Waiting for its own writes protects even this reconciler from lag alone.
    let lag = simulation.faults([Fault::StaleCache, Fault::MissedEvents]);
    lag.explore_seeds(0..100).unwrap();
}

#[test]
fn a_cache_that_has_not_seen_a_child_is_found_to_leak_it() {
    let failure = caught(&mirror(Mistake::TrustsCache, deleted(created())));
    assert!(matches!(failure.cause, Cause::EndState(_)), "{failure}");
}

#[test]
fn the_final_restart_finds_needless_writes_and_missing_triggers() {
    let vandal = created()
        .wait(Duration::from_secs(1))
        .then("delete the copy", |cluster| {
            cluster.delete(&cluster.require(COPIES.gvk(), NAMESPACE, "a")?)
        });
    for (mistake, script) in [
        (Mistake::AlwaysWrites, created()),
        (Mistake::IgnoresCopies, vandal),
    ] {
        let simulation = mirror(mistake, script);
        let failure = simulation.run().unwrap_err();
        assert!(matches!(failure.cause, Cause::SettledWrite(_)), "{failure}");
        simulation.skip(Check::NoWriteWhenSettled).run().unwrap();
    }
}

#[test]
fn each_plain_mistake_is_named_without_any_fault() {
    for (mistake, expected) in [
        (
            Mistake::KeepsFinalizer,
            "left behind: example.com/copy on Source team/a",
        ),
        (
            Mistake::LacksPermission,
            "mirror may not patch the status of example.com/v1 Source",
        ),
        (
            Mistake::NeverSettles,
            "has not come to rest after 500 steps",
        ),
        (Mistake::Panics, "a panic: out of ideas"),
    ] {
        let simulation = mirror(mistake, deleted(created())).most_steps(500);
        let failure = simulation.run().unwrap_err();
        assert!(failure.cause.to_string().contains(expected), "{failure}");
        assert_eq!(failure.seed, None);
    }
}

#[test]
fn a_watch_of_a_kind_that_is_not_served_cannot_start() {
    let simulation = mirror(Mistake::None, created()).without_kind(COPIES.gvk().clone());
    assert!(matches!(
        simulation.run().unwrap_err().cause,
        Cause::Setup(_)
    ));
}

#[test]
fn a_refused_write_is_retried_with_back_off_in_virtual_time() {
    let refusing_for = |seconds| {
        mirror(Mistake::None, created()).refuse(move |cluster, write| {
            let elapsed = cluster.now().duration_since(cluster.history()[0].time());
            (write.verb() == Verb::Create && elapsed.as_secs() < seconds)
                .then(|| ApiError::new(ApiErrorKind::Forbidden, "over quota"))
        })
    };
    let trace = refusing_for(60).run().unwrap().trace().to_string();
    assert!(
        (5..20).contains(&trace.matches("over quota").count()),
        "{trace}"
    );
    let failure = refusing_for(i64::MAX).run().unwrap_err();
    assert!(
        failure
            .to_string()
            .contains("still waits for: it is copied")
    );
}

#[test]
fn a_final_check_sees_the_cluster_at_rest() {
    let simulation = mirror(Mistake::None, created()).finally("no copy", |cluster| {
        ensure(cluster.list(COPIES.gvk()).is_empty(), "one")
    });
    assert_eq!(broken_rule(&simulation.run().unwrap_err()), "no copy");
}

struct Shouting;

#[async_trait]
impl Webhook for Shouting {
    fn route(&self) -> Route {
        Route::mutating(SOURCES, [Operation::Create, Operation::Update])
    }

    async fn review(&self, request: &Request, _: &Reader<'_>) -> Result<Response, ReadError> {
        let before: Value = request.object()?;
        if request.operation == Operation::Update && before["spec"]["text"] != "ONE" {
            return Ok(Response::validated([FieldError::forbidden(
                "spec.text",
                "it is final",
            )]));
        }
        let mut after = before.clone();
        after["spec"]["text"] = json!("ONE");
        Ok(Response::mutated(&before, &after))
    }
}

#[test]
fn webhooks_change_and_refuse_objects() {
    let script = Script::new().create(source("one"));
    let simulation = mirror(Mistake::None, script).webhook(Shouting);
    let mut cluster = simulation.run().unwrap();
    assert!(is_copied("ONE")(&cluster));
    let stored = the_source(&cluster).unwrap();
    let refusal = cluster
        .patch(&stored, json!({"spec": {"text": "two"}}))
        .unwrap_err();
    assert!(
        refusal
            .message
            .contains("spec.text: Forbidden: it is final")
    );
}
