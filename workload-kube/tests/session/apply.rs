use std::time::Duration;

use futures_util::future::join_all;
use k8s_openapi::api::core::v1::PodSpec;
use serde_json::json;
use workload_core::session::Applied::{Created, Replaced, Unchanged, Updated};
use workload_core::session::{Error, GenericRuntime, Inject, Keys, OnChange, PodRuntime, Runtime};
use workload_testkit::{Behavior, Scope, stand_in_crd};

use crate::support::{Bench, case, job, okdev, session, yaml};

#[tokio::test]
async fn every_sample_is_accepted_and_applying_it_again_sends_no_write() {
    let bench = Bench::new().await;
    let crd = stand_in_crd("kubeflow.org/v1", "PyTorchJob", Scope::Namespaced);
    bench.cluster.install_crd(&crd).await.unwrap();
    let cron_template = Inject::new("spec.jobTemplate.spec.template".parse().unwrap());
    let runtimes = [
        case("01-pod.yaml", okdev()),
        case("02-job.yaml", okdev().pre_stop("echo bye")),
        case("03-pytorchjob-anchors.yaml", okdev()),
        case("04-deployment-scalars.yaml", okdev()),
        case("05-statefulset.yaml", okdev()),
        case("06-job-templated.yaml", okdev()),
        case("07-cronjob.json", okdev()).inject(cron_template),
    ];
    for runtime in &runtimes {
        assert_eq!(bench.apply(runtime).await.unwrap(), Created, "{runtime:?}");
    }
    let pod = bench.objects.get("v1", "Pod", "scratch").await.unwrap();
    let attached =
        json!({"metadata": {"annotations": {"okdev.io/last-attach": "2026-01-01T00:00:00Z"}}});
    bench.objects.patch(&pod, &attached).await.unwrap();

    let writes = bench.writes();
    for runtime in &runtimes {
        assert_eq!(bench.apply(runtime).await.unwrap(), Unchanged);
        assert_eq!(bench.writes(), writes, "{runtime:?}");
    }

    let web = bench
        .objects
        .get("apps/v1", "Deployment", "web")
        .await
        .unwrap();
    assert_eq!(
        web["spec"]["template"]["spec"]["volumes"][0]["configMap"]["defaultMode"],
        420
    );
    assert_eq!(web["metadata"]["annotations"]["approved"], "yes");
    let crunch = bench
        .objects
        .get("batch/v1", "Job", "crunch")
        .await
        .unwrap();
    let resources = &crunch["spec"]["template"]["spec"]["containers"][0]["resources"];
    assert_eq!(resources["requests"]["cpu"], "500m");
    assert_eq!(resources["limits"]["cpu"], "2");
}

#[tokio::test]
async fn a_changed_job_is_replaced_only_on_request_and_only_by_a_valid_one() {
    let mut bench = Bench::new().await;
    bench.apply(&job("")).await.unwrap();
    bench.wait(&job("")).await.unwrap();
    let changed = job("hostname: new");
    assert!(matches!(
        bench.apply(&changed).await,
        Err(Error::Changed(_))
    ));
    assert_eq!(bench.writes(), ["create"]);

    bench.client = bench.client.on_change(OnChange::Replace);
    assert!(matches!(
        bench.apply(&job("hostname: _")).await,
        Err(Error::Rejected { .. })
    ));
    assert!(!bench.writes().contains(&"delete".to_owned()));

    assert_eq!(bench.apply(&changed).await.unwrap(), Replaced);
    bench.wait(&changed).await.unwrap();
    let pods = bench.objects.list("v1", "Pod", "").await.unwrap();
    let new = pods
        .iter()
        .filter(|pod| pod["spec"]["hostname"] == "new" && pod["status"]["phase"] == "Running");
    assert_eq!(new.count(), 2);
}

#[tokio::test]
async fn a_finished_pod_is_replaced() {
    let bench = Bench::new().await;
    let runtime = PodRuntime::new(okdev(), PodSpec::default());
    bench.pods_will(Behavior::Succeed);
    bench.apply(&runtime).await.unwrap();
    assert!(matches!(
        bench.wait(&runtime).await,
        Err(Error::Completed(_))
    ));
    bench.pods_will(Behavior::Ready);
    assert_eq!(bench.apply(&runtime).await.unwrap(), Replaced);
    bench.wait(&runtime).await.unwrap();
}

