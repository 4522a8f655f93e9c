//! The operator on a real API server, through a connection that fails as each test says.

use std::collections::HashSet;
use std::future::pending;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use http_body_util::{BodyStream, StreamBody};
use kube::client::Body;
use serde::Deserialize;
use serde_json::{Value, json};
use workload_core::admission::{Operation, Request, Response, Route, Webhook};
use workload_core::object::ApiResource;
use workload_core::reconcile::{Declaration, Plan, ReadError, Reader, Watch, Write, async_trait};
use workload_kube::operator::{Operator, OperatorError};
use workload_testkit::{ControlPlane, eventually, eventually_within, free_address};

use crate::support::{
    API, WIDGETS, Widgets, cluster, get, install, reconciled, run, until, widget,
};

enum Fault {
    ServerError,
    Hang,
}

/// A client whose requests meet `fault`, and whose watches say nothing while `silent` is set.
fn faulty(
    plane: &ControlPlane,
    silent: Arc<AtomicBool>,
    fault: impl Fn(&str) -> Option<Fault> + Send + 'static,
) -> kube::Client {
    let client = plane.client().unwrap();
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let line = format!("{} {}", request.method(), request.uri());
        let (client, silent, fault) = (client.clone(), silent.clone(), fault(&line));
        async move {
            let response = match fault {
                None => client.send(request).await?,
                Some(Fault::Hang) => pending().await,
                Some(Fault::ServerError) => http::Response::builder()
                    .status(500)
                    .body(Body::empty())
                    .unwrap(),
            };
            let swallow = move || {
                let is_silent = line.contains("watch=true") && silent.load(SeqCst);
                async move {
                    if is_silent {
                        pending::<()>().await;
                    }
                }
            };
            Ok::<_, kube::Error>(response.map(|body| {
                let frames = BodyStream::new(body).map(Some).chain(stream::iter([None]));
                StreamBody::new(frames.filter_map(move |frame| {
                    let swallowed = swallow();
                    async {
                        swallowed.await;
                        frame
                    }
                }))
            }))
        }
    });
    kube::Client::new(service, "default")
}

#[tokio::test]
async fn every_request_may_fail_once_and_no_list_starts_over() {
    let (plane, ns) = cluster().await;
    let create = async |n| drop(ns.create(&widget(&format!("w{n:03}"), 1)).await.unwrap());
    stream::iter(0..201).for_each_concurrent(8, create).await;
    let (tried, lists) = (Mutex::new(HashSet::new()), Arc::new(Mutex::new(Vec::new())));
    let log = lists.clone();
    let client = faulty(plane, Arc::default(), move |line| {
        if line.contains("limit=") {
            log.lock().unwrap().push(line.contains("continue="));
        }
        (tried.lock().unwrap().insert(line.to_owned())).then_some(Fault::ServerError)
    });
    let widgets = Widgets::deciding(|widget| match widget.name() {
        "w200" | "late" => crate::support::mirror(widget),
        _ => Plan::new(),
    });
    let operator = Operator::new().namespace(ns.name()).reconciler(widgets);
    let work = async {
        reconciled(&ns, "w200", 1).await;
        ns.create(&widget("late", 2)).await.unwrap();
        reconciled(&ns, "late", 2).await;
    };
    operator.run(client, work).await.unwrap();
    assert_eq!(*lists.lock().unwrap(), [false, false, true, true]);
}

#[tokio::test]
async fn huge_objects_are_listed_in_smaller_pages() {
    let (plane, ns) = cluster().await;
    for n in 0..13 {
        let mut huge = widget(&format!("w{n:02}"), 1);
        huge["spec"]["padding"] = "x".repeat(1_400_000).into();
        ns.create(&huge).await.unwrap();
    }
    let limits = Arc::new(Mutex::new(Vec::new()));
    let log = limits.clone();
    let client = faulty(plane, Arc::default(), move |line| {
        let limit = line.split('&').find_map(|part| part.strip_prefix("limit="));
        log.lock().unwrap().extend(limit.map(str::to_owned));
        None
    });
    let widgets = Widgets::deciding(|_| Plan::new());
    let operator = Operator::new()
        .namespace(ns.name())
        .reconciler(widgets.clone());
    let all_seen = until("a pass for each", || widgets.begun() == 13);
    operator.run(client, all_seen).await.unwrap();
    let expected = [&["200", "25", "4"][..], &["1"; 9]].concat();
    assert_eq!(*limits.lock().unwrap(), expected);
}

