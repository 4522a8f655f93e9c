//! A manager cluster and a worker cluster, connected by MultiKueue.

use std::{fmt, fs, sync::Arc, time::Duration};

use serde_json::{Value, json};
use workload_core::kueue::{GenericJob, JobKind, Options, keys};
use workload_core::object::ApiResource;
use workload_kube::operator::{Installation, Operator};

use super::{
    Kueue, KueueBuilder, Release,
    names::{API_VERSION, MULTIKUEUE},
    queue::object,
};
use crate::{
    ControlPlaneBuilder, Error, Namespace, Result, condition,
    host::Shared,
    objects::{reference, text_at},
};

/// The namespace and name of the installation whose roles Kueue gets.
const INSTALLATION: &str = "workload-testkit";

type AddKind = dyn Fn(Operator) -> Operator + Send + Sync;

/// Two control planes with a [`Kueue`] each, of which the manager dispatches to the worker.
///
/// The manager's Kueue may do to the dispatched kinds, and in the worker, only what
/// [`Operator::manifests`] grants it. Run your operator on both.
///
/// ```no_run
/// use workload_core::kueue::{GenericJob, JobKind};
/// use workload_testkit::kueue::{Flavor, MultiKueue, Queue};
/// use workload_testkit::{ControlPlane, Result};
///
/// async fn test<J: GenericJob>(kind: JobKind<J>, crd: serde_json::Value) -> Result<()> {
///     let planes = ControlPlane::builder().crds([crd]);
///     let pair = MultiKueue::builder().kind(kind).shared(planes).await?;
///     let [manager, worker] = pair.namespace().await?;
///     let queue = Queue::new("main").flavor(Flavor::new("any").quota("cpu", "4"));
///     queue.apply(&worker).await?;
///     queue.dispatching().apply(&manager).await?;
///     Ok(())
/// }
/// ```
#[derive(Debug)]
pub struct MultiKueue {
    manager: Kueue,
    worker: Kueue,
}

/// The options of a [`MultiKueue`] pair.
#[derive(Clone, Default)]
#[must_use]
pub struct MultiKueueBuilder {
    kinds: Vec<(ApiResource, Arc<AddKind>)>,
    kueue: KueueBuilder,
}

impl MultiKueueBuilder {
    /// Adds a kind to dispatch. It needs a [controller name](JobKind::controller_name), and its CRD
    /// on the control planes.
    pub fn kind<J: GenericJob>(mut self, kind: JobKind<J>) -> Self {
        let resource = kind.resource().clone();
        let add = move |operator: Operator| {
            operator.queue_jobs(kind.clone(), Options::new().multikueue_manager())
        };
        self.kinds.push((resource, Arc::new(add)));
        self
    }

    /// Runs this release in both clusters, whatever the environment says.
    pub fn release(mut self, release: Release) -> Self {
        self.kueue = self.kueue.release(release);
        self
    }

    /// Takes a job back from a worker that has been out of reach this long, instead of 15 minutes.
    pub fn worker_lost_timeout(mut self, timeout: Duration) -> Self {
        let settings = json!({"workerLostTimeout": format!("{}ms", timeout.as_millis())});
        self.kueue = self.kueue.configure(json!({"multiKueue": settings}));
        self
    }

    /// Starts two control planes from `planes` and Kueue on each, and waits until they are connected.
    ///
    /// # Errors
    ///
    /// As for [`KueueBuilder::start`], if no kind can be dispatched, and if the worker does not serve
    /// each of them.
    pub async fn start(self, planes: ControlPlaneBuilder) -> Result<MultiKueue> {
        let operator =
            (self.kinds.iter()).fold(Operator::new(), |operator, (_, add)| add(operator));
        let installation = Installation::new(INSTALLATION, INSTALLATION).multikueue_worker();
        let manifests = operator.manifests(&installation);
        let manifests = manifests.map_err(|error| Error::Operator(error.into()))?;
        drop(operator);
        let start = async |kueue: KueueBuilder, role: &str| {
            let plane = planes.clone().start().await?;
            let is_its =
                |it: &&Value| text_at(it, "/metadata/name").is_ok_and(|it| it.ends_with(role));
            let roles: Vec<_> = manifests.iter().filter(is_its).cloned().collect();
            plane.install_operator(&roles).await?;
            kueue.start(&plane).await
        };
        let kinds = self.kinds.iter().map(|(resource, _)| resource.gvk());
        let (manager, worker) = tokio::try_join!(
            start(self.kueue.clone().dispatching(kinds), "-multikueue-manager"),
            start(self.kueue.clone(), "-multikueue-worker"),
        )?;
        let pair = MultiKueue { manager, worker };
        pair.install().await?;
        Ok(pair)
    }

