use serde_json::{Value, json};

use super::*;
use crate::path::FieldPath;
use crate::resources::PodRequests;

fn known(kind: &str) -> &'static KnownKind {
    let mut kinds = KnownKind::all().iter();
    kinds
        .find(|known| known.resource().gvk().kind() == kind)
        .unwrap()
}

fn locate(kind: &str, spec: &Value) -> Result<Vec<String>, String> {
    let found = known(kind).locate(&json!({"spec": spec}));
    let found = found.map_err(|error| error.to_string())?;
    Ok(found
        .iter()
        .map(|found| format!("{} x{} at {}", found.name, found.count, found.path))
        .collect())
}

fn template(cpu: &str, memory: &str) -> Value {
    let requests = json!({"cpu": cpu, "memory": memory});
    json!({"spec": {"containers": [{"name": "a", "image": "i", "resources": {"requests": requests}}]}})
}

fn charges(kind: &str, object: &Value) -> Vec<String> {
    let charge = |pods: ExpectedPods| {
        let PodRequests(each) = PodRequests::from_spec(&pods.template["spec"]).unwrap();
        let (cpu, memory) = (each.amount("cpu"), each.amount("memory"));
        format!(
            "{} x{}: {cpu} {memory}",
            pods.located.name, pods.located.count
        )
    };
    let pods = known(kind).pods(object).unwrap();
    pods.into_iter().map(charge).collect()
}

#[test]
fn the_common_kinds_find_their_templates() {
    let two = json!({"replicas": 2, "template": {}});
    let ray = json!({
        "headGroupSpec": {"template": {}},
        "workerGroupSpecs": [{"groupName": "gpu", "replicas": 3, "numOfHosts": 2, "template": {}}],
    });
    let job = json!({"parallelism": 5, "completions": 3, "template": {}});
    let table = [
        ("Pod", json!({}), vec!["main x1 at "]),
        ("Job", job.clone(), vec!["main x3 at spec.template"]),
        (
            "Deployment",
            json!({"template": {}}),
            vec!["main x1 at spec.template"],
        ),
        ("StatefulSet", two.clone(), vec!["main x2 at spec.template"]),
        (
            "JobSet",
            json!({"replicatedJobs": [{"name": "a", "replicas": 2, "template": {"spec": job}}]}),
            vec!["a x6 at spec.replicatedJobs[0].template.spec.template"],
        ),
        (
            "PyTorchJob",
            json!({"pytorchReplicaSpecs": {"Worker": two}}),
            vec!["worker x2 at spec.pytorchReplicaSpecs.Worker.template"],
        ),
        (
            "TFJob",
            json!({"tfReplicaSpecs": {"Evaluator": two, "PS": two}}),
            vec![
                "ps x2 at spec.tfReplicaSpecs.PS.template",
                "evaluator x2 at spec.tfReplicaSpecs.Evaluator.template",
            ],
        ),
        (
            "MPIJob",
            json!({"mpiReplicaSpecs": {"Launcher": two}}),
            vec!["launcher x2 at spec.mpiReplicaSpecs.Launcher.template"],
        ),
        (
            "RayCluster",
            ray.clone(),
            vec![
                "head x1 at spec.headGroupSpec.template",
                "gpu x6 at spec.workerGroupSpecs[0].template",
            ],
        ),
        (
            "RayJob",
            json!({"rayClusterSpec": ray}),
            vec![
                "head x1 at spec.rayClusterSpec.headGroupSpec.template",
                "gpu x6 at spec.rayClusterSpec.workerGroupSpecs[0].template",
            ],
        ),
    ];
    for (kind, spec, expected) in table {
        assert_eq!(locate(kind, &spec).unwrap(), expected, "{kind}");
    }
}

#[test]
fn a_bad_count_names_its_field() {
    for count in [json!(-1), json!(1.5), json!("2"), json!(1_u64 << 31)] {
        let error = locate("Deployment", &json!({"replicas": count, "template": {}})).unwrap_err();
        assert!(
            error.starts_with(&format!("spec.replicas is {count},")),
            "{error}"
        );
    }
}

#[test]
fn counts_do_not_overflow() {
    let entry = json!({"name": "a", "replicas": 65536, "template": {"spec": {"parallelism": 65536, "template": {}}}});
    assert!(
        locate("JobSet", &json!({"replicatedJobs": [entry]}))
            .unwrap_err()
            .contains("more than 2147483647 pods")
    );
}

#[test]
fn a_required_template_must_exist() {
    assert_eq!(
        locate("RayJob", &json!({})).unwrap_err(),
        "spec.rayClusterSpec.headGroupSpec.template is missing"
    );
}

