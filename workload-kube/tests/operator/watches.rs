use serde_json::{Value, json};
use workload_core::object::ApiResource;
use workload_core::reconcile::{Selector, Watch};
use workload_testkit::{ControlPlane, Scope, stand_in_crd};

use crate::support::{API, Widgets, cluster, install, reconciled, run, widget};

#[tokio::test]
async fn an_optional_kind_may_come_and_go_and_come_back() {
    let (plane, ns) = cluster().await;
    let mut gadgets = Widgets::mirror();
    gadgets.watch = Watch::new(ApiResource::from_static(API, "Gadget", "gadgets")).optional();
    let add = move |o: workload_kube::operator::Operator| o.reconciler(gadgets.clone());
    let _operator = run(plane, &ns, add).await;

    for size in [1, 2] {
        install(plane, "Gadget").await;
        let mut gadget = widget("g", size);
        gadget["kind"] = json!("Gadget");
        ns.create(&gadget).await.unwrap();
        let shown = |gadget: &Value| gadget["status"]["size"] == size;
        ns.wait_for(API, "Gadget", "g", shown).await.unwrap();

        let crd = stand_in_crd(API, "Gadget", Scope::Namespaced);
        ns.delete(&crd).await.unwrap();
        let (version, kind) = ("apiextensions.k8s.io/v1", "CustomResourceDefinition");
        let gone = ns.wait_until_gone(version, kind, "gadgets.test.example.com");
        gone.await.unwrap();
    }
}

#[tokio::test]
async fn only_selected_objects_of_the_watched_namespace_are_reconciled() {
    let (plane, ns) = cluster().await;
    let elsewhere = plane.namespace().await.unwrap();
    let mut chosen = widget("chosen", 1);
    chosen["metadata"]["labels"] = json!({"mine": "yes"});
    elsewhere.create(&chosen).await.unwrap();
    ns.create(&widget("another", 1)).await.unwrap();
    ns.create(&chosen).await.unwrap();

    let mut widgets = Widgets::mirror();
    widgets.watch = widgets
        .watch
        .selecting(Selector::all().equals("mine", "yes"));
    let mut operator = run(plane, &ns, move |o| o.reconciler(widgets.clone())).await;
    reconciled(&ns, "chosen", 1).await;
    operator.stop().await.unwrap();
    assert!(elsewhere.refresh(&chosen).await.unwrap()["status"].is_null());
    assert!(ns.get(API, "Widget", "another").await.unwrap()["status"].is_null());
}

#[tokio::test]
async fn work_goes_on_after_the_api_server_restarts_and_forgets_its_history() {
    let builder = ControlPlane::builder().api_server_only();
    let plane = builder.start().await.unwrap();
    install(&plane, "Widget").await;
    let ns = plane.namespace().await.unwrap();
    let _operator = run(&plane, &ns, |o| o.reconciler(Widgets::mirror())).await;
    let object = ns.create(&widget("w", 1)).await.unwrap();
    reconciled(&ns, "w", 1).await;

    plane.compact().await.unwrap();
    let grow = json!({"spec": {"size": 2}});
    let patched = workload_testkit::eventually("a patch", || ns.patch(&object, &grow), |_| true);
    patched.await.unwrap();
    reconciled(&ns, "w", 2).await;
}
