use std::time::Duration;

use serde_json::{Value, json};
use workload_appwrapper::v1beta1::DispatchReconciler;
use workload_appwrapper::v1beta1::keys::{
    DISPATCHER_FINALIZER, LAST_DISPATCH_ANNOTATION, LEGACY_FINALIZER, NAME_LABEL, RUNNER_FINALIZER,
};
use workload_core::reconcile::{ApiError, ApiErrorKind, Write};
use workload_testkit::simulation::{Cluster, PodFate, Script, Simulation};

use crate::support::{
    Edit, GPU, INFO, ITEM, MIN_AVAILABLE, SOON, TEAM, WRAPPER, cluster_info, failures, get,
    in_team, labels_of, mcad, object, pausing, pod, queued, run_on, stage, stage_of, succeed,
    why_queued, wrapper, wrapping,
};

const NO_GPU: &str = "InsufficientResources: the cluster has too little nvidia.com/gpu";

/// The dispatcher alone, with a fixed capacity.
fn dispatcher(gpus: u32, objects: impl IntoIterator<Item = Value>) -> Simulation {
    let empty = Simulation::new()
        .reconciler(DispatchReconciler::new)
        .object(cluster_info().with("status.capacity", json!({GPU: gpus})));
    objects.into_iter().fold(empty, Simulation::object)
}

fn waiting(name: &str, gpus: u32, priority: i32) -> Value {
    queued(wrapper(name, gpus)).with("spec.priority", priority)
}

fn holding(name: &str, gpus: u32, priority: i32) -> Value {
    waiting(name, gpus, priority)
        .with("status.state", "Running")
        .with("status.step", "created")
}

fn pod_of(wrapper: &str, gpus: u32) -> Value {
    in_team(pod(wrapper, gpus))
        .with("metadata.labels", labels_of(wrapper))
        .with("spec.nodeName", "n")
}

fn quota(name: &str, hard: Value, used: Value) -> Value {
    in_team(object("v1", "ResourceQuota", name))
        .with("status.hard", hard)
        .with("status.used", used)
}

/// The wrappers that were dispatched, in order.
fn dispatched(cluster: &Cluster) -> Vec<&str> {
    let changes = cluster.history().iter();
    let dispatches =
        changes.filter(|change| change.became(|object| object["status"]["step"] == "dispatching"));
    dispatches.map(|change| change.object().name()).collect()
}

#[test]
fn higher_priority_goes_first_and_one_that_does_not_fit_blocks_nobody() {
    let wrappers = [
        waiting("low", 4, 1),
        waiting("huge", 9, 9),
        waiting("high", 6, 5),
        waiting("small", 2, 0),
    ];
    let cluster = dispatcher(8, wrappers).run().unwrap();
    assert_eq!(dispatched(&cluster), ["high", "small"]);
    assert_eq!(
        why_queued(&get(&cluster, "low")),
        format!("{NO_GPU}: 4 requested; 2 available")
    );
    assert!(get(&cluster, "low").is_true("Pending") && !get(&cluster, "high").is_true("Pending"));
    assert_eq!(
        why_queued(&get(&cluster, "high")),
        "Dispatched: selected for dispatch"
    );
}

#[test]
fn the_older_goes_first_and_within_one_second_the_smaller_uid() {
    let names = ["a", "b", "c", "d"];
    let late = Script::new()
        .wait(Duration::from_secs(2))
        .create(wrapper("0-late", 1));
    let cluster = names
        .iter()
        .fold(mcad(1, succeed), |all, name| {
            all.object(waiting(name, 1, 0))
        })
        .actor(late)
        .run()
        .unwrap();
    let mut expected = names.to_vec();
    expected.sort_by_key(|name| get(&cluster, name).uid().to_owned());
    assert_ne!(expected, names, "the UIDs should not follow the names");
    expected.push("0-late");
    assert_eq!(dispatched(&cluster), expected);
}

#[test]
fn reservations_count_only_against_their_own_and_lower_priorities() {
    let wrappers = [
        holding("running", 8, 5),
        waiting("equal", 1, 5),
        waiting("higher", 8, 6),
    ];
    assert_eq!(
        dispatched(&dispatcher(8, wrappers).run().unwrap()),
        ["higher"]
    );
    let wrappers = [
        holding("running", 8, 5),
        waiting("equal", 1, 5),
        waiting("lower", 1, 4),
        waiting("free", 0, 4),
    ];
    assert_eq!(
        dispatched(&dispatcher(8, wrappers).run().unwrap()),
        ["free"]
    );
}

#[test]
fn a_wrapper_reserves_the_larger_of_what_it_declares_and_what_its_bound_pods_ask() {
    let eight = || pod_of("running", 8);
    for (pod, expected) in [
        (None, vec!["eight"]),
        (Some(eight()), vec!["one"]),
        (
            Some(eight().with("spec.nodeName", Value::Null)),
            vec!["eight"],
        ),
        (Some(eight().with("status.phase", "Failed")), vec!["eight"]),
    ] {
        let wrappers = [
            holding("running", 1, 9),
            waiting("nine", 9, 3),
            waiting("eight", 8, 2),
            waiting("one", 1, 1),
        ];
        assert_eq!(
            dispatched(
                &dispatcher(9, wrappers.into_iter().chain(pod))
                    .run()
                    .unwrap()
            ),
            expected
        );
    }
}