#[test]
fn a_kind_without_a_place_for_templates_says_so() {
    let error = locate("TrainJob", &json!({})).unwrap_err();
    assert_eq!(
        error,
        "the kind TrainJob has no fixed place for pod templates"
    );
}

#[test]
fn every_constant_path_is_what_its_text_parses_to() {
    for kind in KnownKind::all() {
        for layout in kind.layouts().iter().chain(&kind.other_roles) {
            let parsed: TemplateLayout = serde_json::from_value(json!(layout)).unwrap();
            assert_eq!(parsed, layout.as_written());
        }
        for path in kind.suspend.iter().chain(&kind.priority_class) {
            assert_eq!(path.to_string().parse::<FieldPath>().unwrap(), *path);
        }
    }
}

/// A change here changes the roles that operators generate, and belongs in the changelog.
#[test]
fn permissions_cover_just_these_kinds() {
    fn names(resources: impl Iterator<Item = &'static crate::object::ApiResource>) -> String {
        let mut kinds: Vec<_> = resources.map(|resource| resource.gvk().kind()).collect();
        kinds.sort_unstable();
        kinds.join(" ")
    }
    assert_eq!(
        names(KnownKind::owners(OwnerRole::Queued)),
        "AppWrapper JAXJob Job JobSet MPIJob PaddleJob PyTorchJob RayCluster RayJob RayService \
         TFJob TrainJob XGBoostJob"
    );
    let relays = names(KnownKind::owners(OwnerRole::Relay));
    assert_eq!(relays, "Deployment ReplicaSet StatefulSet");
    assert_eq!(
        names(KnownKind::wrapped_by_default()),
        "Deployment Job JobSet LeaderWorkerSet MPIJob Pod PyTorchJob RayCluster RayJob RayService \
         StatefulSet TFJob"
    );
}

#[test]
fn ray_workers_are_kept_between_their_bounds() {
    let table = [
        (json!({}), 0),
        (json!({"minReplicas": 2}), 2),
        (json!({"replicas": 1, "minReplicas": 3, "numOfHosts": 2}), 6),
        (json!({"replicas": 9, "maxReplicas": 4}), 4),
        (
            json!({"replicas": 1, "minReplicas": 5, "maxReplicas": 2}),
            2,
        ),
        (json!({"replicas": 3, "suspend": true}), 0),
    ];
    for (mut group, count) in table {
        let written = group["replicas"].as_i64().unwrap_or(1);
        (group["groupName"], group["template"]) = (json!("w"), json!({}));
        let spec = json!({"headGroupSpec": {"template": {}}, "workerGroupSpecs": [group]});
        let found = known("RayCluster").locate(&json!({"spec": spec})).unwrap();
        assert_eq!((found[1].count, found[1].replicas.into()), (count, written));
    }
}

#[test]
fn a_leader_is_one_of_its_group() {
    let mut group = json!({"size": 4, "workerTemplate": template("1", "1Gi")});
    let set = |group: &Value| json!({"spec": {"replicas": 2, "leaderWorkerTemplate": group}});
    assert_eq!(
        charges("LeaderWorkerSet", &set(&group)),
        ["worker x8: 1 1Gi"]
    );
    group["leaderTemplate"] = template("2", "1Gi");
    let expected = ["leader x2: 2 1Gi", "worker x6: 1 1Gi"];
    assert_eq!(charges("LeaderWorkerSet", &set(&group)), expected);
}

#[test]
fn what_kuberay_adds_is_charged() {
    let cluster = json!({
        "headGroupSpec": {"template": template("100m", "1Gi")},
        "workerGroupSpecs": [{"groupName": "w", "replicas": 2, "template": template("1", "1Mi")}],
    });
    let resources = json!({"resources": {"limits": {"cpu": "2"}}});
    let table = [
        (json!({}), "100m 1Gi"),
        (json!({"submissionMode": "SidecarMode"}), "600m 1224Mi"),
        (
            json!({"rayClusterSpec": {"gcsFaultToleranceOptions": {}}}),
            "200m 1Gi",
        ),
        (
            json!({"rayClusterSpec": {"enableInTreeAutoscaling": true}}),
            "600m 1536Mi",
        ),
        (
            json!({"rayClusterSpec": {"enableInTreeAutoscaling": true, "autoscalerOptions": resources}}),
            "2100m 1Gi",
        ),
    ];
    for (change, head) in table {
        let mut spec = json!({"submissionMode": "HTTPMode", "rayClusterSpec": cluster});
        json_patch::merge(&mut spec, &change);
        let expected = [format!("head x1: {head}"), "w x2: 1 256Mi".to_owned()];
        assert_eq!(
            charges("RayJob", &json!({"spec": spec})),
            expected,
            "{change}"
        );
    }
    let job = json!({"spec": {"rayClusterSpec": cluster}});
    assert_eq!(charges("RayJob", &job)[2], "submitter x1: 500m 200Mi");
    let metadata = json!({"annotations": {"ray.io/ft-enabled": "True"}});
    let service = json!({"metadata": metadata, "spec": {"rayClusterConfig": cluster}});
    assert_eq!(charges("RayService", &service)[0], "head x1: 200m 1Gi");
}

