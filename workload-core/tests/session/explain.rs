//! Explanations from a cluster that is a list of objects. The real Kueue gives the rest.

use serde_json::{Value, json};
use workload_core::object::ObjectRef;
use workload_core::session::{
    Answer, Error, ExplainClient, Explanation, Lookup, MockClient, Reason, Target,
};

use crate::support::{merged, yaml};

fn object(api_version: &str, kind: &str, fields: &str) -> Value {
    let metadata = json!({"name": "x", "namespace": "lab", "uid": kind});
    let base = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
    merged(base, &yaml(&format!("{{{fields}}}")))
}

fn job() -> Value {
    let fields = "metadata: {labels: {kueue.x-k8s.io/queue-name: main}}, spec: {suspend: true}";
    object("batch/v1", "Job", fields)
}

fn workload(status: &str) -> Value {
    let fields = format!("spec: {{queueName: main, podSets: []}}, status: {{{status}}}");
    object("kueue.x-k8s.io/v1beta2", "Workload", &fields)
}

fn pending(reason: &str, message: &str) -> Value {
    let condition =
        json!({"type": "QuotaReserved", "status": "False", "reason": reason, "message": message});
    workload(&format!("conditions: [{condition}]"))
}

/// Explains the first object. Selectors match everything; `refusal` answers for some kinds.
async fn explain_with(
    objects: Vec<Value>,
    refusal: fn(&Lookup) -> Option<Answer>,
) -> Result<Explanation, Error> {
    let subject = ObjectRef::of_json(&objects[0]).unwrap();
    let mut client = MockClient::new();
    client.expect_look_up().times(1..=8).returning(move |lookup| {
        let is_asked = |it: &&Value| {
            it["kind"] == lookup.gvk.kind()
                && !matches!(&lookup.target, Target::Name(name) if it["metadata"]["name"] != **name)
        };
        let found = Answer::Found(objects.iter().filter(is_asked).cloned().collect());
        Ok(refusal(lookup).unwrap_or(found))
    });
    client.explain(&subject).await
}

async fn explain(mut objects: Vec<Value>) -> String {
    objects.push(object("v", "LocalQueue", "metadata: {name: main}"));
    explain_with(objects, |_| None).await.unwrap().to_string()
}

