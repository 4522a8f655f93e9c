use k8s_openapi::api::core::v1::PodSpec;
use serde_json::json;
use tokio::sync::Notify;
use workload_core::session::{Error, GenericRuntime, PodRuntime, Runtime, TargetRef};
use workload_kube::SessionClient;
use workload_testkit::{Behavior, Scope, stand_in_crd};

use crate::support::{Bench, PATIENCE, case, job, okdev, session, yaml};

#[tokio::test]
async fn a_wait_may_start_before_the_workload_exists() {
    let bench = Bench::new().await;
    let (runtime, looked) = (case("05-statefulset.yaml", okdev()), Notify::new());
    let on_progress = |_: &_| looked.notify_one();
    let (waited, applied) = tokio::join!(
        runtime.wait_ready(&bench.client, bench.ns(), PATIENCE, &on_progress),
        async {
            looked.notified().await;
            let mut object = runtime.prepare(bench.ns()).unwrap();
            // Nothing here provisions volumes.
            object["spec"]["volumeClaimTemplates"] = json!([]);
            bench.apply_object(&object).await
        }
    );
    applied.unwrap();
    waited.unwrap();
    let pods = bench.objects.list("v1", "Pod", "").await.unwrap();
    assert_eq!(
        pods.iter()
            .filter(|pod| pod["status"]["phase"] == "Running")
            .count(),
        2
    );
}

#[tokio::test]
async fn the_master_is_chosen_once_all_workers_are_ready() {
    let bench = Bench::new().await;
    let crd = stand_in_crd("kubeflow.org/v1", "PyTorchJob", Scope::Namespaced);
    bench.cluster.install_crd(&crd).await.unwrap();
    let runtime = case("03-pytorchjob-anchors.yaml", okdev());
    bench.apply(&runtime).await.unwrap();
    let stored = bench
        .objects
        .get("kubeflow.org/v1", "PyTorchJob", "ddp")
        .await
        .unwrap();
    // The test stands in for the training operator.
    let start = async |role: &str, name: &str| {
        let mut pod = stored["spec"]["pytorchReplicaSpecs"][role]["template"].clone();
        (pod["apiVersion"], pod["kind"], pod["metadata"]["name"]) =
            ("v1".into(), "Pod".into(), name.into());
        bench.objects.create(&pod).await.unwrap();
    };
    start("Master", "master").await;
    bench
        .stalls_with(
            &runtime,
            &["1/4 ready", "missing: 3 of 4 expected pods, of role Worker"],
        )
        .await;
    for name in ["a", "b", "c"] {
        start("Worker", name).await;
    }
    bench.wait(&runtime).await.unwrap();
    let expected = TargetRef {
        pod_name: "master".into(),
        container: "pytorch".into(),
        role: Some("Master".into()),
    };
    assert_eq!(
        runtime
            .select_target(&bench.client, bench.ns())
            .await
            .unwrap(),
        expected
    );
}

#[tokio::test]
async fn a_changed_deployment_is_not_ready_until_its_old_pod_is_gone() {
    let bench = Bench::new().await;
    let old = case("04-deployment-scalars.yaml", okdev());
    bench.apply(&old).await.unwrap();
    bench.wait(&old).await.unwrap();
    let before = old.select_target(&bench.client, bench.ns()).await.unwrap();

    // While it is paused, the old pod is ready and the only one.
    let new = case("04-deployment-scalars.yaml", okdev().pre_stop("bye"));
    let mut paused = new.prepare(bench.ns()).unwrap();
    paused["spec"]["paused"] = true.into();
    bench.apply_object(&paused).await.unwrap();
    bench
        .stalls_with(&new, &["1/1 ready", "the rollout has updated 0 of 1 pods"])
        .await;

    bench.apply(&new).await.unwrap();
    bench.wait(&new).await.unwrap();
    assert_ne!(
        new.select_target(&bench.client, bench.ns()).await.unwrap(),
        before
    );
}

#[tokio::test]
async fn a_timeout_says_what_is_in_the_way() {
    let stall = async |fields, behavior, parts: &[&str]| {
        let bench = Bench::new().await;
        bench.pods_will(behavior);
        bench.apply(&job(fields)).await.unwrap();
        bench.stalls_with(&job(fields), parts).await;
    };
    tokio::join!(
        stall(
            "nodeSelector: {gpu: big}",
            Behavior::Ready,
            &["is unschedulable: 0/2 nodes are available"]
        ),
        stall(
            "schedulingGates: [{name: example.test/quota}]",
            Behavior::Ready,
            &["is gated: example.test/quota"]
        ),
        stall(
            "",
            Behavior::ImagePullFailure,
            &["is failing to pull: container main: ImagePullBackOff"]
        ),
        stall(
            "",
            Behavior::CrashLoop,
            &[
                "is crashing: container main exited with code 1",
                "restarts: 3"
            ]
        ),
        stall(
            "priorityClassName: absent",
            Behavior::Ready,
            &["missing: 2 of 2 expected pods"]
        ),
    );
}

