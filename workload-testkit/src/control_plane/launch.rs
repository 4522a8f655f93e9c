//! Starts the components in order, and proves that each one works.

use std::{env, path::Path, sync::Arc};

use serde_json::{Value, json};

use super::{
    Component, ControlPlane, ControlPlaneBuilder, audit_log,
    plane::{Running, api_server_ready},
    user::Issuer,
};
use crate::{
    Error, Namespace, Result, User,
    host::{
        ETCD, KUBERNETES, Port, Process, Sandbox, Shared, in_background, with_fresh_ports,
        write_file,
    },
    kubelet::Agent,
    objects::{Auditor, Rest, install_crd},
    tls::{new_key, settle_provider},
};

const CONTROLLERS: &str = "job,deployment,replicaset,statefulset,garbagecollector,namespace";
const PROBE: &str = "workload-testkit-probe";

/// Starting.
impl ControlPlane {
    /// Options, to be finished with [`start`](ControlPlaneBuilder::start) or
    /// [`shared`](ControlPlaneBuilder::shared).
    pub fn builder() -> ControlPlaneBuilder {
        ControlPlaneBuilder::default()
    }

    /// Starts a control plane of the caller's own, with the default options.
    ///
    /// # Errors
    ///
    /// As for [`ControlPlaneBuilder::start`].
    pub async fn start() -> Result<Self> {
        Self::builder().start().await
    }

    /// The control plane with default options that all tests in this process share.
    ///
    /// # Errors
    ///
    /// As for [`ControlPlaneBuilder::shared`].
    pub async fn shared() -> Result<&'static Self> {
        Self::builder().shared().await
    }
}

impl ControlPlaneBuilder {
    /// Starts a control plane of the caller's own, and waits until every component works.
    ///
    /// # Errors
    ///
    /// If the programs cannot be installed, or one does not start; the error quotes its log.
    pub async fn start(self) -> Result<ControlPlane> {
        in_background(Box::pin(
            async move { with_fresh_ports(|| launch(&self)).await },
        ))
        .await
    }

    /// The one control plane that all callers in this process with equal options share.
    ///
    /// The first call starts it, and it ends with the process. Give each test a
    /// [`namespace`](ControlPlane::namespace), and restart nothing on it.
    ///
    /// # Errors
    ///
    /// As for [`start`](Self::start).
    pub async fn shared(self) -> Result<&'static ControlPlane> {
        static PLANES: Shared<ControlPlaneBuilder, ControlPlane> = Shared::new();
        let cell = PLANES.cell(self.clone());
        cell.get_or_try_init(|| self.start()).await
    }
}

async fn launch(options: &ControlPlaneBuilder) -> Result<ControlPlane> {
    settle_provider()?;
    let sandbox = Sandbox::new(&env::temp_dir())?;
    let launcher = Launcher {
        options,
        sandbox: &sandbox,
    };
    let (api_port, etcd_port, peer_port) = (Port::reserve()?, Port::reserve()?, Port::reserve()?);
    let issuer = Issuer::new(api_port.address(), sandbox.dir())?;
    let kit = issuer.admin("workload-testkit")?;

    let etcd = launcher
        .spawn(Component::Etcd, etcd_args(&etcd_port, &peer_port))
        .await?;
    let mut args = api_server_args(sandbox.dir(), &issuer, &api_port, &etcd_port)?;
    let health = Rest::plain(etcd_port.address())?;
    etcd.ready(|| health.probe("/health")).await?;
    let (auditor, follower) = if options.quota_audit {
        args.push("--storage-media-type=application/json".to_owned());
        let (auditor, follower) = Auditor::spawn(etcd_port.address())?;
        (auditor, Some(follower))
    } else {
        (Auditor::default(), None)
    };
    let api_server = launcher.spawn(Component::ApiServer, args).await?;
    api_server_ready(&api_server, &kit).await?;

    let serving = issuer.authority.server(sandbox.dir().join("kubelet"))?;
    let agent = Agent::spawn(issuer.admin("kubelet")?.client()?, &serving).await?;
    let system = Namespace::new(
        "kube-system",
        Rest::new(&kit)?,
        agent.kubelets().clone(),
        auditor.clone(),
    );
    for crd in &options.crds {
        install_crd(&system, crd).await?;
    }
    for node in &options.nodes {
        node.register(&system).await?;
    }

    let controller_manager = if options.controllers {
        let mut args = client_args(&issuer.admin("kube-controller-manager")?);
        args.push(format!("--controllers={CONTROLLERS}"));
        Some(launcher.spawn(Component::ControllerManager, args).await?)
    } else {
        None
    };
    let scheduler = if options.scheduler {
        let args = client_args(&issuer.admin("kube-scheduler")?);
        Some(launcher.spawn(Component::Scheduler, args).await?)
    } else {
        None
    };

    let plane = ControlPlane(Arc::new(Running {
        agent,
        auditor,
        _follower: follower,
        admin: issuer.admin("admin")?,
        kit,
        issuer,
        scheduler,
        controller_manager,
        api_server,
        etcd,
        etcd_port,
        _ports: [api_port, peer_port],
        sandbox,
    }));
    if let Some(process) = &plane.0.controller_manager {
        answers(
            process,
            &system,
            &idle_replica_set(),
            "/status/observedGeneration",
        )
        .await?;
    }
    if let Some(process) = &plane.0.scheduler {
        answers(process, &system, &homeless_pod(), "/status/conditions").await?;
    }
    Ok(plane)
}

