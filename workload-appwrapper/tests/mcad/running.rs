use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use workload_appwrapper::v1beta1::keys::NAME_LABEL;
use workload_core::object::Gvk;
use workload_core::reconcile::{ApiError, ApiErrorKind, Verb};
use workload_testkit::simulation::{Cluster, Object, PodFate, Script, Simulation};

use crate::support::{
    Edit, ITEM, JOB, MAX_REQUEUINGS, MIN_AVAILABLE, POD, SOON, TEAM, failures, get, in_team, job,
    labels_of, mcad, object, pod, run_on, stage, stage_of, succeed, transitions, wrapper, wrapping,
};

const FORCE_TIME: &str = "spec.schedulingSpec.requeuing.forceDeletionTimeInSeconds";

fn never_start(_: &Cluster, _: &Object) -> PodFate {
    PodFate::Unschedulable
}

/// The seconds from the start at which wrapper `a` entered `wanted`.
fn times_of(cluster: &Cluster, wanted: &str) -> Vec<i64> {
    let start = cluster.history()[0].time();
    let wrapper = get(cluster, "a");
    let entries = transitions(&wrapper)
        .iter()
        .filter(|entry| stage(entry) == wanted);
    let times = entries.map(|entry| {
        entry["time"]
            .as_str()
            .unwrap()
            .parse::<Timestamp>()
            .unwrap()
    });
    times
        .map(|time| time.duration_since(start).as_secs())
        .collect()
}

fn wrapped_job(pods: u32) -> Value {
    in_team(wrapping("a", 1, &[job("a", pods, 0)]))
}

#[test]
fn the_only_pod_succeeding_completes_a_wrapper_without_min_available() {
    let cluster = mcad(1, succeed).object(wrapper("a", 1)).run().unwrap();
    let wrapper = get(&cluster, "a");
    let log: Vec<_> = transitions(&wrapper)
        .iter()
        .map(|entry| format!("{} {}", entry["controller"].as_str().unwrap(), stage(entry)))
        .collect();
    let expected = [
        "Dispatcher Pending/",
        "Dispatcher Running/dispatching",
        "Dispatcher Running/accepting",
        "Runner Running/creating",
        "Runner Running/created",
        "Runner Completed/",
    ];
    assert_eq!(log, expected);
    assert_eq!(
        (
            stage(&wrapper["status"]),
            &wrapper["status"]["transitionCount"]
        ),
        ("Completed/".to_owned(), &json!(6))
    );

    // The template has no namespace, and the pod outlives the run.
    let pod = cluster.require(&POD, TEAM, "a").unwrap();
    assert!(pod.is_owned_by(&wrapper));
    assert_eq!(pod["metadata"]["labels"], labels_of("a"));
}

#[test]
fn completion_follows_the_keywords_if_there_are_any_and_otherwise_the_count() {
    for (keywords, min_available, completes) in [
        ("complete", 0, true),
        ("Nothing,OMPLE", -1, true),
        ("Nothing", 0, false),
        ("Nothing,", 0, false),
        ("Nothing, Complete", 0, false),
        (",", 2, true),
        ("", 2, true),
        ("", -1, false),
    ] {
        let wrapper = wrapped_job(2)
            .with(&format!("{ITEM}.completionstatus"), keywords)
            .with(MIN_AVAILABLE, min_available);
        let cluster = mcad(1, succeed).object(wrapper).run().unwrap();
        let expected = if completes {
            "Completed/"
        } else {
            "Running/created"
        };
        assert_eq!(
            stage_of(&cluster, "a"),
            expected,
            "{keywords:?}, {min_available}"
        );
    }
}

#[test]
fn a_matching_condition_does_not_complete_a_wrapper_without_a_succeeded_pod() {
    let wrapper = wrapped_job(0).with(&format!("{ITEM}.completionstatus"), "Complete");
    let user = Script::new()
        .wait(SOON)
        .until("the Job alone is complete", |cluster| {
            cluster.list(&JOB)[0].is_true("Complete") && stage_of(cluster, "a") == "Running/created"
        });
    let cluster = mcad(1, succeed)
        .object(wrapper.with(MAX_REQUEUINGS, 1))
        .actor(user)
        .run()
        .unwrap();
    assert_eq!(stage_of(&cluster, "a"), "Failed/");
}

