use std::sync::{Arc, Mutex};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;
use workload_core::admission::{Operation, Response, Route};
use workload_kube::operator::Operator;
use workload_testkit::{eventually, free_address};

use crate::support::{
    Hook, WIDGETS, Widgets, client_of, cluster, get, mirror, reconciled, run, widget,
};

#[tokio::test]
async fn an_operator_that_has_not_synced_is_alive_but_not_ready() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let client = client_of(&format!("http://{}", silent.local_addr().unwrap()), None);
    let http = free_address().unwrap();
    let operator = Operator::new()
        .reconciler(Widgets::mirror())
        .serve_health(http);
    let probe = async {
        let alive = eventually("liveness", || get(http, "/healthz"), |_| true);
        assert_eq!(alive.await.unwrap().0, 200);
        assert_eq!(get(http, "/readyz").await.unwrap().0, 503);
        assert_eq!(get(http, "/metrics").await.unwrap().0, 404);
    };
    operator.run(client, probe).await.unwrap();
}

#[tokio::test]
async fn metrics_have_controller_runtimes_names_beside_the_callers_own() {
    let (plane, ns) = cluster().await;
    let http = free_address().unwrap();
    let _operator = run(plane, &ns, move |operator| {
        let mut registry = Registry::default();
        registry.register("mine", "The caller's own", Counter::<u64>::default());
        let route = Route::validating(WIDGETS, [Operation::Create]);
        operator
            .reconciler(Widgets::mirror())
            .webhook(Hook(route, |_, _| Ok(Response::allowed())))
            .metrics(Arc::new(Mutex::new(registry)))
            .serve_health(http)
    })
    .await;
    assert_eq!(get(http, "/readyz").await.unwrap().0, 200);
    ns.create(&widget("w", 1)).await.unwrap();

    let lines = [
        "mine_total 0",
        r#"controller_runtime_reconcile_total{controller="widgets",result="success"} "#,
        r#"controller_runtime_reconcile_errors_total{controller="widgets"} 0"#,
        r#"controller_runtime_reconcile_time_seconds_count{controller="widgets"} "#,
        r#"controller_runtime_max_concurrent_reconciles{controller="widgets"} 16"#,
        r#"controller_runtime_active_workers{controller="widgets"} 0"#,
        r#"workqueue_depth{controller="widgets",name="widgets"} 0"#,
        r#"controller_runtime_webhook_requests_total{code="200",webhook="/validate-test-example-com-v1-widget"} 1"#,
    ];
    let complete = |(_, page): &(u16, String)| lines.iter().all(|line| page.contains(line));
    eventually("the metrics", || get(http, "/metrics"), complete)
        .await
        .unwrap();
}

#[tokio::test]
async fn what_a_reconciler_or_a_webhook_logs_is_within_a_span_that_names_it() {
    let log = tempfile::NamedTempFile::new().unwrap();
    tracing_subscriber::fmt()
        .with_env_filter("workload_kube=debug,user=info")
        .with_writer(log.reopen().unwrap())
        .with_ansi(false)
        .init();
    let (plane, ns) = cluster().await;
    let _operator = run(plane, &ns, |operator| {
        let route = Route::validating(WIDGETS, [Operation::Create]);
        operator
            .reconciler(Widgets::deciding(|widget| {
                tracing::info!(target: "user", "deciding");
                mirror(widget)
            }))
            .webhook(Hook(route, |_, _| {
                tracing::info!(target: "user", "reviewing");
                Ok(Response::allowed())
            }))
    })
    .await;
    ns.create(&widget("w", 1)).await.unwrap();
    reconciled(&ns, "w", 1).await;

    let (log, ns) = (std::fs::read_to_string(log).unwrap(), ns.name());
    for line in [
        &format!(r#"reconcile{{controller="widgets" key={ns}/w}}: user: deciding"#),
        r#"admission{webhook="/validate-test-example-com-v1-widget"}: user: reviewing"#,
    ] {
        assert!(log.contains(line), "{log}");
    }
}
