use serde_json::{Value, json};
use workload_core::admission::{FieldError, Operation, Response, Route};
use workload_core::object::ApiResource;
use workload_kube::operator::{Installation, LeaderElection, Operator};

use crate::support::{API, Hook, WIDGETS, Widgets, cluster, install, widget};

fn veto(resource: ApiResource) -> Hook {
    Hook(Route::mutating(resource, [Operation::Create]), |_, _| {
        Ok(Response::validated([FieldError::forbidden("", "vetoed")]))
    })
}

#[tokio::test]
async fn the_roles_hold_what_was_declared_and_no_more() {
    let (plane, _) = cluster().await;
    let operator = Operator::new()
        .reconciler(Widgets::mirror())
        .webhook(veto(WIDGETS))
        .leader_election(LeaderElection::new("default", "lock"));
    let installation = Installation::new("default", "mine").webhook_service("hooks", 9443);
    let manifests = operator.manifests(&installation).unwrap();
    let of_kind = |kind| manifests.iter().find(|o| o["kind"] == kind).unwrap();

    let (ours, leases) = (["test.example.com"], ["coordination.k8s.io"]);
    let expected = json!([
        {"apiGroups": [""], "resources": ["events"], "verbs": ["create", "patch"]},
        {"apiGroups": ours, "resources": ["widgets"], "verbs": ["list", "watch", "patch"]},
        {"apiGroups": ours, "resources": ["widgets/status"], "verbs": ["get", "patch"]},
    ]);
    assert_eq!(of_kind("ClusterRole")["rules"], expected);
    let expected = json!([
        {"apiGroups": leases, "resources": ["leases"], "verbs": ["create"]},
        {"apiGroups": leases, "resources": ["leases"], "verbs": ["get", "patch"], "resourceNames": ["lock"]},
    ]);
    assert_eq!(of_kind("Role")["rules"], expected);
    let path = "/mutate-test-example-com-v1-widget";
    assert_eq!(
        of_kind("MutatingWebhookConfiguration")["webhooks"][0]["clientConfig"],
        json!({"service": {"namespace": "default", "name": "hooks", "port": 9443, "path": path}})
    );
    let default = plane.in_namespace("default").unwrap();
    for object in &manifests {
        default.dry_run(object).await.unwrap();
    }
}

#[test]
fn a_malformed_name_is_refused() {
    let error = Operator::new()
        .manifests(&Installation::new("a", "B"))
        .unwrap_err();
    assert_eq!(error.to_string(), "the name of the installation is invalid");
}

#[tokio::test]
async fn webhooks_exclude_the_namespaces_of_kubernetes_kueue_and_the_operator() {
    let (plane, ns) = cluster().await;
    install(plane, "Sprocket").await;
    let sprockets = || veto(ApiResource::from_static(API, "Sprocket", "sprockets"));
    let build = move || Operator::new().webhook(sprockets());
    let _operator = plane.run_operator(build).await.unwrap();

    let mut sprocket: Value = widget("s", 1);
    sprocket["kind"] = json!("Sprocket");
    let refusal = ns.dry_run(&sprocket).await.unwrap_err();
    assert!(refusal.status().unwrap().message.ends_with("vetoed"));
    let kueue =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kueue-system"}});
    ns.create(&kueue).await.unwrap();
    for excluded in ["kube-system", "kueue-system", "workload-system"] {
        let excluded = plane.in_namespace(excluded).unwrap();
        excluded.dry_run(&sprocket).await.unwrap();
    }
}