#[tokio::test]
async fn a_job_that_fails_or_completes_ends_the_wait_at_once() {
    let end = async |behavior| {
        let bench = Bench::new().await;
        bench.pods_will(behavior);
        bench.apply(&job("")).await.unwrap();
        bench.wait(&job("")).await.unwrap_err()
    };
    let failed = end(Behavior::Fail(3)).await;
    assert!(
        matches!(&failed, Error::PodFailed { reason, .. } if reason.contains("code 3")),
        "{failed}"
    );
    assert!(matches!(end(Behavior::Succeed).await, Error::Completed(_)));
}

#[tokio::test]
async fn one_pod_is_followed_from_absent_to_ready_to_deleted() {
    let bench = Bench::new().await;
    let runtime = PodRuntime::new(okdev(), PodSpec::default());
    assert!(matches!(
        bench.wait(&runtime).await,
        Err(Error::NotFound(_))
    ));
    bench.apply(&runtime).await.unwrap();
    bench.wait(&runtime).await.unwrap();
    assert_eq!(
        runtime
            .select_target(&bench.client, bench.ns())
            .await
            .unwrap()
            .container,
        "dev"
    );

    bench.pods_will(Behavior::Unready);
    bench
        .objects
        .wait_for("v1", "Pod", "okdev-demo", |pod| {
            pod["status"]["containerStatuses"][0]["ready"] == false
        })
        .await
        .unwrap();
    let looked = Notify::new();
    let on_progress = |_: &_| looked.notify_one();
    let (waited, deleted) = tokio::join!(
        runtime.wait_ready(&bench.client, bench.ns(), PATIENCE, &on_progress),
        async {
            looked.notified().await;
            runtime
                .delete(
                    &bench.client,
                    bench.ns(),
                    workload_core::session::IfMissing::Fail,
                )
                .await
        }
    );
    deleted.unwrap();
    assert!(
        matches!(waited, Err(Error::PodDeleted { .. })),
        "{waited:?}"
    );
}

#[tokio::test]
async fn a_denied_watch_fails_at_once_but_a_job_needs_only_rights_to_pods() {
    let mut bench = Bench::new().await;
    bench.apply(&job("")).await.unwrap();
    let reader = format!("reader-{}", bench.ns());
    bench.client = SessionClient::new(bench.cluster.user(&reader).unwrap().client().unwrap());
    assert!(matches!(
        bench.wait(&job("")).await,
        Err(Error::Denied { .. })
    ));

    for grant in [
        "kind: Role\nrules: [{apiGroups: [''], resources: [pods], verbs: [list, watch]}]",
        &format!(
            "kind: RoleBinding\nroleRef: {{kind: Role, name: pods}}\nsubjects: [{{kind: User, name: {reader}}}]"
        ),
    ] {
        let object = yaml(&format!(
            "apiVersion: rbac.authorization.k8s.io/v1\nmetadata: {{name: pods}}\n{grant}"
        ));
        bench.objects.create(&object).await.unwrap();
    }
    let runtime = job("");
    workload_testkit::eventually("the grant", || bench.wait(&runtime), |()| true)
        .await
        .unwrap();
}

#[tokio::test]
async fn a_partitioned_rollout_is_done_once_its_part_is_updated() {
    let bench = Bench::new().await;
    for image in ["old", "new"] {
        let set = yaml(&format!(
            "{{apiVersion: apps/v1, kind: StatefulSet, metadata: {{name: db}}, spec: {{replicas: 4, \
             selector: {{matchLabels: {{app: db}}}}, updateStrategy: {{rollingUpdate: {{partition: 1}}}}, \
             template: {{metadata: {{labels: {{app: db}}}}, spec: {{containers: [{{name: main, image: {image}}}]}}}}}}}}"
        ));
        let runtime = GenericRuntime::from_object(session("demo"), set);
        let runtime = runtime.infer().unwrap();
        bench.apply(&runtime).await.unwrap();
        bench.wait(&runtime).await.unwrap();
    }
    let pods = bench.objects.list("v1", "Pod", "").await.unwrap();
    let images = pods
        .iter()
        .map(|pod| &pod["spec"]["containers"][0]["image"]);
    assert_eq!(images.collect::<Vec<_>>(), ["old", "new", "new", "new"]);
}
