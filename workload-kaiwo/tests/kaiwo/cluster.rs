//! On a real control plane that has our CRDs, Kueue's kinds without Kueue, and nothing of Ray.

use serde_json::{Value, json};
use workload_kaiwo::KaiwoService;
use workload_kaiwo::api::{KaiwoConfig, KaiwoConfigSpec};
use workload_testkit::{ControlPlane, Namespace, RunningOperator, kueue};

use crate::support::*;

async fn prepare() -> (Namespace, RunningOperator) {
    let plane = ControlPlane::builder()
        .without_scheduler()
        .crds([KaiwoService::crd().to_json(), KaiwoConfig::crd().to_json()])
        .crds(kueue::stand_in_crds());
    let (ns, operator) = start(plane.shared().await.unwrap()).await;
    let queue = json!({"apiVersion": kueue::API_VERSION, "kind": "ClusterQueue", "metadata": {"name": "kaiwo"}});
    ns.apply(&queue).await.unwrap();
    (ns, operator)
}

async fn until_refused(ns: &Namespace, reason: &str) -> String {
    let wanted = format!("False/{reason}");
    let is_refused = |service: &Value| {
        has_status(service, "ERROR") && verdict(service, "SpecAccepted") == wanted
    };
    let service = ns
        .wait_for(SERVICE.api_version(), SERVICE.kind(), "chat", is_refused)
        .await;
    message(&service.unwrap(), "SpecAccepted").to_owned()
}

#[tokio::test]
async fn the_api_server_applies_the_defaults_that_decoding_does() {
    let (ns, _operator) = prepare().await;
    let manifest = service("chat", json!({"storage": {"data": {}, "huggingFace": {}}}));
    let decoded = json!(KaiwoService::from_json(&manifest).unwrap());
    assert_eq!(
        ns.dry_run(&manifest).await.unwrap()["spec"],
        decoded["spec"]
    );
    assert_eq!(ns.dry_run(&decoded).await.unwrap()["spec"], decoded["spec"]);

    let config = merged(
        json!(KaiwoConfig::default()),
        json!({"metadata": {"name": "kaiwo"}, "spec": null}),
    );
    let stored: KaiwoConfig = serde_json::from_value(ns.dry_run(&config).await.unwrap()).unwrap();
    assert_eq!(stored.spec, KaiwoConfigSpec::default());
}

#[tokio::test]
async fn each_kind_of_bad_input_is_an_error_until_it_is_corrected() {
    let (ns, operator) = prepare().await;
    ns.create(&service("chat", json!({"duration": "2 days"})))
        .await
        .unwrap();
    assert!(
        until_refused(&ns, "InvalidSpec")
            .await
            .starts_with("spec.duration: ")
    );
    edit(&ns, "chat", json!({"duration": null, "ray": true})).await;
    assert!(
        until_refused(&ns, "NotInstalled")
            .await
            .contains("AppWrapper")
    );
    let mut writes = operator.writes().unwrap();
    writes.retain(|write| !["events", "kaiwoservices/status"].contains(&write.resource.as_str()));
    assert_eq!(writes, []);

    // A rule that only the API server knows.
    let pod = json!({"containers": [{"name": "main", "ports": [{"containerPort": 70000}]}]});
    edit(
        &ns,
        "chat",
        json!({"ray": false, "deployment": {"spec": {"template": {"spec": pod}}}}),
    )
    .await;
    assert!(
        until_refused(&ns, "Refused")
            .await
            .contains("containers[0].ports[0].containerPort")
    );

    edit(&ns, "chat", json!({"deployment": null})).await;
    until(&ns, "chat", "PENDING").await;
    ns.wait_for("apps/v1", "Deployment", "chat", |_| true)
        .await
        .unwrap();
}

#[tokio::test]
async fn a_download_precedes_the_child_and_all_goes_with_the_service() {
    let (ns, _operator) = prepare().await;
    let manifest = ns
        .create(&service("chat", json!({"storage": git_storage()})))
        .await
        .unwrap();
    let pods = ns
        .wait_for_list("v1", "Pod", "kaiwo.silogen.ai/type=downloader", |pods| {
            pods.len() == 1
        })
        .await;
    until(&ns, "chat", "DOWNLOADING").await;
    assert_eq!(
        ns.find("apps/v1", "Deployment", "chat").await.unwrap(),
        None
    );

    ns.patch_status(&pods.unwrap()[0], &json!({"phase": "Succeeded"}))
        .await
        .unwrap();
    assert_eq!(
        verdict(&until(&ns, "chat", "PENDING").await, "DownloadJobSucceeded"),
        "True/JobCompleted"
    );
    let made = [
        ("apps/v1", "Deployment", "chat"),
        ("batch/v1", "Job", "chat-download"),
        ("v1", "ConfigMap", "chat-download"),
    ];
    for (api_version, kind, name) in made {
        ns.wait_for(api_version, kind, name, |_| true)
            .await
            .unwrap();
    }

    ns.delete(&manifest).await.unwrap();
    for (api_version, kind, name) in made {
        ns.wait_until_gone(api_version, kind, name).await.unwrap();
    }
    // The controller that lifts a claim's protection does not run here.
    let is_deleted = |claim: &Value| claim["metadata"]["deletionTimestamp"].is_string();
    ns.wait_for("v1", "PersistentVolumeClaim", "chat-data", is_deleted)
        .await
        .unwrap();
}
