use super::*;
use crate::fixtures::{job, pod, training};

fn single_pod() -> Builder {
    AppWrapper::builder("train").component(&pod("worker"))
}

#[test]
fn every_retry_has_its_own_pause_until_the_limit() {
    let end = settle(&cluster(all_pods(PodFate::Fails(SHORT, 1))).actor(submit(training("train"))));
    assert_eq!(outcome(&end), json!(["Failed", 3, "FailedComponent"]));
    assert_eq!(created(&end, &JOB), [0, 110, 220, 330]);
    assert!(end.list(&JOB).is_empty() && !wrapper(&end).is_true("QuotaReserved"));
}

#[test]
fn a_failed_pod_has_a_grace_period() {
    let user = submit(single_pod().annotation(keys::RETRY_LIMIT, "1"));
    let end = settle(&cluster(all_pods(PodFate::Fails(SHORT, 1))).actor(user));
    assert_eq!(outcome(&end), json!(["Failed", 1, "FoundFailedPods"]));
    assert_eq!(entered(&end, "Resetting"), [80]);
}

#[test]
fn exit_codes_decide_whether_to_retry() {
    let cases = [
        (keys::TERMINAL_EXIT_CODES, "3,7", 0),
        (keys::TERMINAL_EXIT_CODES, "3, 7", 3),
        (keys::RETRYABLE_EXIT_CODES, "3", 0),
        (keys::RETRYABLE_EXIT_CODES, "3,7", 3),
    ];
    for (key, codes, retries) in cases {
        let user = submit(training("train").annotation(key, codes));
        let end = cluster(all_pods(PodFate::Fails(SHORT, 7)))
            .actor(user)
            .run()
            .unwrap();
        assert_eq!(
            outcome(&end),
            json!(["Failed", retries, "FailedComponent"]),
            "{key}: {codes}"
        );
    }
}

#[test]
fn pods_have_the_admission_period_to_appear_and_the_warm_up_period_to_run() {
    let mut suspended = job("train", 2);
    suspended["spec"]["suspend"] = json!(true);
    for (object, deadline) in [(suspended, 60), (job("train", 2), 300)] {
        let user = submit(
            AppWrapper::builder("train")
                .component(&object)
                .annotation(keys::RETRY_LIMIT, "0"),
        );
        let end =
            settle(&cluster_with(Config::new(), all_pods(PodFate::Unschedulable)).actor(user));
        assert_eq!(outcome(&end), json!(["Failed", 0, "InsufficientPodsReady"]));
        assert_eq!(entered(&end, "Failed"), [deadline]);
    }
}

#[test]
fn a_deleted_component_is_a_final_failure() {
    let user = submit(training("train"))
        .until("it is ready", is_ready)
        .then("delete the Job", |cluster| {
            cluster.delete(&cluster.list(&JOB)[0])
        });
    let end = settle(&cluster(Kubelet::new()).actor(user));
    assert_eq!(outcome(&end), json!(["Failed", 0, "MissingComponent"]));
}

#[test]
fn a_pod_that_is_being_deleted_is_not_running_and_its_replacement_gets_time() {
    // The first two pods run, and no later one does.
    let kubelet = Kubelet::new()
        .stop_time(Duration::from_hours(1))
        .fates(|cluster, pod| {
            if created(cluster, &POD).len() <= 2 || pod["spec"]["nodeName"].is_string() {
                PodFate::Runs
            } else {
                PodFate::Unschedulable
            }
        });
    let user = submit(training("train").annotation(keys::RETRY_LIMIT, "0"))
        .wait(Duration::from_secs(400))
        .then("delete a pod", |cluster| {
            cluster.delete(&cluster.list(&POD)[0])
        });
    let end = cluster_with(Config::new(), kubelet)
        .actor(user)
        .run()
        .unwrap();
    assert_eq!(
        times(&end, |change| change.ceased(|o| o.is_true("PodsReady"))),
        [400]
    );
    assert_eq!(entered(&end, "Failed"), [700]);
}

#[test]
fn a_job_that_recovers_from_a_failed_pod_succeeds() {
    let mut tolerant = job("train", 1);
    tolerant["spec"]["backoffLimit"] = json!(1);
    let kubelet = Kubelet::new().fates(|cluster, _| {
        if created(cluster, &POD).len() == 1 {
            PodFate::Fails(SHORT, 1)
        } else {
            PodFate::Succeeds(SHORT)
        }
    });
    let end =
        settle(&cluster(kubelet).actor(submit(AppWrapper::builder("train").component(&tolerant))));
    assert_eq!(outcome(&end), json!(["Succeeded", 0, "Succeeded"]));
}

#[test]
fn a_job_is_not_finished_between_two_waves_of_pods() {
    let mut waves = job("train", 1);
    waves["spec"]["completions"] = json!(3);
    let user = submit(AppWrapper::builder("train").component(&waves));
    let simulation = cluster(all_pods(PodFate::Succeeds(SHORT)))
        .actor(user)
        .invariant("success is real", |cluster, change| {
            let released = change.ceased(|o| o.is_true("QuotaReserved"));
            if released && created(cluster, &POD).len() < 3 {
                Err("pods are still to come".into())
            } else {
                Ok(())
            }
        });
    assert_eq!(entered(&settle(&simulation), "Succeeded"), [60]);
}

#[test]
fn an_unhealthy_node_resets_only_wrappers_that_use_its_gpus() {
    for (gpus, resets) in [(1, 1), (0, 0)] {
        let mut worker = pod("worker");
        worker["spec"]["containers"][0]["resources"]["limits"] = json!({"nvidia.com/gpu": gpus});
        let labels = json!({"autopilot.ibm.com/gpuhealth": "EVICT"});
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": Kubelet::NODE, "labels": labels}});
        let user = submit(AppWrapper::builder("train").component(&worker))
            .until("it is ready", is_ready)
            .create(node)
            .wait(SHORT)
            .then("repair the node", |cluster| {
                cluster.delete(&cluster.list(&Gvk::new("v1", "Node"))[0])
            });
        let end = cluster(Kubelet::new()).actor(user).run().unwrap();
        assert_eq!(entered(&end, "Resetting").len(), resets);
        assert_eq!(outcome(&end), json!(["Running", 0, "Resuming"]));
    }
}
