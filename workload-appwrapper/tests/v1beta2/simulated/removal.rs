use super::*;
use crate::fixtures::{job, pod, training};

fn set_suspend(script: Script, suspend: bool) -> Script {
    script.then("set suspend", move |cluster| {
        cluster.patch(&wrapper(cluster), json!({"spec": {"suspend": suspend}}))
    })
}

fn delete(script: Script) -> Script {
    script.then("delete the wrapper", |cluster| {
        cluster.delete(&wrapper(cluster))
    })
}

#[test]
fn a_wrapper_that_is_suspended_or_deleted_at_any_moment_leaves_nothing() {
    let flapping = set_suspend(
        set_suspend(set_suspend(submit(training("train")), true), false),
        true,
    );
    let end = settle(&cluster(Kubelet::new()).actor(flapping));
    assert!(is_in("Suspended")(&end) && end.list(&POD).is_empty() && end.list(&JOB).is_empty());

    let started = submit(training("train")).until("it has quota", |cluster| {
        wrapper(cluster).is_true("QuotaReserved")
    });
    let end = settle(&cluster(Kubelet::new()).actor(delete(started)));
    assert!(
        end.objects()
            .all(|object| object.gvk().kind() == "Namespace")
    );
}

#[test]
fn suspension_is_carried_through_even_if_it_is_called_off() {
    let user = set_suspend(
        submit(training("train")).until("it is ready", is_ready),
        true,
    )
    .until("it is stopping", is_in("Suspending"));
    let end = settle(&cluster(Kubelet::new().stop_time(SHORT)).actor(set_suspend(user, false)));
    assert!(is_ready(&end));
    assert_eq!(created(&end, &JOB), [0, 20]);
}

#[test]
fn pods_on_a_lost_node_are_forced_after_the_grace_period() {
    let user = submit(training("train").component(&pod("driver"))).until("it is ready", is_ready);
    let end = settle(
        &cluster(all_pods(PodFate::LosesNode))
            .quiet_period(Duration::from_mins(15))
            .actor(delete(user)),
    );
    assert_eq!(entered(&end, "Terminating"), [0]);
    assert_eq!(removed(&end, &POD), [600, 600, 600]);
    assert_eq!(removed(&end, &AppWrapper::GVK), [600]);
}

#[test]
fn the_finalizer_of_a_component_is_waited_for_and_never_removed() {
    let mut held = job("train", 1);
    held["metadata"]["finalizers"] = json!(["example.com/hold"]);
    let user = submit(
        AppWrapper::builder("train")
            .component(&held)
            .annotation(keys::FORCEFUL_DELETION_GRACE_PERIOD, "0"),
    );
    let user = delete(user.until("it is ready", is_ready))
        .wait(Duration::from_secs(100))
        .then("let the Job go", |cluster| {
            cluster.patch(
                &cluster.list(&JOB)[0],
                json!({"metadata": {"finalizers": []}}),
            )
        });
    let end = cluster(Kubelet::new()).actor(user).run().unwrap();
    assert_eq!(removed(&end, &JOB), [100]);
    assert_eq!(removed(&end, &AppWrapper::GVK), [100]);
}

#[test]
fn pods_that_only_share_the_label_are_never_deleted() {
    let mut theirs = job("theirs", 1);
    theirs["metadata"]["namespace"] = json!("a");
    theirs["spec"]["template"]["metadata"] = json!({"labels": {keys::OWNER_LABEL: "train"}});
    let wrapper = training("train").annotation(keys::FORCEFUL_DELETION_GRACE_PERIOD, "5s");
    let user = delete(
        submit(wrapper)
            .until("it is ready", is_ready)
            .create(theirs),
    );
    let simulation = Simulation::new().reconciler(LifecycleReconciler::default);
    let end = simulation
        .actor(JobController::new())
        .actor(Kubelet::new())
        .actor(user)
        .run()
        .unwrap();
    assert_eq!(
        (created(&end, &POD).len(), removed(&end, &POD).len()),
        (3, 2)
    );
    assert_eq!(removed(&end, &AppWrapper::GVK), [1]);
}

#[test]
fn the_time_to_live_runs_from_success() {
    let user = submit(training("train").annotation(keys::SUCCESS_TTL, "1m"));
    let end = settle(&cluster(all_pods(PodFate::Succeeds(Duration::from_secs(100)))).actor(user));
    assert_eq!(removed(&end, &JOB), [160]);
    assert!(is_in("Succeeded")(&end) && !wrapper(&end).is_true("ResourcesDeployed"));
}

#[test]
fn a_failed_wrapper_keeps_its_objects_once_for_the_whole_period() {
    let user = submit(
        training("train")
            .annotation(keys::RETRY_LIMIT, "1")
            .annotation(keys::DELETION_ON_FAILURE_GRACE_PERIOD, "5m"),
    );
    let end = settle(&cluster(all_pods(PodFate::Fails(SHORT, 1))).actor(user));
    assert_eq!(entered(&end, "Failed"), [130]);
    assert_eq!(removed(&end, &JOB), [20, 430]);
    assert!(!wrapper(&end).is_true("QuotaReserved"));
}

#[test]
fn suspending_a_failed_wrapper_ends_that_period() {
    let held = training("train")
        .annotation(keys::RETRY_LIMIT, "0")
        .annotation(keys::DELETION_ON_FAILURE_GRACE_PERIOD, "5m");
    let user = set_suspend(
        submit(held).until("it fails", is_in("Failed")).wait(SHORT),
        true,
    );
    let end = settle(&cluster(all_pods(PodFate::Fails(SHORT, 1))).actor(user));
    assert_eq!(removed(&end, &JOB), [40]);
}
