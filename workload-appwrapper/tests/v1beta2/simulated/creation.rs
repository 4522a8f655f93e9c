use workload_core::kueue::{GenericJob, PodSetInfo};
use workload_core::reconcile::{ApiError, ApiErrorKind, Verb};

use super::*;
use crate::fixtures::{job, pod, service, training};

fn admitted(wrapper: Builder, infos: Value) -> Script {
    let mut wrapper = wrapper.namespace("a").build().unwrap();
    wrapper
        .run(&serde_json::from_value::<Vec<PodSetInfo>>(infos).unwrap())
        .unwrap();
    Script::new().create(json!(wrapper))
}

#[test]
fn a_lagging_cache_neither_fails_a_wrapper_nor_repeats_a_generated_name() {
    let mut unnamed = job("", 2);
    unnamed["metadata"] = json!({"generateName": "train-"});
    let user = submit(
        AppWrapper::builder("train")
            .component(&unnamed)
            .component(&service("train")),
    );
    let simulation = cluster(all_pods(PodFate::Succeeds(SHORT)))
        .actor(user)
        .finally("one Job was made", |cluster| {
            let jobs = created(cluster, &JOB);
            (jobs.len() == 1)
                .then_some(())
                .ok_or(format!("Jobs were created at {jobs:?}"))
        });
    let end = settle(&simulation);
    assert_eq!(outcome(&end), json!(["Succeeded", 0, "Resuming"]));
    assert_eq!(
        wrapper(&end)["status"]["componentStatus"][0]["name"],
        end.list(&JOB)[0].name()
    );
}

#[test]
fn a_wrapper_gets_ready_with_six_writes_to_itself() {
    let end = cluster(Kubelet::new())
        .actor(submit(training("train")))
        .run()
        .unwrap();
    assert!(is_ready(&end));
    let writes = times(&end, |c| {
        c.author() == "appwrapper" && *c.object().gvk() == AppWrapper::GVK
    });
    assert_eq!(writes.len(), 6);
}

#[test]
fn each_info_lands_in_the_pod_spec_of_its_own_component() {
    let infos = json!([
        {"nodeSelector": {"pool": "gpu"}, "labels": {"a": "1"}, "tolerations": [{"key": "gpu"}]},
        {"nodeSelector": {"pool": "cpu"}, "annotations": {"b": "2"}},
    ]);
    let user = admitted(training("train").component(&pod("driver")), infos);
    let end = cluster_with(Config::new().scheduler_name("gang"), Kubelet::new())
        .actor(user)
        .run()
        .unwrap();

    let template = &end.list(&JOB)[0]["spec"]["template"];
    let labels = &template["metadata"]["labels"];
    assert_eq!([&labels["a"], &labels[keys::OWNER_LABEL]], ["1", "train"]);
    assert!(template["metadata"]["annotations"].is_null());
    assert_eq!(template["spec"]["nodeSelector"], json!({"pool": "gpu"}));
    assert_eq!(template["spec"]["tolerations"], json!([{"key": "gpu"}]));
    assert_eq!(template["spec"]["schedulerName"], "gang");
    assert!(template["spec"]["affinity"].is_null());
    let driver = end.get(&POD, "a", "driver").unwrap();
    assert_eq!(driver["spec"]["nodeSelector"], json!({"pool": "cpu"}));
    assert_eq!(driver["metadata"]["annotations"], json!({"b": "2"}));
}

#[test]
fn an_info_that_contradicts_the_template_is_fatal() {
    let mut pinned = pod("driver");
    pinned["spec"]["nodeSelector"] = json!({"pool": "cpu"});
    let user = admitted(
        AppWrapper::builder("train").component(&pinned),
        json!([{"nodeSelector": {"pool": "gpu"}}]),
    );
    let end = cluster(Kubelet::new()).actor(user).run().unwrap();
    assert_eq!(outcome(&end), json!(["Failed", 0, "CreateFailed"]));
    assert!(created(&end, &POD).is_empty());
}

#[test]
fn every_affinity_term_of_a_gpu_pod_rules_out_unhealthy_nodes() {
    let required = "requiredDuringSchedulingIgnoredDuringExecution";
    let zone = json!({"key": "zone", "operator": "Exists"});
    let mut worker = pod("worker");
    worker["spec"]["containers"][0]["resources"]["limits"] = json!({"nvidia.com/gpu": 1});
    worker["spec"]["affinity"] = json!({"nodeAffinity": {required: {"nodeSelectorTerms": [{"matchExpressions": [zone]}, {}]}}});
    let end = cluster(Kubelet::new())
        .actor(submit(AppWrapper::builder("train").component(&worker)))
        .run()
        .unwrap();

    let not_in = |values| json!({"key": "autopilot.ibm.com/gpuhealth", "operator": "NotIn", "values": values});
    let (faulty, doubtful) = (not_in(json!(["TESTING", "EVICT"])), not_in(json!(["WARN"])));
    let expected = json!({
        required: {"nodeSelectorTerms": [{"matchExpressions": [zone, faulty]}, {"matchExpressions": [faulty]}]},
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 50, "preference": {"matchExpressions": [doubtful]}}],
    });
    assert_eq!(
        end.list(&POD)[0]["spec"]["affinity"]["nodeAffinity"],
        expected
    );
}