#[test]
fn an_init_container_that_needs_no_more_than_the_pod_is_not_listed() {
    let role = |memory| json!({"template": template("1", memory)});
    let job = |worker| json!({"spec": {"pytorchReplicaSpecs": {"Master": role("1Mi"), "Worker": worker}}});
    let large = known("PyTorchJob").pods(&job(role("1Gi"))).unwrap();
    assert_eq!(large[1].template, template("1", "1Gi"));
    let small = charges("PyTorchJob", &job(role("1Mi")));
    assert_eq!(small, ["master x1: 1 1Mi", "worker x1: 1 10Mi"]);
}

#[test]
fn a_kubeflow_role_counts_however_it_is_spelt() {
    let role = json!({"replicas": 3, "template": template("1", "1Gi")});
    let job = json!({"spec": {"tfReplicaSpecs": {"PS": role, "worker": role}}});
    assert_eq!(charges("TFJob", &job), ["ps x3: 1 1Gi", "worker x3: 1 1Gi"]);
}

#[test]
fn autoscaling_and_a_cluster_that_stays_are_refused() {
    let fields = |kind, spec: Value| -> Vec<_> {
        let refusals = known(kind).refusals(&json!({"spec": spec}));
        refusals
            .iter()
            .map(|refusal| refusal.field().to_string())
            .collect()
    };
    let scaling = json!({"enableInTreeAutoscaling": true});
    assert_eq!(
        fields("RayCluster", scaling.clone()),
        ["spec.enableInTreeAutoscaling"]
    );
    assert_eq!(
        fields("RayService", json!({"rayClusterConfig": scaling})),
        ["spec.rayClusterConfig.enableInTreeAutoscaling"]
    );
    assert_eq!(
        fields("RayJob", json!({})),
        ["spec.shutdownAfterJobFinishes"]
    );
    assert_eq!(
        fields("RayJob", json!({"shutdownAfterJobFinishes": true})),
        [""; 0]
    );
}

#[test]
fn a_status_tells_whether_pods_may_run_and_how_they_ended() {
    let with = |conditions: &[(&str, &str)]| {
        let conditions = conditions
            .iter()
            .map(|(type_, status)| json!({"type": type_, "status": status}));
        json!({"conditions": conditions.collect::<Vec<_>>()})
    };
    let mut resumed = with(&[("RayClusterSuspended", "False")]);
    resumed["state"] = json!("suspended");
    let table = [
        ("Pod", json!({"phase": "Pending"}), "active"),
        ("Pod", json!({"phase": "Failed"}), "failed"),
        ("Job", json!({"active": 1, "ready": 1}), "active ready"),
        ("Job", with(&[("Complete", "True")]), "succeeded"),
        ("Deployment", json!({"replicas": 1}), "active"),
        ("JobSet", with(&[("Suspended", "False")]), "active"),
        ("JobSet", with(&[("Suspended", "True")]), ""),
        (
            "JobSet",
            with(&[("Suspended", "False"), ("Completed", "True")]),
            "succeeded",
        ),
        ("TFJob", with(&[("Created", "True")]), "active"),
        (
            "TFJob",
            with(&[("Created", "True"), ("Suspended", "True")]),
            "",
        ),
        (
            "TFJob",
            with(&[("Created", "True"), ("Failed", "True")]),
            "failed",
        ),
        ("RayCluster", json!({}), ""),
        ("RayCluster", json!({"desiredWorkerReplicas": 2}), "active"),
        ("RayCluster", resumed, "active"),
        ("RayCluster", with(&[("RayClusterSuspended", "True")]), ""),
        ("RayCluster", json!({"state": "suspended"}), ""),
        (
            "RayJob",
            json!({"jobDeploymentStatus": "Complete", "jobStatus": "STOPPED"}),
            "active failed",
        ),
        ("RayService", with(&[("Ready", "True")]), "ready"),
        ("AppWrapper", json!({"phase": "Succeeded"}), "succeeded"),
        ("TrainJob", with(&[("Complete", "True")]), "succeeded"),
    ];
    for (kind, status, expected) in table {
        let (known, object) = (known(kind), json!({"status": status}));
        let ended = |outcome: Outcome| {
            if outcome.succeeded {
                "succeeded"
            } else {
                "failed"
            }
        };
        let words = [
            known.is_active(&object).then_some("active"),
            known.is_ready(&object).then_some("ready"),
            known.outcome(&object).map(ended),
        ];
        let words: Vec<_> = words.into_iter().flatten().collect();
        assert_eq!(words.join(" "), expected, "{kind} {status}");
    }
}

