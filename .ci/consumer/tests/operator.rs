use consumer::{RENDERS, Render, start_cache};
use serde_json::{Value, json};
use workload_appwrapper::v1beta2::AppWrapper;
use workload_core::kueue::{JobKind, keys::QUEUE_NAME};
use workload_core::session::{Applied, MockClient};
use workload_kaiwo::KaiwoService;
use workload_kube::SessionClient;
use workload_testkit::ControlPlane;
use workload_testkit::conformance::JobConformance;
use workload_testkit::kueue::{API_VERSION as KUEUE, stand_in_crds};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

async fn plane() -> Result<&'static ControlPlane> {
    let crds = stand_in_crds().into_iter().chain([consumer::crd()]);
    Ok(ControlPlane::builder().crds(crds).shared().await?)
}

fn render() -> Value {
    json!({
        "apiVersion": "example.com/v1",
        "kind": "Render",
        "metadata": {"name": "trailer", "labels": {QUEUE_NAME: "main"}},
        "spec": {"workers": 2, "template": {"spec": {
            "containers": [{"name": "main", "image": "example.com/render:1"}],
        }}},
    })
}

#[tokio::test]
async fn the_cache_is_applied_with_our_keys_and_no_sidecar() -> Result {
    let mut client = MockClient::new();
    client.expect_apply().once().returning(|desired| {
        let pod = &desired.object()["spec"]["template"];
        let labels = &pod["metadata"]["labels"];
        assert_eq!(labels["farm.example.com/session"], "assets");
        assert_eq!(pod["spec"]["containers"].as_array().unwrap().len(), 1);
        assert!(!desired.object().to_string().contains("okdev"));
        Ok(Applied::Created)
    });
    client.expect_wait().once().returning(|_| Ok(()));
    Ok(start_cache(&client, "farm").await?)
}

#[tokio::test]
async fn the_cache_becomes_ready() -> Result {
    let plane = plane().await?;
    let ns = plane.namespace().await?;
    let client = SessionClient::new(plane.client()?);
    start_cache(&client, ns.name()).await?;

    let ours = "farm.example.com/session=assets";
    let pods = ns.list("v1", "Pod", ours).await?;
    let phases: Vec<_> = pods.iter().map(|pod| &pod["status"]["phase"]).collect();
    assert_eq!(phases, ["Running", "Running"]);
    Ok(())
}

#[test]
fn renders_conform() -> Result {
    JobConformance::new(JobKind::<Render>::new(RENDERS), render())
        .starting(json!({"active": 2, "ready": 1}))
        .ready(json!({"active": 2, "ready": 2}))
        .stopped(json!({"active": 0}))
        .succeeded(json!({"outcome": "Rendered"}))
        .failed(json!({"outcome": "Abandoned"}))
        .check()?;
    Ok(())
}

#[tokio::test]
async fn a_render_runs_once_it_is_admitted() -> Result {
    let plane = plane().await?;
    let ns = plane.namespace().await?;
    let namespace = ns.name().to_owned();
    let build = move || consumer::operator(&namespace);
    let mut operator = plane.run_operator(build).await?;

    let render = ns.create(&render()).await?;
    assert_eq!(render["spec"]["suspend"], true, "the webhook suspends it");
    let workloads = ns
        .wait_for_list(KUEUE, "Workload", "", |all| all.len() == 1)
        .await?;
    assert_eq!(workloads[0]["spec"]["podSets"][0]["count"], 2);

    // No Kueue runs, so the test admits the Workload.
    ns.admit(&workloads[0]).await?;
    let resumed = |render: &Value| render["spec"]["suspend"] == false;
    ns.wait_for("example.com/v1", "Render", "trailer", resumed)
        .await?;

    let requeue = json!({"metadata": {"labels": {QUEUE_NAME: "other"}}});
    let refusal = ns.patch(&render, &requeue).await.unwrap_err().to_string();
    assert!(refusal.contains("denied the request"), "{refusal}");
    Ok(operator.stop().await?)
}

#[test]
fn an_appwrapper_counts_its_pods() -> Result {
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "main"},
        "spec": render()["spec"]["template"]["spec"],
    });
    let wrapper = AppWrapper::builder("one").component(&pod).build()?;
    assert_eq!(wrapper.expected_pods()?, 1);
    Ok(())
}

#[test]
fn a_kaiwo_service_is_read() -> Result {
    let service = KaiwoService::from_json(&json!({"metadata": {"name": "chat"}, "spec": {}}))?;
    assert_eq!(service.metadata.name.as_deref(), Some("chat"));
    Ok(())
}
