//! The judge, fed by a scripted client.

use std::sync::Mutex;
use std::time::Duration;

use workload_core::session::Observation::{Outage, PodGone, Pods};
use workload_core::session::{
    Error, GenericRuntime, MockWaitClient, Next, Observation, PodRuntime, PodSummary, Runtime,
    Stall,
};

use crate::support::{DELETING, assert_says, case, okdev, plain, pod, yaml};

/// Plays `script`, then times out. Returns the outcome and the progress seen.
async fn play(runtime: &dyn Runtime, script: Vec<Observation>) -> (Result<(), Error>, Vec<String>) {
    let mut client = MockWaitClient::new();
    client.expect_wait().return_once(|wait| {
        let mut script = script.into_iter();
        while let Some(observation) = script.next() {
            if wait.observe(observation)? == Next::Ready {
                assert_eq!(script.len(), 0, "ready too early");
                return Ok(());
            }
        }
        Err(wait.timed_out())
    });
    let seen = Mutex::new(Vec::new());
    let note = |now: &_| seen.lock().unwrap().push(format!("{now}"));
    let outcome = runtime
        .wait_ready(&client, "work", Duration::from_secs(5), &note)
        .await;
    (outcome, seen.into_inner().unwrap())
}

pub(crate) async fn stall(runtime: &dyn Runtime, pods: Vec<PodSummary>) -> Stall {
    match play(runtime, vec![Pods(pods)]).await.0 {
        Err(Error::TimedOut(stall)) => *stall,
        other => panic!("{other:?}"),
    }
}

fn changed(name: &str, state: &str, patch: &str) -> Observation {
    Observation::Pod(Box::new(pod(name, state, patch)))
}

fn workload(fields: &str) -> Observation {
    Observation::Workload(Some(yaml(&format!("{{{fields}}}"))))
}

fn inferred(file: &str) -> GenericRuntime {
    case(file, "generic", plain()).infer().unwrap()
}

fn job() -> GenericRuntime {
    case("02-job.yaml", "job", okdev())
}

const MASTER: &str = "metadata: {labels: {okdev.io/workload-role: Master}}";
const WORKER: &str =
    "metadata: {labels: {okdev.io/workload-role: Worker, okdev.io/attachable: 'false'}}";

#[tokio::test]
async fn a_ready_master_is_not_enough() {
    let runtime = case("03-pytorchjob-anchors.yaml", "pytorchjob", okdev());
    let script = vec![
        Pods(vec![]),
        changed("m", "Ready", MASTER),
        changed("w0", "Pending", WORKER),
        changed("w0", "Ready", WORKER),
        changed("w1", "Ready", WORKER),
        PodGone("w1".into()),
        changed("w2", "Ready", WORKER),
        changed("w3", "Ready", WORKER),
    ];
    let (outcome, progress) = play(&runtime, script).await;
    outcome.unwrap();
    let waiting = |ready| format!("Running, {ready}/4 ready, waiting for {}/4 pods", 4 - ready);
    assert_eq!(
        progress[0],
        "Pending, 0/4 ready, waiting for candidate pods"
    );
    assert_eq!(progress[1..6], [1, 2, 3, 2, 3].map(waiting));
    assert_eq!(progress[6..], ["Running, 4/4 ready"]);

    let report = stall(
        &runtime,
        vec![pod("m", "Ready", MASTER), pod("w", "Pending", WORKER)],
    )
    .await;
    let expected =
        "PyTorchJob work/ddp was not ready within 5s (Running, 1/4 ready, waiting for 3/4 pods)
  missing: 2 of 4 expected pods, of role Worker
  pod w is not ready: container dev";
    assert_eq!(report.to_string(), expected);
}

#[tokio::test]
async fn every_live_pod_must_be_ready_and_one_attachable() {
    let extra = vec![
        pod("a", "Ready", ""),
        pod("b", "Ready", ""),
        pod("c", "Running", ""),
    ];
    assert_eq!(stall(&job(), extra).await.unready[0].0, "c");
    let workers = vec![pod("a", "Ready", WORKER), pod("b", "Ready", WORKER)];
    assert_eq!(
        stall(&job(), workers).await.notes,
        ["no live pod is attachable"]
    );
    let one_done = vec![
        pod("a", "Succeeded", ""),
        pod("b", "Ready", ""),
        pod("c", "Failed", DELETING),
    ];
    play(&job(), vec![Pods(one_done)]).await.0.unwrap();
}

#[tokio::test]
async fn a_job_that_fails_or_completes_ends_the_wait() {
    let failed = || vec![Pods(vec![pod("a", "Failed", "status: {reason: Evicted}")])];
    assert_says(play(&job(), failed()).await.0, &["pod a failed: Evicted"]);
    let generic = play(&inferred("02-job.yaml"), failed()).await.0;
    assert!(matches!(generic, Err(Error::TimedOut(_))));

    assert_eq!(
        stall(&job(), vec![pod("a", "Succeeded", "")]).await.missing,
        [(String::new(), 1)]
    );
    let done = vec![
        Pods(vec![pod("a", "Succeeded", "")]),
        changed("b", "Succeeded", ""),
    ];
    assert!(matches!(
        play(&job(), done).await.0,
        Err(Error::Completed(_))
    ));

    let gave_up = workload(
        "status: {conditions: [{type: Failed, status: 'True', reason: DeadlineExceeded}]}",
    );
    assert_says(
        play(&job(), vec![gave_up, Pods(vec![])]).await.0,
        &["crunch failed: DeadlineExceeded"],
    );
}

