//! Why pods do not run, with no Kueue in the cluster.

use std::sync::Mutex;

use serde_json::{Value, json};
use workload_core::object::{Gvk, ObjectRef};
use workload_core::session::{ExplainClient, ObstacleKind, Progress, Reason, Runtime};
use workload_kube::SessionClient;
use workload_testkit::{Behavior, eventually};

use crate::example::{assert_fails, session};
use crate::support::{Bench, PATIENCE, job, yaml};

impl Bench {
    async fn job_waits(&self, accept: impl Fn(&Reason) -> bool) -> String {
        let told =
            (self.objects).wait_for_explanation("batch/v1", "Job", "work", |it| accept(&it.reason));
        told.await.unwrap().to_string()
    }
}

fn has(kind: ObstacleKind) -> impl Fn(&Reason) -> bool {
    move |reason| matches!(reason, Reason::Pod { obstacle, .. } if obstacle.kind == kind)
}

#[tokio::test]
async fn a_pod_says_what_it_lacks() {
    let bench = Bench::new().await;
    bench.pods_will(Behavior::Creating);
    bench.apply(&job("")).await.unwrap();
    let are_bound =
        |pods: &[Value]| pods.len() == 2 && pods.iter().all(|it| it["status"]["podIP"].is_string());
    let pods = bench
        .objects
        .wait_for_list("v1", "Pod", "", are_bound)
        .await;
    // The simulated kubelets record no Events.
    for pod in pods.unwrap() {
        let metadata = &pod["metadata"];
        let about = json!({"kind": "Pod", "namespace": bench.ns(), "name": metadata["name"], "uid": metadata["uid"]});
        let event = json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"name": metadata["name"]}, "involvedObject": about,
            "reason": "Pulling", "message": "Pulling image \"i\"", "lastTimestamp": "2100-01-01T00:00:00Z",
        });
        bench.objects.create(&event).await.unwrap();
    }
    let said = bench
        .job_waits(|it| matches!(it, Reason::Pulling { .. }))
        .await;
    assert!(
        said.ends_with("waits for its image: Pulling image \"i\""),
        "{said}"
    );

    for (behavior, kind) in [
        (Behavior::ImagePullFailure, ObstacleKind::ImagePull),
        (Behavior::CrashLoop, ObstacleKind::Crashing),
    ] {
        bench.pods_will(behavior);
        bench.job_waits(has(kind)).await;
    }
    bench.pods_will(Behavior::Ready);
    bench.job_waits(|it| *it == Reason::Nothing).await;
    bench.pods_will(Behavior::Succeed);
    assert_eq!(
        bench.job_waits(|it| matches!(it, Reason::Ended(_))).await,
        "it has succeeded"
    );
}

#[tokio::test]
async fn a_claim_is_named_whether_it_is_missing_or_unbound() {
    let bench = Bench::new().await;
    let volumes = "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]";
    bench.apply(&job(volumes)).await.unwrap();
    let says = |wanted| move |it: &Reason| matches!(it, Reason::UnboundClaim { claim, message, .. } if claim == "data" && message == wanted);
    bench.job_waits(says("it does not exist")).await;
    let claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, \
                 spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";
    bench.objects.create(&yaml(claim)).await.unwrap();
    bench.job_waits(says("it is not bound")).await;
}