#[test]
fn a_resource_that_the_cluster_lacks_has_none_available() {
    let requests = format!("{ITEM}.custompodresources[0].requests");
    let wrappers = [
        waiting("some", 0, 0).with(&requests, json!({"fpga": 1})),
        waiting("none", 0, 0).with(&requests, json!({"fpga": 0})),
    ];
    assert_eq!(
        dispatched(&dispatcher(8, wrappers).run().unwrap()),
        ["none"]
    );
}

#[test]
fn without_a_cluster_info_nothing_is_dispatched_and_the_wrapper_says_so() {
    let cluster = Simulation::new()
        .reconciler(DispatchReconciler::new)
        .object(wrapper("a", 0))
        .run()
        .unwrap();
    assert_eq!(stage_of(&cluster, "a"), "Pending/");
    assert!(why_queued(&get(&cluster, "a")).ends_with("create a ClusterInfo"));
}

#[test]
fn every_quota_counts_less_what_is_used_declared_and_just_chosen() {
    let objects = [
        quota("a-loose", json!({GPU: 100, "pods": 0}), json!({})),
        quota(
            "b-tight",
            json!({"requests.nvidia.com/gpu": 10, GPU: 50}),
            json!({"requests.nvidia.com/gpu": 3}),
        ),
        // Of its 5, the 3 of its pod are in `used`. That leaves 10 - 3 - 2.
        holding("running", 5, -1),
        pod_of("running", 3),
        waiting("six", 6, 4),
        waiting("four", 4, 3),
        waiting("two", 2, 2),
        waiting("one", 1, 1),
        waiting("elsewhere", 50, 0).with("metadata.namespace", "team-b"),
    ];
    let cluster = dispatcher(100, objects).run().unwrap();
    let mut chosen = dispatched(&cluster);
    chosen.sort_unstable();
    assert_eq!(chosen, ["elsewhere", "four", "one"]);
    let reason = "InsufficientQuota: the namespace's quota has too little requests.nvidia.com/gpu";
    assert_eq!(
        why_queued(&get(&cluster, "two")),
        format!("{reason}: 2 requested; 0 available")
    );
}

#[test]
fn a_quota_on_limits_concerns_limits_only() {
    let limits = format!("{ITEM}.custompodresources[0].limits");
    let objects = [
        quota("limits", json!({"limits.nvidia.com/gpu": 1}), json!({})),
        waiting("requests", 2, 0),
        waiting("limited", 2, 0).with(&limits, json!({GPU: 2})),
    ];
    let cluster = dispatcher(8, objects).run().unwrap();
    assert_eq!(dispatched(&cluster), ["requests"]);
    assert!(why_queued(&get(&cluster, "limited")).contains("too little limits.nvidia.com/gpu"));
}

#[test]
fn a_queue_longer_than_a_batch_is_served_to_its_end() {
    let held = json!([DISPATCHER_FINALIZER, RUNNER_FINALIZER]);
    let wrappers =
        (0..540).map(|n| waiting(&format!("w{n}"), 1, 0).with("metadata.finalizers", held.clone()));
    let cluster = dispatcher(270, wrappers).most_steps(100_000).run().unwrap();
    assert_eq!(dispatched(&cluster).len(), 270);
    let explained = cluster
        .list(&WRAPPER)
        .into_iter()
        .filter(|wrapper| why_queued(wrapper).starts_with(NO_GPU));
    assert_eq!(explained.count(), 270);
}

#[test]
fn a_committed_choice_keeps_its_room_while_its_write_is_held_up() {
    let refusal = |cluster: &Cluster, write: &Write| {
        let early = cluster.now() < cluster.history()[0].time() + SOON;
        let is_dispatch =
            write.body()["status"]["step"] == "dispatching" && write.object().name == "newer";
        (early && is_dispatch).then(|| ApiError::new(ApiErrorKind::Unavailable, "try later"))
    };
    let user = Script::new()
        .wait(Duration::from_secs(2))
        .create(wrapper("newer", 8));
    let cluster = dispatcher(8, [pausing(wrapper("older", 8), 5)])
        .refuse(refusal)
        .actor(user)
        .run()
        .unwrap();
    assert_eq!(dispatched(&cluster), ["newer"]);
    let ledger =
        cluster.list(&INFO)[0]["metadata"]["annotations"][LAST_DISPATCH_ANNOTATION].to_string();
    assert!(ledger.contains(get(&cluster, "newer").uid()), "{ledger}");
}

