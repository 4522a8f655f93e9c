use std::{fmt, path::Path, process::Command, sync::Arc};

use base64::{Engine, engine::general_purpose::STANDARD};
use http::Method;
use serde_json::{Value, json};

use super::{AuditedWrite, Component, User, audit_log, user};
use crate::{
    Kubelets, Namespace, Node, Result, ServingCertificate,
    host::{Port, Process, Sandbox},
    kubelet::Agent,
    objects::{Auditor, Follower, Rest, install_crd, text_at},
};

/// A real Kubernetes control plane on loopback, with simulated nodes.
///
/// Clones refer to the same control plane. Its processes and files go when the last clone is
/// dropped, or when this process ends in any way.
#[derive(Clone)]
pub struct ControlPlane(pub(super) Arc<Running>);

/// Fields drop in order: clients before their servers, and the folder last.
pub(super) struct Running {
    pub(super) agent: Agent,
    pub(super) auditor: Auditor,
    pub(super) _follower: Option<Follower>,
    pub(super) admin: User,
    /// Makes the kit's own requests, so that they are not counted among those of `admin`.
    pub(super) kit: User,
    pub(super) issuer: user::Issuer,
    pub(super) scheduler: Option<Process>,
    pub(super) controller_manager: Option<Process>,
    pub(super) api_server: Process,
    pub(super) etcd: Process,
    pub(super) etcd_port: Port,
    pub(super) _ports: [Port; 2],
    pub(super) sandbox: Sandbox,
}

/// Connecting.
impl ControlPlane {
    /// A new client of the user `admin`, who may do anything. See [`User::client`].
    ///
    /// # Errors
    ///
    /// If kube cannot build its TLS stack.
    pub fn client(&self) -> Result<kube::Client> {
        self.0.admin.client()
    }

    /// The settings of the user `admin`.
    pub fn config(&self) -> kube::Config {
        self.0.admin.config()
    }

    /// The kubeconfig file of the user `admin`.
    pub fn kubeconfig(&self) -> &Path {
        self.0.admin.kubeconfig()
    }

    /// A `kubectl` command of the user `admin`, ready for arguments. The first use downloads it.
    ///
    /// # Errors
    ///
    /// As for [`install_binaries`](crate::install_binaries).
    pub async fn kubectl(&self) -> Result<Command> {
        let mut command = Command::new(crate::kubectl().await?);
        command
            .env("KUBECONFIG", self.kubeconfig())
            .env("KUBECACHEDIR", self.0.sandbox.dir().join("kubectl"))
            .env("KUBERC", "off");
        Ok(command)
    }

    /// Another user who may do anything, so that [`writes_by`](Self::writes_by) can single it out.
    ///
    /// # Errors
    ///
    /// If the credentials cannot be made or written.
    pub fn admin_user(&self, name: &str) -> Result<User> {
        self.0.issuer.admin(name)
    }

    /// A user with only the permissions that RBAC bindings give to `name`.
    ///
    /// # Errors
    ///
    /// If the credentials cannot be made or written.
    pub fn user(&self, name: &str) -> Result<User> {
        self.0.issuer.user(name, None)
    }

    /// A user with the permissions that RBAC bindings give to this service account by name. The
    /// `ServiceAccount` object need not exist.
    ///
    /// # Errors
    ///
    /// If the credentials cannot be made or written.
    pub fn service_account(&self, namespace: &str, name: &str) -> Result<User> {
        let name = format!("system:serviceaccount:{namespace}:{name}");
        self.0.issuer.user(&name, Some("system:serviceaccounts"))
    }

    /// A new key pair for a loopback server, from an authority of its own.
    ///
    /// # Errors
    ///
    /// If the pair cannot be made or written.
    pub fn serving_certificate(&self) -> Result<ServingCertificate> {
        crate::tls::Authority::new()?.server(self.0.issuer.fresh_path("certificate"))
    }
}

/// Arranging objects and nodes.
impl ControlPlane {
    /// Creates a namespace with a new name.
    ///
    /// # Errors
    ///
    /// If the API server is down.
    pub async fn namespace(&self) -> Result<Namespace> {
        let default = self.in_namespace("default")?;
        let manifest =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"generateName": "test-"}});
        let created = default.create(&manifest).await?;
        Ok(default.sibling(text_at(&created, "/metadata/name")?))
    }

    /// A handle on a namespace that exists already, such as `default`.
    ///
    /// # Errors
    ///
    /// If kube cannot build its TLS stack.
    pub fn in_namespace(&self, name: &str) -> Result<Namespace> {
        let rest = Rest::new(&self.0.kit)?;
        Ok(Namespace::new(
            name,
            rest,
            self.kubelets().clone(),
            self.auditor().clone(),
        ))
    }

    /// Applies a `CustomResourceDefinition`, and waits until each served version is in discovery
    /// and answers. Any number of tests may install the same one.
    ///
    /// A test that waits for the garbage collector is quicker with [`crds`](crate::ControlPlaneBuilder::crds).
    ///
    /// # Errors
    ///
    /// If the API server refuses the definition, or does not come to serve it.
    pub async fn install_crd(&self, crd: &Value) -> Result<()> {
        install_crd(&self.in_namespace("default")?, crd).await
    }

    /// Adds a simulated node, or changes the one of that name.
    ///
    /// # Errors
    ///
    /// If the API server refuses the node, as it does for a malformed label or quantity.
    pub async fn add_node(&self, node: &Node) -> Result<()> {
        node.register(&self.in_namespace("default")?).await
    }

    /// The controls of the simulated kubelets.
    pub fn kubelets(&self) -> &Kubelets {
        self.0.agent.kubelets()
    }
}

