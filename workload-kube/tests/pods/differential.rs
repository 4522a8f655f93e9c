//! Kueue's own pod integration and ours, given the very same pods.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use workload_core::kueue::pod::keys::{self, GROUP_NAME, GROUP_TOTAL_COUNT};
use workload_core::kueue::{Options, keys as job};
use workload_testkit::kueue::{API_VERSION, Integration, Kueue};
use workload_testkit::{ControlPlane, Namespace};

use crate::specs::{PRIORITY_CLASS, RUNTIME_CLASS, Specs};
use crate::support::{
    HOSTNAME, annotated, labeled, marks, member, merged, name, operator, plain, single,
};

const GENERATED: usize = 300;

fn generated() -> Vec<Value> {
    let mut specs = Specs::new(1);
    let pod = |_| {
        let mut pod = merged(single("generated"), &labeled("team", "a"));
        pod["spec"] = specs.spec();
        pod
    };
    (0..GENERATED).map(pod).collect()
}

/// Sound and unsound ways to mark a pod.
fn marked() -> Vec<Value> {
    let changes = [
        labeled(job::QUEUE_NAME, Value::Null),
        labeled(job::QUEUE_NAME, "Not_A_Name"),
        labeled(keys::MANAGED, "false"),
        marks(
            &json!({job::QUEUE_NAME: null, keys::MANAGED: "false"}),
            &json!({}),
        ),
        labeled(GROUP_NAME, Value::Null),
        labeled(GROUP_NAME, "Not_A_Name"),
        labeled(job::PREBUILT_WORKLOAD, "group"),
        labeled(job::PREBUILT_WORKLOAD, "other"),
        labeled(job::MAX_EXECUTION_TIME, "0"),
        annotated(GROUP_TOTAL_COUNT, Value::Null),
        annotated(GROUP_TOTAL_COUNT, "0"),
        annotated(GROUP_TOTAL_COUNT, "two"),
        annotated(GROUP_TOTAL_COUNT, "+2"),
        annotated(keys::ROLE_HASH, "mine"),
        annotated(keys::SUSPENDING_PARENT, "deployment"),
        annotated(keys::GROUP_POD_INDEX_LABEL, "missing"),
        marks(
            &json!({"rank": "1"}),
            &json!({keys::GROUP_POD_INDEX_LABEL: "rank"}),
        ),
        annotated(job::REQUIRED_TOPOLOGY, HOSTNAME),
        annotated(job::REQUIRED_TOPOLOGY, "not a label"),
        annotated(job::UNCONSTRAINED_TOPOLOGY, "perhaps"),
        annotated(job::SLICE_SIZE, "2"),
        annotated(job::POD_SET_GROUP, "lonely"),
        marks(
            &json!({}),
            &json!({job::REQUIRED_TOPOLOGY: HOSTNAME, job::PREFERRED_TOPOLOGY: HOSTNAME}),
        ),
        json!({"metadata": {"finalizers": ["example.com/logs"]}}),
        json!({"spec": {"schedulingGates": [{"name": job::TOPOLOGY_GATE}, {"name": "example.com/own"}]}}),
    ];
    let members = changes
        .iter()
        .map(|change| merged(member("group", 2, 0), change));
    let bare_child = merged(
        plain("child"),
        &annotated(keys::SUSPENDING_PARENT, "deployment"),
    );
    // With no other mark, each fault alone has to bring the pod before the webhook.
    let unqueued = changes.iter().map(|change| merged(plain("plain"), change));
    members.chain(unqueued).chain([bare_child]).collect()
}

/// Single pods and groups, each list making one Workload.
fn jobs() -> Vec<Vec<Value>> {
    let changes = [
        json!({}),
        marks(
            &json!({job::PRIORITY_CLASS: "urgent", job::MAX_EXECUTION_TIME: "60", "team": "a", "other": "x"}),
            &json!({"provreq.kueue.x-k8s.io/size": "1", "other": "x"}),
        ),
        annotated(job::PREFERRED_TOPOLOGY, HOSTNAME),
        annotated(keys::ROLE_HASH, "workers"),
        annotated(keys::GROUP_SERVING, "true"),
    ];
    let mut jobs = Vec::new();
    for (index, change) in changes.iter().enumerate() {
        let group = (0..3).map(|rank| member(&format!("marked-{index}"), 3, rank));
        jobs.push(group.map(|pod| merged(pod, change)).collect());
        jobs.push(vec![merged(single(&format!("marked-{index}")), change)]);
    }
    let fast = annotated(keys::GROUP_FAST_ADMISSION, "true");
    jobs.push(vec![merged(member("fast", 5, 0), &fast)]);

    let mut specs = Specs::new(2);
    for index in 0..12 {
        // Which member stands for a group is arbitrary in Kueue, so they agree on the priority.
        let roles = [specs.spec(), specs.spec(), specs.spec()];
        let with_role = |rank: usize| {
            let mut pod = member(&format!("generated-{index}"), 4, rank);
            pod["spec"] = roles[rank % 3].clone();
            pod["spec"]["priorityClassName"] = roles[0]["priorityClassName"].clone();
            pod
        };
        jobs.push((0..4).map(with_role).collect());
        let mut alone = single(&format!("generated-{index}"));
        alone["spec"] = specs.spec();
        jobs.push(vec![alone]);
    }
    jobs
}

