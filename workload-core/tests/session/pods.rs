//! Summaries and ranking.

use std::cmp::Reverse;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use workload_core::kinds::PodPhase;
use workload_core::session::{Keys, PodSummary, Ranking, ReadyCount};

use crate::support::{DELETING, pod};

fn with_status(fields: &str) -> PodSummary {
    pod("p", "Pending", &format!("status: {{{fields}}}"))
}

#[test]
fn missing_parts_give_empty_values() {
    let empty = PodSummary::from_pod(&Pod::default()).unwrap();
    assert_eq!(
        (empty.phase_text(), &*empty.reason, empty.is_ready),
        ("", "-", false)
    );
    assert_eq!(empty.containers.to_string(), "0/0");
    assert!(!empty.containers.is_full());
}

#[test]
fn a_pod_being_deleted_is_terminating_and_not_ready() {
    let going = pod("p", "Ready", DELETING);
    assert_eq!(
        (going.phase_text(), going.is_ready, going.is_live()),
        ("Terminating", false, false)
    );
    assert_eq!(going.progress().phase, PodPhase::Running);
}

#[test]
fn counts_cover_every_container() {
    let pod = with_status(
        "podIP: 10.0.0.1, containerStatuses: [{ready: true, restartCount: 2}, {restartCount: 3}]",
    );
    assert_eq!(
        (pod.containers.to_string(), pod.restarts),
        ("1/2".to_owned(), 5)
    );
    assert_eq!(pod.pod_ip, "10.0.0.1");
}

#[test]
fn summary_and_progress_each_have_their_order_of_reasons() {
    let two =
        "containerStatuses: [{state: {waiting: {reason: A}}}, {state: {waiting: {reason: B}}}]";
    for (status, summary, progress) in [
        (two, "A", "B"),
        (&format!("reason: Evicted, {two}"), "Evicted", "B"),
        (
            "containerStatuses: [{lastState: {terminated: {exitCode: 1}}}]",
            "Error",
            "-",
        ),
        (
            "containerStatuses: [{state: {terminated: {exitCode: 0, reason: OOMKilled}}}]",
            "OOMKilled",
            "-",
        ),
        (
            "containerStatuses: [{state: {terminated: {exitCode: 0, reason: Completed}}}]",
            "-",
            "-",
        ),
        (
            "initContainerStatuses: [{state: {waiting: {reason: I}}}]",
            "-",
            "I",
        ),
        (
            "conditions: [{type: PodScheduled, status: 'False', reason: U}]",
            "-",
            "U",
        ),
    ] {
        let pod = with_status(status);
        assert_eq!(
            (&*pod.reason, &*pod.progress().reason.to_string()),
            (summary, progress),
            "{status}"
        );
    }
}

#[test]
fn an_unready_pod_says_why() {
    for (patch, expected) in [
        ("spec: {schedulingGates: [{name: quota}]}", "gated: quota"),
        (
            "status: {conditions: [{type: PodScheduled, status: 'False', message: no GPU}]}",
            "unschedulable: no GPU",
        ),
        (
            "status: {initContainerStatuses: [{name: i, state: {waiting: {reason: ErrImagePull, message: m}}}]}",
            "failing to pull: container i: ErrImagePull: m",
        ),
        (
            "status: {containerStatuses: [{name: a}, {name: b, restartCount: 3, \
             lastState: {terminated: {exitCode: 137, reason: OOMKilled}}}]}",
            "crashing: container b exited with code 137 (OOMKilled), restarts: 3",
        ),
        (
            "spec: {readinessGates: [{conditionType: lb}]}, status: {containerStatuses: [{ready: true}]}",
            "not ready: readiness gate lb",
        ),
        (
            "status: {containerStatuses: null}",
            "starting: no container is reported yet",
        ),
        ("", "not ready: container dev"),
    ] {
        assert_eq!(
            pod("p", "Pending", patch).obstacle.unwrap().to_string(),
            expected
        );
    }
    assert_eq!(pod("p", "Ready", "").obstacle, None);
}

#[test]
fn last_attach_counts_only_under_the_rankings_prefix() {
    let attached = pod(
        "a",
        "Pending",
        "metadata: {annotations: {acme.test/last-attach: now}}",
    );
    let pods = [attached, pod("r", "Ready", "")];
    assert_eq!(Ranking::default().best(&pods).unwrap().name, "r");
    assert_eq!(
        Ranking::new(&Keys::with_prefix("acme.test").unwrap())
            .best(&pods)
            .unwrap()
            .name,
        "a"
    );
}

pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 128,
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// The order, spelt out.
fn reference_key(pod: &PodSummary) -> impl Ord + std::fmt::Debug + '_ {
    let attach = pod.annotations().get("okdev.io/last-attach");
    let score = -16 * i32::from(pod.deleting)
        + 8 * i32::from(attach.is_some_and(|time| !time.trim().is_empty()))
        + 4 * i32::from(pod.phase_text() == "Running")
        + 2 * i32::from(pod.containers.total > 0 && pod.containers.ready == pod.containers.total);
    (Reverse(score), Reverse(pod.created_at), &pod.name)
}

prop_compose! {
    /// Most draws are alike, so that names decide.
    fn any_pod()(
        name in "(job-master-|job-worker-0123456789-|)(aaaaaaaaa|b|\0|é){0,6}",
        odd in prop::array::uniform5(prop::bool::weighted(0.12)),
        attach in prop::sample::select(vec![("okdev.io", "t"), ("okdev.io", " "), ("x.test", "t")]),
        second in prop::option::of(prop::sample::select(vec![-377_705_023_201, 0, 1, 253_402_207_200])),
        total in 0..3_u32,
    ) -> PodSummary {
        let mut pod = PodSummary::default();
        pod.name = name;
        pod.deleting = odd[0];
        pod.phase = if odd[1] { PodPhase::Pending } else { PodPhase::Running };
        pod.containers = if odd[2] { ReadyCount { ready: 0, total } } else { ReadyCount { ready: 1, total: 1 } };
        pod.created_at = second.filter(|_| odd[3]).map(|second| Timestamp::from_second(second).unwrap());
        if odd[4] {
            pod.set_annotations([(format!("{}/last-attach", attach.0), attach.1.to_owned())].into());
        }
        pod
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn rank_and_best_agree_with_the_comparator(pods in prop::collection::vec(any_pod(), 0..150)) {
        let ranking = Ranking::default();
        for (a, b) in pods.iter().zip(pods.iter().skip(1)) {
            prop_assert_eq!(ranking.compare(a, b), reference_key(a).cmp(&reference_key(b)));
        }
        let mut sorted: Vec<_> = pods.iter().collect();
        sorted.sort_by(|a, b| ranking.compare(a, b));
        let ranked = ranking.rank(&pods);
        prop_assert!(ranked.into_iter().map(reference_key).eq(sorted.iter().copied().map(reference_key)));
        prop_assert_eq!(ranking.best(&pods), sorted.first().copied());
    }
}