#[test]
fn a_failed_pod_keeps_a_wrapper_from_completing() {
    let wrapper = in_team(wrapping("a", 1, &[pod("good", 0), pod("bad", 0)]));
    let fate = |_: &Cluster, pod: &Object| {
        if pod.name() == "good" {
            PodFate::Succeeds(SOON)
        } else {
            PodFate::Fails(SOON, 1)
        }
    };
    assert_eq!(
        stage_of(&mcad(1, fate).object(wrapper).run().unwrap(), "a"),
        "Running/created"
    );
}

#[test]
fn pods_of_a_namesake_in_another_namespace_do_not_count() {
    let unrelated = pod("unrelated", 0)
        .with("metadata.namespace", "team-b")
        .with("metadata.labels", json!({NAME_LABEL: "a"}));
    let fate = |_: &Cluster, pod: &Object| {
        if pod.name() == "a" {
            PodFate::Succeeds(SOON)
        } else {
            PodFate::Runs
        }
    };
    let cluster = mcad(1, fate)
        .object(unrelated)
        .object(wrapper("a", 1))
        .run()
        .unwrap();
    assert_eq!(stage_of(&cluster, "a"), "Completed/");
}

#[test]
fn too_few_pods_requeue_a_wrapper_up_to_its_limit_and_the_log_keeps_twenty_entries() {
    let wrapper = wrapped_job(2)
        .with(MIN_AVAILABLE, 2)
        .with(MAX_REQUEUINGS, 3);
    let cluster = mcad(1, never_start).object(wrapper).run().unwrap();
    let wrapper = get(&cluster, "a");
    assert_eq!(stage(&wrapper["status"]), "Failed/");
    assert_eq!(
        (
            &wrapper["status"]["restarts"],
            &wrapper["status"]["transitionCount"]
        ),
        (&json!(3), &json!(29))
    );
    assert_eq!(transitions(&wrapper).len(), 20);
    assert_eq!(failures(&wrapper), ["expected pods 2 but found pods 0"; 3]);
    assert_eq!(
        times_of(&cluster, "Failed/deleting")[0]
            - times_of(&cluster, "Running/creating").last().unwrap(),
        270
    );
    assert!(cluster.list(&JOB).is_empty() && cluster.list(&POD).is_empty());
}

#[test]
fn the_pause_starts_when_forced_deletion_has_ended() {
    let wrapper = wrapped_job(1)
        .with(MIN_AVAILABLE, 2)
        .with(MAX_REQUEUINGS, 1)
        .with(FORCE_TIME, 120);
    let cluster = mcad(1, |_, _| PodFate::LosesNode)
        .object(wrapper)
        .run()
        .unwrap();
    assert_eq!(times_of(&cluster, "Running/deleting"), [270]);
    assert_eq!(times_of(&cluster, "Running/deleted"), [270 + 120]);
    assert_eq!(
        times_of(&cluster, "Running/dispatching"),
        [0, 270 + 120 + 90]
    );
}

#[test]
fn without_forced_deletion_pods_are_neither_awaited_nor_forced() {
    let user = Script::new()
        .wait(SOON)
        .then("delete", |cluster| cluster.delete(&get(cluster, "a")));
    let cluster = mcad(1, |_, _| PodFate::LosesNode)
        .object(wrapped_job(1).with(FORCE_TIME, -1))
        .actor(user)
        .run()
        .unwrap();
    assert_eq!(stage_of(&cluster, "a"), "");
    assert_eq!(cluster.list(&POD).len(), 1);
}

