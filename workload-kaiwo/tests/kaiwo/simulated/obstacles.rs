use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU32, Ordering};

use workload_core::reconcile::{ApiError, ApiErrorKind};

use super::*;

/// The kinds that the reconciler has written to.
fn written(cluster: &Cluster) -> BTreeSet<&str> {
    let own = cluster
        .history()
        .iter()
        .filter(|change| change.author() == "kaiwo");
    own.map(|change| change.object().gvk().kind()).collect()
}

fn first_error(cluster: &Cluster) -> &Object {
    entry(cluster, "chat", "ERROR").object()
}

/// The service after a run in which nothing but its status may be written.
fn blocked(simulation: Simulation, spec: Value) -> Object {
    let end = simulation
        .actor(Script::new().submit("chat", spec))
        .run()
        .unwrap();
    assert_eq!(statuses(&end, "chat"), ["ERROR"]);
    assert_eq!(events(&end, "chat"), ["WorkloadError"]);
    assert_eq!(Vec::from_iter(written(&end)), ["KaiwoService"]);
    chat(&end)
}

#[test]
fn bad_input_names_its_field_and_creates_nothing() {
    for (spec, field) in [
        (json!({"duration": "2 days"}), "spec.duration"),
        (json!({"duration": "-1s"}), "spec.duration"),
        (json!({"gpus": "four"}), "spec.gpus"),
        (json!({"replicas": -1}), "spec.replicas"),
        (
            json!({"storage": {"data": {"storageSize": "big"}}}),
            "spec.storage.data.storageSize",
        ),
    ] {
        let service = blocked(cluster(), merged(json!({"storage": git_storage()}), spec));
        assert_eq!(verdict(&service, "SpecAccepted"), "False/InvalidSpec");
        assert!(
            message(&service, "SpecAccepted").starts_with(&format!("{field}: ")),
            "{service:?}"
        );
    }
}

#[test]
fn a_bad_setting_is_named_too() {
    for (config, field) in [
        (
            json!({"ray": {"headPodMemory": "much"}}),
            "spec.ray.headPodMemory",
        ),
        (
            json!({"scheduling": {"pendingThresholdForPreemption": "soon"}}),
            "spec.scheduling.pendingThresholdForPreemption",
        ),
    ] {
        let service = blocked(
            cluster().object(kaiwo_config(config)),
            json!({"ray": true, "duration": "1h"}),
        );
        assert!(
            message(&service, "SpecAccepted").starts_with(&format!("{field} of KaiwoConfig")),
            "{service:?}"
        );
    }
}

#[test]
fn a_corrected_spec_runs_and_a_bad_edit_leaves_it_running() {
    let user = Script::new()
        .submit("chat", json!({"gpus": -1}))
        .until_status("chat", "ERROR")
        .edit("chat", json!({"gpus": 1}))
        .until_status("chat", "RUNNING")
        .edit("chat", json!({"image": " app:2"}))
        .until_status("chat", "ERROR")
        .edit("chat", json!({"image": "app:1"}));
    let end = settle(&cluster().actor(user));
    assert!(has_status(&chat(&end), "RUNNING"));
    assert_eq!(created(&end, &POD).len(), 1);
}

#[test]
fn what_the_cluster_lacks_is_the_reason() {
    let queues = |entry: Value| {
        let config = named(QUEUE_CONFIG.gvk(), "kaiwo");
        cluster().object(merged(config, json!({"spec": {"clusterQueues": [entry]}})))
    };
    let no_kueue = bare(KaiwoReconciler::new).without_kind(CLUSTER_QUEUE);
    for (simulation, spec, reason) in [
        (cluster(), json!({"gpus": 17}), "InsufficientGPUs"),
        (cluster(), json!({"gpusPerReplica": 12}), "InsufficientGPUs"),
        (
            cluster(),
            json!({"gpus": 1, "gpuVendor": "nvidia"}),
            "NoGPUs",
        ),
        (
            cluster(),
            json!({"clusterQueue": "absent"}),
            "ClusterQueueNotFound",
        ),
        (no_kueue, json!({}), "ClusterQueueNotFound"),
        (
            queues(json!({"name": "other"})),
            json!({}),
            "ClusterQueueNotFound",
        ),
        (
            queues(json!({"name": "kaiwo", "namespaces": ["kaiwo"]})),
            json!({}),
            "WrongQueueNamespace",
        ),
    ] {
        assert_eq!(
            verdict(&blocked(simulation, spec), "Schedulable"),
            format!("False/{reason}")
        );
    }
    let open = queues(json!({"name": "kaiwo", "namespaces": ["team"]}));
    open.actor(running(json!({}))).run().unwrap();

    let service = blocked(cluster().without_kind(RAY_SERVICE), json!({"ray": true}));
    assert_eq!(verdict(&service, "SpecAccepted"), "False/NotInstalled");
}

