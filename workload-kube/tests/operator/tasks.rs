//! The application's own tasks.

use std::future::pending;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{Api, ListParams};
use serde_json::json;
use workload_core::object::ApiResource;
use workload_core::reconcile::{Permission, Verb};
use workload_kube::operator::{LeaderElection, LeaderTask, Operator};
use workload_testkit::{ControlPlane, Namespace, RunningOperator};

use crate::support::{cluster, run, until};

/// What the runs of one task leave behind.
#[derive(Clone, Default)]
struct Runs {
    /// Each run holds one reference.
    alive: Arc<()>,
    clients: Arc<Mutex<Vec<kube::Client>>>,
}

impl Runs {
    fn task(&self) -> LeaderTask {
        let (alive, clients) = (Arc::downgrade(&self.alive), self.clients.clone());
        let start = move |client| {
            let alive = alive.upgrade();
            clients.lock().unwrap().push(client);
            async move {
                pending::<()>().await;
                drop(alive);
            }
        };
        let maps = ApiResource::of::<ConfigMap>();
        LeaderTask::new("mine", start).permit(Permission::new(&maps, [Verb::List]))
    }

    fn running(&self) -> usize {
        Arc::strong_count(&self.alive) - 1
    }

    fn client(&self, run: usize) -> kube::Client {
        self.clients.lock().unwrap()[run].clone()
    }

    async fn can_list(&self, run: usize, ns: &Namespace) -> bool {
        let maps = Api::<ConfigMap>::namespaced(self.client(run), ns.name());
        maps.list(&ListParams::default()).await.is_ok()
    }
}

async fn replica(plane: &ControlPlane, ns: &Namespace, seconds: u16) -> (RunningOperator, Runs) {
    let runs = Runs::default();
    let task = runs.task();
    let election = LeaderElection::new(ns.name(), "lock").lease_seconds(seconds);
    let add = move |it: Operator| it.leader_election(election.clone()).task(task.clone());
    (run(plane, ns, add).await, runs)
}

#[tokio::test]
async fn a_task_runs_on_the_leader_alone_with_just_its_permissions() {
    let (plane, ns) = cluster().await;
    let (mut first, first_runs) = replica(plane, &ns, 150).await;
    until("the task", || first_runs.running() == 1).await;
    let (mut second, second_runs) = replica(plane, &ns, 6).await;
    assert!(first_runs.can_list(0, &ns).await);
    let secrets = Api::<Secret>::namespaced(first_runs.client(0), ns.name());
    let refusal = secrets.list(&ListParams::default()).await.unwrap_err();
    assert!(
        matches!(&refusal, kube::Error::Api(status) if status.code == 403),
        "{refusal}"
    );
    assert_eq!(second_runs.running(), 0);

    first.stop().await.unwrap();
    assert_eq!(first_runs.running(), 0);
    until("the hand-over", || second_runs.running() == 1).await;
    second.kill();
    assert_eq!(second_runs.running(), 0);
}

#[tokio::test]
async fn a_task_and_its_client_end_with_the_lead_and_it_starts_again_with_the_next() {
    let (plane, ns) = cluster().await;
    let (_operator, runs) = replica(plane, &ns, 4).await;
    until("the task", || runs.running() == 1).await;
    let lease = ns.get("coordination.k8s.io/v1", "Lease", "lock").await;
    let lease = lease.unwrap();
    let held_by = |holder| json!({"spec": {"holderIdentity": holder, "leaseDurationSeconds": 150}});
    ns.patch(&lease, &held_by("another")).await.unwrap();
    until("its cancellation", || runs.running() == 0).await;
    assert!(!runs.can_list(0, &ns).await);

    let ended = runs.clients.lock().unwrap().len();
    ns.patch(&lease, &held_by("")).await.unwrap();
    until("its next run", || runs.running() == 1).await;
    assert!(runs.can_list(ended, &ns).await);
}

#[tokio::test]
async fn a_task_that_panics_or_returns_is_started_again() {
    let (plane, ns) = cluster().await;
    let starts = Arc::new(AtomicUsize::new(0));
    let counter = starts.clone();
    let task = LeaderTask::new("flaky", move |_| {
        let earlier = counter.fetch_add(1, SeqCst);
        async move { assert_ne!(earlier, 0, "the first run fails") }
    });
    let mut operator = run(plane, &ns, move |it| it.task(task.clone())).await;
    until("a third run", || starts.load(SeqCst) >= 3).await;
    operator.stop().await.unwrap();
}

#[tokio::test]
async fn a_tasks_permissions_are_checked_at_the_start() {
    let (plane, _) = cluster().await;
    let client = plane.user("nobody").unwrap().client().unwrap();
    let operator = Operator::new().task(Runs::default().task());
    let error = operator.run(client, pending()).await.unwrap_err();
    assert!(
        error.to_string().contains("may not list configmaps"),
        "{error}"
    );
}