#[test]
fn a_name_that_is_taken_fails_the_wrapper_and_leaves_the_other_object() {
    let mut theirs = service("train");
    theirs["metadata"] =
        json!({"name": "train", "namespace": "a", "labels": {keys::OWNER_LABEL: "train"}});
    let simulation = cluster(Kubelet::new())
        .object(theirs)
        .actor(submit(training("train")));
    let end = settle(
        &simulation.invariant("the Service is untouched", |_, change| {
            let touched = change.object().gvk().kind() == "Service" && change.before().is_some();
            if touched {
                Err(format!("{} changed it", change.author()))
            } else {
                Ok(())
            }
        }),
    );
    assert_eq!(outcome(&end), json!(["Failed", 0, "CreateFailed"]));
    assert!(end.list(&JOB).is_empty());
}

#[test]
fn a_refused_creation_is_repeated_for_the_admission_period_of_each_attempt() {
    let simulation = cluster(Kubelet::new())
        .actor(submit(
            training("train")
                .annotation(keys::RETRY_LIMIT, "1")
                .annotation(keys::ADMISSION_GRACE_PERIOD, "10s"),
        ))
        .quiet_period(Duration::from_mins(30))
        .refuse(|_, write| {
            let refused = write.verb() == Verb::Create && write.object().gvk.kind() == "Service";
            refused.then(|| ApiError::new(ApiErrorKind::Forbidden, "exceeded quota"))
        });
    let end = settle(&simulation);
    assert_eq!(outcome(&end), json!(["Failed", 1, "CreateFailed"]));
    assert_eq!(
        (entered(&end, "Resetting"), entered(&end, "Failed")),
        (vec![10], vec![110])
    );
}

#[test]
fn the_pause_after_a_refused_creation_doubles() {
    let tries = std::sync::Arc::new(std::sync::Mutex::new(Vec::new()));
    let log = tries.clone();
    let wrapper = training("train")
        .annotation(keys::RETRY_LIMIT, "0")
        .annotation(keys::ADMISSION_GRACE_PERIOD, "1m");
    let simulation =
        cluster(Kubelet::new())
            .actor(submit(wrapper))
            .refuse(move |cluster, write| {
                (write.verb() == Verb::Create).then(|| {
                    log.lock().unwrap().push(cluster.now().as_second());
                    ApiError::new(ApiErrorKind::Forbidden, "exceeded quota")
                })
            });
    simulation.run().unwrap();
    let mut tries = tries.lock().unwrap().clone();
    tries.dedup();
    let seconds: Vec<_> = tries.iter().map(|time| time - tries[0]).collect();
    assert_eq!(seconds, [0, 1, 2, 4, 8, 16, 32, 60]);
}

#[test]
fn a_wrapper_that_another_controller_manages_is_left_alone() {
    let mut managed = manifest(training("train").namespace("a"));
    managed["spec"]["managedBy"] = json!("kueue.x-k8s.io/multikueue");
    let end = cluster(Kubelet::new())
        .actor(Script::new().create(managed))
        .run()
        .unwrap();
    assert!(wrapper(&end)["status"].is_null());
}

#[test]
fn a_number_or_boolean_in_a_pods_labels_or_annotations_becomes_a_string() {
    let mut scraped = job("train", 1);
    scraped["spec"]["template"]["metadata"] = json!({
        "labels": {"canary": true, "empty": null},
        "annotations": {"prometheus.io/port": 8080, "share": 0.5},
    });
    let user = submit(AppWrapper::builder("train").component(&scraped));
    let end = cluster(Kubelet::new()).actor(user).run().unwrap();
    assert!(is_ready(&end), "{}", outcome(&end));
    let metadata = &end.list(&POD)[0]["metadata"];
    assert_eq!(metadata["labels"]["canary"], "true");
    assert_eq!(metadata["labels"].get("empty"), None);
    assert_eq!(
        metadata["annotations"],
        json!({"prometheus.io/port": "8080", "share": "0.5"})
    );
}

#[test]
fn a_repeated_variable_reaches_the_container_as_it_was_written() {
    let env =
        json!([{"name": "ARGS", "value": "--base"}, {"name": "ARGS", "value": "$(ARGS) --more"}]);
    let mut worker = pod("worker");
    worker["spec"]["containers"][0]["env"] = env.clone();
    let user = submit(AppWrapper::builder("train").component(&worker));
    let end = cluster(Kubelet::new()).actor(user).run().unwrap();
    assert_eq!(end.list(&POD)[0]["spec"]["containers"][0]["env"], env);
}

#[test]
fn a_job_copied_from_an_earlier_run_names_the_wrappers_workload() {
    let workload = |name| json!({"kueue.x-k8s.io/workload": name});
    let mut copy = job("train", 1);
    copy["spec"]["template"]["metadata"]["annotations"] = workload("job-first-00000");
    let user = admitted(
        AppWrapper::builder("train").component(&copy),
        json!([{"annotations": workload("appwrapper-train-11111")}]),
    );
    let end = cluster(Kubelet::new()).actor(user).run().unwrap();
    assert!(is_ready(&end), "{}", outcome(&end));
    assert_eq!(
        end.list(&POD)[0]["metadata"]["annotations"],
        workload("appwrapper-train-11111")
    );
}