#[test]
fn an_unmonitored_wrapper_is_never_requeued_and_keeps_its_objects_when_it_fails() {
    let unmonitored =
        |templates: &[Value]| in_team(wrapping("a", 1, templates)).with(MIN_AVAILABLE, -1);
    let cluster = mcad(1, never_start)
        .object(unmonitored(&[pod("a", 1)]))
        .run()
        .unwrap();
    assert_eq!(stage_of(&cluster, "a"), "Running/created");

    let later = Script::new().wait(SOON).create(wrapper("b", 1));
    let cluster = mcad(1, run_on)
        .object(unmonitored(&[pod("a", 1), pod("Not a name", 0)]))
        .actor(later)
        .run()
        .unwrap();
    assert_eq!(
        [stage_of(&cluster, "a"), stage_of(&cluster, "b")],
        ["Failed/creating", "Pending/"]
    );
    assert_eq!(cluster.list(&POD).len(), 1);
}

#[test]
fn a_bad_item_is_fatal_before_anything_is_created() {
    let unserved = object("ray.io/v1", "RayJob", "b");
    for (template, problem) in [
        (json!(null), "apiVersion and a kind"),
        (
            pod("b", 0).with("metadata.namespace", "other"),
            "not the AppWrapper's namespace",
        ),
        (wrapper("b", 0), "cannot hold another"),
        (object("v1", "Secret", "b"), "not configured"),
        (unserved, "does not serve"),
    ] {
        let wrapper = in_team(wrapping("a", 1, &[pod("a", 1), template]));
        let cluster = mcad(1, run_on)
            .without_kind(Gvk::new("ray.io/v1", "RayJob"))
            .object(wrapper)
            .run()
            .unwrap();
        let wrapper = get(&cluster, "a");
        let reason = failures(&wrapper)[0];
        assert!(
            reason.starts_with("spec.resources.GenericItems[1].generictemplate")
                && reason.contains(problem),
            "{reason}"
        );
        assert_eq!(
            (stage(&wrapper["status"]), &wrapper["status"]["restarts"]),
            ("Failed/".to_owned(), &json!(0))
        );
        assert!(
            cluster
                .history()
                .iter()
                .all(|change| *change.object().gvk() != POD)
        );
    }
}

#[test]
fn an_object_that_has_an_items_name_is_neither_adopted_nor_deleted() {
    let theirs = in_team(pod("a", 0)).with("metadata.labels", labels_of("a"));
    let user = Script::new()
        .until("it has failed", |cluster| {
            stage_of(cluster, "a") == "Failed/"
        })
        .then("delete", |cluster| cluster.delete(&get(cluster, "a")));
    let cluster = mcad(1, run_on)
        .object(theirs)
        .object(wrapper("a", 1))
        .actor(user)
        .run()
        .unwrap();
    assert_eq!(stage_of(&cluster, "a"), "");
    let pod = cluster.require(&POD, TEAM, "a").unwrap();
    assert!(!pod.is_deleting() && pod["metadata"]["ownerReferences"].is_null());
    assert!(
        cluster.events()[0]
            .message
            .contains("is not this AppWrapper's")
    );
}

#[test]
fn what_a_refused_creation_costs_depends_on_the_refusal() {
    let refusing = |kind, seconds| -> Simulation {
        mcad(1, succeed)
            .object(wrapper("a", 1))
            .refuse(move |cluster, write| {
                let early =
                    cluster.now() < cluster.history()[0].time() + Duration::from_secs(seconds);
                (early && write.verb() == Verb::Create).then(|| ApiError::new(kind, "no"))
            })
    };
    for (kind, seconds, end, restarts) in [
        (ApiErrorKind::Invalid, 30, "Failed/", 0),
        (ApiErrorKind::Forbidden, 30, "Completed/", 1),
        (ApiErrorKind::Unavailable, 30, "Completed/", 0),
        (ApiErrorKind::Unavailable, 400, "Completed/", 1),
    ] {
        let wrapper = get(&refusing(kind, seconds).run().unwrap(), "a");
        assert_eq!(
            (
                stage(&wrapper["status"]).as_str(),
                &wrapper["status"]["restarts"]
            ),
            (end, &json!(restarts)),
            "{kind:?}"
        );
    }
}
