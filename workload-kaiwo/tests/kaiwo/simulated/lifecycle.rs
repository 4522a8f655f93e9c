use super::*;

const LOCAL_QUEUE: Gvk = Gvk::from_static("kueue.x-k8s.io/v1beta2", "LocalQueue");

fn images(cluster: &Cluster) -> Vec<String> {
    cluster
        .list(&POD)
        .iter()
        .map(|pod| image(pod).to_owned())
        .collect()
}

#[test]
fn a_service_runs_and_the_next_waits_for_its_quota() {
    let user = running(json!({"gpus": 4})).submit("next", json!({"gpus": 1}));
    let end = settle(&cluster().actor(user));

    assert_eq!(statuses(&end, "chat"), ["PENDING", "STARTING", "RUNNING"]);
    assert_eq!(
        events(&end, "chat"),
        [
            "WorkloadPending",
            "ResourceCreated",
            "ResourceCreated",
            "WorkloadStarting",
            "WorkloadRunning"
        ]
    );
    assert_eq!(verdict(&chat(&end), "Admitted"), "True/Admitted");
    assert_eq!(statuses(&end, "next"), ["PENDING"]);
    assert_eq!(
        verdict(&get(&end, &SERVICE, "next"), "Admitted"),
        "False/Pending"
    );

    let deployment = get(&end, &DEPLOYMENT, "chat");
    assert_eq!(
        deployment["metadata"]["ownerReferences"],
        json!([chat(&end).pinned().controller_reference()])
    );
    assert_eq!(
        deployment["spec"]["template"]["spec"]["schedulerName"],
        "default-scheduler"
    );
    let (local, queue) = (
        get(&end, &LOCAL_QUEUE, "kaiwo"),
        &end.list(&CLUSTER_QUEUE)[0],
    );
    assert_eq!(local["spec"], json!({"clusterQueue": "kaiwo"}));
    assert_eq!(
        local["metadata"]["ownerReferences"],
        json!([queue.pinned().owner_reference()])
    );
}

#[test]
fn an_edit_reaches_the_pods_of_the_same_deployment() {
    let user = running(json!({"gpus": 4}))
        .wait(MINUTE)
        .edit("chat", json!({"image": "app:2"}))
        .edit(
            "chat",
            json!({"image": "app:3", "gpusPerReplica": 2, "replicas": 2}),
        );
    let end = settle(&cluster().actor(user));
    assert!(has_status(&chat(&end), "RUNNING"));
    assert_eq!(images(&end), ["app:3", "app:3"]);
    assert_eq!(created(&end, &DEPLOYMENT).len(), 1);
    assert_eq!(chat(&end)["status"]["duration"], 61);
}

#[test]
fn a_change_of_nodes_or_settings_restarts_nothing() {
    let user = running(json!({"gpus": 4}))
        .edit("chat", json!({"version": "2"}))
        .until_status("chat", "RUNNING")
        .create(node("small", 1))
        .create(kaiwo_config(json!({})))
        .wait(MINUTE)
        .submit("later", json!({}));
    let end = settle(&cluster().actor(user));
    assert_eq!(get(&end, &DEPLOYMENT, "chat")["metadata"]["generation"], 1);
    let later = get(&end, &DEPLOYMENT, "later");
    assert_eq!(
        later["spec"]["template"]["spec"]["schedulerName"],
        "kaiwo-scheduler"
    );
}

#[test]
fn a_child_without_a_record_is_adopted_as_it_is_and_follows_the_next_edit() {
    let adopted = |cluster: &Cluster| {
        let deployment = get(cluster, &DEPLOYMENT, "chat");
        deployment["metadata"]["annotations"]["kaiwo.silogen.ai/spec-hash"].is_string()
    };
    let user = running(json!({}))
        .then("make it another operator's work", |cluster| {
            let pod = json!({"containers": [{"name": "workload", "image": "older"}]});
            let patch =
                json!({"metadata": {"annotations": null}, "spec": {"template": {"spec": pod}}});
            cluster.patch(&get(cluster, &DEPLOYMENT, "chat"), patch)
        })
        .until("it is adopted", adopted)
        .wait(MINUTE)
        .until("it is left as it was", |cluster| {
            images(cluster) == ["older"]
        })
        .edit("chat", json!({"image": "app:2"}));
    assert_eq!(images(&settle(&cluster().actor(user))), ["app:2"]);
}

#[test]
fn a_missed_progress_deadline_is_an_error_that_passes() {
    let progressing = |status, reason| json!({"conditions": [{"type": "Progressing", "status": status, "reason": reason}]});
    let user = running(json!({}))
        .set_status(
            DEPLOYMENT,
            "chat",
            progressing("False", "ProgressDeadlineExceeded"),
        )
        .until_status("chat", "ERROR")
        .set_status(
            DEPLOYMENT,
            "chat",
            progressing("True", "NewReplicaSetAvailable"),
        );
    let end = settle(&cluster().actor(user));
    assert!(statuses(&end, "chat").ends_with(&["ERROR", "RUNNING"]));
}

