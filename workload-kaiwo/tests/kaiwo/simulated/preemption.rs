use workload_core::reconcile::{ApiError, ApiErrorKind, Verb};

use super::*;

/// The whole seconds from the start of the run until `chat` was told to terminate.
fn seconds_until_yielding(cluster: &Cluster) -> i64 {
    let start = cluster.history()[0].time();
    start
        .duration_until(entry(cluster, "chat", "TERMINATING").time())
        .as_secs()
}

fn with_claim(spec: Value) -> Value {
    merged(
        spec,
        json!({"storage": {"storageEnabled": true, "data": {"storageSize": "1Gi"}}}),
    )
}

#[test]
fn a_service_yields_once_its_duration_and_the_others_wait_have_both_passed() {
    for (ray, duration, yields_after) in [(false, "7m", 420), (true, "1m", 301)] {
        let user = running(with_claim(
            json!({"gpus": 4, "duration": duration, "ray": ray}),
        ))
        .submit("next", json!({"gpusPerReplica": 4}));
        let simulation = if ray { ray_cluster() } else { cluster() };
        let end = settle(&simulation.actor(user));

        assert_eq!(
            verdict(entry(&end, "chat", "RUNNING").object(), "Preemptable"),
            "False/DurationNotExceeded"
        );
        assert_eq!(seconds_until_yielding(&end), yields_after);
        let reason = "DurationExceededWithActiveGpuDemand";
        assert!(has_status(&chat(&end), "TERMINATED"));
        assert_eq!(chat(&end)["status"]["duration"], yields_after);
        assert_eq!(
            verdict(&chat(&end), "WorkloadTerminatedEarly"),
            format!("True/{reason}")
        );
        assert!(events(&end, "chat").ends_with(&[
            "WorkloadTermination",
            "WorkloadTerminated",
            reason
        ]));
        assert!(has_status(&get(&end, &SERVICE, "next"), "RUNNING"));
        assert_eq!((end.list(&POD).len(), end.list(&CLAIM).len()), (1, 1));
    }
}

#[test]
fn it_yields_to_nobody_but_a_wait_for_the_same_gpus_in_the_same_queue() {
    let h100 = merged(
        node("c", 0),
        json!({"status": {"allocatable": {"nvidia.com/gpu": "8"}}}),
    );
    // The simulated Kueue has one quota behind all queues, and this is more than it has.
    let greedy = json!({"resources": {"limits": {GPU: 5}}});
    let user = running(json!({"gpus": 4, "duration": "1s"}))
        .submit("other-queue", json!({"gpus": 1, "clusterQueue": "other"}))
        .submit(
            "other-vendor",
            merged(json!({"gpus": 1, "gpuVendor": "nvidia"}), greedy.clone()),
        )
        .submit("no-gpus", greedy)
        .submit("too-large", json!({"gpus": 100}))
        .wait(6 * MINUTE);
    let end = settle(
        &cluster()
            .object(h100)
            .object(named(&CLUSTER_QUEUE, "other"))
            .actor(user),
    );
    assert!(has_status(&chat(&end), "RUNNING"));
    assert_eq!(verdict(&chat(&end), "Preemptable"), "True/DurationExceeded");
    for name in ["other-queue", "other-vendor", "no-gpus"] {
        assert_eq!(statuses(&end, name), ["PENDING"]);
    }
}

#[test]
fn a_service_without_a_duration_never_yields() {
    let user = running(json!({"gpus": 4}))
        .submit("next", json!({"gpus": 4}))
        .wait(10 * MINUTE);
    let end = cluster().actor(user).run().unwrap();
    assert!(has_status(&chat(&end), "RUNNING"));
    assert_eq!(verdict(&chat(&end), "Preemptable"), "");
}

#[test]
fn a_kaiwo_job_in_another_namespace_counts_after_the_configured_wait() {
    let job = merged(
        named(&Gvk::new(SERVICE.api_version(), "KaiwoJob"), "train"),
        json!({"metadata": {"namespace": "lab"}, "spec": {"gpus": 1, "gpuVendor": "AMD"}, "status": {"status": "PENDING"}}),
    );
    let config = kaiwo_config(json!({"scheduling": {"pendingThresholdForPreemption": "40s"}}));
    let user = Script::new().submit("chat", json!({"gpus": 4, "duration": "10s"}));
    let end = settle(&cluster().object(job).object(config).actor(user));
    assert_eq!(seconds_until_yielding(&end), 41);
}

#[test]
fn a_termination_that_somebody_else_starts_outlasts_failed_deletions() {
    let user = running(with_claim(json!({})))
        .set_status(SERVICE, "chat", json!({"status": "TERMINATING"}))
        .wait(MINUTE)
        .until_status("chat", "TERMINATING")
        .create(in_team(named(&Gvk::new("v1", "Secret"), "permit")));
    let reconciler = || KaiwoReconciler::new().deleting_claims_on_termination();
    let simulation = cluster_with(reconciler, Kubelet::new())
        .without_kind(RAY_SERVICE)
        .refuse(|cluster, write| {
            let is_held =
                write.verb() == Verb::Delete && cluster.list(&Gvk::new("v1", "Secret")).is_empty();
            is_held.then(|| ApiError::new(ApiErrorKind::Forbidden, "not yet"))
        });
    let end = settle(&simulation.actor(user));
    assert!(has_status(&chat(&end), "TERMINATED"));
    assert_eq!(
        verdict(&chat(&end), "WorkloadTerminatedEarly"),
        "True/EarlyTermination"
    );
    assert!(end.list(&DEPLOYMENT).is_empty() && end.list(&CLAIM).is_empty());
}

#[test]
fn only_as_many_services_yield_as_the_wait_needs() {
    // The GPUs of `a`, `b` and `c`, out of a quota of 4; those wanted; and who yields.
    let table: [([u32; 3], u32, &[&str]); 5] = [
        ([1, 1, 2], 1, &["a"]),
        ([1, 1, 2], 2, &["c"]),
        ([1, 1, 2], 3, &["a", "c"]),
        ([1, 1, 1], 2, &["a"]),
        ([0, 2, 2], 4, &["b", "c"]),
    ];
    for (held, wanted, expected) in table {
        let mut user = Script::new();
        for (name, gpus) in ["a", "b", "c"].into_iter().zip(held) {
            user = user
                .submit(name, json!({"gpus": gpus, "duration": "1s"}))
                .until_status(name, "RUNNING");
        }
        // Pods that are slow to stop keep the wait going long after a service has yielded.
        let kubelet = Kubelet::new().stop_time(Duration::from_secs(29));
        let user = user.submit("next", json!({"gpus": wanted}));
        let config = kaiwo_config(json!({"scheduling": {"pendingThresholdForPreemption": "10s"}}));
        let simulation = cluster_with(KaiwoReconciler::new, kubelet)
            .object(config)
            .actor(user);
        simulation.explore(4).unwrap();
        let end = simulation.run().unwrap();
        assert!(has_status(&get(&end, &SERVICE, "next"), "RUNNING"));
        let ended = |name: &&str| !has_status(&get(&end, &SERVICE, name), "RUNNING");
        let ended: Vec<_> = ["a", "b", "c"].into_iter().filter(ended).collect();
        assert_eq!(ended, expected, "{held:?} for {wanted}");
    }
}