#[test]
fn a_service_starts_once_its_queue_and_gpus_arrive() {
    let h100 = merged(
        node("c", 0),
        json!({"status": {"allocatable": {"nvidia.com/gpu": "8"}}}),
    );
    let user = Script::new()
        .submit(
            "chat",
            json!({"gpus": 1, "gpuVendor": "nvidia", "clusterQueue": "late"}),
        )
        .until_status("chat", "ERROR")
        .create(named(&CLUSTER_QUEUE, "late"))
        .until("it lacks only GPUs", |cluster| {
            verdict(&chat(cluster), "Schedulable") == "False/NoGPUs"
        })
        .create(merged(h100.clone(), json!({"status": null})))
        .then("its GPUs appear", move |cluster| {
            let node = cluster.require(&Gvk::new("v1", "Node"), "", "c")?;
            cluster.patch_status(&node, h100["status"].clone())
        });
    let end = settle(&cluster().actor(user));
    let [error, running] = ["ERROR", "RUNNING"].map(|status| entry(&end, "chat", status).time());
    assert_eq!(
        error.duration_until(running).as_secs(),
        0,
        "it did not wait for a poll"
    );
}

#[test]
fn an_edit_that_cannot_be_scheduled_is_held_back() {
    let user = running(json!({"gpus": 1})).edit("chat", json!({"gpus": 100}));
    let end = settle(&cluster().actor(user));
    assert!(has_status(&chat(&end), "RUNNING"));
    assert_eq!(
        verdict(&chat(&end), "Schedulable"),
        "False/InsufficientGPUs"
    );
    assert_eq!(get(&end, &DEPLOYMENT, "chat")["metadata"]["generation"], 1);
}

#[test]
fn somebody_elses_deployment_is_left_alone() {
    let theirs = merged(
        in_team(named(&DEPLOYMENT, "chat")),
        json!({"spec": {"replicas": 0}}),
    );
    let user = Script::new()
        .submit("chat", json!({}))
        .until_status("chat", "ERROR")
        .wait(MINUTE)
        .then("its owner deletes it", |cluster| {
            cluster.delete(&get(cluster, &DEPLOYMENT, "chat"))
        });
    let simulation =
        cluster()
            .object(theirs)
            .actor(user)
            .invariant("only ours is written to", |_, change| {
                let is_theirs = *change.object().gvk() == DEPLOYMENT
                    && change.object()["metadata"]["ownerReferences"].is_null();
                require(!(is_theirs && change.author() == "kaiwo"), "it was changed")
            });
    let end = settle(&simulation);
    assert_eq!(
        verdict(first_error(&end), "SpecAccepted"),
        "False/NameTaken"
    );
    assert!(has_status(&chat(&end), "RUNNING"));
}

#[test]
fn a_refusal_is_reported_once_however_it_is_worded_and_an_edit_fixes_it() {
    let attempts = AtomicU32::new(0);
    let user = Script::new()
        .submit("chat", json!({"image": "banned"}))
        .until_status("chat", "ERROR")
        .wait(MINUTE)
        .edit("chat", json!({"image": "app:1"}));
    // A refusal is reported by the next try, so this may take two of the longest back-offs.
    let patient = cluster().quiet_period(20 * MINUTE);
    let simulation = patient.actor(user).refuse(move |_, write| {
        let is_banned =
            write.object().gvk == DEPLOYMENT && write.body().to_string().contains("banned");
        let message = format!(
            "request {} is denied",
            attempts.fetch_add(1, Ordering::Relaxed)
        );
        is_banned.then(|| ApiError::new(ApiErrorKind::Forbidden, message))
    });
    let end = settle(&simulation);
    assert_eq!(verdict(first_error(&end), "SpecAccepted"), "False/Refused");
    assert!(message(first_error(&end), "SpecAccepted").ends_with("is denied"));
    assert_eq!(
        end.history()
            .iter()
            .filter(|change| has_status(change.object(), "ERROR"))
            .count(),
        1
    );
    assert!(has_status(&chat(&end), "RUNNING"));
}

#[test]
fn the_refusal_that_is_reported_is_the_one_that_still_holds() {
    let storage = json!({"storageEnabled": true, "data": {"storageSize": "1Gi"}});
    let user = Script::new()
        .submit("chat", json!({"storage": storage}))
        .until_status("chat", "ERROR")
        .create(in_team(named(&Gvk::new("v1", "Secret"), "permit")))
        .until("the second refusal is reported", |cluster| {
            message(&chat(cluster), "SpecAccepted").ends_with("no Deployment")
        })
        .then("delete it", |cluster| cluster.delete(&chat(cluster)));
    let simulation = cluster().actor(user).refuse(|cluster, write| {
        let kind = write.object().gvk;
        let is_early = cluster.list(&Gvk::new("v1", "Secret")).is_empty();
        (kind == DEPLOYMENT || kind == CLAIM && is_early)
            .then(|| ApiError::new(ApiErrorKind::Forbidden, format!("no {}", kind.kind())))
    });
    let end = simulation.run().unwrap();
    assert!(message(first_error(&end), "SpecAccepted").ends_with("no PersistentVolumeClaim"));
}