    /// The one pair that all callers in this process with equal options share. It ends with the process.
    ///
    /// # Errors
    ///
    /// As for [`start`](Self::start).
    pub async fn shared(self, planes: ControlPlaneBuilder) -> Result<&'static MultiKueue> {
        type Options = (Vec<ApiResource>, KueueBuilder, ControlPlaneBuilder);
        static PAIRS: Shared<Options, MultiKueue> = Shared::new();
        let cell = PAIRS.cell((self.resources(), self.kueue.clone(), planes.clone()));
        cell.get_or_try_init(|| Box::pin(self.start(planes))).await
    }

    fn resources(&self) -> Vec<ApiResource> {
        self.kinds.iter().map(|(kind, _)| kind.clone()).collect()
    }
}

impl fmt::Debug for MultiKueueBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MultiKueueBuilder")
            .field("kinds", &self.resources())
            .field("kueue", &self.kueue)
            .finish()
    }
}

impl MultiKueue {
    /// The name of the worker in a Workload's `status.clusterName`.
    pub const WORKER: &str = "worker";

    /// Options, to be finished with [`start`](MultiKueueBuilder::start) or
    /// [`shared`](MultiKueueBuilder::shared).
    pub fn builder() -> MultiKueueBuilder {
        MultiKueueBuilder::default()
    }

    /// The cluster in which jobs are created.
    pub fn manager(&self) -> &Kueue {
        &self.manager
    }

    /// The cluster in which they run.
    pub fn worker(&self) -> &Kueue {
        &self.worker
    }

    /// The user that the manager is in the worker cluster, for a test that grants it more.
    pub fn worker_user(&self) -> String {
        format!("system:serviceaccount:{INSTALLATION}:{}", account())
    }

    /// Creates a namespace with one new name in both clusters: the manager's, then the worker's.
    ///
    /// # Errors
    ///
    /// If an API server is down.
    pub async fn namespace(&self) -> Result<[Namespace; 2]> {
        let manager = self.manager.plane().namespace().await?;
        let worker = self.worker.plane().in_namespace(manager.name())?;
        let twin = reference("v1", "Namespace", manager.name());
        worker.create(&twin).await?;
        Ok([manager, worker])
    }

    /// Has the manager lose the worker, by taking its credential away. The worker's jobs run on, and
    /// every dispatching queue is inactive until [`connect`](Self::connect).
    ///
    /// # Errors
    ///
    /// If the pair is not connected.
    pub async fn disconnect(&self) -> Result<()> {
        let system = self.manager.system()?;
        let secret = reference("v1", "Secret", Self::WORKER);
        system.delete(&secret).await?;
        until_active(&system, "False").await
    }

    /// Gives the manager a new credential for the worker, which has it connect without a back-off.
    ///
    /// # Errors
    ///
    /// If it does not connect; the error shows Kueue's reason.
    pub async fn connect(&self) -> Result<()> {
        let user = (self.worker.plane()).service_account(INSTALLATION, &account())?;
        let path = user.kubeconfig();
        let kubeconfig = fs::read_to_string(path).map_err(Error::io("read", path))?;
        let mut secret = reference("v1", "Secret", Self::WORKER);
        let contents = json!({"stringData": {"kubeconfig": kubeconfig}});
        json_patch::merge(&mut secret, &contents);
        let system = self.manager.system()?;
        system.apply(&secret).await?;
        until_active(&system, "True").await
    }

    async fn install(&self) -> Result<()> {
        let source = json!({"kubeConfig": {"locationType": "Secret", "location": Self::WORKER}});
        let parameters =
            json!({"apiGroup": "kueue.x-k8s.io", "kind": "MultiKueueConfig", "name": MULTIKUEUE});
        let check = json!({"controllerName": keys::MULTIKUEUE, "parameters": parameters});
        let system = self.manager.system()?;
        for (kind, name, spec) in [
            (
                "MultiKueueCluster",
                Self::WORKER,
                json!({"clusterSource": source}),
            ),
            (
                "MultiKueueConfig",
                MULTIKUEUE,
                json!({"clusters": [Self::WORKER]}),
            ),
            ("AdmissionCheck", MULTIKUEUE, check),
        ] {
            system.apply(&object(kind, name, &spec)).await?;
        }
        self.connect().await
    }
}

fn account() -> String {
    format!("{INSTALLATION}-multikueue")
}

async fn until_active(system: &Namespace, status: &str) -> Result<()> {
    let is_so = |object: &Value| condition(object, "Active")["status"] == status;
    for (kind, name) in [
        ("MultiKueueCluster", MultiKueue::WORKER),
        ("AdmissionCheck", MULTIKUEUE),
    ] {
        system.wait_for(API_VERSION, kind, name, is_so).await?;
    }
    Ok(())
}