/// Disrupting. Use these on a control plane of your own, not on a shared one.
impl ControlPlane {
    /// Kills the API server. Its port stays reserved and its data stays in etcd.
    pub fn stop_api_server(&self) {
        self.0.api_server.kill();
    }

    /// Kills the API server if it runs, starts it on the same port and waits until it is ready.
    ///
    /// # Errors
    ///
    /// If it does not come back; the error quotes its log.
    pub async fn restart_api_server(&self) -> Result<()> {
        self.stop_api_server();
        self.0.api_server.ensure_started(&self.0.sandbox)?;
        api_server_ready(&self.0.api_server, &self.0.kit).await
    }

    /// Expires every `resourceVersion` seen so far: a watch that resumes from one gets `410 Gone`.
    ///
    /// This compacts etcd and restarts the API server, whose cache would otherwise still hold the
    /// history. Open watches therefore end, and meet the 410 when they reconnect.
    ///
    /// # Errors
    ///
    /// If etcd refuses, or the API server does not come back.
    pub async fn compact(&self) -> Result<()> {
        self.stop_api_server();
        let etcd = Rest::plain(self.0.etcd_port.address())?;
        // A watch from revision N asks for N + 1, so the cut has to lie two past the last write.
        let filler = json!({"key": STANDARD.encode("/workload-testkit")});
        let put = || etcd.send(Method::POST, "/v3/kv/put", Some(&filler));
        put().await?;
        let cut = json!({"revision": text_at(&put().await?, "/header/revision")?});
        self.auditor().catch_up().await?;
        etcd.send(Method::POST, "/v3/kv/compaction", Some(&cut))
            .await?;
        self.restart_api_server().await
    }
}

/// Observing.
impl ControlPlane {
    /// Every write request answered so far, oldest first.
    ///
    /// The kit's own come from the users `workload-testkit`, `kubelet`, `kube-scheduler`,
    /// `kube-controller-manager` and `kueue`.
    ///
    /// # Errors
    ///
    /// If the audit log cannot be read.
    pub fn writes(&self) -> Result<Vec<AuditedWrite>> {
        audit_log::read(&self.0.sandbox.dir().join(audit_log::LOG))
    }

    /// The [`writes`](Self::writes) of the user with this name.
    ///
    /// # Errors
    ///
    /// If the audit log cannot be read.
    pub fn writes_by(&self, user: &str) -> Result<Vec<AuditedWrite>> {
        let mut writes = self.writes()?;
        writes.retain(|write| write.user == user);
        Ok(writes)
    }

    /// The process id of a component, if it is running.
    pub fn pid(&self, component: Component) -> Option<u32> {
        self.process(component)?.pid()
    }

    /// All that a component has logged.
    pub fn log(&self, component: Component) -> String {
        self.process(component)
            .map(Process::log)
            .unwrap_or_default()
    }

    pub(crate) fn auditor(&self) -> &Auditor {
        &self.0.auditor
    }

    pub(crate) fn sandbox(&self) -> &Sandbox {
        &self.0.sandbox
    }

    fn process(&self, component: Component) -> Option<&Process> {
        match component {
            Component::Etcd => Some(&self.0.etcd),
            Component::ApiServer => Some(&self.0.api_server),
            Component::ControllerManager => self.0.controller_manager.as_ref(),
            Component::Scheduler => self.0.scheduler.as_ref(),
        }
    }
}

impl fmt::Debug for ControlPlane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ControlPlane")
            .field("kubeconfig", &self.kubeconfig())
            .finish_non_exhaustive()
    }
}

pub(super) async fn api_server_ready(process: &Process, user: &User) -> Result<()> {
    let rest = Rest::new(user)?;
    let probe = || async {
        rest.probe("/readyz").await?;
        // These appear in the background, at times after the server calls itself ready.
        for namespace in ["kube-system", "default"] {
            let path = format!("/api/v1/namespaces/{namespace}");
            rest.send(Method::GET, &path, None).await?;
        }
        Ok(())
    };
    process.ready(probe).await
}
