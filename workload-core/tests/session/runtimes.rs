//! What the runtimes ask of their clients.

use std::fs;
use std::time::Duration;

use k8s_openapi::api::core::v1::PodSpec;
use workload_core::object::Gvk;
use workload_core::session::{
    Applied, DeleteOptions, Error, GenericRuntime, IfMissing, Keys, MockApplyClient,
    MockDeleteClient, MockRuntime, MockTargetClient, MockWaitClient, PodRuntime, PodSummary,
    RefProvider, Runtime, Session, TargetRef, WorkloadType,
};

use crate::support::{DELETING, assert_says, case, inject, names, okdev, plain, pod, yaml};

fn trainer(session: Session) -> PodRuntime {
    let spec: PodSpec = serde_json::from_value(yaml("{containers: [{name: trainer}]}")).unwrap();
    PodRuntime::new(session, spec)
}

async fn select(runtime: &dyn Runtime, pods: Vec<PodSummary>) -> Result<TargetRef, Error> {
    let mut client = MockTargetClient::new();
    let first = pods.first().cloned();
    client
        .expect_get_pod()
        .return_once(|_, _| Ok(first.unwrap()));
    client
        .expect_list_pods()
        .withf(|namespace, _| *namespace == Some("work"))
        .return_once(|_, _| Ok(pods));
    runtime.select_target(&client, "work").await
}

#[tokio::test]
async fn the_pod_runtime_applies_one_prepared_pod_without_template_labels() {
    let mut client = MockApplyClient::new();
    client.expect_apply().once().returning(|desired| {
        assert_eq!(
            desired.reference().to_string(),
            "Pod work/okdev-demo-1a2b3c4d"
        );
        let labels = desired.object()["metadata"]["labels"].as_object().unwrap();
        let keys: Vec<_> = labels
            .keys()
            .map(|key| key.trim_start_matches("okdev.io/"))
            .collect();
        assert_eq!(
            keys.join(" "),
            "managed name run-id session workload-name workload-resource-kind workload-type"
        );
        assert_eq!(
            names(&desired.object()["spec"]["containers"]),
            ["trainer", "okdev-sidecar"]
        );
        Ok(Applied::Created)
    });
    assert_eq!(
        trainer(okdev()).apply(&client, "work").await.unwrap(),
        Applied::Created
    );
    assert_eq!(
        trainer(plain()).workload_ref().unwrap(),
        (Gvk::new("v1", "Pod"), "okdev-demo".into())
    );
}

#[tokio::test]
async fn deletion_is_limited_to_the_runtimes_session() {
    let ours = || DeleteOptions::new(IfMissing::Ignore).only_of_session(&Keys::default(), "demo");
    let mut client = MockDeleteClient::new();
    let by_kind = client.expect_delete().once();
    by_kind.withf(move |ns, kind, name, options| {
        (ns, kind, name) == ("work", "pod", "okdev-demo") && *options == ours()
    });
    by_kind.returning(|_, _, _, _| Ok(()));
    let by_ref = client.expect_delete_by_ref().once();
    by_ref.withf(move |object, options| {
        object.to_string() == "Job work/crunch" && *options == ours()
    });
    by_ref.returning(|_, _| Ok(()));
    trainer(plain())
        .delete(&client, "work", IfMissing::Ignore)
        .await
        .unwrap();
    case("02-job.yaml", "job", plain())
        .delete(&client, "work", IfMissing::Ignore)
        .await
        .unwrap();
}

#[tokio::test]
async fn the_only_container_is_the_target_whatever_its_name() {
    let runtimes: [&dyn Runtime; 2] = [&trainer(okdev()), &case("02-job.yaml", "job", okdev())];
    for runtime in runtimes {
        let target = select(runtime, vec![pod("unlabelled", "Pending", "")])
            .await
            .unwrap();
        assert_eq!(
            target,
            TargetRef {
                pod_name: "unlabelled".into(),
                container: "trainer".into(),
                role: None
            }
        );
    }
}

