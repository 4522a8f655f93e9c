use std::fs;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use workload_core::admission::{FieldError, Operation, Response, Route};
use workload_core::reconcile::Watch;
use workload_kube::operator::Operator;
use workload_testkit::{RunningOperator, ServingCertificate, eventually, free_address};

use crate::support::{
    Hook, WIDGETS, Widget, Widgets, client_of, cluster, get, reconciled, run, send, widget,
};

/// Labels each new widget with the number of those cached.
fn counter() -> Hook {
    let route = Route::mutating(WIDGETS, [Operation::Create]);
    Hook(route, |request, cluster| {
        let cached = cluster.list(&Watch::<Widget>::new(WIDGETS), &request.namespace)?;
        let before: Value = request.object()?;
        let mut after = before.clone();
        after["metadata"]["labels"] = json!({"earlier": cached.len().to_string()});
        Ok(Response::mutated(&before, &after))
    })
}

fn judge() -> Hook {
    let route = Route::validating(WIDGETS, [Operation::Create]);
    Hook(route, |request, _| {
        let size = request.object::<Widget>()?.spec.size;
        assert_ne!(size, 13, "a deliberate panic");
        let error = (size > 100).then(|| FieldError::invalid("spec.size", "use at most 100"));
        Ok(Response::validated(error))
    })
}

fn both(operator: Operator) -> Operator {
    operator.webhook(counter()).webhook(judge())
}

#[tokio::test]
async fn webhooks_change_and_judge_objects_and_see_a_full_cache_after_a_restart() {
    let (plane, ns) = cluster().await;
    let mut operator = run(plane, &ns, |o| both(o).reconciler(Widgets::mirror())).await;
    let first = ns.create(&widget("first", 1)).await.unwrap();
    assert_eq!(first["metadata"]["labels"]["earlier"], "0");
    reconciled(&ns, "first", 1).await;

    for (size, reason) in [
        (json!(101), "spec.size: Invalid value: use at most 100"),
        (json!("big"), "does not decode"),
        (json!(13), "the webhook panicked"),
    ] {
        let refusal = ns.create(&widget("bad", size)).await.unwrap_err();
        assert!(
            refusal.status().unwrap().message.contains(reason),
            "{refusal:?}"
        );
    }

    operator.kill();
    ns.create(&widget("unchecked", 1)).await.unwrap_err();
    operator.restart().await.unwrap();
    let second = ns.create(&widget("second", 2)).await.unwrap();
    assert_eq!(second["metadata"]["labels"]["earlier"], "1");
    reconciled(&ns, "second", 2).await;
    operator.stop().await.unwrap();
}

const JUDGE: &str = "/validate-test-example-com-v1-widget";

/// Posts on a new connection that trusts only the authority of `trusted`.
async fn post(
    operator: &RunningOperator,
    trusted: &ServingCertificate,
    path: &str,
    body: impl Into<Vec<u8>>,
) -> Result<(u16, String), kube::Error> {
    let root = CertificateDer::from_pem_slice(trusted.ca_pem().as_bytes()).unwrap();
    let url = format!("https://{}", operator.webhook_address());
    let request = http::Request::post(path).body(body.into()).unwrap();
    send(&client_of(&url, Some(root.to_vec())), request).await
}

fn review(padding: usize) -> String {
    let request = json!({"uid": "u-1", "operation": "CREATE", "object": widget("a", 1)});
    json!({"request": request}).to_string() + &" ".repeat(padding)
}

#[tokio::test]
async fn malformed_and_oversized_requests_are_refused() {
    let (plane, ns) = cluster().await;
    let operator = run(plane, &ns, both).await;
    let post = |path, body: String| post(&operator, operator.certificate(), path, body);
    let room = (7 << 20) - review(0).len();

    assert_eq!(post("/other", review(0)).await.unwrap().0, 404);
    for junk in ["", "{}", "{\"request\": null}", &"[".repeat(100_000)] {
        assert_eq!(post(JUDGE, junk.to_owned()).await.unwrap().0, 400);
    }
    // The refusal may close the connection before the client has finished sending.
    let oversized = post(JUDGE, review(room + 1)).await;
    assert!(matches!(oversized, Ok((413, _)) | Err(_)), "{oversized:?}");
    let answer: Value = serde_json::from_str(&post(JUDGE, review(room)).await.unwrap().1).unwrap();
    assert_eq!(answer["response"], json!({"uid": "u-1", "allowed": true}));
}

