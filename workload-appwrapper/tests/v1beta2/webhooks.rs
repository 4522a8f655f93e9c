//! Both webhooks, mostly called by a real API server.

use serde_json::{Value, json};
use workload_appwrapper::ComponentKinds;
use workload_appwrapper::v1beta2::{AppWrapper, AppWrapperWebhook, Config, keys};
use workload_core::kueue::keys::QUEUE_NAME;
use workload_testkit::simulation::Simulation;
use workload_testkit::{Namespace, eventually};

use crate::fixtures::*;

fn refusal(result: workload_testkit::Result<Value>) -> String {
    result.unwrap_err().status().unwrap().message.clone()
}

async fn let_create(ns: &Namespace, user: &str, group: &str, resource: &str) {
    let rbac = "rbac.authorization.k8s.io/v1";
    let rules = json!([{"apiGroups": [group], "resources": [resource], "verbs": ["create"]}]);
    let role =
        json!({"apiVersion": rbac, "kind": "Role", "metadata": {"name": resource}, "rules": rules});
    let binding = json!({
        "apiVersion": rbac, "kind": "RoleBinding", "metadata": {"name": resource},
        "roleRef": {"kind": "Role", "name": resource}, "subjects": [{"kind": "User", "name": user}],
    });
    for object in [role, binding] {
        ns.create(&object).await.unwrap();
    }
}

#[tokio::test]
async fn a_user_may_wrap_only_what_they_may_create() {
    let plane = shared_plane().await;
    let (ns, _operator) = start(plane, |ns| operator(ns, &Config::new())).await;
    let user = plane.user("idp:trainee").unwrap();
    let api = kube::Api::<AppWrapper>::namespaced(user.client().unwrap(), ns.name());
    let wrapper = training("train")
        .label(keys::USER_LABEL, "somebody-else")
        .build()
        .unwrap();
    let params = kube::api::PostParams {
        dry_run: true,
        ..Default::default()
    };
    let attempt = || async {
        Ok::<_, ()>(
            api.create(&params, &wrapper)
                .await
                .map_err(|error| error.to_string()),
        )
    };

    let_create(&ns, user.name(), "batch", "jobs").await;
    let_create(&ns, user.name(), "workload.codeflare.dev", "appwrappers").await;
    let only_the_service = |result: &Result<_, String>| {
        result.as_ref().is_err_and(|error| {
            error.contains("spec.components[1].template: Forbidden")
                && error.contains("may not create services")
                && !error.contains("spec.components[0]")
        })
    };
    eventually("the Service to be refused", attempt, only_the_service)
        .await
        .unwrap()
        .unwrap_err();

    let_create(&ns, user.name(), "", "services").await;
    let stored = eventually("the wrapper to be accepted", attempt, Result::is_ok)
        .await
        .unwrap()
        .unwrap();
    assert_eq!(
        stored.metadata.labels.unwrap()[keys::USER_LABEL],
        "idp_trainee"
    );
}

#[test]
fn the_access_review_is_on_unless_it_is_turned_off() {
    for (config, accepted) in [
        (Config::new(), false),
        (Config::new().without_access_review(), true),
    ] {
        let simulation = Simulation::new()
            .webhook(AppWrapperWebhook::validating(config))
            .authorizer(|_| false);
        let created = simulation
            .run()
            .unwrap()
            .create(manifest(training("train").namespace("a")));
        assert_eq!(created.is_ok(), accepted);
    }
}

#[tokio::test]
async fn every_fault_of_a_new_wrapper_is_reported() {
    let config = Config::new().component_kinds(ComponentKinds::default().with_unlisted());
    let (ns, _operator) = start(shared_plane().await, move |ns| operator(ns, &config)).await;
    let mut wrapper = manifest(training("train"));
    let nested = wrapper.clone();
    let components = wrapper["spec"]["components"].as_array_mut().unwrap();
    components[0]["podSets"] = json!([{"path": "template.spec.templet"}]);
    components[1]["template"]["metadata"]["namespace"] = json!("default");
    components.push(json!({"template": nested}));
    components
        .push(json!({"template": {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}}}));

    let message = refusal(ns.create(&wrapper).await);
    for expected in [
        "spec.components[0].podSets[0].path: Invalid",
        "spec.components[1].template.metadata.namespace: Forbidden",
        "spec.components[2].template: Forbidden: an AppWrapper cannot hold another",
        "spec.components[3].template: Forbidden: v1 Node is cluster-scoped",
    ] {
        assert!(message.contains(expected), "{expected} is not in {message}");
    }
}