#[tokio::test]
async fn a_silent_watch_shows_in_readiness_and_in_a_metric_until_it_speaks_again() {
    let (plane, ns) = cluster().await;
    let (silent, http) = (Arc::new(AtomicBool::new(false)), free_address().unwrap());
    let operator = Operator::new()
        .namespace(ns.name())
        .reconciler(Widgets::mirror());
    let operator = operator.metrics(Arc::default()).serve_health(http);
    let shows = async |readiness, stale| {
        let (limit, probe) = (Duration::from_mins(2), || get(http, "/readyz"));
        eventually_within(limit, "readiness", probe, |(code, _)| *code == readiness)
            .await
            .unwrap();
        let (_, page) = get(http, "/metrics").await.unwrap();
        let line =
            format!(r#"workload_stale_watches{{resource="widgets.test.example.com"}} {stale}"#);
        assert!(page.contains(&line), "{page}");
    };
    let work = async {
        shows(200, 0).await;
        silent.store(true, SeqCst);
        ns.create(&widget("missed", 1)).await.unwrap();
        shows(503, 1).await;
        silent.store(false, SeqCst);
        shows(200, 0).await;
        reconciled(&ns, "missed", 1).await;
    };
    operator
        .run(faulty(plane, silent.clone(), |_| None), work)
        .await
        .unwrap();
}

#[tokio::test]
async fn a_namespace_whose_writes_hang_leaves_workers_to_the_others() {
    let (plane, healthy) = cluster().await;
    install(plane, "Doodad").await;
    let doodad = |name: &str| {
        let mut doodad = widget(name, 1);
        doodad["kind"] = json!("Doodad");
        doodad
    };
    let stuck = plane.namespace().await.unwrap();
    for n in 0..8 {
        stuck.create(&doodad(&format!("g{n}"))).await.unwrap();
    }
    let path = format!("/namespaces/{}/", stuck.name());
    let client = faulty(plane, Arc::default(), move |line| {
        line.contains(&path).then_some(Fault::Hang)
    });
    let mut doodads = Widgets::mirror();
    doodads.watch = Watch::new(ApiResource::from_static(API, "Doodad", "doodads"));
    let operator = (Operator::new().concurrency(4).reconciler(doodads.clone()))
        .request_timeout(Duration::from_hours(1))
        .shutdown_grace(Duration::ZERO);
    let work = async {
        until("the stuck passes", || doodads.begun() >= 2).await;
        healthy.create(&doodad("g")).await.unwrap();
        let shown = |doodad: &Value| doodad["status"]["size"] == 1;
        healthy.wait_for(API, "Doodad", "g", shown).await.unwrap();
    };
    operator.run(client, work).await.unwrap();
}

#[tokio::test]
async fn a_refused_write_is_a_warning_with_the_servers_reason() {
    let (plane, ns) = cluster().await;
    let widgets = Widgets::deciding(|widget| {
        let label = json!({"metadata": {"labels": {"a": "no spaces allowed"}}});
        Plan::new().then(Write::patch(widget.pinned(), label))
    });
    let _operator = run(plane, &ns, move |o| o.reconciler(widgets.clone())).await;
    let created = ns.create(&widget("w", 1)).await.unwrap();

    let events = ns.wait_for_list("v1", "Event", "", |events| !events.is_empty());
    let event = events.await.unwrap().remove(0);
    assert_eq!(
        [&event["type"], &event["reason"]],
        ["Warning", "FailedUpdate"]
    );
    assert_eq!(event["involvedObject"]["uid"], created["metadata"]["uid"]);
    assert!(
        event["message"]
            .as_str()
            .unwrap()
            .contains("no spaces allowed"),
        "{event}"
    );
}

/// A view that panics where nothing catches it: when the cache lets go of it.
#[derive(Deserialize)]
struct Brittle {
    spec: Value,
}

impl Drop for Brittle {
    fn drop(&mut self) {
        assert_ne!(self.spec["size"], 13, "a deliberate panic");
    }
}

struct ReadsBrittle;

#[async_trait]
impl Webhook for ReadsBrittle {
    fn route(&self) -> Route {
        Route::validating(WIDGETS, [Operation::Create])
    }

    fn declare(&self) -> Declaration {
        Declaration::new("brittle").read(&Watch::<Brittle>::new(WIDGETS))
    }

    async fn review(&self, _: &Request, _: &Reader<'_>) -> Result<Response, ReadError> {
        Ok(Response::allowed())
    }
}

#[tokio::test]
async fn a_watch_that_dies_ends_the_operator_with_an_error() {
    let (plane, ns) = cluster().await;
    let doomed = ns.create(&widget("w", 13)).await.unwrap();
    let certificate = plane.serving_certificate().unwrap();
    let operator = Operator::new().namespace(ns.name()).webhook(ReadsBrittle);
    let operator = operator.serve_webhooks(free_address().unwrap(), certificate.dir());
    let health = operator.health();
    let delete = async {
        health.ready().await;
        assert!(health.is_alive());
        ns.delete(&doomed).await.unwrap();
        let probe = || async { Ok::<_, ()>(health.is_alive()) };
        eventually("the failure", probe, |is_alive| !is_alive)
            .await
            .unwrap();
    };
    let (ended, ()) = tokio::join!(operator.run(plane.client().unwrap(), pending()), delete);
    let error = ended.unwrap_err();
    assert!(matches!(error, OperatorError::TaskDied { .. }), "{error}");
    assert!(error.to_string().contains("watch"), "{error}");
    assert!(!health.is_ready());
}
