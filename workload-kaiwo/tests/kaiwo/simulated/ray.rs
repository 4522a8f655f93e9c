use super::*;

#[test]
fn an_edit_replaces_the_wrapper_and_never_patches_the_ray_service() {
    let labels = json!({"kueue.x-k8s.io/queue-name": "kaiwo"});
    let user = running(json!({"ray": true, "gpus": 4, "podTemplateSpecLabels": labels}))
        .edit("chat", json!({"image": "app:2"}));
    let simulation =
        ray_cluster()
            .actor(user)
            .invariant("a RayService stays as it is", |_, change| {
                let is_edited = change
                    .before()
                    .is_some_and(|old| old["spec"] != change.object()["spec"]);
                require(
                    !(is_edited && *change.object().gvk() == RAY_SERVICE),
                    "its spec changed",
                )
            });
    let end = settle(&simulation);
    let mut path = statuses(&end, "chat");
    path.retain(|status| *status != "STARTING");
    assert_eq!(path, ["PENDING", "RUNNING", "PENDING", "RUNNING"]);
    assert_eq!(created(&end, &AppWrapper::GVK).len(), 2);
    assert_eq!(end.list(&Kueue::WORKLOAD).len(), 1);
    assert_eq!(
        end.list(&POD)
            .iter()
            .map(|pod| image(pod))
            .collect::<Vec<_>>(),
        ["app:2", "app:2"]
    );
}

#[test]
fn switching_ray_on_and_off_replaces_the_child() {
    let user = running(json!({"gpus": 4}))
        .edit("chat", json!({"ray": true}))
        .until_status("chat", "RUNNING")
        .edit("chat", json!({"ray": false}));
    let end = settle(&ray_cluster().actor(user));
    assert!(has_status(&chat(&end), "RUNNING"));
    assert_eq!(
        (
            created(&end, &DEPLOYMENT).len(),
            created(&end, &RAY_SERVICE).len()
        ),
        (2, 1)
    );
    assert_eq!(end.list(&POD).len(), 1);
}

#[test]
fn a_first_serve_deployment_that_fails_is_a_failure_that_keeps_its_children() {
    let user = Script::new().submit(
        "chat",
        json!({"ray": true, "serveConfigV2": actors::BROKEN}),
    );
    let end = settle(&ray_cluster().actor(user));
    assert!(has_status(&chat(&end), "FAILED"));
    assert_eq!(events(&end, "chat").last(), Some(&"WorkloadFailed"));
    assert_eq!(end.list(&RAY_SERVICE).len(), 1);
}

#[test]
fn an_unhealthy_application_is_an_error_that_an_edit_fixes() {
    let unhealthy = json!({"conditions": [], "activeServiceStatus": {"applicationStatuses": {"llm": {"status": "UNHEALTHY"}}}});
    let user = running(json!({"ray": true}))
        .set_status(RAY_SERVICE, "chat", unhealthy)
        .until_status("chat", "ERROR")
        .edit("chat", json!({"serveConfigV2": "better"}));
    assert!(has_status(
        &chat(&settle(&ray_cluster().actor(user))),
        "RUNNING"
    ));
}

#[test]
fn a_failed_wrapper_fails_the_service_although_it_has_no_quota() {
    let user = Script::new()
        .submit("chat", json!({"ray": true}))
        .until("it has a wrapper", |cluster| {
            !cluster.list(&AppWrapper::GVK).is_empty()
        })
        .set_status(AppWrapper::GVK, "chat", json!({"phase": "Failed"}));
    assert_eq!(
        statuses(&settle(&cluster().actor(user)), "chat"),
        ["PENDING", "FAILED"]
    );
}
