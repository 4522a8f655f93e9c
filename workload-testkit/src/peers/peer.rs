//! Starts and stops a controller.

use std::{fmt, net::SocketAddr};

use serde_json::{Value, json};

use super::{controller::Controller, ray::RayDashboard, webhooks::Webhooks};
use crate::{
    ControlPlane, Error, Result,
    host::{Port, Process, in_background, with_fresh_ports, write_file},
    objects::{Rest, text_at},
};

/// A running [`Controller`].
///
/// Dropping it kills the controller but leaves its webhooks registered, so call
/// [`stop`](Self::stop) first if the control plane is to be used further.
pub struct Peer {
    controller: Controller,
    process: Process,
    webhooks: Webhooks,
    dashboard: Option<RayDashboard>,
    health: Port,
    plane: ControlPlane,
}

impl Controller {
    /// Installs those of its CRDs that `plane` lacks, starts it, and waits until its webhooks are
    /// called. A control plane takes each controller once.
    ///
    /// # Errors
    ///
    /// If it cannot be built or does not start; the error quotes the log.
    pub async fn start(self, plane: &ControlPlane) -> Result<Peer> {
        let plane = plane.clone();
        in_background(Box::pin(async move {
            with_fresh_ports(|| Peer::install(self, &plane)).await
        }))
        .await
    }
}

impl Peer {
    /// Removes the controller's webhooks and kills it. The CRDs and all objects stay.
    ///
    /// # Errors
    ///
    /// If the API server is down.
    pub async fn stop(&self) -> Result<()> {
        self.webhooks.unregister().await?;
        self.process.kill();
        Ok(())
    }

    /// Stops the controller if it runs, and starts it again.
    ///
    /// # Errors
    ///
    /// As for [`Controller::start`].
    pub async fn restart(&self) -> Result<()> {
        self.stop().await?;
        self.process.ensure_started(self.plane.sandbox())?;
        self.connect().await
    }

    /// What answers KubeRay in the place of Ray.
    ///
    /// # Errors
    ///
    /// If this is another controller.
    pub fn ray_dashboard(&self) -> Result<&RayDashboard> {
        let other = || Error::invalid(self.user(), "only KubeRay has a Ray dashboard");
        self.dashboard.as_ref().ok_or_else(other)
    }

    /// The user that it writes as, for [`ControlPlane::writes_by`].
    pub fn user(&self) -> &'static str {
        self.controller.program().name
    }

    /// The controller's process id, if it is running.
    pub fn pid(&self) -> Option<u32> {
        self.process.pid()
    }

    /// All that the controller has logged, across restarts.
    pub fn log(&self) -> String {
        self.process.log()
    }

    async fn install(controller: Controller, plane: &ControlPlane) -> Result<Self> {
        let program = controller.program();
        let (path, manifests) = (program.build().await?, program.manifests().await?);
        install_missing(plane, &manifests.crds).await?;

        let webhooks = Webhooks::new(plane, program.name, manifests.webhooks)?;
        let (health, user) = (Port::reserve()?, plane.admin_user(program.name)?);
        let mut args = vec![format!("--kubeconfig={}", user.kubeconfig().display())];
        let health_flag = format!("--health={}", health.address());
        let mut dashboard = None;
        match controller {
            Controller::AppWrapper => args.extend([
                health_flag,
                format!("--webhook-port={}", webhooks.address().port()),
                format!("--cert-dir={}", webhooks.certificate.dir().display()),
            ]),
            Controller::JobSet | Controller::LeaderWorkerSet => {
                let file = plane.sandbox().dir().join(format!("{}.json", program.name));
                let configuration = configuration(program.name, health.address(), &webhooks);
                write_file(&file, configuration.to_string())?;
                args.push(format!("--config={}", file.display()));
            }
            Controller::KubeRay | Controller::KubeRayV1_6 => {
                let port = dashboard.insert(RayDashboard::start().await?).port();
                args.extend([health_flag, format!("--ray-port={port}")]);
            }
            Controller::TrainingOperator => args.push(health_flag),
        }
        let mut command = Process::server_command(plane.sandbox(), &path, &args);
        if matches!(controller, Controller::KubeRay | Controller::KubeRayV1_6) {
            // After a suspension that overtook a new pod, KubeRay makes no more pods of that group
            // until it next looks at the cluster, by default in five minutes.
            command.env("RAYCLUSTER_DEFAULT_REQUEUE_SECONDS_ENV", "10");
        }
        let peer = Self {
            controller,
            process: Process::spawn(plane.sandbox(), program.name, command)?,
            webhooks,
            dashboard,
            health,
            plane: plane.clone(),
        };
        peer.connect().await?;
        Ok(peer)
    }

    async fn connect(&self) -> Result<()> {
        let health = Rest::plain(self.health.address())?;
        self.process.ready(|| health.probe("/readyz")).await?;
        // JobSet's webhooks for pods serve only exclusive placement.
        let wanted =
            |_: &str, resource: &str| resource != "pods" || self.controller != Controller::JobSet;
        let register = self.webhooks.register(wanted);
        self.process.watch_over(register).await
    }
}

impl fmt::Debug for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Peer")
            .field("controller", &self.controller)
            .field("pid", &self.pid())
            .finish_non_exhaustive()
    }
}

async fn install_missing(plane: &ControlPlane, crds: &[Value]) -> Result<()> {
    let api = plane.in_namespace("default")?;
    for crd in crds {
        let (api_version, kind) = (text_at(crd, "/apiVersion")?, text_at(crd, "/kind")?);
        let name = text_at(crd, "/metadata/name")?;
        if api.find(api_version, kind, name).await?.is_none() {
            plane.install_crd(crd).await?;
        }
    }
    Ok(())
}

/// JobSet and LeaderWorkerSet take the same settings.
fn configuration(project: &str, health: SocketAddr, webhooks: &Webhooks) -> Value {
    json!({
        "apiVersion": format!("config.{project}.x-k8s.io/v1alpha1"),
        "kind": "Configuration",
        "leaderElection": {"leaderElect": false},
        "internalCertManagement": {"enable": false},
        "health": {"healthProbeBindAddress": health},
        "metrics": {"bindAddress": "0"},
        "webhook": {
            "host": webhooks.address().ip(),
            "port": webhooks.address().port(),
            "certDir": webhooks.certificate.dir().to_string_lossy(),
        },
    })
}
