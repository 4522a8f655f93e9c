use super::*;

const CONFIG_MAP: Gvk = Gvk::from_static("v1", "ConfigMap");

fn downloading(fate: PodFate) -> Simulation {
    let kubelet = Kubelet::new().fates(move |_, pod| match pod.label("kaiwo.silogen.ai/type") {
        Some("downloader") => fate,
        _ => PodFate::Runs,
    });
    cluster_with(KaiwoReconciler::new, kubelet).invariant(
        "the download comes first",
        |cluster, _| {
            let is_done = cluster.list(&JOB).iter().any(|job| job.is_true("Complete"));
            require(
                is_done || cluster.list(&DEPLOYMENT).is_empty(),
                "there is a Deployment",
            )
        },
    )
}

fn two_claims() -> Value {
    json!({"storage": {"storageEnabled": true, "data": {"storageSize": "1Gi"}, "huggingFace": {"storageSize": "2Gi"}}})
}

#[test]
fn a_bound_claim_does_not_end_a_download() {
    let user = Script::new()
        .submit("chat", json!({"storage": git_storage()}))
        .until("it has a claim", |cluster| !cluster.list(&CLAIM).is_empty())
        .set_status(CLAIM, "chat-data", json!({"phase": "Bound"}));
    let end = settle(&downloading(PodFate::Succeeds(MINUTE)).actor(user));
    assert!(statuses(&end, "chat").starts_with(&["DOWNLOADING", "PENDING"]));
    let before = entry(&end, "chat", "PENDING").before().unwrap();
    assert_eq!(
        verdict(before, "DownloadJobSucceeded"),
        "False/JobInProgress"
    );
    assert_eq!(verdict(before, "PvcReady"), "True/Bound");
    assert!(has_status(&chat(&end), "RUNNING"));
    assert_eq!(
        verdict(&chat(&end), "DownloadJobSucceeded"),
        "True/JobCompleted"
    );
}

#[test]
fn a_failed_download_fails_the_service_before_it_has_a_child() {
    let user = Script::new().submit("chat", json!({"storage": git_storage()}));
    let end = settle(&downloading(PodFate::Fails(MINUTE, 1)).actor(user));
    assert_eq!(statuses(&end, "chat"), ["DOWNLOADING", "FAILED"]);
    assert_eq!(
        verdict(&chat(&end), "DownloadJobSucceeded"),
        "False/JobFailed"
    );
}

