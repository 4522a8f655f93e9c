//! The real Kueue v0.17.0 manager on a [`ControlPlane`], with its own CRDs and webhooks.
//!
//! The first use builds the manager with Go, from a pinned module, into the per-user cache. Set
//! `KUEUE_BIN` to use a manager built elsewhere. The CRDs and webhook rules come from the same Go
//! module; set `KUEUE_SOURCE` to a copy of Kueue's source as well, and Go is not needed at all.
//! To test without Kueue, install its [`stand_in_crds`] and [admit](Namespace::admit) Workloads yourself.
//!
//! ```no_run
//! use workload_testkit::{
//!     ControlPlane,
//!     kueue::{API_VERSION, Flavor, Kueue, Queue},
//! };
//!
//! # async fn test() -> workload_testkit::Result<()> {
//! let kueue = Kueue::builder().shared(ControlPlane::builder()).await?;
//! let ns = kueue.plane().namespace().await?;
//! let flavor = Flavor::new("small").quota("cpu", "4");
//! Queue::new("main").flavor(flavor).apply(&ns).await?;
//!
//! // Run your operator, and create a job with the label `kueue.x-k8s.io/queue-name: main`.
//!
//! ns.wait_for_list(API_VERSION, "Workload", "", |workloads| {
//!     workloads.iter().any(|w| w["status"]["admission"].is_object())
//! })
//! .await?;
//! # Ok(())
//! # }
//! ```

mod builder;
mod distribution;
mod queue;
mod stand_in;
mod wiring;

use std::{
    fmt,
    path::PathBuf,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use serde_json::json;

pub use builder::{Integration, KueueBuilder};
pub use queue::{Flavor, Queue};
pub use stand_in::stand_in_crds;

use self::{distribution::Manifests, wiring::Wiring};
use crate::{
    ControlPlane, Namespace, Result, User,
    host::{Port, Process, lock, write_file},
    objects::Rest,
};

/// The `apiVersion` of Kueue's objects.
pub const API_VERSION: &str = "kueue.x-k8s.io/v1beta2";
const GROUP: &str = "kueue.x-k8s.io";
const NAMESPACE: &str = "kueue-system";

/// A running Kueue manager. Its writes are those of the user `kueue`.
///
/// Dropping it kills the manager but leaves its webhooks registered, so call [`stop`](Self::stop)
/// first if the control plane is to be used further.
pub struct Kueue {
    process: Mutex<Option<Process>>,
    program: PathBuf,
    user: User,
    wiring: Wiring,
    serves_v1beta1: AtomicBool,
    health_port: Port,
    _webhook_port: Port,
    plane: ControlPlane,
}

impl Kueue {
    /// Options, to be finished with [`start`](KueueBuilder::start) or
    /// [`shared`](KueueBuilder::shared).
    pub fn builder() -> KueueBuilder {
        KueueBuilder::default()
    }

    /// The control plane that the manager runs on.
    pub fn plane(&self) -> &ControlPlane {
        &self.plane
    }

    /// Creates a `WorkloadPriorityClass`, for the label `kueue.x-k8s.io/priority-class`.
    ///
    /// # Errors
    ///
    /// If the API server refuses it.
    pub async fn workload_priority_class(&self, name: &str, value: i32) -> Result<()> {
        self.priority_class(API_VERSION, "WorkloadPriorityClass", name, value)
            .await
    }

    /// Creates a PriorityClass, for a pod's `priorityClassName`.
    ///
    /// # Errors
    ///
    /// If the API server refuses it, as when the class exists with another value.
    pub async fn pod_priority_class(&self, name: &str, value: i32) -> Result<()> {
        self.priority_class("scheduling.k8s.io/v1", "PriorityClass", name, value)
            .await
    }

    /// Removes the admission webhooks and kills the manager. The CRDs and all objects stay.
    ///
    /// # Errors
    ///
    /// If the API server is down.
    pub async fn stop(&self) -> Result<()> {
        self.wiring.unregister(&self.system()?).await?;
        if let Some(process) = &*lock(&self.process) {
            process.kill();
        }
        Ok(())
    }

    /// Stops the manager if it runs, and starts it with other options. The webhooks follow.
    ///
    /// # Errors
    ///
    /// As for [`KueueBuilder::start`].
    pub async fn restart(&self, options: KueueBuilder) -> Result<()> {
        self.stop().await?;
        if self.serves_v1beta1.load(Ordering::Relaxed) != options.v1beta1 {
            self.prepare(&options).await?;
        }
        self.run(&options).await
    }

    /// The manager's process id, if it is running.
    pub fn pid(&self) -> Option<u32> {
        lock(&self.process).as_ref()?.pid()
    }

    /// All that the manager has logged, across restarts.
    pub fn log(&self) -> String {
        let process = lock(&self.process);
        process.as_ref().map(Process::log).unwrap_or_default()
    }

    async fn install(plane: &ControlPlane, options: &KueueBuilder) -> Result<Self> {
        let webhook_port = Port::reserve()?;
        let kueue = Self {
            process: Mutex::new(None),
            program: distribution::manager().await?,
            user: plane.admin_user("kueue")?,
            wiring: Wiring {
                manifests: Manifests::load().await?,
                address: webhook_port.address(),
                certificate: plane.serving_certificate()?,
            },
            serves_v1beta1: AtomicBool::new(false),
            health_port: Port::reserve()?,
            _webhook_port: webhook_port,
            plane: plane.clone(),
        };
        kueue.prepare(options).await?;
        kueue.run(options).await?;
        Ok(kueue)
    }

    async fn prepare(&self, options: &KueueBuilder) -> Result<()> {
        self.wiring
            .prepare(&self.system()?, options.v1beta1)
            .await?;
        self.serves_v1beta1
            .store(options.v1beta1, Ordering::Relaxed);
        Ok(())
    }

    async fn run(&self, options: &KueueBuilder) -> Result<()> {
        let (sandbox, wiring) = (self.plane.sandbox(), &self.wiring);
        let health = self.health_port.address();
        let file = sandbox.dir().join("kueue.json");
        let configuration = options.configuration(health, wiring.address, wiring.certificate.dir());
        write_file(&file, configuration.to_string())?;
        let args = [
            format!("--kubeconfig={}", self.user.kubeconfig().display()),
            format!("--config={}", file.display()),
            "--zap-stacktrace-level=panic".to_owned(),
        ];
        let process = Process::server(sandbox, "kueue", &self.program, &args)?;
        let health = Rest::plain(health)?;
        process.ready(|| health.probe("/readyz")).await?;

        let system = self.system()?;
        let connect = async {
            if options.v1beta1 {
                wiring.trust_for_conversion(&system).await?;
            }
            wiring.register(&system, &options.integrations).await
        };
        process.watch_over(connect).await?;
        *lock(&self.process) = Some(process);
        Ok(())
    }

    async fn priority_class(&self, api: &str, kind: &str, name: &str, value: i32) -> Result<()> {
        let class =
            json!({"apiVersion": api, "kind": kind, "metadata": {"name": name}, "value": value});
        self.system()?.apply(&class).await.map(drop)
    }

    fn system(&self) -> Result<Namespace> {
        self.plane.in_namespace(NAMESPACE)
    }
}

impl fmt::Debug for Kueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kueue")
            .field("pid", &self.pid())
            .finish_non_exhaustive()
    }
}