#[test]
fn any_phase_decodes() {
    let phases: Vec<PodPhase> = serde_json::from_value(json!(["Failed", "Odd", null])).unwrap();
    let unreported = PodPhase::Unreported;
    assert_eq!(phases, [PodPhase::Failed, unreported, unreported]);
}

#[test]
fn pods_of_a_job_that_has_run_are_given_their_grace_period() {
    let since = "2026-01-01T00:00:00Z";
    let status = json!({"conditions": [{"type": "Suspended", "status": "True", "lastTransitionTime": since}]});
    let slow = json!({"template": {"spec": {"terminationGracePeriodSeconds": 58}}});
    let spec = json!({"tfReplicaSpecs": {"PS": {"template": {}}, "Worker": slow}});
    let until = |kind, job| known(kind).terminating_until(&job).unwrap().to_string();
    let job = json!({"spec": spec, "status": status});
    assert_eq!(until("TFJob", job), "2026-01-01T00:01:00Z");
    let job = json!({
        "metadata": {"managedFields": [{"subresource": "status", "time": since}, {"time": "2026-02-01T00:00:00Z"}]},
        "spec": {"rayClusterSpec": {"headGroupSpec": {"template": {}}}},
        "status": {"jobDeploymentStatus": "Suspended"},
    });
    assert_eq!(until("RayJob", job), "2026-01-01T00:00:32Z");
}

#[test]
fn a_worker_that_requests_no_memory_still_fits_a_queue_without_any() {
    let worker = json!({"spec": {"containers": [{"resources": {"limits": {"cpu": "100m"}}}]}});
    let groups = json!([{"groupName": "w", "replicas": 1, "template": worker}]);
    let spec = json!({"headGroupSpec": {"template": worker}, "workerGroupSpecs": groups});
    assert_eq!(
        charges("RayCluster", &json!({"spec": spec}))[1],
        "w x1: 200m 0"
    );
}

#[test]
fn a_time_to_live_is_read_and_removed_where_the_kind_has_one() {
    let at_top = |seconds: Value| json!({"spec": {"ttlSecondsAfterFinished": seconds}});
    let in_policy = json!({"spec": {"runPolicy": {"ttlSecondsAfterFinished": 5}}});
    for (kind, written, seconds) in [
        ("Job", at_top(5.into()), Some(5)),
        ("JobSet", at_top(0.into()), Some(0)),
        ("MPIJob", in_policy, Some(5)),
        ("RayJob", at_top(5.into()), None),
        ("Job", at_top((-1).into()), None),
    ] {
        let found = known(kind).time_to_live(&written);
        assert_eq!(found.map(|time| time.as_secs()), seconds, "{kind}");
        let mut object = written.clone();
        known(kind).remove_time_to_live(&mut object);
        assert_eq!(object == written, seconds.is_none(), "{kind}");
        assert_eq!(known(kind).time_to_live(&object), None, "{kind}");
    }
}

#[test]
fn an_owner_of_pods_is_told_by_its_kind_and_name() {
    for (kind, api_version, owner_kind, name, expected) in [
        ("Deployment", "apps/v1", "ReplicaSet", "web-5d4f", true),
        ("Deployment", "apps/v1", "ReplicaSet", "api-5d4f", false),
        ("Deployment", "batch/v1", "Job", "web-backup", false),
        ("Job", "apps/v1", "ReplicaSet", "web-5d4f", false),
        ("MPIJob", "batch/v1", "Job", "web-launcher", true),
        ("RayJob", "ray.io/v1", "RayCluster", "web-x7k2p", true),
    ] {
        let owner =
            json!({"apiVersion": api_version, "kind": owner_kind, "name": name, "uid": "u"});
        let owner = serde_json::from_value(owner).unwrap();
        assert_eq!(
            known(kind).may_have_made("web", &owner),
            expected,
            "{kind}: {name}"
        );
    }
}
