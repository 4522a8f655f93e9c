use workload_core::object::{Gvk, ObjectRef};
use workload_core::session::IfMissing::{Fail, Ignore};
use workload_core::session::{DeleteClient, DeleteOptions, Error, Runtime, TargetClient};

use crate::support::{Bench, case, job, session};

#[tokio::test]
async fn deleting_a_job_takes_its_pods_along() {
    let bench = Bench::new().await;
    bench.apply(&job("")).await.unwrap();
    bench.wait(&job("")).await.unwrap();
    job("")
        .delete(&bench.client, bench.ns(), Fail)
        .await
        .unwrap();
    assert_eq!(bench.writes(), ["create", "delete"]);
    bench
        .objects
        .wait_for_list("v1", "Pod", "", <[_]>::is_empty)
        .await
        .unwrap();

    assert!(matches!(
        job("").delete(&bench.client, bench.ns(), Fail).await,
        Err(Error::NotFound(_))
    ));
    job("")
        .delete(&bench.client, bench.ns(), Ignore)
        .await
        .unwrap();
}

#[tokio::test]
async fn another_sessions_object_is_deleted_only_by_the_client_itself() {
    let bench = Bench::new().await;
    bench
        .apply(&case("02-job.yaml", session("theirs")))
        .await
        .unwrap();
    let refused = case("02-job.yaml", session("ours"))
        .delete(&bench.client, bench.ns(), Ignore)
        .await;
    assert!(matches!(refused, Err(Error::ForeignObject { .. })));
    bench
        .client
        .delete(bench.ns(), "Jobs", "crunch", &DeleteOptions::new(Fail))
        .await
        .unwrap();
    assert_eq!(bench.writes(), ["create", "delete"]);
}

#[tokio::test]
async fn only_a_missing_object_is_ignored() {
    let bench = Bench::new().await;
    let (client, ignore) = (&bench.client, &DeleteOptions::new(Ignore));
    client
        .delete(bench.ns(), "pvc", "absent", ignore)
        .await
        .unwrap();
    assert!(matches!(
        client.delete(bench.ns(), "deployment", "a", ignore).await,
        Err(Error::Setting { .. })
    ));
    let unserved = ObjectRef::namespaced(Gvk::new("nowhere.test/v1", "X"), bench.ns(), "a");
    assert!(matches!(
        client.delete_by_ref(&unserved, ignore).await,
        Err(Error::UnservedKind(_))
    ));
}

#[tokio::test]
async fn a_bad_name_or_namespace_never_becomes_another_request() {
    let bench = Bench::new().await;
    bench
        .apply(&case("01-pod.yaml", session("demo")))
        .await
        .unwrap();
    let ns = bench.ns();
    for (namespace, name) in [
        (ns, ""),
        (ns, "."),
        (ns, "scratch/status"),
        (ns, "scratch?x"),
        ("", "scratch"),
        ("..", "scratch"),
    ] {
        let deleted = bench
            .client
            .delete(namespace, "pod", name, &DeleteOptions::new(Fail))
            .await;
        assert!(deleted.is_err(), "{namespace}/{name}");
        assert!(
            bench.client.get_pod(namespace, name).await.is_err(),
            "{namespace}/{name}"
        );
    }
    assert!(bench.client.list_pods(Some(""), "").await.is_err());
    assert!(!bench.client.get_pod(ns, "scratch").await.unwrap().deleting);
    let everywhere = bench.client.list_pods(None, "team=vision").await.unwrap();
    assert!(everywhere.iter().any(|pod| pod.namespace == ns));
}
