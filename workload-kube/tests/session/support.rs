use std::time::Duration;

use serde_json::Value;
use workload_core::session::{
    Applied, ApplyClient, Desired, Error, GenericRuntime, Keys, Runtime, Session, Sidecar,
};
use workload_kube::SessionClient;
use workload_testkit::{Behavior, ControlPlane, Namespace, Pods, User};

/// Only a failing test waits this out.
pub(crate) const PATIENCE: Duration = Duration::from_mins(2);

/// A namespace and a user of a test's own.
pub(crate) struct Bench {
    pub(crate) cluster: ControlPlane,
    pub(crate) objects: Namespace,
    pub(crate) user: User,
    pub(crate) client: SessionClient,
}

impl Bench {
    pub(crate) async fn new() -> Self {
        Self::on(ControlPlane::shared().await.unwrap().clone()).await
    }

    pub(crate) async fn on(cluster: ControlPlane) -> Self {
        let objects = cluster.namespace().await.unwrap();
        let user = cluster.admin_user(objects.name()).unwrap();
        let client = SessionClient::new(user.client().unwrap());
        Self {
            cluster,
            objects,
            user,
            client,
        }
    }

    pub(crate) fn ns(&self) -> &str {
        self.objects.name()
    }

    /// The verbs of the user's write requests so far.
    pub(crate) fn writes(&self) -> Vec<String> {
        let writes = self.cluster.writes_by(self.user.name()).unwrap();
        writes.into_iter().map(|write| write.verb).collect()
    }

    pub(crate) fn pods_will(&self, behavior: Behavior) {
        self.cluster
            .kubelets()
            .run(Pods::in_namespace(self.ns()), behavior);
    }

    pub(crate) async fn apply(&self, runtime: &dyn Runtime) -> Result<Applied, Error> {
        runtime.apply(&self.client, self.ns()).await
    }

    pub(crate) async fn apply_object(&self, object: &Value) -> Result<Applied, Error> {
        self.client
            .apply(&Desired::new(object.clone(), self.ns(), &Keys::default())?)
            .await
    }

    pub(crate) async fn wait(&self, runtime: &dyn Runtime) -> Result<(), Error> {
        runtime
            .wait_ready(&self.client, self.ns(), PATIENCE, &|_| {})
            .await
    }

    /// Waits briefly, again and again, until the timeout error says all of `parts`.
    pub(crate) async fn stalls_with(&self, runtime: &dyn Runtime, parts: &[&str]) {
        let probe = || async {
            match runtime
                .wait_ready(&self.client, self.ns(), Duration::from_secs(1), &|_| {})
                .await
            {
                Err(Error::TimedOut(stall)) => Ok::<_, ()>(stall.to_string()),
                other => panic!("expected a timeout, got {other:?}"),
            }
        };
        let says_all = |report: &String| parts.iter().all(|part| report.contains(part));
        workload_testkit::eventually(&format!("{parts:?}"), probe, says_all)
            .await
            .unwrap();
    }
}

pub(crate) fn session(name: &str) -> Session {
    let labels = [("okdev.io/run-id", "1a2b3c4d"), ("okdev.io/name", "proj")];
    Session::new(name).discoverable().labels(labels)
}

pub(crate) fn okdev() -> Session {
    session("demo").sidecar(Sidecar::new("example.test/side:v1.2.3"))
}

pub(crate) fn case_path(file: &str) -> String {
    format!(
        "{}/../workload-core/tests/session/cases/{file}",
        env!("CARGO_MANIFEST_DIR")
    )
}

/// A sample, less the made-up field that a real API server would refuse.
pub(crate) fn case(file: &str, session: Session) -> GenericRuntime {
    let text = std::fs::read_to_string(case_path(file)).unwrap();
    let text = text.replace("      fieldFromTheFuture:\n        keep: me\n", "");
    GenericRuntime::from_text(session, text).infer().unwrap()
}

pub(crate) fn yaml(text: &str) -> Value {
    workload_core::manifest::parse("test", text)
        .unwrap()
        .remove(0)
}

/// A Job called `work` with two pods, whose specs also hold `fields`.
pub(crate) fn job(fields: &str) -> GenericRuntime {
    let object = yaml(&format!(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{name: work}}, spec: {{parallelism: 2, completions: 2, \
         template: {{spec: {{restartPolicy: Never, containers: [{{name: main, image: i}}], {fields}}}}}}}}}"
    ));
    GenericRuntime::from_object(session("demo"), object)
        .infer()
        .unwrap()
}