#[tokio::test]
async fn a_workload_says_what_its_job_waits_for() {
    let reserved = "{type: QuotaReserved, status: 'True'}";
    for (workload, expected) in [
        (
            pending("WaitingForQuota", "m"),
            r#"it waits for quota in the queue "main": m"#,
        ),
        (
            pending("ExceedsMaxQuota", "m"),
            r#"it can never fit the queue "main": m"#,
        ),
        (pending("OnHold", "m"), r#"it waits in the queue "main": m"#),
        (
            workload(""),
            r#"it waits in the queue "main": Kueue has not tried it yet"#,
        ),
        (
            workload(&format!(
                "conditions: [{reserved}, {{type: Evicted, status: 'True', message: m}}]"
            )),
            "it was evicted (m), and now it is being stopped",
        ),
        (
            workload(&format!(
                "conditions: [{reserved}, {{type: Admitted, status: 'True'}}]"
            )),
            "it is admitted, but its integration has not started it",
        ),
        (
            workload("clusterName: east, conditions: [{type: Admitted, status: 'True'}]"),
            r#"it runs in the cluster "east""#,
        ),
        (
            workload(
                "conditions: [{type: Finished, status: 'True', reason: FailedToStart, message: m}]",
            ),
            "it has failed: FailedToStart: m",
        ),
        (
            pending("Pending", "a\u{1b}[2J\r\nb"),
            r#"it waits in the queue "main": a\u{1b}[2J\r\nb"#,
        ),
    ] {
        assert_eq!(explain(vec![job(), workload]).await, expected);
    }
}

#[tokio::test]
async fn of_several_workloads_the_one_that_waits_says_why() {
    let admitted = workload("conditions: [{type: Admitted, status: 'True'}]");
    let finished = workload("conditions: [{type: Finished, status: 'True'}]");
    let objects = vec![job(), admitted, pending("WaitingForQuota", "m"), finished];
    assert!(explain(objects).await.starts_with("it waits for quota"));
}

#[tokio::test]
async fn a_place_is_given_only_if_kueue_lists_that_very_workload() {
    for (name, expected) in [("x", "m; it is number 3 in line"), ("other", ": m")] {
        let fields = format!("metadata: {{name: {name}}}, positionInClusterQueue: 2");
        let item = object("v", "PendingWorkloadsSummary", &fields);
        let said = explain(vec![job(), pending("WaitingForQuota", "m"), item]).await;
        assert!(said.ends_with(expected), "{said}");
    }
}

#[tokio::test]
async fn an_older_kueue_is_asked_in_its_own_version() {
    let objects = vec![job(), pending("Inadmissible", "")];
    let told = explain_with(objects, |it| {
        (it.gvk.version() == "v1beta2").then_some(Answer::Unserved)
    });
    let (told, queue) = (told.await.unwrap(), "main".to_owned());
    assert_eq!(
        (told.reason, told.unread),
        (Reason::NoSuchQueue { queue }, vec![])
    );
}

#[tokio::test]
async fn only_the_object_itself_has_to_be_readable() {
    let all_but_jobs = |it: &Lookup| (it.gvk.kind() != "Job").then(|| Answer::Denied("no".into()));
    let told = explain_with(vec![job()], all_but_jobs).await.unwrap();
    assert_eq!(
        told.to_string(),
        "it is suspended (could not read: Workload)"
    );

    let told = explain_with(vec![job()], |_| Some(Answer::Denied("no".into()))).await;
    assert!(matches!(told, Err(Error::Denied { .. })));
    let told = explain_with(vec![job()], |_| Some(Answer::Found(vec![]))).await;
    assert!(matches!(told, Err(Error::NotFound(_))));
}

#[tokio::test]
async fn owners_in_a_circle_and_many_claims_stay_within_the_limit() {
    let own = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "x", "uid": "Job"}]);
    let circular = merged(job(), &json!({"metadata": {"ownerReferences": own}}));
    assert!(
        explain(vec![circular])
            .await
            .starts_with("it has no Workload")
    );

    let names = (0..20).map(|index| format!("c{index}"));
    let volume = |name| json!({"persistentVolumeClaim": {"claimName": name}});
    let volumes = json!({"spec": {"volumes": names.clone().map(volume).collect::<Vec<_>>()}});
    let bound = |name| format!("metadata: {{name: {name}}}, status: {{phase: Bound}}");
    let mut objects = vec![merged(object("v1", "Pod", ""), &volumes)];
    objects.extend(names.map(|name| object("v1", "PersistentVolumeClaim", &bound(name))));
    assert!(explain(objects).await.starts_with("pod x is starting"));
}

#[tokio::test]
async fn the_refusal_of_a_neighbours_pods_is_not_taken_for_ours() {
    let set = object(
        "jobset.x-k8s.io/v1alpha2",
        "JobSet",
        "spec: {replicatedJobs: [{name: a, template: {spec: {template: {spec: {}}}}}]}",
    );
    let fields = "reason: FailedCreate, message: m, involvedObject: {apiVersion: batch/v1, kind: Job, name: x}";
    let by_reason = |it: &Lookup| {
        let is_own = matches!(&it.target, Target::Fields(field) if field.contains("uid"));
        is_own.then(|| Answer::Found(vec![]))
    };
    for (owner, expected) in [
        ("JobSet", "its pods cannot be created: m"),
        ("other", "its controller has yet to create its pods"),
    ] {
        let owners = format!("metadata: {{ownerReferences: [{{uid: {owner}}}]}}");
        let objects = vec![
            set.clone(),
            object("batch/v1", "Job", &owners),
            object("v1", "Event", fields),
        ];
        assert_eq!(
            explain_with(objects, by_reason).await.unwrap().to_string(),
            expected
        );
    }
}
