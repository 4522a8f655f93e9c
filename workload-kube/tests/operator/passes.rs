use serde_json::{Value, json};
use workload_core::reconcile::{Event, Plan};

use crate::support::{Widgets, cluster, mirror, reconciled, run, until, widget};

#[tokio::test]
async fn each_change_costs_one_write_and_a_restart_none() {
    let (plane, ns) = cluster().await;
    let early = ns.create(&widget("early", 1)).await.unwrap();
    let mut operator = run(plane, &ns, |o| o.reconciler(Widgets::mirror())).await;
    reconciled(&ns, "early", 1).await;
    ns.patch(&early, &json!({"spec": {"size": 2}}))
        .await
        .unwrap();
    reconciled(&ns, "early", 2).await;

    operator.restart().await.unwrap();
    ns.create(&widget("late", 3)).await.unwrap();
    reconciled(&ns, "late", 3).await;
    operator.stop().await.unwrap();
    until("the audit log", || operator.writes().unwrap().len() >= 3).await;
    let names: Vec<_> = (operator.writes().unwrap().into_iter())
        .map(|write| write.name)
        .collect();
    assert_eq!(names, ["early", "early", "late"]);
}

#[tokio::test]
async fn a_panic_or_an_undecodable_object_affects_only_itself() {
    let (plane, ns) = cluster().await;
    let widgets = Widgets::deciding(|widget| {
        assert_ne!(widget.spec.size, 13, "a deliberate panic");
        mirror(widget)
    });
    let broken = [widget("a-panic", 13), widget("b-undecodable", "big")];
    for object in broken.iter().chain([&widget("c-fine", 1)]) {
        ns.create(object).await.unwrap();
    }
    let _operator = run(plane, &ns, move |o| {
        o.concurrency(1).reconciler(widgets.clone())
    })
    .await;
    reconciled(&ns, "c-fine", 1).await;
    for object in &broken {
        ns.patch(object, &json!({"spec": {"size": 2}}))
            .await
            .unwrap();
        reconciled(&ns, object["metadata"]["name"].as_str().unwrap(), 2).await;
    }
}

#[tokio::test]
async fn shutdown_finishes_the_running_passes_which_are_no_more_than_the_limit() {
    let (plane, ns) = cluster().await;
    for n in 0..5 {
        ns.create(&widget(&format!("w{n}"), 1)).await.unwrap();
    }
    let widgets = Widgets::mirror();
    widgets.gate.send_replace(false);
    let added = widgets.clone();
    let http = workload_testkit::free_address().unwrap();
    let add = move |o: workload_kube::operator::Operator| {
        o.concurrency(2)
            .serve_health(http)
            .reconciler(added.clone())
    };
    let mut operator = run(plane, &ns, add).await;
    until("two passes", || widgets.begun() >= 2).await;

    let open_once_stopping = async {
        let readiness = || crate::support::get(http, "/readyz");
        let unready = workload_testkit::eventually("shutdown", readiness, |(code, _)| *code == 503);
        unready.await.unwrap();
        widgets.gate.send_replace(true);
    };
    tokio::join!(operator.stop(), open_once_stopping).0.unwrap();
    let all = ns.list(crate::support::API, "Widget", "").await.unwrap();
    let done = all.iter().filter(|widget| widget["status"]["size"] == 1);
    assert_eq!((widgets.begun(), done.count()), (2, 2));
}

#[tokio::test]
async fn shutdown_gives_up_on_a_pass_that_never_ends() {
    let (plane, ns) = cluster().await;
    ns.create(&widget("stuck", 1)).await.unwrap();
    let widgets = Widgets::mirror();
    widgets.gate.send_replace(false);
    let (added, grace) = (widgets.clone(), std::time::Duration::from_millis(50));
    let mut operator = run(plane, &ns, move |o| {
        o.shutdown_grace(grace).reconciler(added.clone())
    })
    .await;
    until("the pass", || widgets.begun() == 1).await;
    operator.stop().await.unwrap();
}

#[tokio::test]
async fn repeats_of_an_event_are_counted_and_long_text_is_cut() {
    let (plane, ns) = cluster().await;
    let widgets = Widgets::deciding(|widget| {
        let complaint = Event::warning(widget.pinned(), "Loud", "€".repeat(5000));
        let plan = mirror(widget);
        let repeats = if plan.is_empty() { 0 } else { 100 };
        plan.and(Plan::from_iter(vec![complaint; repeats]))
    });
    let operator = run(plane, &ns, move |o| o.reconciler(widgets.clone())).await;
    let name = "w".repeat(253);
    let created = ns.create(&widget(&name, 1)).await.unwrap();

    let counted = |events: &[Value]| events.iter().any(|event| event["count"] == 100);
    let events = ns.wait_for_list("v1", "Event", "", counted).await.unwrap();
    let [event] = &events[..] else {
        panic!("{events:?}")
    };
    assert_eq!(event["message"], "€".repeat(341));
    assert_eq!(event["involvedObject"]["uid"], created["metadata"]["uid"]);
    assert_eq!(event["type"], "Warning");
    assert_eq!(event["source"]["component"], "widgets");
    let writes = operator.writes().unwrap();
    assert!(writes.iter().filter(|w| w.resource == "events").count() <= 3);
}
