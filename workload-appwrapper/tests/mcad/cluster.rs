//! MCAD under its generated roles, on a real control plane. Capacity is cluster-wide, so the
//! scenarios take turns.

use serde_json::{Value, json};
use workload_appwrapper::ComponentKinds;
use workload_appwrapper::v1beta1::keys::{NAME_LABEL, NAMESPACE_LABEL};
use workload_appwrapper::v1beta1::{
    AppWrapper, AppWrapperWebhook, CapacityReconciler, ClusterInfo, DispatchReconciler,
    LifecycleReconciler,
};
use workload_core::session::{Explanation, Reason};
use workload_kube::operator::Operator;
use workload_testkit::{
    Behavior, Component, ControlPlane, Namespace, Node, Pods, Result, RunningOperator, Termination,
    eventually,
};

use crate::support::{
    API_VERSION, Edit, GPU, ITEM, MAX_REQUEUINGS, MIN_AVAILABLE, failures, job, object, pod, stage,
    why_queued, wrapping,
};

fn operator() -> Operator {
    let kinds = ComponentKinds::default().with_unlisted();
    Operator::new()
        .reconciler(CapacityReconciler::new())
        .reconciler(DispatchReconciler::new())
        .reconciler(LifecycleReconciler::new(kinds.clone()))
        .webhook(AppWrapperWebhook::validating(kinds))
}

async fn reaches(team: &Namespace, name: &str, wanted: &str) -> Result<Value> {
    team.wait_for(API_VERSION, "AppWrapper", name, |wrapper| {
        stage(&wrapper["status"]) == wanted
    })
    .await
}

async fn waits(team: &Namespace, name: &str, reason: &str) -> Result<Value> {
    let wrapper = team.wait_for(API_VERSION, "AppWrapper", name, |wrapper| {
        why_queued(wrapper).starts_with(reason)
    });
    let wrapper = wrapper.await?;
    let quotes = |told: &Explanation| matches!(&told.reason, Reason::Condition { message, .. } if why_queued(&wrapper).ends_with(message));
    (team.wait_for_explanation(API_VERSION, "AppWrapper", name, quotes)).await?;
    Ok(wrapper)
}

fn pods_of(team: &Namespace, wrapper: &str) -> Pods {
    Pods::in_namespace(team.name()).labeled(NAME_LABEL, wrapper)
}

#[tokio::test]
async fn mcad_runs_on_a_real_control_plane() -> Result<()> {
    let plane = ControlPlane::builder()
        .nodes([
            Node::new("open").gpus(9),
            Node::new("closed").gpus(8).taint("a", "b"),
        ])
        .arg(Component::ControllerManager, "--controllers=resourcequota")
        .crds([AppWrapper::crd().to_json(), ClusterInfo::crd().to_json()])
        .start()
        .await?;
    let system = plane.namespace().await?;
    system
        .create(&pod("foreign", 1).with("spec.nodeName", "open"))
        .await?;
    system.create(&json!(ClusterInfo::new("cluster"))).await?;

    let mut operator = plane.run_operator(operator).await?;
    let has_eight = |info: &Value| info["status"]["capacity"][GPU] == "8";
    system
        .wait_for(API_VERSION, "ClusterInfo", "cluster", has_eight)
        .await?;

    dispatches_by_priority_within_capacity_and_completes(&plane, &mut operator).await?;
    requeues_to_the_limit_and_forces_deletion(&plane).await?;
    waits_for_quota(&plane).await?;
    fails_on_an_invalid_item_and_leaves_a_namesake(&plane).await?;
    fails_on_a_kind_that_the_operator_may_not_read(&plane).await?;
    refuses_what_the_user_could_not_create(&plane).await?;
    leaves_its_objects_when_deleted_with_orphaning(&plane).await?;
    retries_and_deletes_what_go_dispatched(&plane, &mut operator).await?;
    operator.stop().await
}

