//! Deleted objects: none counts as a success, and nothing is held for one.

use workload_core::reconcile::Write;

use super::*;

fn is_downloader(pod: &Object) -> bool {
    pod.label("kaiwo.silogen.ai/type") == Some("downloader")
}

#[test]
fn a_download_that_is_deleted_and_exits_0_is_run_again() {
    for deletes_job in [false, true] {
        let kubelet = Kubelet::new().fates(|_, pod| {
            if is_downloader(pod) {
                PodFate::Succeeds(2 * MINUTE)
            } else {
                PodFate::Runs
            }
        });
        let user = Script::new()
            .submit("chat", json!({"storage": git_storage()}))
            .until("it downloads", |cluster| {
                cluster.list(&POD).iter().any(|pod| pod.is_true("Ready"))
            })
            .then("it is deleted, and shuts down cleanly", move |cluster| {
                let (job, pod) = (
                    get(cluster, &JOB, "chat-download"),
                    cluster.list(&POD).remove(0),
                );
                let pod = cluster.delete(&pod)?;
                Kubelet::exit(cluster, &pod, 0)?;
                // What Kubernetes reports when it first sees the pod in that state.
                let complete =
                    json!({"succeeded": 1, "conditions": [{"type": "Complete", "status": "True"}]});
                let job = cluster.patch_status(&job, complete)?;
                if deletes_job {
                    cluster.write(&Write::delete_in_foreground(job.pinned()))?;
                }
                Ok(())
            });
        let simulation = cluster_with(KaiwoReconciler::new, kubelet)
            .actor(user)
            .invariant("a whole download comes first", |cluster, _| {
                let is_whole = |pod: &Object| {
                    is_downloader(pod)
                        && pod["status"]["phase"] == "Succeeded"
                        && !pod.is_deleting()
                };
                let holds =
                    cluster.list(&DEPLOYMENT).is_empty() || cluster.list(&POD).iter().any(is_whole);
                require(holds, "there is a Deployment")
            });
        let end = settle(&simulation);
        assert!(has_status(&chat(&end), "RUNNING"));
        assert_eq!(created(&end, &JOB).len(), 2);
    }
}

#[test]
fn a_finished_download_outlasts_its_pod() {
    let kubelet = Kubelet::new().fates(|_, pod| {
        if is_downloader(pod) {
            PodFate::Succeeds(MINUTE)
        } else {
            PodFate::Runs
        }
    });
    let user = running(json!({"storage": git_storage()}))
        .then("clean up its pod", |cluster| {
            let pod = cluster.list(&POD).into_iter().find(is_downloader);
            cluster.delete(&pod.unwrap())
        })
        .wait(MINUTE)
        .edit("chat", json!({"gpus": -1}))
        .until_status("chat", "ERROR")
        .edit("chat", json!({"gpus": 0}));
    let end = settle(&cluster_with(KaiwoReconciler::new, kubelet).actor(user));
    assert!(has_status(&chat(&end), "RUNNING"));
    assert_eq!(created(&end, &JOB).len(), 1);
}

#[test]
fn a_wrapper_that_takes_its_ended_pods_for_a_success_is_replaced() {
    let user = running(json!({"ray": true, "gpus": 4})).then("its pods exit 0", |cluster| {
        for pod in cluster.list(&POD) {
            Kubelet::exit(cluster, &pod, 0)?;
        }
        cluster.patch_status(
            &get(cluster, &AppWrapper::GVK, "chat"),
            json!({"phase": "Succeeded"}),
        )
    });
    let end = settle(&ray_cluster().actor(user));
    assert!(has_status(&chat(&end), "RUNNING"));
    assert_eq!(created(&end, &AppWrapper::GVK).len(), 2);
}

#[test]
fn a_ray_service_that_is_not_the_wrappers_says_nothing() {
    let owner = |uid| json!([{"apiVersion": "example.com/v1", "kind": "AppWrapper", "name": "chat", "uid": uid, "controller": true}]);
    for owners in [json!(null), owner("another")] {
        // Without the AppWrapper's lifecycle, the wrapper is admitted and makes nothing.
        let labels = json!({"kaiwo.silogen.ai/name": "chat", "kaiwo.silogen.ai/run-id": "earlier"});
        let theirs = json!({"metadata": {"labels": labels, "ownerReferences": owners}, "status": ray_ready()});
        let end = cluster()
            .reconciler(|| JobReconciler::new(JobKind::<AppWrapper>::of(), Options::new()))
            .object(merged(in_team(named(&RAY_SERVICE, "chat")), theirs))
            .actor(Script::new().submit("chat", json!({"ray": true})))
            .run()
            .unwrap();
        assert_eq!(statuses(&end, "chat"), ["PENDING", "STARTING"]);
    }
}

#[test]
fn a_deleted_service_leaves_nothing_and_frees_its_quota() {
    for ray in [false, true] {
        for delete in [Write::delete, Write::delete_in_foreground] {
            let storage = json!({"storageEnabled": true, "data": {"storageSize": "1Gi"}});
            let user = running(json!({"ray": ray, "gpus": 4, "storage": storage}))
                .submit("next", json!({"gpus": 4}))
                .then("delete it", move |cluster| {
                    cluster.write(&delete(chat(cluster).pinned()))
                });
            let end = settle(&ray_cluster().actor(user));
            assert!(has_status(&get(&end, &SERVICE, "next"), "RUNNING"));
            let left = end.objects().filter(|it| it.name().contains("chat"));
            assert_eq!(left.map(Object::to_string).collect::<Vec<_>>(), [""; 0]);
        }
    }
}

#[test]
fn an_orphaned_child_keeps_running_and_is_not_the_next_services() {
    let user = running(json!({"gpus": 4}))
        .then("delete it", |cluster| {
            cluster.delete_orphaning(&chat(cluster))
        })
        .until("it is gone", |cluster| cluster.list(&SERVICE).is_empty())
        .submit("chat", json!({"image": "app:2"}));
    let end = settle(&cluster().actor(user));
    assert_eq!(verdict(&chat(&end), "SpecAccepted"), "False/NameTaken");
    assert_eq!(created(&end, &POD).len(), 1);
    assert!(end.list(&POD)[0].is_true("Ready"));
}