#[tokio::test]
async fn an_update_restores_our_fields_and_keeps_those_of_others() {
    let bench = Bench::new().await;
    let runtime = case("04-deployment-scalars.yaml", okdev());
    bench.apply(&runtime).await.unwrap();
    let ours = runtime.prepare(bench.ns()).unwrap();
    bench
        .objects
        .patch(&ours, &json!({"spec": {"replicas": 2}}))
        .await
        .unwrap();
    assert_eq!(bench.apply(&runtime).await.unwrap(), Unchanged);

    for links in [json!(true), json!(null)] {
        let edit = json!({"spec": {"template": {"spec": {"enableServiceLinks": links}}}});
        bench.objects.patch(&ours, &edit).await.unwrap();
        assert_eq!(bench.apply(&runtime).await.unwrap(), Updated);
        let live = bench.objects.refresh(&ours).await.unwrap();
        assert_eq!(
            live["spec"]["template"]["spec"]["enableServiceLinks"],
            false
        );
        assert_eq!(live["spec"]["replicas"], 2);
    }

    let mut misspelt = ours.clone();
    misspelt["spec"]["replica"] = 3.into();
    let error = anyhow::Error::from(bench.apply_object(&misspelt).await.unwrap_err());
    assert!(format!("{error:#}").contains(".spec.replica"), "{error:#}");

    let mut immutable = ours.clone();
    immutable["spec"]["selector"]["matchLabels"]["okdev.io/session"] = "demo".into();
    assert!(matches!(
        bench.apply_object(&immutable).await,
        Err(Error::Rejected { .. })
    ));
    assert!(!bench.writes().contains(&"delete".to_owned()));
}

#[tokio::test]
async fn of_sessions_racing_for_a_name_one_wins_and_the_rest_change_nothing() {
    let mut bench = Bench::new().await;
    bench.client = bench.client.on_change(OnChange::Replace);
    for file in ["02-job.yaml", "04-deployment-scalars.yaml"] {
        let rivals = ["a", "b", "c", "d"].map(|name| case(file, session(name)));
        let outcomes = join_all(rivals.iter().map(|rival| bench.apply(rival))).await;
        let refused = outcomes
            .iter()
            .filter(|o| matches!(o, Err(Error::ForeignObject { .. })));
        assert_eq!(refused.count(), 3, "{outcomes:?}");
        let winner = &rivals[outcomes.iter().position(Result::is_ok).unwrap()];
        assert_eq!(bench.apply(winner).await.unwrap(), Unchanged);
    }
}

#[tokio::test]
async fn an_object_being_deleted_is_waited_out() {
    let mut bench = Bench::new().await;
    let map = yaml("{apiVersion: v1, kind: ConfigMap, metadata: {name: m}}");
    bench.apply_object(&map).await.unwrap();
    let finalizers = |list| json!({"metadata": {"finalizers": list}});
    let old = bench
        .objects
        .patch(&map, &finalizers(vec!["example.test/hold"]))
        .await
        .unwrap();
    bench.objects.delete(&map).await.unwrap();

    let patient = bench.client.clone();
    bench.client = bench.client.deletion_timeout(Duration::from_millis(200));
    assert!(matches!(
        bench.apply_object(&map).await,
        Err(Error::DeletionTimedOut { .. })
    ));

    bench.client = patient;
    let release = async {
        tokio::time::sleep(Duration::from_millis(200)).await;
        bench
            .objects
            .patch(&map, &finalizers(vec![]))
            .await
            .unwrap();
    };
    assert_eq!(
        tokio::join!(bench.apply_object(&map), release).0.unwrap(),
        Created
    );
    assert_ne!(
        bench.objects.refresh(&map).await.unwrap()["metadata"]["uid"],
        old["metadata"]["uid"]
    );
}

#[tokio::test]
async fn a_new_kind_is_found_and_its_unknown_fields_arrive_unchanged() {
    let bench = Bench::new().await;
    let widget = yaml(
        "{apiVersion: fresh.test/v1, kind: Widget, metadata: {name: w}, spec: {size: 1, template: \
         {spec: {fromTheFuture: {keep: me}, containers: [{name: a, resources: {limits: {cpu: 0.5}}}]}}}}",
    );
    let runtime = GenericRuntime::from_object(session("demo"), widget.clone());
    let runtime = runtime.inject(Inject::new("spec.template".parse().unwrap()));
    assert!(matches!(
        bench.apply(&runtime).await,
        Err(Error::UnservedKind(_))
    ));

    bench
        .apply_object(&stand_in_crd("fresh.test/v1", "Widget", Scope::Namespaced))
        .await
        .unwrap();
    assert_eq!(bench.apply(&runtime).await.unwrap(), Created);
    let live = bench.objects.refresh(&widget).await.unwrap();
    assert_eq!(
        live["spec"]["template"]["spec"],
        widget["spec"]["template"]["spec"]
    );

    assert_eq!(bench.apply(&runtime).await.unwrap(), Unchanged);
    bench
        .objects
        .patch(&widget, &json!({"spec": {"size": null}}))
        .await
        .unwrap();
    assert_eq!(bench.apply(&runtime).await.unwrap(), Updated);
}