/// Each pod as it would be stored, unless a webhook denies it.
async fn reviews(ns: &Namespace, pods: &[Value]) -> Vec<Value> {
    let mut reviews = Vec::new();
    for pod in pods {
        reviews.push(match ns.dry_run(pod).await {
            Ok(stored) => written(&stored),
            Err(error) => {
                let said = &error.status().unwrap().message;
                assert!(said.contains("denied the request"), "{said}: {pod}");
                json!("denied")
            }
        });
    }
    reviews
}

/// Everything that an integration writes. The order of owners means nothing.
fn written(object: &Value) -> Value {
    let metadata = &object["metadata"];
    let owners = metadata["ownerReferences"].as_array().into_iter().flatten();
    json!({
        "metadata": (["name", "labels", "annotations", "finalizers"].map(|field| &metadata[field])),
        "owners": owners.map(|owner| (name_of(owner), owner.clone())).collect::<Value>(),
        "spec": object["spec"],
    })
}

fn name_of(owner: &Value) -> &str {
    owner["name"].as_str().unwrap()
}

async fn workloads(ns: &Namespace, count: usize) -> Vec<Value> {
    let all = |found: &[Value]| found.len() == count;
    ns.wait_for_list(API_VERSION, "Workload", "", all)
        .await
        .unwrap()
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn both_integrations_make_the_same_pods_and_workloads() {
    let plane = ControlPlane::builder()
        .api_server_only()
        .start()
        .await
        .unwrap();
    let theirs = Kueue::builder().integrations([Integration::Pod]);
    let theirs = theirs.configure(json!({"integrations": {"labelKeysToCopy": ["team"]}}));
    let kueue = theirs.start(&plane).await.unwrap();
    kueue.workload_priority_class("urgent", 100).await.unwrap();
    kueue.pod_priority_class(PRIORITY_CLASS, 50).await.unwrap();
    let ns = plane.namespace().await.unwrap();
    let runtime = json!({
        "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": RUNTIME_CLASS},
        "handler": "runsc", "overhead": {"podFixed": {"memory": "0.125Gi", "cpu": "0.25"}},
    });
    ns.create(&runtime).await.unwrap();
    let classy =
        json!({"spec": {"priorityClassName": PRIORITY_CLASS, "runtimeClassName": RUNTIME_CLASS}});
    let classy = merged(single("classy"), &classy);
    workload_testkit::eventually("the classes", || ns.dry_run(&classy), |_| true)
        .await
        .unwrap();

    let (pods, jobs) = ([generated(), marked()].concat(), jobs());
    let their_reviews = reviews(&ns, &pods).await;
    let roles = their_reviews.iter().take(GENERATED);
    let roles: BTreeSet<_> = roles
        .map(|pod| pod["metadata"][2][keys::ROLE_HASH].as_str().unwrap())
        .collect();
    assert!(roles.len() > 250, "only {} specs differ", roles.len());
    for pod in jobs.iter().flatten() {
        ns.create(pod).await.unwrap();
    }
    let their_workloads = workloads(&ns, jobs.len()).await;

    kueue.restart(Kueue::builder()).await.unwrap();
    for workload in &their_workloads {
        ns.patch(workload, &json!({"metadata": {"finalizers": null}}))
            .await
            .unwrap();
        ns.delete(workload).await.unwrap();
    }
    workloads(&ns, 0).await;
    let build = || operator(&Options::new().copy_label("team"));
    let _ours = plane.run_operator(build).await.unwrap();

    for ((pod, ours), theirs) in pods
        .iter()
        .zip(reviews(&ns, &pods).await)
        .zip(their_reviews)
    {
        assert_eq!(json_patch::diff(&theirs, &ours).to_string(), "[]", "{pod}");
    }
    for (ours, theirs) in workloads(&ns, jobs.len())
        .await
        .iter()
        .zip(&their_workloads)
    {
        let difference = json_patch::diff(&written(theirs), &written(ours));
        assert_eq!(difference.to_string(), "[]", "{}: {theirs}", name(ours));
    }
}