#[tokio::test]
async fn a_manifest_can_be_applied_again_but_not_changed() {
    let config = Config::new().default_queue("main");
    let (ns, _operator) = start(shared_plane().await, move |ns| operator(ns, &config)).await;
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}});
    let message = refusal(
        ns.create(&manifest(training("train").component(&secret)))
            .await,
    );
    assert!(
        message.contains("not configured to create v1 Secret"),
        "{message}"
    );

    let mut wrapper = manifest(training("train"));
    let stored = ns.apply(&wrapper).await.unwrap();
    assert_eq!(stored["metadata"]["labels"][QUEUE_NAME], "main");
    assert_eq!(stored["spec"]["suspend"], true);
    until_phase(&ns, "train", "Suspended").await;
    let again = ns.apply(&wrapper).await.unwrap();
    assert_eq!(again["spec"]["components"], wrapper["spec"]["components"]);

    wrapper["spec"]["components"][0]["template"]["spec"]["parallelism"] = json!(1);
    let message = refusal(ns.apply(&wrapper).await);
    assert!(
        message.contains("spec.components[0].template: Forbidden"),
        "{message}"
    );
}

#[tokio::test]
async fn a_null_in_a_template_does_not_make_a_start_look_like_a_change() {
    let (ns, _operator) = start(shared_plane().await, |ns| operator(ns, &Config::new())).await;
    let mut generated = job("train", 1);
    generated["spec"]["template"]["metadata"] = json!({"creationTimestamp": null});
    generated["spec"]["template"]["spec"]["nodeSelector"] = json!(null);
    let wrapper = AppWrapper::builder("train").component(&generated);
    let stored = ns.create(&manifest(wrapper.queue("main"))).await.unwrap();

    // A merge patch repeats the whole list, and the API server drops the nulls in it.
    let mut spec = stored["spec"].clone();
    spec["suspend"] = json!(false);
    spec["components"][0]["podSetInfos"] = json!([{"labels": {"a": "b"}}]);
    ns.patch(&stored, &json!({"spec": spec})).await.unwrap();
    until_ready(&ns, "train").await;
}

#[tokio::test]
async fn what_kueue_would_miss_is_written_out_and_survives_a_second_apply() {
    let (ns, _operator) = start(shared_plane().await, |ns| operator(ns, &Config::new())).await;
    let cluster = object("ray.io/v1", "RayCluster", "train", &ray_cluster_spec());
    for (name, object, counts) in [
        ("job", ray_job("train"), json!([1, 2, 1])),
        ("cluster", cluster, json!([1, 2])),
    ] {
        let wrapper = manifest(AppWrapper::builder(name).queue("main").component(&object));
        let stored = ns.apply(&wrapper).await.unwrap();
        let component = &stored["spec"]["components"][0];
        let pod_sets = component["podSets"].as_array().unwrap().iter();
        assert_eq!(
            pod_sets
                .map(|set| set["replicas"].clone())
                .collect::<Value>(),
            counts
        );
        let has_submitter = component["template"]["spec"]["submitterPodTemplate"].is_object();
        assert_eq!(has_submitter, name == "job");
        assert_eq!(ns.apply(&wrapper).await.unwrap()["spec"], stored["spec"]);
    }
}

#[test]
fn each_webhook_refuses_a_wrapper_that_is_too_large_to_decode_safely() {
    let mut huge = manifest(training("train").namespace("a"));
    huge["spec"]["components"][0]["template"]["spec"]["template"]["spec"]["containers"][0]["env"] =
        vec![json!({"name": "A"}); 20_000].into();
    for webhook in [AppWrapperWebhook::defaulting, AppWrapperWebhook::validating] {
        let guarded = Simulation::new().webhook(webhook(Config::new()));
        let refusal = guarded.run().unwrap().create(huge.clone()).unwrap_err();
        assert!(refusal.message.contains("at most 50000"), "{refusal}");
    }
}