#[tokio::test]
async fn a_stream_is_checked_whole_and_then_applied_in_order() {
    let bench = Bench::new().await;
    let good = format!(
        "{{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {{name: '{}:a?b'}}}}\n---\n\
         kind: List\nitems:\n- {{apiVersion: v1, kind: Secret, stringData: {{a: b}}, metadata: {{name: s, namespace: elsewhere}}}}\n",
        bench.ns()
    );
    let keys = Keys::default();
    let apply = async |text: &str| {
        bench
            .client
            .apply_manifest(bench.ns(), "all.yaml", text.as_bytes(), &keys)
            .await
    };
    let error = apply(&format!("{good}- {{apiVersion: v1, kind: Secret}}"))
        .await
        .unwrap_err();
    assert_eq!(
        error.to_string(),
        "all.yaml, object 3: metadata.name is missing or blank"
    );
    assert!(bench.writes().is_empty());

    assert_eq!(apply(&good).await.unwrap(), [Created, Created]);
    assert_eq!(apply(&good).await.unwrap(), [Unchanged, Unchanged]);
    bench.objects.get("v1", "Secret", "s").await.unwrap();
}

#[tokio::test]
async fn a_missing_namespace_is_named() {
    let bench = Bench::new().await;
    for file in ["02-job.yaml", "04-deployment-scalars.yaml"] {
        let error = case(file, okdev())
            .apply(&bench.client, "nowhere")
            .await
            .unwrap_err();
        assert_eq!(error.to_string(), "Namespace nowhere does not exist");
    }
}

#[tokio::test]
async fn a_running_job_is_kept_unless_the_dry_run_of_its_replacement_is_accepted() {
    let mut bench = Bench::new().await;
    bench.client = bench.client.on_change(OnChange::Replace);
    bench.apply(&job("")).await.unwrap();
    let changed = job("hostname: new");
    let mut probe = changed.prepare(bench.ns()).unwrap();
    probe["metadata"]["name"] = "probe".into();

    let name = bench.ns();
    let broken_webhook = yaml(&format!(
        "{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, \
         metadata: {{name: {name}}}, webhooks: [{{name: broken.test.invalid, sideEffects: None, \
         admissionReviewVersions: [v1], clientConfig: {{service: {{namespace: {name}, name: absent}}}}, \
         namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {name}}}}}, \
         rules: [{{apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE]}}]}}]}}"
    ));
    let quota = yaml(
        "{apiVersion: v1, kind: ResourceQuota, metadata: {name: none}, \
         spec: {hard: {count/jobs.batch: 0}}}",
    );
    let full = json!({"hard": {"count/jobs.batch": 0}, "used": {"count/jobs.batch": 1}});
    for (obstacle, status, code, said) in [
        (broken_webhook, None, 500, "failed calling webhook"),
        (quota, Some(full), 403, "exceeded quota"),
    ] {
        let obstacle = bench.objects.create(&obstacle).await.unwrap();
        if let Some(status) = status {
            bench
                .objects
                .patch_status(&obstacle, &status)
                .await
                .unwrap();
        }
        let refusal = || async {
            let refused = bench.objects.dry_run(&probe).await.err();
            Ok::<_, ()>(refused.and_then(|error| Some(error.status()?.code)))
        };
        workload_testkit::eventually("the obstacle", refusal, |seen| *seen == Some(code))
            .await
            .unwrap();
        let error = bench.apply(&changed).await.unwrap_err();
        assert!(format!("{error:?}").contains(said), "{error:?}");
        assert!(!bench.writes().contains(&"delete".to_owned()), "{code}");
        bench.objects.delete(&obstacle).await.unwrap();
    }
}

#[tokio::test]
async fn a_mistyped_field_is_refused_and_replaces_nothing() {
    let mut bench = Bench::new().await;
    bench.client = bench.client.on_change(OnChange::Replace);
    for exists in [false, true] {
        let error = bench.apply(&job("nodeSelektor: {a: b}")).await.unwrap_err();
        assert!(
            matches!(&error, Error::Rejected { message, .. } if message.contains("nodeSelektor")),
            "{error}"
        );
        let expected = if exists { Unchanged } else { Created };
        assert_eq!(bench.apply(&job("")).await.unwrap(), expected);
    }
}