#[tokio::test]
async fn pods_of_an_earlier_or_another_workload_do_not_count() {
    let old =
        "metadata: {ownerReferences: [{kind: Job, name: crunch, uid: old, controller: true}]}";
    let other = "metadata: {labels: {okdev.io/workload-name: other}}";
    let pods = vec![
        pod("a", "Failed", old),
        pod("b", "Ready", old),
        pod("c", "Ready", other),
    ];
    let script = vec![
        workload("metadata: {uid: new}, spec: {suspend: true}"),
        Pods(pods),
    ];
    assert_says(
        play(&job(), script).await.0,
        &["missing: 2 of 2", "the Job is suspended"],
    );
}

#[tokio::test]
async fn an_old_ready_pod_does_not_end_a_rollout() {
    let rollout = |status| {
        workload(&format!(
            "metadata: {{generation: 2}}, status: {{{status}}}"
        ))
    };
    let script = vec![
        rollout("observedGeneration: 1, replicas: 1, updatedReplicas: 1"),
        Pods(vec![pod("old", "Ready", "")]),
        rollout("observedGeneration: 2, replicas: 2, updatedReplicas: 1"),
        // The pods in hand predate this, so nothing is decided until they are listed again.
        rollout("observedGeneration: 2, replicas: 1, updatedReplicas: 1"),
        changed("old", "Ready", ""),
        Pods(vec![
            pod("old", "Ready", DELETING),
            pod("new", "Pending", ""),
        ]),
        changed("new", "Ready", ""),
    ];
    play(&inferred("04-deployment-scalars.yaml"), script)
        .await
        .0
        .unwrap();
}

#[tokio::test]
async fn a_partial_update_strategy_is_done_with_its_part() {
    for (strategy, done) in [
        ("type: OnDelete", true),
        ("rollingUpdate: {partition: 1}", false),
        ("rollingUpdate: {partition: 2}", true),
        ("rollingUpdate: {partition: 9}", true),
        ("", false),
    ] {
        let set = workload(&format!(
            "spec: {{replicas: 3, updateStrategy: {{{strategy}}}}}, status: {{updatedReplicas: 1}}"
        ));
        let script = vec![
            set,
            Pods(vec![pod("a", "Ready", ""), pod("b", "Ready", "")]),
        ];
        assert_eq!(
            play(&inferred("05-statefulset.yaml"), script)
                .await
                .0
                .is_ok(),
            done,
            "{strategy}"
        );
    }
}

#[tokio::test]
async fn a_workload_without_pods_is_refused_at_once() {
    let mut object = job().prepare("work").unwrap();
    object["spec"]["parallelism"] = 0.into();
    let runtime = GenericRuntime::from_object(plain(), object)
        .infer()
        .unwrap();
    let outcome = runtime
        .wait_ready(&MockWaitClient::new(), "work", Duration::MAX, &|_| {})
        .await;
    assert!(matches!(outcome, Err(Error::NoPodsExpected(_))));
}

#[tokio::test]
async fn each_end_of_one_pod_has_its_own_error() {
    let runtime = PodRuntime::new(
        okdev().workload_name("p"),
        k8s_openapi::api::core::v1::PodSpec::default(),
    );
    let pending = || Pods(vec![pod("p", "Pending", "")]);
    for (script, said) in [
        (vec![Pods(vec![])], "Pod work/p does not exist"),
        (vec![Pods(vec![pod("p", "Ready", DELETING)])], "terminating"),
        (vec![pending(), PodGone("p".into())], "deleted"),
        (
            vec![
                pending(),
                Pods(vec![pod("p", "Ready", "metadata: {uid: new}")]),
            ],
            "deleted",
        ),
        (vec![pending(), changed("p", "Failed", "")], "pod p failed"),
        (vec![pending(), changed("p", "Succeeded", "")], "completion"),
        (
            vec![pending(), Outage("reset".into())],
            "the last request failed: reset",
        ),
        (vec![], "did not answer"),
    ] {
        assert_says(play(&runtime, script).await.0, &[said]);
    }
    let (outcome, progress) = play(
        &runtime,
        vec![pending(), pending(), changed("p", "Ready", "")],
    )
    .await;
    outcome.unwrap();
    assert_eq!(progress, ["Pending, 0/1 ready", "Running, 1/1 ready"]);
}

#[tokio::test]
async fn the_end_of_any_known_kind_ends_the_wait() {
    let template = "{spec: {containers: [{name: a, image: i}]}}";
    let runtime = |kind: &str, spec: String| {
        let object = yaml(&format!(
            "{{{kind}, metadata: {{name: x}}, spec: {{{spec}}}}}"
        ));
        GenericRuntime::from_object(plain(), object)
            .infer()
            .unwrap()
    };
    let tf = runtime(
        "apiVersion: kubeflow.org/v1, kind: TFJob",
        format!("tfReplicaSpecs: {{Worker: {{template: {template}}}}}"),
    );
    let ray = runtime(
        "apiVersion: ray.io/v1, kind: RayJob",
        format!("rayClusterSpec: {{headGroupSpec: {{template: {template}}}}}"),
    );
    let table = [
        (
            &tf,
            "conditions: [{type: Failed, status: 'True', reason: R, message: m}]",
            "failed: R: m",
        ),
        (
            &tf,
            "conditions: [{type: Succeeded, status: 'True'}]",
            "run to completion",
        ),
        (
            &ray,
            "jobDeploymentStatus: Failed, reason: AppFailed",
            "failed: AppFailed",
        ),
    ];
    for (runtime, status, expected) in table {
        let script = vec![workload(&format!("status: {{{status}}}")), Pods(vec![])];
        assert_says(play(runtime, script).await.0, &[expected]);
    }
}