#[test]
fn a_bad_declaration_fails_its_own_wrapper_only() {
    let pods = format!("{ITEM}.custompodresources[0]");
    for (field, value) in [
        ("replicas", json!(-1)),
        ("replicas", json!(1_i64 << 40)),
        ("requests.cpu", json!("1e99999")),
    ] {
        let field = format!("{pods}.{field}");
        let cluster = dispatcher(
            8,
            [wrapper("bad", 1).with(&field, value), wrapper("good", 8)],
        )
        .run()
        .unwrap();
        assert_eq!(dispatched(&cluster), ["good"]);
        let bad = get(&cluster, "bad");
        assert_eq!(stage(&bad["status"]), "Failed/");
        assert!(failures(&bad)[0].starts_with(&field), "{bad:?}");
    }
}

#[test]
fn the_old_finalizer_is_replaced_by_the_pair() {
    let old = holding("a", 1, 0).with(
        "metadata.finalizers",
        json!([LEGACY_FINALIZER, "example.com/other"]),
    );
    let cluster = dispatcher(8, [old]).run().unwrap();
    let expected = ["example.com/other", DISPATCHER_FINALIZER, RUNNER_FINALIZER];
    assert_eq!(
        get(&cluster, "a").finalizers().collect::<Vec<_>>(),
        expected
    );
}

#[test]
fn a_deleted_wrapper_keeps_its_reservation_until_its_pod_is_gone() {
    let user = Script::new()
        .create(wrapper("first", 8))
        .wait(SOON)
        .create(wrapper("second", 8))
        .then("delete the first", |cluster| {
            cluster.delete(&get(cluster, "first"))
        })
        .wait(Duration::from_secs(500))
        .until("the second still waits", |cluster| {
            stage_of(cluster, "second") == "Pending/"
        });
    let cluster = mcad(8, |_, _| PodFate::LosesNode)
        .actor(user)
        .run()
        .unwrap();
    assert!(cluster.get(&WRAPPER, TEAM, "first").is_none());
    assert_eq!(stage_of(&cluster, "second"), "Running/created");
}

#[test]
fn a_wrapper_without_items_always_fits() {
    let empty = in_team(wrapping("empty", 0, &[pod("a", 0)]))
        .with("spec.resources", json!({}))
        .with(MIN_AVAILABLE, -1);
    assert_eq!(
        stage_of(&mcad(0, run_on).object(empty).run().unwrap(), "empty"),
        "Running/created"
    );
}

#[test]
fn a_labelled_pod_without_a_reservation_takes_its_room() {
    let name_only = json!({NAME_LABEL: "running"});
    let completed = waiting("running", 8, 0).with("status.state", "Completed");
    for (wrapper, pod) in [
        (None, pod_of("running", 5)),
        (Some(completed), pod_of("running", 5)),
        (
            Some(holding("running", 0, 9)),
            pod_of("running", 5).with("metadata.labels", name_only),
        ),
    ] {
        let objects = [pod, waiting("four", 4, 2), waiting("three", 3, 1)];
        let cluster = dispatcher(8, objects.into_iter().chain(wrapper));
        assert_eq!(dispatched(&cluster.run().unwrap()), ["three"]);
    }
}

#[test]
fn a_quota_with_scopes_holds_back_only_the_wrappers_whose_pods_it_counts() {
    let scope = |name| json!({"scopes": [name]});
    let class = |operator, values: &[&str]| json!({"scopeSelector": {"matchExpressions": [{"scopeName": "PriorityClass", "operator": operator, "values": values}]}});
    let far = json!({"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"namespaces": ["b"]}]}});
    let variants = [
        ("plain", "restartPolicy", json!("Never")),
        ("timed", "activeDeadlineSeconds", json!(60)),
        ("high", "priorityClassName", json!("high")),
        ("sized", "containers[0].resources.requests.cpu", json!(1)),
        ("far", "affinity", far),
    ];
    for (spec, held_back) in [
        (scope("Terminating"), "timed"),
        (scope("NotTerminating"), "plain high sized far"),
        (scope("NotBestEffort"), "sized"),
        (scope("BestEffort"), "plain timed high far"),
        (scope("CrossNamespacePodAffinity"), "far"),
        (scope("VolumeAttributesClass"), ""),
        (class("In", &["high"]), "high"),
        (class("NotIn", &["high"]), "plain timed sized far"),
        (class("Exists", &[]), "high"),
        (class("DoesNotExist", &[]), "plain timed sized far"),
        (json!({"scopes": ["Terminating", "NotBestEffort"]}), ""),
    ] {
        let wrappers = variants.iter().map(|(name, field, value)| {
            let field = format!("{ITEM}.generictemplate.spec.{field}");
            waiting(name, 1, 0).with(&field, value.clone())
        });
        let empty = quota("scoped", json!({GPU: 0}), json!({})).with("spec", spec.clone());
        let cluster = dispatcher(8, wrappers.chain([empty])).run().unwrap();
        let names = variants.iter().map(|(name, ..)| *name);
        let left: Vec<_> = names
            .filter(|name| !dispatched(&cluster).contains(name))
            .collect();
        assert_eq!(left.join(" "), held_back, "{spec}");
    }
}