async fn dispatches_by_priority_within_capacity_and_completes(
    plane: &ControlPlane,
    operator: &mut RunningOperator,
) -> Result<()> {
    let team = plane.namespace().await?;
    let sized = |name, priority: i32| {
        wrapping(name, 6, &[job(name, 2, 3)])
            .with("spec.priority", priority)
            .with(&format!("{ITEM}.completionstatus"), "complete")
    };
    team.create(&sized("first", 9)).await?;
    reaches(&team, "first", "Running/created").await?;
    for (name, priority) in [("low", 1), ("high", 5)] {
        team.create(&sized(name, priority)).await?;
        waits(&team, name, "InsufficientResources").await?;
    }
    operator.restart().await?;

    plane
        .kubelets()
        .run(pods_of(&team, "first"), Behavior::Succeed);
    reaches(&team, "first", "Completed/").await?;
    let high = reaches(&team, "high", "Running/created").await?;
    assert_eq!(
        stage(&team.get(API_VERSION, "AppWrapper", "low").await?["status"]),
        "Pending/"
    );

    team.delete(&high).await?;
    team.wait_until_gone(API_VERSION, "AppWrapper", "high")
        .await?;
    assert_eq!(team.find("batch/v1", "Job", "high").await?, None);
    plane
        .kubelets()
        .run(pods_of(&team, "low"), Behavior::Succeed);
    let low = reaches(&team, "low", "Completed/").await?;
    assert_eq!(low["status"]["transitionCount"], 6);
    assert_eq!(
        team.get("batch/v1", "Job", "low").await?["status"]["succeeded"],
        2
    );
    Ok(())
}

async fn requeues_to_the_limit_and_forces_deletion(plane: &ControlPlane) -> Result<()> {
    let team = plane.namespace().await?;
    plane
        .kubelets()
        .run(pods_of(&team, "stuck"), Behavior::ImagePullFailure);
    plane
        .kubelets()
        .terminate(pods_of(&team, "stuck"), Termination::Never);
    let timing =
        json!({"timeInSeconds": 2, "pauseTimeInSeconds": 1, "forceDeletionTimeInSeconds": 1});
    let wrapper =
        wrapping("stuck", 8, &[pod("stuck", 8)]).with("spec.schedulingSpec.requeuing", timing);
    team.create(&wrapper.with(MAX_REQUEUINGS, 1).with(MIN_AVAILABLE, 1))
        .await?;

    let failed = reaches(&team, "stuck", "Failed/").await?;
    assert_eq!(failed["status"]["restarts"], 1);
    assert_eq!(failures(&failed), ["expected pods 1 but found pods 0"; 2]);
    assert!(team.list("v1", "Pod", "").await?.is_empty());
    Ok(())
}

async fn waits_for_quota(plane: &ControlPlane) -> Result<()> {
    let team = plane.namespace().await?;
    let hard = |gpus: u32| json!({"spec": {"hard": {"requests.nvidia.com/gpu": gpus}}});
    let quota = team
        .create(&object("v1", "ResourceQuota", "gpus").with("spec", hard(1)["spec"].clone()))
        .await?;
    team.wait_for("v1", "ResourceQuota", "gpus", |quota| {
        quota["status"]["used"].is_object()
    })
    .await?;
    plane
        .kubelets()
        .run(pods_of(&team, "two"), Behavior::Succeed);
    // The operator's cache of quotas may be a moment behind, so a probe has to be turned down first.
    let declared_only = wrapping("probe", 2, &[pod("probe", 0)]);
    let turned_down = || async {
        let probe = team.create(&declared_only).await?;
        let judged = team
            .wait_for(API_VERSION, "AppWrapper", "probe", |it| {
                it["status"]["conditions"].is_array()
            })
            .await;
        team.delete(&probe).await?;
        team.wait_until_gone(API_VERSION, "AppWrapper", "probe")
            .await?;
        judged.map(|probe| why_queued(&probe))
    };
    eventually("the quota to be seen", turned_down, |why| {
        why.starts_with("InsufficientQuota")
    })
    .await?;

    team.create(&wrapping("two", 2, &[pod("two", 2)])).await?;
    waits(&team, "two", "InsufficientQuota").await?;
    team.patch(&quota, &hard(2)).await?;
    reaches(&team, "two", "Completed/").await.map(drop)
}

async fn fails_on_an_invalid_item_and_leaves_a_namesake(plane: &ControlPlane) -> Result<()> {
    let team = plane.namespace().await?;
    let settings = object("v1", "ConfigMap", "settings");
    let invalid = pod("invalid", 0).with("spec.restartPolicy", "Sometimes");
    team.create(&wrapping("invalid", 0, &[settings.clone(), invalid]))
        .await?;
    let failed = reaches(&team, "invalid", "Failed/").await?;
    assert!(failures(&failed)[0].contains("restartPolicy"), "{failed}");
    assert_eq!(team.find("v1", "ConfigMap", "settings").await?, None);

    let theirs = team.create(&settings).await?;
    let clash = team.create(&wrapping("clash", 0, &[settings])).await?;
    reaches(&team, "clash", "Failed/").await?;
    team.delete(&clash).await?;
    team.wait_until_gone(API_VERSION, "AppWrapper", "clash")
        .await?;
    assert_eq!(team.refresh(&theirs).await?, theirs);
    Ok(())
}