#[tokio::test]
async fn only_live_attachable_pods_are_chosen() {
    let job = case("02-job.yaml", "job", okdev());
    let failed = || {
        pod(
            "failed",
            "Failed",
            "metadata: {annotations: {okdev.io/last-attach: now}}",
        )
    };
    let worker = || {
        pod(
            "worker",
            "Ready",
            "metadata: {labels: {okdev.io/attachable: ' False'}}",
        )
    };
    let pods = vec![
        failed(),
        worker(),
        pod("b", "Ready", ""),
        pod("a", "Pending", ""),
    ];
    assert_eq!(select(&job, pods).await.unwrap().pod_name, "b");

    let none = select(&job, vec![failed(), pod("going", "Ready", DELETING)]).await;
    let expected = "okdev.io/managed=true,okdev.io/name=proj,okdev.io/run-id=1a2b3c4d,\
                    okdev.io/session=demo,okdev.io/workload-type=job";
    assert!(matches!(none, Err(Error::NoPods { selector }) if selector == expected));
    assert!(matches!(
        select(&job, vec![worker()]).await,
        Err(Error::NoAttachablePods { .. })
    ));
    assert!(matches!(
        select(&trainer(okdev()), vec![failed()]).await,
        Err(Error::PodFailed { .. })
    ));
}

#[tokio::test]
async fn the_container_is_that_of_the_chosen_pods_template() {
    let template = |name| format!("{{spec: {{containers: [{{name: {name}}}]}}}}");
    let [a, b, c] = ["a", "b", "c"].map(template);
    let object = yaml(&format!(
        "{{apiVersion: x.test/v1, kind: X, metadata: {{name: x}}, spec: {{head: {a}, pool: [{b}, {c}]}}}}"
    ));
    let runtime = GenericRuntime::from_object(plain(), object)
        .inject(inject("spec.head"))
        .inject(inject("spec.pool[*]"));
    for (role, own, expected) in [
        ("pool", "c", "c"),
        ("pool", "b", "b"),
        ("head", "a", "a"),
        ("other", "z", "a"),
    ] {
        let patch = format!(
            "metadata: {{labels: {{okdev.io/workload-role: {role}}}}}, spec: {{containers: [{{name: {own}}}]}}"
        );
        let target = select(&runtime, vec![pod("p", "Ready", &patch)])
            .await
            .unwrap();
        assert_eq!(
            (&*target.container, target.role.as_deref()),
            (expected, Some(role))
        );
    }
}

#[tokio::test]
async fn bad_or_missing_labels_stop_a_runtime_before_any_request() {
    let bad = || plain().labels([("okdev.io/owner", "a b")]);
    let anonymous = case("02-job.yaml", "job", Session::new("demo"));
    let runtimes: [(&dyn Runtime, _); 3] = [
        (&trainer(bad()), "okdev.io/owner"),
        (&case("02-job.yaml", "job", bad()), "okdev.io/owner"),
        (&anonymous, "no okdev.io/session label"),
    ];
    for (runtime, said) in runtimes {
        assert_says(
            runtime
                .wait_ready(&MockWaitClient::new(), "work", Duration::MAX, &|_| {})
                .await,
            &[said],
        );
        assert_says(
            runtime
                .select_target(&MockTargetClient::new(), "work")
                .await,
            &[said],
        );
    }
    assert_says(
        trainer(bad()).apply(&MockApplyClient::new(), "work").await,
        &["okdev.io/owner"],
    );
}

#[test]
fn an_edited_file_is_seen_by_the_next_call() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let runtime = GenericRuntime::from_file(plain(), file.path());
    for name in ["a", "b"] {
        fs::write(
            &file,
            format!("apiVersion: v1\nkind: Pod\nmetadata: {{name: {name}}}"),
        )
        .unwrap();
        assert_eq!(runtime.workload_name().unwrap(), name);
    }
    drop(file);
    assert_says(runtime.workload_name(), &["cannot read"]);
}

#[tokio::test]
async fn a_runtime_can_be_mocked_behind_a_trait_object() {
    let mut mock = MockRuntime::new();
    mock.expect_kind().return_const(WorkloadType::Job);
    mock.expect_wait_ready().returning(|_, namespace, _, _| {
        Err(Error::PodDeleted {
            pod: namespace.into(),
        })
    });
    let runtime: Box<dyn Runtime> = Box::new(mock);
    assert_eq!(runtime.kind(), WorkloadType::Job);
    assert_says(
        runtime
            .wait_ready(&MockWaitClient::new(), "ns", Duration::ZERO, &|_| {})
            .await,
        &["ns"],
    );
}