#[tokio::test]
async fn two_webhooks_that_want_one_path_are_both_called() {
    let (plane, ns) = cluster().await;
    let _operator = run(plane, &ns, |operator| {
        let remark = Hook(judge().0, |_, _| {
            Ok(Response::validated([FieldError::forbidden("", "second")]))
        });
        operator.webhook(judge()).webhook(remark)
    })
    .await;
    let refusal = ns.create(&widget("a", 1)).await.unwrap_err();
    assert!(refusal.status().unwrap().message.ends_with("second"));
}

#[tokio::test]
async fn a_rotated_certificate_is_served_once_both_files_agree() {
    let (plane, ns) = cluster().await;
    let http = free_address().unwrap();
    let add = move |o| {
        both(o)
            .serve_health(http)
            .metrics(std::sync::Arc::default())
    };
    let operator = run(plane, &ns, add).await;
    let (old, new) = (operator.certificate(), plane.serving_certificate().unwrap());
    // As an editor on Windows would save it.
    let rotate = |file| {
        let pem = fs::read_to_string(new.dir().join(file)).unwrap();
        let saved = format!("\u{feff}{}", pem.replace('\n', "\r\n"));
        fs::write(old.dir().join(file), saved).unwrap();
    };

    rotate("tls.crt");
    let refused = |(_, page): &(u16, String)| !page.contains("certificate_errors_total 0");
    let metrics = || get(http, "/metrics");
    eventually("half a pair to be read", metrics, refused)
        .await
        .unwrap();
    assert_eq!(post(&operator, old, JUDGE, review(0)).await.unwrap().0, 200);

    rotate("tls.key");
    let trusting_the_new = || post(&operator, &new, JUDGE, review(0));
    eventually("the new pair", trusting_the_new, |(code, _)| *code == 200)
        .await
        .unwrap();
    post(&operator, old, JUDGE, review(0)).await.unwrap_err();

    let (_, page) = metrics().await.unwrap();
    let name = "certwatcher_certificate_expiration_timestamp_seconds{";
    let line = page.lines().find(|line| line.starts_with(name)).unwrap();
    let expiry: i64 = line.rsplit(' ').next().unwrap().parse().unwrap();
    assert!(expiry > k8s_openapi::jiff::Timestamp::now().as_second());
}

#[tokio::test]
async fn silent_connections_make_room_for_those_that_speak() {
    let (plane, ns) = cluster().await;
    let http = free_address().unwrap();
    let _operator = run(plane, &ns, move |o| both(o).serve_health(http)).await;
    // The probes' listener has the lower limit, so this test needs few file descriptors.
    let mut silent = Vec::new();
    for _ in 0..100 {
        silent.push(TcpStream::connect(http).await.unwrap());
    }
    assert_eq!(get(http, "/healthz").await.unwrap().0, 200);
    assert_eq!(silent[0].read(&mut [0]).await.unwrap(), 0);
    let newest = silent[99].try_read(&mut [0]).unwrap_err();
    assert_eq!(newest.kind(), std::io::ErrorKind::WouldBlock);
}

#[tokio::test]
async fn webhooks_answer_through_the_drain_delay_while_the_operator_is_not_ready() {
    let (plane, ns) = cluster().await;
    let http = free_address().unwrap();
    let add = move |o| both(o).serve_health(http).drain_delay(Duration::MAX);
    let mut operator = run(plane, &ns, add).await;
    let meanwhile = async {
        let readiness = || get(http, "/readyz");
        let stopping = eventually("shutdown", readiness, |(code, _)| *code == 503);
        stopping.await.unwrap();
        // With nothing to finish, it would have closed by now.
        tokio::time::sleep(Duration::from_millis(500)).await;
        ns.create(&widget("late", 1)).await.unwrap()
    };
    tokio::select! {
        stopped = operator.stop() => panic!("it did not drain: {stopped:?}"),
        late = meanwhile => assert_eq!(late["metadata"]["labels"]["earlier"], "0"),
    }
}
