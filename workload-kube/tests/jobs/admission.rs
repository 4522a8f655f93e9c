//! What happens around an admission by the real Kueue.

use serde_json::{Value, json};
use workload_core::kueue::keys;
use workload_testkit::Behavior;
use workload_testkit::kueue::{API_VERSION, Flavor, Queue};

use crate::support::{Bench, HOSTNAME, batch, condition, holds, is_running, job, template};

async fn pods(bench: &Bench, count: usize) -> Vec<Value> {
    bench
        .ns
        .wait_for_list("v1", "Pod", "", |pods| pods.len() == count)
        .await
        .unwrap()
}

fn cluster_object(kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_job_admitted_at_exactly_its_minimum_starts_and_is_restored() {
    let bench = Bench::with_kueue(batch()).await;
    let mut manifest = job("partial", 6);
    manifest["metadata"]["annotations"] = json!({keys::JOB_MIN_PARALLELISM: "4"});
    let job = bench.create(&manifest).await;
    assert_eq!(
        bench.until(&job, is_running).await["spec"]["parallelism"],
        4
    );

    let workload = bench.workload(&job, holds("Admitted")).await;
    bench
        .ns
        .patch(&workload, &json!({"spec": {"active": false}}))
        .await
        .unwrap();
    let released = bench
        .workload(&job, |workload| workload["status"]["admission"].is_null())
        .await;
    assert_eq!(condition(&released, "Requeued")["status"], "False");
    assert_eq!(released["metadata"]["uid"], workload["metadata"]["uid"]);
    let stopped = bench.ns.refresh(&job).await.unwrap();
    assert_eq!(
        (
            &stopped["spec"]["parallelism"],
            &stopped["spec"]["template"]
        ),
        (&json!(6), &job["spec"]["template"])
    );
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn succeeded_pods_give_their_quota_to_the_next_job() {
    let bench = Bench::with_kueue(batch()).await;
    let first = bench.create(&job("first", 4)).await;
    let ready = bench.workload(&first, holds("PodsReady")).await;
    assert_eq!(condition(&ready, "PodsReady")["reason"], "Started");
    let running = pods(&bench, 4).await;
    let second = bench.create(&job("second", 1)).await;
    bench
        .workload(&second, |workload| {
            condition(workload, "PodsReady")["reason"] == "WaitForStart"
        })
        .await;

    let name = |index: usize| running[index]["metadata"]["name"].as_str().unwrap();
    bench.ns.set_pod(name(0), Behavior::Succeed).await.unwrap();
    bench.until(&second, is_running).await;
    assert_eq!(
        bench.workload(&first, |_| true).await["status"]["reclaimablePods"],
        json!([{"name": "main", "count": 1}])
    );

    for (behavior, reason) in [
        (Behavior::Unready, "WaitForRecovery"),
        (Behavior::Ready, "Recovered"),
    ] {
        bench.ns.set_pod(name(1), behavior).await.unwrap();
        bench
            .workload(&first, |workload| {
                condition(workload, "PodsReady")["reason"] == reason
            })
            .await;
    }
}

#[tokio::test]
async fn a_template_that_contradicts_the_admission_fails_to_start() {
    let bench = Bench::without_kueue(batch()).await;
    let mut manifest = job("clash", 1);
    manifest["spec"]["template"]["metadata"] = json!({"labels": {"disk": "slow"}});
    let job = bench.create(&manifest).await;
    let waiting = bench
        .workload(&job, |workload| workload["status"].is_object())
        .await;
    let updates = json!([{"name": "main", "labels": {"disk": "fast"}}]);
    let checks =
        json!({"admissionChecks": [{"name": "disks", "state": "Ready", "podSetUpdates": updates}]});
    let checked = bench.ns.patch_status(&waiting, &checks).await.unwrap();
    bench.ns.admit(&checked).await.unwrap();
    let workload = bench.workload(&job, holds("Finished")).await;
    assert_eq!(condition(&workload, "Finished")["reason"], "FailedToStart");
    assert!(!is_running(&bench.ns.refresh(&job).await.unwrap()));
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn an_edited_running_job_is_stopped_and_queued_anew() {
    let bench = Bench::with_kueue(batch()).await;
    let mut manifest = job("grows", 1);
    manifest["spec"]["completions"] = json!(100);
    // The Workload CRD refuses a repeated name.
    manifest["spec"]["template"]["spec"]["containers"][0]["env"] =
        json!([{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]);
    let job = bench.create(&manifest).await;
    pods(&bench, 1).await;
    let old = bench.workload(&job, holds("Admitted")).await;

    bench
        .ns
        .patch(&job, &json!({"spec": {"parallelism": 9}}))
        .await
        .unwrap();
    let new = bench
        .workload(&job, |workload| {
            workload["metadata"]["uid"] != old["metadata"]["uid"]
        })
        .await;
    assert_eq!(new["spec"]["podSets"][0]["count"], 9);
    assert_eq!(
        new["spec"]["podSets"][0]["template"],
        old["spec"]["podSets"][0]["template"]
    );
    assert!(!is_running(&bench.ns.refresh(&job).await.unwrap()));
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn an_admission_check_holds_a_job_back_and_adds_to_it() {
    let bench = Bench::with_kueue(batch()).await;
    let name = format!("{}-check", bench.ns.name());
    let check = bench
        .create(&cluster_object(
            "AdmissionCheck",
            &name,
            &json!({"controllerName": "example.com/test"}),
        ))
        .await;
    let time = "2026-01-01T00:00:00Z";
    let active = json!({"type": "Active", "status": "True", "reason": "Active", "message": "", "lastTransitionTime": time});
    bench
        .ns
        .patch_status(&check, &json!({"conditions": [active]}))
        .await
        .unwrap();
    let queue = Queue::new("main").flavor(Flavor::new("cpu").quota("cpu", "4"));
    queue
        .configure(json!({"admissionChecksStrategy": {"admissionChecks": [{"name": name}]}}))
        .apply(&bench.ns)
        .await
        .unwrap();

    let job = bench.create(&job("checked", 1)).await;
    let workload = bench
        .workload(&job, |workload| {
            holds("QuotaReserved")(workload) && workload["status"]["admissionChecks"].is_array()
        })
        .await;
    let state = |state, keys: &[&str]| {
        let tolerations: Vec<_> = keys
            .iter()
            .map(|key| json!({"key": key, "operator": "Exists"}))
            .collect();
        let updates = json!([{"name": "main", "tolerations": tolerations}]);
        json!({"admissionChecks": [{"name": name, "state": state, "message": "hold on", "lastTransitionTime": time, "podSetUpdates": updates}]})
    };
    bench
        .ns
        .patch_status(&workload, &state("Pending", &["spot"]))
        .await
        .unwrap();
    assert!(
        bench.event("UpdatedAdmissionCheck").await["message"]
            .as_str()
            .unwrap()
            .ends_with("hold on")
    );
    assert!(!is_running(&bench.ns.refresh(&job).await.unwrap()));

    bench
        .ns
        .patch_status(&workload, &state("Ready", &["spot"]))
        .await
        .unwrap();
    assert_eq!(
        bench.until(&job, is_running).await["spec"]["template"]["spec"]["tolerations"][0]["key"],
        "spot"
    );
    let pod = pods(&bench, 1).await.remove(0);
    bench
        .ns
        .set_pod(pod["metadata"]["name"].as_str().unwrap(), Behavior::Succeed)
        .await
        .unwrap();
    let finished = bench.workload(&job, holds("Finished")).await;
    assert_eq!(finished["metadata"]["uid"], workload["metadata"]["uid"]);
    assert_eq!(finished["status"]["admissionChecks"][0]["state"], "Ready");
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_topology_request_places_the_pods_together() {
    let bench = Bench::with_kueue(batch()).await;
    let name = format!("{}-hosts", bench.ns.name());
    bench
        .create(&cluster_object(
            "Topology",
            &name,
            &json!({"levels": [{"nodeLabel": HOSTNAME}]}),
        ))
        .await;
    bench
        .create(&cluster_object(
            "ResourceFlavor",
            &name,
            &json!({"nodeLabels": {"kubernetes.io/os": "linux"}, "topologyName": name}),
        ))
        .await;
    let flavors = json!([{"name": name, "resources": [{"name": "cpu", "nominalQuota": 4}]}]);
    let groups = json!({"resourceGroups": [{"coveredResources": ["cpu"], "flavors": flavors}]});
    Queue::new("main")
        .configure(groups)
        .apply(&bench.ns)
        .await
        .unwrap();

    let mut manifest = job("close", 3);
    manifest["spec"]["template"]["metadata"] =
        json!({"annotations": {keys::REQUIRED_TOPOLOGY: HOSTNAME}});
    let job = bench.create(&manifest).await;
    assert_eq!(
        bench.until(&job, is_running).await["spec"]["template"]["spec"]["schedulingGates"],
        json!([{"name": keys::TOPOLOGY_GATE}])
    );
    let placed = |pods: &[Value]| {
        pods.len() == 3 && pods.iter().all(|pod| pod["spec"]["nodeName"].is_string())
    };
    let pods = bench
        .ns
        .wait_for_list("v1", "Pod", "", placed)
        .await
        .unwrap();
    assert!(
        pods.iter()
            .all(|pod| pod["spec"]["nodeSelector"][HOSTNAME] == pods[0]["spec"]["nodeName"])
    );
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_job_waits_for_its_prebuilt_workload() {
    let bench = Bench::with_kueue(batch()).await;
    let mut manifest = job("early", 1);
    manifest["metadata"]["labels"][keys::PREBUILT_WORKLOAD] = json!("prebuilt");
    let early = bench.create(&manifest).await;
    assert!(!is_running(&early));

    let spec = json!({"queueName": "main", "podSets": [{"name": "main", "count": 1, "template": early["spec"]["template"]}]});
    bench
        .create(&cluster_object("Workload", "prebuilt", &spec))
        .await;
    bench.until(&early, is_running).await;
    assert_eq!(
        bench.workload(&early, |_| true).await["metadata"]["name"],
        "prebuilt"
    );

    manifest["metadata"] = json!({"name": "unfit", "labels": {keys::QUEUE_NAME: "main", keys::PREBUILT_WORKLOAD: "other"}});
    manifest["spec"]["template"] = template("2");
    bench
        .create(&cluster_object("Workload", "other", &spec))
        .await;
    let unfit = bench.create(&manifest).await;
    assert_eq!(
        condition(&bench.workload(&unfit, holds("Finished")).await, "Finished")["reason"],
        "OutOfSync"
    );
    assert!(!is_running(&bench.ns.refresh(&unfit).await.unwrap()));
}
