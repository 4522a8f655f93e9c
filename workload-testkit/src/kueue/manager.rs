//! Starts and stops the manager.

use std::{
    fmt,
    path::PathBuf,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use serde_json::json;

use super::{
    builder::KueueBuilder,
    names::{ACCOUNT, API_VERSION, NAMESPACE},
    release::{Distribution, Release},
    wiring::{Wiring, own_role},
};
use crate::{
    ControlPlane, ControlPlaneBuilder, Error, Namespace, Result, User,
    host::{Port, Process, Shared, in_background, lock, with_fresh_ports, write_file},
    objects::Rest,
    peers::Webhooks,
};

/// A running Kueue manager. Its writes are those of the user `kueue`.
///
/// Dropping it kills the manager but leaves its webhooks registered, so call [`stop`](Self::stop)
/// first if the control plane is to be used further.
pub struct Kueue {
    process: Mutex<Option<Process>>,
    release: Release,
    program: PathBuf,
    user: User,
    wiring: Wiring,
    serves_v1beta1: AtomicBool,
    health_port: Port,
    plane: ControlPlane,
}

impl KueueBuilder {
    /// Installs Kueue's CRDs on `plane`, starts the manager and waits until its webhooks are called.
    ///
    /// A control plane takes one manager at a time.
    ///
    /// # Errors
    ///
    /// If the manager cannot be built or does not start; the error quotes the log.
    pub async fn start(self, plane: &ControlPlane) -> Result<Kueue> {
        let plane = plane.clone();
        in_background(Box::pin(async move {
            with_fresh_ports(|| Kueue::install(&plane, &self)).await
        }))
        .await
    }

    /// The one manager that all callers in this process with equal options share.
    ///
    /// It runs on a control plane of its own, made from `plane`; see [`Kueue::plane`]. Both end with
    /// the process.
    ///
    /// # Errors
    ///
    /// As for [`start`](Self::start) and [`ControlPlaneBuilder::start`].
    pub async fn shared(self, plane: ControlPlaneBuilder) -> Result<&'static Kueue> {
        static MANAGERS: Shared<(KueueBuilder, ControlPlaneBuilder), Kueue> = Shared::new();
        let cell = MANAGERS.cell((self.clone(), plane.clone()));
        cell.get_or_try_init(|| async { self.start(&plane.start().await?).await })
            .await
    }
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

    /// The release that was asked for, which a `KUEUE_BIN` is taken to be.
    pub fn release(&self) -> Release {
        self.release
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
        self.wiring.webhooks.unregister().await?;
        if let Some(process) = &*lock(&self.process) {
            process.kill();
        }
        Ok(())
    }

    /// Stops the manager if it runs, and starts it with other options. The webhooks follow.
    ///
    /// # Errors
    ///
    /// As for [`KueueBuilder::start`], and if the options name another release.
    pub async fn restart(&self, options: KueueBuilder) -> Result<()> {
        if let Some(other) = options.release.filter(|other| *other != self.release) {
            let problem = format!("a restart cannot change {} to {other}", self.release);
            return Err(Error::invalid("the release", problem));
        }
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
        let Distribution {
            release,
            manager,
            manifests,
        } = Distribution::load(options.release).await?;
        let kueue = Self {
            process: Mutex::new(None),
            release,
            program: manager,
            user: if options.dispatches {
                plane.service_account(NAMESPACE, ACCOUNT)?
            } else {
                plane.admin_user("kueue")?
            },
            wiring: Wiring {
                dispatches: options.dispatches,
                crds: manifests.crds,
                webhooks: Webhooks::new(plane, "kueue", manifests.webhooks)?,
            },
            serves_v1beta1: AtomicBool::new(false),
            health_port: Port::reserve()?,
            plane: plane.clone(),
        };
        if options.dispatches {
            plane.install_operator(&own_role()).await?;
        }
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
        let (health, webhooks) = (self.health_port.address(), &wiring.webhooks);
        let file = sandbox.dir().join("kueue.json");
        let configuration =
            options.configuration(health, webhooks.address(), webhooks.certificate.dir());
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

    pub(super) fn system(&self) -> Result<Namespace> {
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
