//! Beside two real Kueues, under the generated roles and the quota audit.

use serde_json::{Value, json};
use workload_appwrapper::v1beta2::{AppWrapper, AppWrapperWebhook, Config, LifecycleReconciler};
use workload_core::kueue::pod::{self, PodIntegration, PodWebhook};
use workload_core::kueue::{GenericJob, JobKind, JobReconciler, Options, keys};
use workload_kube::operator::Operator;
use workload_testkit::kueue::API_VERSION;
use workload_testkit::{Behavior, Pods, condition};

use super::kinds::{declared, render, typed};
use super::pair::{CONNECTION, Pair, pods, queue};
use crate::controller::Controller;
use crate::support::{holds, job, queued, template};

/// The Render controller runs in both clusters.
async fn renders<J: GenericJob>(kind: JobKind<J>) -> Pair {
    Pair::new(move |operator: Operator, options| {
        (operator.reconciler(Controller::new())).queue_jobs(kind.clone(), options)
    })
    .await
}

fn has_no_quota(workload: &Value) -> bool {
    workload["status"]["admission"].is_null()
}

async fn succeeds(pair: &Pair, job: &Value) {
    let all = Pods::in_namespace(pair.worker.ns.name());
    pair.worker.plane.kubelets().run(all, Behavior::Succeed);
    let finished = pair.manager.workload(job, holds("Finished")).await;
    assert_eq!(condition(&finished, "Finished")["reason"], "Succeeded");
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_job_runs_on_the_worker_is_evicted_on_the_manager_and_succeeds() {
    let _shared = CONNECTION.read().await;
    let pair = renders(typed()).await;
    let (manager, worker) = (&pair.manager, &pair.worker);
    let job = manager.create(&render("film", 2)).await;
    assert_eq!(job["spec"]["managedBy"], keys::MULTIKUEUE);
    let [own, _] = pair.runs(&job, 2).await;
    let reported = manager.ns.refresh(&job).await.unwrap();
    assert_eq!(reported["status"]["running"], 2);

    let take_back = json!({"spec": {"managedBy": null}});
    let refusal = manager.ns.patch(&job, &take_back).await.unwrap_err();
    assert!(refusal.to_string().contains("spec.managedBy"), "{refusal}");

    let set_active = async |active: bool| {
        let patch = json!({"spec": {"active": active}});
        manager.ns.patch(&own, &patch).await.unwrap();
    };
    set_active(false).await;
    manager.until(&own, has_no_quota).await;
    assert_eq!(pods(&worker.ns).await, [] as [Value; 0]);
    let stopped = manager.ns.refresh(&job).await.unwrap();
    assert_eq!(stopped["status"]["active"], 0);
    assert_eq!(stopped["spec"]["suspend"], true);
    let pod_spec = |job: &Value| job["spec"]["template"]["spec"].clone();
    assert_eq!(pod_spec(&stopped), pod_spec(&job));

    set_active(true).await;
    pair.runs(&job, 2).await;
    succeeds(&pair, &job).await;
    let ended = manager.ns.refresh(&job).await.unwrap();
    assert_eq!(ended["status"]["succeeded"], 2);
    pair.end().await;
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_declared_job_is_preempted_on_the_worker_edited_and_deleted() {
    let _shared = CONNECTION.read().await;
    let pair = renders(declared()).await;
    let (manager, worker) = (&pair.manager, &pair.worker);
    let job = manager.create(&render("film", 2)).await;
    let [own, _] = pair.runs(&job, 2).await;

    let class = pair
        .clusters
        .worker()
        .workload_priority_class("urgent", 100);
    class.await.unwrap();
    let mut urgent = render("urgent", 4);
    urgent["metadata"]["labels"][keys::PRIORITY_CLASS] = json!("urgent");
    let urgent = worker.create(&urgent).await;
    worker.workload(&urgent, holds("PodsReady")).await;
    let is_queued_again = |it: &Value| holds("QuotaReserved")(it) && !holds("Admitted")(it);
    let waiting = manager.until(&own, is_queued_again).await;
    let evictions = &waiting["status"]["schedulingStats"]["evictions"];
    assert_eq!(evictions[0]["reason"], "AdmissionCheck");
    worker.ns.delete(&urgent).await.unwrap();
    pair.runs(&job, 2).await;

    let grow = json!({"spec": {"workers": 3}});
    manager.ns.patch(&job, &grow).await.unwrap();
    pair.runs(&job, 3).await;
    manager.ns.delete(&job).await.unwrap();
    pair.end().await;
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_lost_worker_gives_the_quota_back_and_the_job_ends_once_it_returns() {
    let _alone = CONNECTION.write().await;
    let pair = renders(typed()).await;
    let mut job = render("film", 2);
    job["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = json!(1);
    let job = pair.manager.create(&job).await;
    let [own, _] = pair.runs(&job, 2).await;

    pair.clusters.disconnect().await.unwrap();
    let name = own["metadata"]["name"].as_str().unwrap();
    let ns = &pair.manager.ns;
    let released = (ns.wait_for(API_VERSION, "Workload", name, has_no_quota)).await;
    let (stale, left) = (ns.refresh(&job).await, pods(&pair.worker.ns).await);
    pair.clusters.connect().await.unwrap();
    let released = released.unwrap();
    assert_eq!(condition(&released, "Evicted")["reason"], "AdmissionCheck");
    assert_eq!(stale.unwrap()["status"]["active"], 2);
    assert_eq!(left.len(), 2);

    // Kueue either removes the old copy or reserves quota again, whichever it comes to first.
    pair.manager.until(&own, holds("QuotaReserved")).await;
    succeeds(&pair, &job).await;
    let ended = ns.refresh(&job).await.unwrap();
    assert_eq!(ended["status"]["succeeded"], 2);
    pair.end().await;
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_job_of_the_same_name_on_the_worker_is_left_alone() {
    let _shared = CONNECTION.read().await;
    let pair = renders(typed()).await;
    let (manager, worker) = (&pair.manager, &pair.worker);
    let theirs = worker.create(&render("film", 1)).await;
    worker.workload(&theirs, holds("PodsReady")).await;
    let before = worker.until(&theirs, |_| true).await;

    let job = manager.create(&render("film", 2)).await;
    let own = manager.workload(&job, holds("QuotaReserved")).await;
    worker.until(&own, holds("Admitted")).await;
    manager.ns.delete(&job).await.unwrap();
    let name = own["metadata"]["name"].as_str().unwrap();
    let gone = worker.ns.wait_until_gone(API_VERSION, "Workload", name);
    gone.await.unwrap();
    assert_eq!(worker.ns.refresh(&theirs).await.unwrap(), before);
    pair.end().await;
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn jobs_and_pods_are_rejected_and_other_queues_run_locally() {
    let _shared = CONNECTION.read().await;
    let mut pair = Pair::new(|operator: Operator, options: Options| {
        operator
            .reconciler(Controller::new())
            .queue_jobs(typed(), options.clone())
            .queue_jobs(JobKind::batch(), options.clone())
            .reconciler(JobReconciler::new(PodIntegration::new(), options.clone()))
            .webhook(PodWebhook::defaulting(options))
    })
    .await;
    let manager = &pair.manager;
    let single = |name| queued("v1", "Pod", name, &template("1")["spec"]);
    let mut member = single("member");
    member["metadata"]["labels"][pod::keys::GROUP_NAME] = json!("group");
    member["metadata"]["annotations"] = json!({pod::keys::GROUP_TOTAL_COUNT: "1"});
    let mut foreign = render("foreign", 1);
    foreign["spec"]["managedBy"] = json!("example.com/other");
    for object in [job("batch", 1), single("single"), member, foreign] {
        manager.create(&object).await;
    }
    let is_rejected = |it: &Value| it["spec"]["active"] == false && has_no_quota(it);
    let all = |all: &[Value]| all.len() == 4 && all.iter().all(is_rejected);
    let rejected = manager.ns.wait_for_list(API_VERSION, "Workload", "", all);
    for workload in rejected.await.unwrap() {
        let reason = &condition(&workload, "Evicted")["reason"];
        assert_eq!(reason, "DeactivatedDueToAdmissionCheck", "{workload}");
    }
    let held = pods(&manager.ns).await;
    let is_gated = |pod: &Value| pod["spec"]["schedulingGates"][0].is_object();
    assert!(held.len() == 2 && held.iter().all(is_gated), "{held:?}");

    queue("local", "node-1").apply(&manager.ns).await.unwrap();
    let mut local = render("local", 1);
    local["metadata"]["labels"][keys::QUEUE_NAME] = json!("local");
    let created = manager.create(&local).await;
    manager.workload(&created, holds("PodsReady")).await;
    local["metadata"]["name"] = json!("astray");
    local["spec"]["managedBy"] = json!(keys::MULTIKUEUE);
    manager.create(&local).await;
    let warning = manager.event("NotDispatched").await;
    assert_eq!(warning["involvedObject"]["name"], "astray");
    assert_eq!(pods(&pair.worker.ns).await, [] as [Value; 0]);
    pair.stop().await;
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_wrapper_carries_a_batch_job_if_the_manager_may_create_those() {
    let _shared = CONNECTION.read().await;
    let pair = Pair::new(|operator: Operator, options| {
        operator
            .reconciler(LifecycleReconciler::new(Config::new()))
            .webhook(AppWrapperWebhook::defaulting(Config::new()))
            .webhook(AppWrapperWebhook::validating(Config::new()))
            .queue_jobs(JobKind::<AppWrapper>::of(), options)
    })
    .await;
    let mut component = job("train", 2);
    component["metadata"] = json!({"name": "train"});
    let wrapper = AppWrapper::builder("train").component(&component);
    let wrapper = json!(wrapper.queue("main").build().unwrap());

    let (rbac, metadata) = ("rbac.authorization.k8s.io", json!({"name": "wrapped"}));
    let creates = json!({"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["create"]});
    let subject = json!({"kind": "User", "name": pair.clusters.worker_user()});
    let role = json!({"apiGroup": rbac, "kind": "Role", "name": "wrapped"});
    for mut object in [
        json!({"kind": "Role", "rules": [creates]}),
        json!({"kind": "RoleBinding", "roleRef": role, "subjects": [subject]}),
    ] {
        object["apiVersion"] = json!(format!("{rbac}/v1"));
        object["metadata"] = metadata.clone();
        pair.worker.create(&object).await;
    }
    let wrapper = pair.manager.create(&wrapper).await;
    pair.runs(&wrapper, 2).await;
    let jobs = pair.manager.ns.list("batch/v1", "Job", "").await.unwrap();
    assert_eq!(jobs, [] as [Value; 0]);
    succeeds(&pair, &wrapper).await;
    let ended = pair.manager.ns.refresh(&wrapper).await.unwrap();
    assert_eq!(ended["status"]["phase"], "Succeeded");
    assert!(ended["metadata"]["finalizers"].is_null(), "{ended}");
    pair.end().await;
}