struct Launcher<'a> {
    options: &'a ControlPlaneBuilder,
    sandbox: &'a Sandbox,
}

impl Launcher<'_> {
    async fn spawn(&self, component: Component, mut args: Vec<String>) -> Result<Process> {
        let package = match component {
            Component::Etcd => ETCD,
            _ => KUBERNETES,
        };
        let program = package.program(component.program()).await?;
        let extra = self.options.args.iter().filter(|(to, _)| *to == component);
        args.extend(extra.map(|(_, arg)| arg.clone()));
        Process::server(self.sandbox, component.program(), &program, &args)
    }
}

fn etcd_args(client: &Port, peer: &Port) -> Vec<String> {
    let (client, peer) = (client.address(), peer.address());
    vec![
        "--data-dir=etcd".to_owned(),
        format!("--listen-client-urls=http://{client}"),
        format!("--advertise-client-urls=http://{client}"),
        format!("--listen-peer-urls=http://{peer}"),
        format!("--initial-advertise-peer-urls=http://{peer}"),
        format!("--initial-cluster=default=http://{peer}"),
        "--unsafe-no-fsync".to_owned(),
    ]
}

fn api_server_args(dir: &Path, issuer: &Issuer, port: &Port, etcd: &Port) -> Result<Vec<String>> {
    issuer.authority.server(dir.join("serving"))?;
    let signing_key = new_key()?;
    write_file(&dir.join("tokens.key"), signing_key.serialize_pem())?;
    write_file(&dir.join("tokens.pub"), signing_key.public_key_pem())?;
    write_file(
        &dir.join("audit-policy.json"),
        audit_log::policy().to_string(),
    )?;
    let fixed = [
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        // The default reconciler refuses a loopback address.
        "--endpoint-reconciler-type=none",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--tls-cert-file=serving/tls.crt",
        "--tls-private-key-file=serving/tls.key",
        "--client-ca-file=serving/ca.crt",
        "--authorization-mode=RBAC",
        "--service-account-issuer=https://kubernetes.default.svc",
        "--service-account-key-file=tokens.pub",
        "--service-account-signing-key-file=tokens.key",
        "--allow-privileged",
        // Both wait for controllers that do not run here.
        "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        // With it, a watch from no version becomes a streaming list, which this etcd is too old for.
        "--feature-gates=WatchList=false",
        "--audit-policy-file=audit-policy.json",
        // Never rotate, which would lose writes.
        "--audit-log-maxsize=1000000",
    ];
    let mut args = Vec::from(fixed.map(str::to_owned));
    args.extend([
        format!("--audit-log-path={}", audit_log::LOG),
        format!("--secure-port={}", port.address().port()),
        format!("--etcd-servers=http://{}", etcd.address()),
    ]);
    Ok(args)
}

fn client_args(user: &User) -> Vec<String> {
    vec![
        format!("--kubeconfig={}", user.kubeconfig().display()),
        "--secure-port=0".to_owned(),
        "--leader-elect=false".to_owned(),
        "--kube-api-qps=5000".to_owned(),
        "--kube-api-burst=10000".to_owned(),
    ]
}

/// The controllers and the scheduler serve no health endpoint here, so they are given work instead.
async fn answers(process: &Process, system: &Namespace, object: &Value, field: &str) -> Result<()> {
    system.create(object).await?;
    let probe = || async {
        let seen = system.refresh(object).await?;
        let answer = seen.pointer(field).map(drop);
        answer.ok_or_else(|| Error::invalid(PROBE, format!("it has no {field} yet")))
    };
    process.ready(probe).await?;
    system.delete(object).await
}

fn idle_replica_set() -> Value {
    let labels = json!({"app": PROBE});
    json!({
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": {"name": PROBE},
        "spec": {
            "replicas": 0,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": homeless_pod().get("spec")},
        },
    })
}

fn homeless_pod() -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": PROBE},
        "spec": {
            "nodeSelector": {PROBE: "nowhere"},
            "containers": [{"name": "probe", "image": "probe"}],
        },
    })
}