async fn fails_on_a_kind_that_the_operator_may_not_read(plane: &ControlPlane) -> Result<()> {
    let team = plane.namespace().await?;
    let wrapper = team
        .create(&wrapping("keys", 8, &[object("v1", "Secret", "keys")]))
        .await?;
    let failed = reaches(&team, "keys", "Failed/").await?;
    assert!(failures(&failed)[0].contains("is forbidden"), "{failed}");
    team.delete(&wrapper).await?;
    team.wait_until_gone(API_VERSION, "AppWrapper", "keys")
        .await
}

async fn refuses_what_the_user_could_not_create(plane: &ControlPlane) -> Result<()> {
    const RBAC: &str = "rbac.authorization.k8s.io";
    let team = plane.namespace().await?;
    let rule = json!({"apiGroups": ["", "workload.codeflare.dev"], "resources": ["pods", "appwrappers"], "verbs": ["create"]});
    let named = |kind| object(&format!("{RBAC}/v1"), kind, "submitter");
    team.create(&named("Role").with("rules", json!([rule])))
        .await?;
    let binding = named("RoleBinding")
        .with(
            "roleRef",
            json!({"apiGroup": RBAC, "kind": "Role", "name": "submitter"}),
        )
        .with(
            "subjects",
            json!([{"apiGroup": RBAC, "kind": "User", "name": "submitter"}]),
        );
    team.create(&binding).await?;

    let api = kube::Api::<AppWrapper>::namespaced(plane.user("submitter")?.client()?, team.name());
    let submit = async |template| {
        let wrapper = AppWrapper::from_json(&wrapping("mine", 0, &[template])).unwrap();
        let dry_run = kube::api::PostParams {
            dry_run: true,
            field_manager: None,
        };
        api.create(&dry_run, &wrapper).await
    };
    eventually(
        "a wrapped pod to be accepted",
        || submit(pod("mine", 0)),
        |_| true,
    )
    .await?;
    let refusal = submit(job("mine", 1, 0)).await.unwrap_err().to_string();
    assert!(
        refusal.contains("GenericItems[0].generictemplate")
            && refusal.contains("may not create jobs.batch"),
        "{refusal}"
    );
    Ok(())
}

async fn leaves_its_objects_when_deleted_with_orphaning(plane: &ControlPlane) -> Result<()> {
    let team = plane.namespace().await?;
    team.create(&wrapping("kept", 0, &[job("kept", 1, 0)]))
        .await?;
    reaches(&team, "kept", "Running/created").await?;
    kube::Api::<AppWrapper>::namespaced(plane.client()?, team.name())
        .delete("kept", &kube::api::DeleteParams::orphan())
        .await
        .unwrap();
    team.wait_until_gone(API_VERSION, "AppWrapper", "kept")
        .await?;
    team.get("batch/v1", "Job", "kept").await.map(drop)
}

async fn retries_and_deletes_what_go_dispatched(
    plane: &ControlPlane,
    operator: &mut RunningOperator,
) -> Result<()> {
    let team = plane.namespace().await?;
    // Too large to be dispatched before it is given the status that Go's MCAD would have left.
    let wrapper = wrapping("old", 99, &[job("old", 1, 0)])
        .with(MIN_AVAILABLE, 2)
        .with("spec.schedulingSpec.requeuing.pauseTimeInSeconds", 1);
    let wrapper = team.create(&wrapper).await?;
    waits(&team, "old", "InsufficientResources").await?;
    let labels = json!({NAME_LABEL: "old", NAMESPACE_LABEL: team.name()});
    let gos = job("old", 1, 0).with("spec.template.metadata.labels", labels);
    let gos = team.create(&gos).await?;
    operator.kill();
    let status =
        json!({"state": "Running", "step": "created", "dispatchTimestamp": "2020-01-01T00:00:00Z"});
    team.patch_status(&wrapper, &status).await?;
    operator.restart().await?;

    reaches(&team, "old", "Pending/").await?;
    assert!(team.list("v1", "Pod", "").await?.is_empty());
    let fitting = wrapping("old", 0, &[job("old", 1, 0)]);
    let items = json!({"spec": {"resources": fitting["spec"]["resources"]}});
    team.patch(&wrapper, &items).await?;
    reaches(&team, "old", "Running/created").await?;
    assert_ne!(
        team.refresh(&gos).await?["metadata"]["uid"],
        gos["metadata"]["uid"]
    );
    team.delete(&wrapper).await?;
    team.wait_until_gone(API_VERSION, "AppWrapper", "old").await
}
