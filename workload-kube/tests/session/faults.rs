//! Sessions under failed requests, lost connections, expired versions and silence.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kube::client::Body;
use serde_json::{Value, json};
use tokio::sync::Notify;
use workload_core::session::{Applied, Error, IfMissing, OnChange, Runtime, Wait, WaitClient};
use workload_kube::SessionClient;
use workload_testkit::{Behavior, ControlPlane};

use crate::network::{Fate, through};
use crate::support::{Bench, PATIENCE, case, job, session};

#[tokio::test]
async fn a_wait_survives_a_restart_and_the_loss_of_history() {
    let bench = Bench::on(ControlPlane::start().await.unwrap()).await;
    let (runtime, looked) = (job(""), Notify::new());
    bench.pods_will(Behavior::Creating);
    bench.apply(&runtime).await.unwrap();
    let on_progress = |_: &_| looked.notify_one();
    let (waited, ()) = tokio::join!(
        runtime.wait_ready(&bench.client, bench.ns(), 3 * PATIENCE, &on_progress),
        async {
            bench
                .objects
                .wait_for_list("v1", "Pod", "", |pods| {
                    pods.iter()
                        .filter(|pod| pod["spec"]["nodeName"].is_string())
                        .count()
                        == 2
                })
                .await
                .unwrap();
            looked.notified().await;
            bench.cluster.compact().await.unwrap();
            bench.pods_will(Behavior::Ready);
        }
    );
    waited.unwrap();

    bench.cluster.stop_api_server();
    bench
        .stalls_with(&runtime, &["the last request failed"])
        .await;
}

/// A client whose server gives these answers in turn and then none, and the URLs that it asked for.
fn scripted(answers: Vec<(u16, Value)>) -> (SessionClient, Arc<Mutex<Vec<String>>>) {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&asked);
    let mut answers = answers.into_iter();
    let server = tower::service_fn(move |request: http::Request<Body>| {
        log.lock().unwrap().push(request.uri().to_string());
        let answer = answers.next();
        async move {
            let Some((code, body)) = answer else {
                return std::future::pending().await;
            };
            let body = Body::from(format!("{body}\n").into_bytes());
            Ok::<_, Infallible>(http::Response::builder().status(code).body(body).unwrap())
        }
    });
    (
        SessionClient::new(kube::Client::new(server, "default")),
        asked,
    )
}

fn list(version: &str, ready: &str) -> (u16, Value) {
    let pod = json!({"metadata": {"name": "p"}, "status": {"conditions": [{"type": "Ready", "status": ready}]}});
    (
        200,
        json!({"metadata": {"resourceVersion": version}, "items": [pod]}),
    )
}

fn status(code: u16) -> (u16, Value) {
    (
        code,
        json!({"kind": "Status", "status": "Failure", "code": code, "message": "no"}),
    )
}

async fn wait(client: &SessionClient) -> Result<(), Error> {
    client
        .wait(&mut Wait::for_pod(
            "default",
            "p",
            Duration::from_mins(10),
            &|_| {},
        ))
        .await
}

#[tokio::test(start_paused = true)]
async fn an_expired_version_is_never_used_again() {
    let as_event = (200, json!({"type": "ERROR", "object": status(410).1}));
    let (client, asked) = scripted(vec![
        list("1", "False"),
        as_event,
        list("2", "False"),
        status(410),
        status(429),
        status(500),
        list("3", "True"),
    ]);
    wait(&client).await.unwrap();
    let asked = asked.lock().unwrap();
    let versions: Vec<_> = asked
        .iter()
        .map(|url| {
            url.split_once("resourceVersion=")
                .map_or("", |found| found.1)
        })
        .collect();
    assert_eq!(versions, ["", "1", "", "2", "", "", ""]);
}

#[tokio::test(start_paused = true)]
async fn one_deadline_covers_requests_that_hang() {
    let (client, asked) = scripted(vec![list("1", "False")]);
    let started = tokio::time::Instant::now();
    let error = wait(&client).await.unwrap_err();
    assert_eq!(started.elapsed().as_secs(), 600);
    assert!(
        error.to_string().contains("no answer within 60s"),
        "{error}"
    );

    let requests = asked.lock().unwrap().len();
    tokio::time::sleep(Duration::from_mins(10)).await;
    assert_eq!(
        asked.lock().unwrap().len(),
        requests,
        "work went on after the wait"
    );
}

#[tokio::test(start_paused = true)]
async fn a_refusal_is_not_retried() {
    for code in [401, 403] {
        let (client, _) = scripted(vec![list("1", "False"), status(code), list("2", "True")]);
        assert!(matches!(wait(&client).await, Err(Error::Denied { .. })));
    }
}

#[tokio::test]
async fn a_session_outlasts_a_500_for_each_of_its_requests() {
    let life = async |failure: fn() -> Fate| {
        let mut bench = Bench::new().await;
        let mut last = String::new();
        bench.client = through(bench.user.client().unwrap(), move |request| {
            // A failed watch starts afresh, and so would never be sent twice in a row.
            if request.contains("watch=") || std::mem::take(&mut last) == request {
                return Fate::Passes;
            }
            request.clone_into(&mut last);
            failure()
        })
        .on_change(OnChange::Replace);
        let web = |session| case("04-deployment-scalars.yaml", session);
        for (runtime, expected) in [
            (job(""), Applied::Created),
            (job("hostname: new"), Applied::Replaced),
            (web(session("demo")), Applied::Created),
            (web(session("demo").pre_stop("bye")), Applied::Updated),
        ] {
            assert_eq!(bench.apply(&runtime).await.unwrap(), expected);
        }
        let running = |pods: &[Value]| pods.iter().any(|pod| pod["spec"]["hostname"] == "new");
        let pods = bench.objects.wait_for_list("v1", "Pod", "", running);
        pods.await.unwrap();
        let (runtime, client) = (job("hostname: new"), &bench.client);
        runtime.select_target(client, bench.ns()).await.unwrap();
        let deleted = runtime.delete(client, bench.ns(), IfMissing::Fail);
        deleted.await.unwrap();
    };
    tokio::join!(life(|| Fate::Refused), life(|| Fate::AnswerLost));
}