#[tokio::test]
async fn a_refusal_of_pods_is_read_from_events_or_the_status() {
    let refused = |cause| move |it: &Reason| matches!(it, Reason::CannotCreatePods { message } if message.contains(cause));
    let bench = Bench::new().await;
    let quota = yaml(
        "{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {pods: '0'}}}",
    );
    let quota = bench.objects.create(&quota).await.unwrap();
    let status = json!({"hard": {"pods": "0"}, "used": {"pods": "0"}});
    bench.objects.patch_status(&quota, &status).await.unwrap();
    let pod = yaml(
        "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: i}]}}",
    );
    let is_refused = || async { Ok::<_, ()>(bench.objects.dry_run(&pod).await.is_err()) };
    eventually("the quota to hold", is_refused, |it| *it)
        .await
        .unwrap();
    bench.apply(&job("")).await.unwrap();
    bench.job_waits(refused("exceeded quota")).await;
    bench
        .stalls_with(&job(""), &["its pods cannot be created", "exceeded quota"])
        .await;

    let bench = Bench::new().await;
    let restricted = "labels: {pod-security.kubernetes.io/enforce: restricted}";
    let namespace = format!(
        "{{apiVersion: v1, kind: Namespace, metadata: {{name: {}, {restricted}}}}}",
        bench.ns()
    );
    bench.objects.apply(&yaml(&namespace)).await.unwrap();
    eventually(
        "the level to hold",
        || async { Ok::<_, ()>(bench.objects.dry_run(&pod).await.is_err()) },
        |it| *it,
    )
    .await
    .unwrap();
    let deployment = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {a: b}}, \
                      template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}}}";
    bench.objects.create(&yaml(deployment)).await.unwrap();
    let accept = refused("violates PodSecurity");
    let told = (bench.objects)
        .wait_for_explanation("apps/v1", "Deployment", "web", |it| accept(&it.reason));
    told.await.unwrap();

    let output = session(Some(&bench), &["why", "deploy/web"]).await;
    let said = String::from_utf8_lossy(&output.stdout);
    let expected = format!("Deployment {}/web: its pods cannot be created", bench.ns());
    assert!(
        output.status.success() && said.starts_with(&expected),
        "{output:?}"
    );
    assert_fails(
        &session(Some(&bench), &["why", "job/web"]).await,
        "does not exist",
    );
    assert_fails(
        &session(Some(&bench), &["why", "nope/web"]).await,
        "is not served",
    );
}

#[tokio::test]
async fn progress_names_the_cause_while_the_wait_goes_on() {
    let bench = Bench::new().await;
    let runtime = job(&format!("nodeSelector: {{pool: {}}}", bench.ns()));
    bench.pods_will(Behavior::ImagePullFailure);
    bench.apply(&runtime).await.unwrap();
    let shown = Mutex::new(String::new());
    let note = |now: &Progress| *shown.lock().unwrap() = now.to_string();
    let until = async |part: &str| {
        let probe = || async { Ok::<_, ()>(shown.lock().unwrap().clone()) };
        eventually(part, probe, |line| line.contains(part))
            .await
            .unwrap();
    };
    let mend = async {
        until("is unschedulable: 0/").await;
        let pool = workload_testkit::Node::new(bench.ns()).label("pool", bench.ns());
        bench.cluster.add_node(&pool).await.unwrap();
        until("is failing to pull: container main: ImagePullBackOff").await;
        bench.pods_will(Behavior::Ready);
    };
    let waiting = runtime.wait_ready(&bench.client, bench.ns(), PATIENCE, &note);
    tokio::join!(waiting, mend).0.unwrap();
    assert_eq!(*shown.lock().unwrap(), "Running, 2/2 ready");
}

#[tokio::test]
async fn without_permissions_or_kueue_the_answer_is_shorter() {
    let bench = Bench::new().await;
    bench
        .apply(&job("nodeSelector: {any: where}"))
        .await
        .unwrap();
    bench.job_waits(has(ObstacleKind::Unschedulable)).await;
    let rbac = "apiVersion: rbac.authorization.k8s.io/v1, metadata: {name: r}";
    for object in [
        format!(
            "{{{rbac}, kind: Role, rules: [{{apiGroups: [batch], resources: [jobs], verbs: [get]}}]}}"
        ),
        format!(
            "{{{rbac}, kind: RoleBinding, roleRef: {{kind: Role, name: r}}, subjects: [{{kind: User, name: guest}}]}}"
        ),
    ] {
        bench.objects.create(&yaml(&object)).await.unwrap();
    }
    let guest = SessionClient::new(bench.cluster.user("guest").unwrap().client().unwrap());
    let work = ObjectRef::namespaced(Gvk::new("batch/v1", "Job"), bench.ns(), "work");
    let told = eventually("the role to hold", || guest.explain(&work), |_| true).await;
    assert_eq!(
        told.unwrap().to_string(),
        "no cause was found (could not read: Pod)"
    );

    let live = bench.objects.get("batch/v1", "Job", "work").await.unwrap();
    let suspend = json!({"spec": {"suspend": true}});
    bench.objects.patch(&live, &suspend).await.unwrap();
    let said = bench.job_waits(|it| *it == Reason::Suspended).await;
    assert_eq!(said, "it is suspended (could not read: Workload)");
}
