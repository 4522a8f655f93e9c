//! Files of several objects.

use workload_core::session::{
    Applied, Claims, Error, OnChange, Removal, Session, Standing, Submission,
};
use workload_testkit::Behavior;

use crate::support::{Bench, yaml};

const SETTINGS: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: b}}";
const CLAIM: &str = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, \
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";

fn job(metadata: &str) -> String {
    format!(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{{metadata}}}, spec: {{backoffLimit: 0, \
         template: {{spec: {{restartPolicy: Never, containers: [{{name: main, image: i}}]}}}}}}}}"
    )
}

fn file(bench: &Bench, session: &str, documents: &[&str]) -> Submission {
    let text = format!("---\n{}", documents.join("\n---\n"));
    Submission::from_text(Session::new(session), text).namespace(bench.ns())
}

#[tokio::test]
async fn objects_are_applied_in_order_and_only_ours_are_deleted_in_reverse() {
    let bench = Bench::new().await;
    let namespace = format!(
        "{{apiVersion: v1, kind: Namespace, metadata: {{name: {}}}}}",
        bench.ns()
    );
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {a: b}}";
    bench.objects.create(&yaml(SETTINGS)).await.unwrap();
    let documents = [&namespace, SETTINGS, CLAIM, secret, &job("name: work")];
    let ours = file(&bench, "demo", &documents);

    let submitted = ours.submit(&bench.client).await.unwrap();
    let standings: Vec<_> = submitted.objects.iter().map(|(_, it)| *it).collect();
    let (shared, created) = (Standing::Shared, Standing::Applied(Applied::Created));
    assert_eq!(standings, [shared, shared, created, created, created]);
    assert_eq!(submitted.jobs, [submitted.objects[4].0.clone()]);

    let other = file(&bench, "demo", &[&SETTINGS.replace("a: b", "a: c")]);
    let refused = other.submit(&bench.client).await;
    assert!(
        matches!(refused, Err(Error::ForeignObject { .. })),
        "{refused:?}"
    );

    let delete = async |claims| {
        let removals = ours.delete(&bench.client, claims).await.unwrap();
        removals
            .into_iter()
            .map(|(_, removal)| removal)
            .collect::<Vec<_>>()
    };
    let (deleted, absent) = (Removal::Deleted, Removal::Absent);
    let (kept, foreign) = (Removal::Kept, Removal::Foreign);
    assert_eq!(
        delete(Claims::Keep).await,
        [deleted, deleted, kept, foreign, kept]
    );
    assert_eq!(
        delete(Claims::Delete).await,
        [absent, absent, deleted, foreign, kept]
    );
    let writes = bench.cluster.writes_by(bench.user.name()).unwrap();
    let writes: Vec<_> = writes
        .iter()
        .map(|it| format!("{} {}", it.verb, it.name))
        .collect();
    assert_eq!(
        writes,
        [
            "patch data",
            "patch key",
            "create work",
            "delete work",
            "delete key",
            "delete data"
        ]
    );
}

#[tokio::test]
async fn each_submission_generates_a_name_and_deletion_finds_the_sessions_own() {
    let bench = Bench::new().await;
    let of =
        |session, prefix: &str| file(&bench, session, &[&job(&format!("generateName: {prefix}"))]);
    let mut names = Vec::new();
    for (session, prefix) in [("a", "run-"), ("a", "run-"), ("a", "run-x-"), ("b", "run-")] {
        let submitted = of(session, prefix).submit(&bench.client).await.unwrap();
        names.push(submitted.jobs[0].name.clone());
    }
    let removals = of("a", "run-").delete(&bench.client, Claims::Keep).await;
    assert_eq!(removals.unwrap().len(), 2);
    let left = bench.objects.list("batch/v1", "Job", "").await.unwrap();
    assert_eq!(left.len(), 2);
    assert!(left.iter().all(|job| {
        names[2..]
            .iter()
            .any(|name| job["metadata"]["name"] == **name)
    }));
}

#[tokio::test]
async fn a_job_that_has_ended_says_so_or_runs_anew() {
    for (behavior, ended, said) in [
        (Behavior::Succeed, "Complete", "has already succeeded"),
        (
            Behavior::Fail(1),
            "Failed",
            "has already failed: BackoffLimitExceeded",
        ),
    ] {
        let bench = Bench::new().await;
        let ours = file(&bench, "demo", &[&job("name: work")]);
        bench.pods_will(behavior);
        ours.submit(&bench.client).await.unwrap();
        let has_ended = |job: &_| workload_testkit::condition(job, ended)["status"] == "True";
        let old = bench.objects.wait_for("batch/v1", "Job", "work", has_ended);
        let old = old.await.unwrap();
        let error = ours.submit(&bench.client).await.unwrap_err().to_string();
        assert!(error.contains(said), "{error}");

        let replacing = bench.client.clone().on_change(OnChange::Replace);
        let again = ours.submit(&replacing).await.unwrap();
        assert_eq!(again.objects[0].1, Standing::Applied(Applied::Replaced));
        let new = bench.objects.refresh(&old).await.unwrap();
        assert_ne!(new["metadata"]["uid"], old["metadata"]["uid"]);
    }
}