#[test]
fn claims_without_downloads_hold_nothing_up_and_share_one_condition() {
    let foreign = json!({"type": "ResourceUnderutilization", "status": "False", "reason": "Busy", "message": ""});
    let stale = json!({"type": "DownloadJobSucceeded", "status": "False", "reason": "JobPending"});
    let twice = json!({"type": "PvcReady", "status": "True", "reason": "Bound"});
    let stored =
        json!({"status": {"status": "PAUSED", "conditions": [foreign, stale, twice, twice]}});
    let user = Script::new().until_status("chat", "RUNNING").set_status(
        CLAIM,
        "chat-hf",
        json!({"phase": "Bound"}),
    );
    let end = settle(
        &cluster()
            .object(merged(in_team(service("chat", two_claims())), stored))
            .actor(user),
    );

    assert_eq!(statuses(&end, "chat")[0], "PENDING");
    let service = chat(&end);
    let types = items(&service["status"]["conditions"])
        .iter()
        .map(|c| &c["type"]);
    assert_eq!(
        types.collect::<Vec<_>>(),
        [
            "ResourceUnderutilization",
            "PvcReady",
            "Schedulable",
            "Admitted",
            "SpecAccepted"
        ]
    );
    assert_eq!(*condition(&service, "ResourceUnderutilization"), foreign);
    assert_eq!(verdict(&service, "PvcReady"), "False/Pending");
    assert_eq!(
        get(&end, &CLAIM, "chat-hf")["spec"],
        json!({"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "2Gi"}}})
    );
    assert!(end.list(&JOB).is_empty());
}

#[test]
fn a_claim_is_never_changed_and_losing_its_volume_is_a_failure() {
    let config = kaiwo_config(json!({"storage": {"defaultStorageClass": "nfs"}}));
    let user = running(two_claims())
        .edit("chat", json!({"storage": {"data": {"storageSize": "5Gi"}}}))
        .until_status("chat", "RUNNING")
        .set_status(CLAIM, "chat-hf", json!({"phase": "Lost"}));
    let end = settle(&cluster().object(config).actor(user));
    assert!(has_status(&chat(&end), "FAILED"));
    assert_eq!(verdict(&chat(&end), "PvcReady"), "False/Lost");
    let claim = &get(&end, &CLAIM, "chat-data")["spec"];
    assert_eq!(
        [
            &claim["storageClassName"],
            &claim["resources"]["requests"]["storage"]
        ],
        ["nfs", "1Gi"]
    );
}

#[test]
fn the_downloader_is_told_its_sources_and_given_their_credentials() {
    let secret = |name, key| json!({"secretName": name, "secretKey": key});
    let mounted = |name, key| {
        merged(
            secret(name, key),
            json!({"file": format!("/app/secrets/{name}/{key}")}),
        )
    };
    // Text that YAML 1.1, which the downloader reads, would take for something else.
    let buckets = json!([{"name": "no", "files": [{"path": "1_000", "targetPath": "12:30"}]}]);
    let sources = |credential: &dyn Fn(&'static str, &'static str) -> Value| {
        json!({
            "s3": [{"endpointUrl": "https://example.com", "accessKeyId": credential("s3", "id"), "secretKey": credential("s3", "key"), "buckets": buckets}],
            "gcs": [{"applicationCredentials": {"file": "/own"}, "buckets": buckets}],
            "git": [{"repository": "r", "branch": "2024-01-01", "commit": "0123456", "targetPath": "a", "token": credential("git", "token")}],
        })
    };
    let repos = json!([{"repoId": "org/model"}]);
    let storage = json!({"storage": {"data": {"download": sources(&secret)}, "huggingFace": {"preCacheRepos": repos}}});
    let spec = merged(
        merged(two_claims(), storage),
        json!({"dangerous": true, "env": [{"name": "HF_TOKEN", "value": "t"}]}),
    );
    let end = cluster()
        .actor(Script::new().submit("chat", spec))
        .run()
        .unwrap();

    let config = get(&end, &CONFIG_MAP, "chat-download");
    let text = config["data"]["config.yaml"].as_str().unwrap();
    assert_eq!(
        serde_saphyr::from_str::<Value>(text).unwrap(),
        merged(
            sources(&mounted),
            json!({"downloadRoot": "/workload", "hfHome": "/hf_cache", "hf": repos})
        )
    );
    for ambiguous in ["no", "1_000", "12:30", "2024-01-01", "0123456"] {
        assert!(
            text.contains(&format!("\"{ambiguous}\"")),
            "{ambiguous} is not quoted in {text}"
        );
    }

    let job = get(&end, &JOB, "chat-download");
    assert_eq!(job.label("kaiwo.silogen.ai/type"), Some("downloader"));
    assert_eq!(job.label("kueue.x-k8s.io/queue-name"), None);
    let keys = |keys: &[&str]| {
        keys.iter()
            .map(|key| json!({"key": key, "path": key}))
            .collect::<Value>()
    };
    let mounts = [
        ("config", "/config"),
        ("data", "/workload"),
        ("hf", "/hf_cache"),
        ("secret-git", "/app/secrets/git"),
        ("secret-s3", "/app/secrets/s3"),
    ];
    assert_eq!(job["spec"]["backoffLimit"], 0);
    assert_eq!(
        job["spec"]["template"]["spec"],
        json!({
            "restartPolicy": "Never",
            "securityContext": {"runAsUser": 1000, "runAsGroup": 1000, "fsGroup": 1000},
            "containers": [{
                "name": "data-downloader", "image": "ghcr.io/silogen/kaiwo-python:0.6", "imagePullPolicy": "Always",
                "command": ["python", "-m", "kaiwo.downloader", "--log-level=INFO", "/config/config.yaml"],
                "env": [{"name": "HF_HOME", "value": "/hf_cache"}, {"name": "HF_TOKEN", "value": "t"}],
                "resources": {"requests": {"cpu": "1", "memory": "1Gi"}, "limits": {"cpu": "2", "memory": "4Gi"}},
                "volumeMounts": mounts.map(|(name, path)| json!({"name": name, "mountPath": path})),
            }],
            "volumes": [
                {"name": "config", "configMap": {"name": "chat-download"}},
                {"name": "data", "persistentVolumeClaim": {"claimName": "chat-data"}},
                {"name": "hf", "persistentVolumeClaim": {"claimName": "chat-hf"}},
                {"name": "secret-git", "secret": {"secretName": "git", "items": keys(&["token"])}},
                {"name": "secret-s3", "secret": {"secretName": "s3", "items": keys(&["id", "key"])}},
            ],
        })
    );
}

#[test]
fn a_claim_that_nobody_controls_is_used_and_outlives_the_service() {
    let provided = merged(
        in_team(named(&CLAIM, "chat-data")),
        json!({"status": {"phase": "Bound"}}),
    );
    let user =
        running(json!({"storage": {"storageEnabled": true, "data": {"storageSize": "1Gi"}}}))
            .set_status(SERVICE, "chat", json!({"status": "TERMINATING"}))
            .until_status("chat", "TERMINATED")
            .then("delete it", |cluster| cluster.delete(&chat(cluster)));
    let reconciler = || KaiwoReconciler::new().deleting_claims_on_termination();
    let end = cluster_with(reconciler, Kubelet::new())
        .object(provided)
        .actor(user)
        .run()
        .unwrap();
    assert_eq!(
        verdict(entry(&end, "chat", "RUNNING").object(), "PvcReady"),
        "True/Bound"
    );
    assert_eq!(
        end.history()
            .iter()
            .filter(|change| *change.object().gvk() == CLAIM)
            .count(),
        1
    );
}