#[test]
fn a_preempted_service_is_pending_again() {
    let class = named(
        &Gvk::new("kueue.x-k8s.io/v1beta2", "WorkloadPriorityClass"),
        "high",
    );
    let user =
        running(json!({"gpus": 4})).submit("urgent", json!({"gpus": 4, "priorityClass": "high"}));
    let end = settle(
        &cluster()
            .object(merged(class, json!({"value": 10})))
            .actor(user),
    );
    assert!(has_status(&chat(&end), "PENDING"));
    assert!(has_status(&get(&end, &SERVICE, "urgent"), "RUNNING"));
}

#[test]
fn a_deleted_child_or_local_queue_comes_back() {
    let user = running(json!({}))
        .then("delete the queue", |cluster| {
            cluster.delete(&get(cluster, &LOCAL_QUEUE, "kaiwo"))
        })
        .wait(MINUTE)
        .until("it is back", |cluster| {
            !cluster.list(&LOCAL_QUEUE).is_empty()
        })
        .then("delete the child", |cluster| {
            cluster.delete(&get(cluster, &DEPLOYMENT, "chat"))
        });
    let end = settle(&cluster().actor(user));
    assert!(has_status(&chat(&end), "RUNNING"));
    assert_eq!(created(&end, &DEPLOYMENT).len(), 2);
}

#[test]
fn a_service_that_takes_a_deleted_ones_name_gets_a_child_of_its_own() {
    let user = running(json!({"gpus": 4}))
        .then("delete it", |cluster| cluster.delete(&chat(cluster)))
        .submit("chat", json!({"gpus": 4, "image": "app:2"}));
    let end = settle(&cluster().actor(user));
    assert!(has_status(&chat(&end), "RUNNING"));
    assert_eq!(images(&end), ["app:2"]);
}

#[test]
fn one_replica_without_quota_keeps_the_service_pending() {
    let user = running(json!({"gpusPerReplica": 4})).edit("chat", json!({"replicas": 2}));
    let end = settle(&cluster().actor(user));
    assert!(has_status(&chat(&end), "PENDING"));
    assert_eq!(
        end.list(&POD)
            .iter()
            .filter(|pod| pod.is_true("Ready"))
            .count(),
        1
    );
}

#[test]
fn a_pod_with_two_workloads_is_reported_until_one_is_deleted() {
    let is_reported = |cluster: &Cluster| events(cluster, "chat").contains(&"CannotObserve");
    let user = running(json!({}))
        .then("copy its Workload", |cluster| {
            let original = &cluster.list(&Kueue::WORKLOAD)[0];
            let copy = json!({"metadata": {"labels": original["metadata"]["labels"]}, "spec": original["spec"]});
            cluster.create(merged(in_team(named(&Kueue::WORKLOAD, "copy")), copy))
        })
        .edit("chat", json!({"version": "2"}))
        .wait(MINUTE)
        .until("it is reported", is_reported)
        .then("delete the copy", |cluster| cluster.delete(&get(cluster, &Kueue::WORKLOAD, "copy")));
    assert!(has_status(
        &chat(&cluster().actor(user).run().unwrap()),
        "RUNNING"
    ));
}

#[test]
fn an_edit_of_labels_or_annotations_alone_reaches_the_pods() {
    for ray in [false, true] {
        let user = running(json!({"ray": ray}))
            .relabel(json!({"labels": {"team": "a", "tier": "a"}}))
            .wait(MINUTE)
            .until("the label is there", |cluster| {
                let pods = cluster.list(&POD);
                pods.first()
                    .is_some_and(|pod| pod.label("tier") == Some("a"))
            })
            .relabel(json!({"labels": {"tier": null}, "annotations": {"note": "b"}}));
        let end = settle(&ray_cluster().actor(user));
        assert!(has_status(&chat(&end), "RUNNING"));
        for pod in end.list(&POD) {
            assert_eq!((pod.label("team"), pod.label("tier")), (Some("a"), None));
            assert_eq!(pod["metadata"]["annotations"]["note"], "b");
        }
    }
}

#[test]
fn metadata_that_no_pod_gets_restarts_nothing_even_after_a_change_of_settings() {
    let user = running(json!({}))
        .create(kaiwo_config(json!({})))
        .wait(MINUTE)
        .relabel(
            json!({"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"}}),
        );
    assert_eq!(created(&settle(&cluster().actor(user)), &POD).len(), 1);
}
