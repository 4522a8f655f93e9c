//! A job that waits, runs and ends, on a throw-away local control plane.

use std::time::Duration;

use anyhow::Result;
use futures_util::TryStreamExt;
use tokio::time::sleep;
use workload_core::object::ObjectRef;
use workload_core::session::{GenericRuntime, RefProvider, RunClient, Session};
use workload_kube::SessionClient;
use workload_testkit::{Behavior, ControlPlane, Node, Pods};

use crate::ready::{down, up};
use crate::show::note;

const STEP: Duration = Duration::from_millis(400);

pub(crate) async fn demo() -> Result<()> {
    note("Starting etcd, an API server, controllers and a scheduler on loopback");
    let cluster = ControlPlane::start().await?;
    let client = SessionClient::new(cluster.client()?);
    let session = Session::new("demo").discoverable();
    let job = GenericRuntime::from_text(session, include_str!("demo.yaml")).infer()?;

    let waiting = up(&job, &client, "default", Duration::from_mins(2));
    tokio::try_join!(waiting, bring_gpus(&cluster))?;

    let (gvk, name) = job.workload_ref()?;
    let events = client.follow(&ObjectRef::namespaced(gvk, "default", name));
    let shown = events.try_for_each(async |event| {
        note(&event.to_string());
        Ok(())
    });
    tokio::join!(shown, train(&cluster)).0?;
    down(&job, &client, "default").await
}

async fn bring_gpus(cluster: &ControlPlane) -> Result<()> {
    for (index, delay) in ["0", "1", "2", "3"].into_iter().zip(1..) {
        let pod = Pods::all().labeled("batch.kubernetes.io/job-completion-index", index);
        cluster
            .kubelets()
            .run(pod, Behavior::ReadyAfter(STEP * delay));
    }
    sleep(STEP * 4).await;
    Ok(cluster.add_node(&Node::new("gpu-1").gpus(4)).await?)
}

/// No container runs here, so the test kit's nodes are told what to log.
async fn train(cluster: &ControlPlane) {
    for epoch in 1..=2 {
        sleep(STEP).await;
        (cluster.kubelets()).log(Pods::all(), "trainer", &format!("epoch {epoch} of 2"));
    }
    cluster.kubelets().run(Pods::all(), Behavior::Succeed);
}
