//! Admitting child Workloads on a real API server.

use serde_json::{Value, json};
use workload_appwrapper::v1beta2::{AppWrapper, ChildWorkloadReconciler, Config, PodSet, keys};
use workload_core::kueue::{WorkloadName, keys::QUEUE_NAME};
use workload_core::object::Gvk;
use workload_kube::operator::Operator;
use workload_testkit::{Behavior, Pods, Scope, kueue, stand_in_crd};

use crate::fixtures::*;

pub(crate) fn operator_with_children(namespace: &str) -> Operator {
    operator(namespace, &Config::new().label_children())
        .reconciler(ChildWorkloadReconciler::default())
}

fn workload(name: WorkloadName<'_>, owner: &Value) -> Value {
    let (metadata, api_version, kind) = (&owner["metadata"], &owner["apiVersion"], &owner["kind"]);
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": metadata["name"], "uid": metadata["uid"]});
    json!({
        "apiVersion": kueue::API_VERSION, "kind": "Workload",
        "metadata": {"name": name.to_string(), "ownerReferences": [owner]},
        "spec": {"podSets": [{"name": "main", "count": 1, "template": {"spec": pod_spec()}}]},
    })
}

#[tokio::test]
async fn child_workloads_are_admitted_under_either_name_even_with_too_few_pod_sets() {
    let plane = shared_plane().await;
    let (job_kind, pair_kind) = (
        Gvk::new("batch/v1", "Job"),
        Gvk::new("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet"),
    );
    plane
        .install_crd(&stand_in_crd(
            pair_kind.api_version(),
            pair_kind.kind(),
            Scope::Namespaced,
        ))
        .await
        .unwrap();
    let (ns, _operator) = start(plane, operator_with_children).await;
    plane
        .kubelets()
        .run(Pods::in_namespace(ns.name()), Behavior::Creating);
    let pair = json!({
        "apiVersion": pair_kind.api_version(), "kind": pair_kind.kind(), "metadata": {"name": "pair"},
        "spec": {"leader": {"spec": pod_spec()}, "worker": {"spec": pod_spec()}},
    });
    let two_sets = ["leader", "worker"].map(|role| PodSet::new(format!("template.spec.{role}"), 1));
    let wrapper = training("train")
        .component_with_pod_sets(&pair, two_sets)
        .annotation(keys::ADMISSION_GRACE_PERIOD, "1h");
    ns.create(&manifest(wrapper)).await.unwrap();
    let running = until_phase(&ns, "train", "Running").await;
    assert_eq!(
        serde_json::from_value::<AppWrapper>(running)
            .unwrap()
            .expected_pods(),
        Ok(4)
    );
    let (child, pair) = (
        ns.refresh(&job("train", 2)).await.unwrap(),
        ns.refresh(&pair).await.unwrap(),
    );
    let service = ns.refresh(&service("train")).await.unwrap();
    assert_eq!(
        child["metadata"]["labels"][QUEUE_NAME],
        keys::ADMITTED_QUEUE
    );
    assert!(service["metadata"]["labels"][QUEUE_NAME].is_null());

    let impostor = ns
        .create(&workload(
            WorkloadName::without_uid(&job_kind, "train"),
            &service,
        ))
        .await
        .unwrap();
    let mut earlier = child.clone();
    earlier["metadata"]["uid"] = "earlier".into();
    let mut of_namesake = workload(WorkloadName::new(&job_kind, "train", "earlier"), &earlier);
    // The garbage collector leaves an object that still has an owner, and trims the others away.
    let keeper = impostor["metadata"]["ownerReferences"][0].clone();
    let owners = of_namesake["metadata"]["ownerReferences"].as_array_mut();
    owners.unwrap().push(keeper);
    let of_namesake = ns.create(&of_namesake).await.unwrap();
    let current = WorkloadName::new(
        &job_kind,
        "train",
        child["metadata"]["uid"].as_str().unwrap(),
    );
    for (name, owner) in [
        (current, &child),
        (WorkloadName::without_uid(&pair_kind, "pair"), &pair),
    ] {
        ns.create(&workload(name, owner)).await.unwrap();
        let admitted = ns
            .wait_for(kueue::API_VERSION, "Workload", &name.to_string(), |w| {
                holds(w, "Admitted")
            })
            .await
            .unwrap();
        let admission =
            json!({"clusterQueue": keys::ADMITTED_QUEUE, "podSetAssignments": [{"name": "main"}]});
        assert_eq!(admitted["status"]["admission"], admission);
        assert!(holds(&admitted, "QuotaReserved"));
    }
    for other in [impostor, of_namesake] {
        assert!(ns.refresh(&other).await.unwrap()["status"].is_null());
    }
}
