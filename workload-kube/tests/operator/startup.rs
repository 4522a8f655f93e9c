use std::error::Error;
use std::future::pending;
use std::io;
use std::net::TcpListener;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use workload_core::object::ApiResource;
use workload_core::reconcile::{
    Declaration, Key, Plan, ReadError, Reader, ReconcileError, Reconciler, Watch, async_trait,
};
use workload_kube::operator::{LeaderElection, Operator, OperatorError};
use workload_testkit::free_address;

use crate::support::{API, Widgets, client_of, cluster};

async fn refusal(operator: Operator, client: kube::Client) -> OperatorError {
    let run = tokio::time::timeout(Duration::from_mins(2), operator.run(client, pending()));
    run.await.expect("the operator started").unwrap_err()
}

#[tokio::test]
async fn a_missing_crd_is_named() {
    let (plane, _) = cluster().await;
    let mut gizmos = Widgets::mirror();
    gizmos.watch = Watch::new(ApiResource::from_static(API, "Gizmo", "gizmos"));
    let operator = Operator::new()
        .reconciler(Widgets::mirror())
        .reconciler(gizmos);
    assert_eq!(
        refusal(operator, plane.client().unwrap()).await.to_string(),
        "the cluster does not serve gizmos.test.example.com (test.example.com/v1 Gizmo); install the CRD of each"
    );
}

#[tokio::test]
async fn every_missing_permission_is_named() {
    let (plane, _) = cluster().await;
    let election = LeaderElection::new("default", "lock");
    let operator = Operator::new()
        .reconciler(Widgets::mirror())
        .leader_election(election);
    let error = refusal(operator, plane.user("nobody").unwrap().client().unwrap()).await;
    for permission in [
        "watch widgets.test.example.com",
        "patch widgets.test.example.com/status",
        "create events",
        "get leases.coordination.k8s.io",
    ] {
        assert!(error.to_string().contains(permission), "{error}");
    }
}

struct Futuristic;

#[async_trait]
impl Reconciler for Futuristic {
    type Snapshot = ();

    fn declare(&self) -> Declaration {
        Declaration::new("futuristic").require_kubernetes(999)
    }

    async fn observe(&self, _: &Key, _: &Reader<'_>) -> Result<(), ReadError> {
        Ok(())
    }

    fn decide(&self, (): &(), _: Timestamp) -> Result<Plan, ReconcileError> {
        Ok(Plan::new())
    }
}

#[tokio::test]
async fn a_cluster_that_is_too_old_is_refused() {
    let (plane, _) = cluster().await;
    let error = refusal(
        Operator::new().reconciler(Futuristic),
        plane.client().unwrap(),
    )
    .await;
    let expected = "futuristic needs Kubernetes 1.999 or later, but the cluster runs v1.";
    assert!(error.to_string().starts_with(expected), "{error}");
}

#[tokio::test]
async fn a_server_that_never_answers_meets_the_deadline() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = client_of(&format!("http://{}", silent.local_addr().unwrap()), None);
    let operator = Operator::new().reconciler(Widgets::mirror());
    let error = refusal(operator.request_timeout(Duration::from_millis(50)), client).await;
    let OperatorError::Unreachable(cause) = error else {
        panic!("{error}")
    };
    assert_eq!(cause.message, "no answer within 50ms");
}

#[tokio::test]
async fn a_refused_connection_keeps_the_systems_error() {
    let client = client_of(&format!("http://{}", free_address().unwrap()), None);
    let error = refusal(Operator::new().reconciler(Widgets::mirror()), client).await;
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    let mut kinds = causes.filter_map(|cause| Some(cause.downcast_ref::<io::Error>()?.kind()));
    assert!(
        kinds.any(|kind| kind == io::ErrorKind::ConnectionRefused),
        "{error:?}"
    );
}

#[tokio::test]
async fn a_taken_address_or_an_unusable_key_pair_is_named() {
    let (plane, _) = cluster().await;
    let refusal = async |operator| refusal(operator, plane.client().unwrap()).await.to_string();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap();
    let error = refusal(Operator::new().serve_health(address)).await;
    assert_eq!(error, format!("cannot listen on {address}"));

    for file in ["tls.crt", "tls.key"] {
        let pair = plane.serving_certificate().unwrap();
        let operator = || Operator::new().serve_webhooks(free_address().unwrap(), pair.dir());
        std::fs::write(pair.dir().join(file), "not PEM").unwrap();
        assert!(refusal(operator()).await.ends_with(file));
        std::fs::remove_file(pair.dir().join(file)).unwrap();
        assert!(refusal(operator()).await.ends_with(file));
    }
}
