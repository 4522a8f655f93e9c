//! An operator on the local control plane, with only the permissions that it generates for itself.

use std::{fmt, io, net::SocketAddr, path::Path, thread};

use serde_json::{Value, json};
use tokio::{runtime::Builder, sync::oneshot};
use workload_kube::operator::{Health, Installation, Operator, OperatorError};

use crate::{
    AuditedWrite, ControlPlane, Error, Namespace, Result, ServingCertificate, User, eventually,
    free_address,
    objects::{items_at, text_at},
};

/// The namespace of the operators' accounts, which their webhooks therefore exclude.
const HOME: &str = "workload-system";

/// An [`Operator`] on a thread of its own, under its generated RBAC and with its webhooks
/// registered on loopback. Made by [`ControlPlane::run_operator`].
///
/// Dropping it kills the operator and unregisters the webhooks.
pub struct RunningOperator {
    plane: ControlPlane,
    build: Box<dyn Fn() -> Operator + Send + Sync>,
    account: User,
    address: SocketAddr,
    certificate: ServingCertificate,
    registrations: Vec<Value>,
    /// The namespaces in which it may create Workloads; `None` stands for all.
    queues_in: Vec<Option<String>>,
    life: Option<Life>,
}

/// One run of the operator. Dropping `shutdown` asks it to stop; dropping `kill` does not ask.
struct Life {
    health: Health,
    shutdown: oneshot::Sender<()>,
    kill: oneshot::Sender<()>,
    ended: oneshot::Receiver<Result<()>>,
    thread: thread::JoinHandle<()>,
}

/// Running operators.
impl ControlPlane {
    /// Installs the manifests of the operator that `build` makes, starts it, and waits until it is
    /// ready. `build` is called again for each restart.
    ///
    /// On a shared control plane, confine each operator to its test with [`Operator::namespace`].
    ///
    /// ```no_run
    /// # use workload_kube::operator::Operator;
    /// # async fn test(reconciler: impl workload_core::reconcile::Reconciler + Clone) -> workload_testkit::Result<()> {
    /// let plane = workload_testkit::ControlPlane::shared().await?;
    /// let namespace = plane.namespace().await?.name().to_owned();
    /// let build = move || Operator::new().namespace(&namespace).reconciler(reconciler.clone());
    /// let mut operator = plane.run_operator(build).await?;
    /// operator.kill();
    /// operator.restart().await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// If the manifests are refused, or the operator does not start, as when a CRD is missing.
    pub async fn run_operator(
        &self,
        build: impl Fn() -> Operator + Send + Sync + 'static,
    ) -> Result<RunningOperator> {
        let name = format!("operator-{:08x}", fastrand::u32(..));
        let (address, certificate) = (free_address()?, self.serving_certificate()?);
        let installation = Installation::new(HOME, &name)
            .webhook_url(format!("https://{address}"))
            .ca_bundle(certificate.ca_pem());
        let manifests = build().manifests(&installation).map_err(failed)?;
        let registrations = manifests.iter().filter(|object| is_registration(object));
        let mut operator = RunningOperator {
            plane: self.clone(),
            build: Box::new(build),
            account: self.service_account(HOME, &name)?,
            address,
            certificate,
            registrations: registrations.cloned().collect(),
            queues_in: manifests
                .iter()
                .filter(|role| creates_workloads(role))
                .map(namespace_of)
                .collect(),
            life: None,
        };
        self.install_operator(&manifests).await?;
        operator.restart().await?;
        Ok(operator)
    }

    /// Applies the output of [`Operator::manifests`], creating the namespaces that it names, and
    /// waits until the API server acts on its roles and webhooks. This is for an operator that runs
    /// as a process: give it the kubeconfig of [`service_account`](Self::service_account).
    ///
    /// # Errors
    ///
    /// If the API server refuses an object.
    pub async fn install_operator(&self, manifests: &[Value]) -> Result<()> {
        let default = self.in_namespace("default")?;
        for object in manifests {
            if is_registration(object) {
                register(&default, object).await?;
            } else if let Ok(namespace) = text_at(object, "/metadata/namespace") {
                let metadata = json!({"name": namespace});
                let home = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
                // Two first applies can race.
                eventually("a namespace", || default.apply(&home), |_| true).await?;
                default.sibling(namespace).apply(object).await?;
            } else {
                default.apply(object).await?;
            }
        }
        for binding in manifests {
            let Some(account) = binding.pointer("/subjects/0") else {
                continue;
            };
            let (namespace, name) = (text_at(account, "/namespace")?, text_at(account, "/name")?);
            let user = format!("system:serviceaccount:{namespace}:{name}");
            let is_bound = |role: &&Value| {
                role["kind"] == binding["roleRef"]["kind"]
                    && role["metadata"] == binding["metadata"]
            };
            let role = manifests.iter().find(is_bound).unwrap_or(&Value::Null);
            for rule in items_at(role, "/rules") {
                let review = access_review(&user, role, rule)?;
                let is_allowed = |answer: &Value| answer["status"]["allowed"] == true;
                eventually(
                    "a role to be in force",
                    || default.create(&review),
                    is_allowed,
                )
                .await?;
            }
        }
        Ok(())
    }
}

impl RunningOperator {
    /// Ends the operator as SIGKILL would: passes and tasks stop wherever they are and connections
    /// drop. Its webhooks stay registered, so the API server refuses what they cover until a restart.
    pub fn kill(&mut self) {
        if let Some(life) = self.life.take() {
            drop(life.kill);
            let _ = life.thread.join();
        }
    }

    /// Shuts the operator down as SIGTERM would, and waits for it. An operator that makes Workloads
    /// first gets the time to meet every rule of the [quota audit](crate::quota).
    ///
    /// # Errors
    ///
    /// If the operator ended with an error or a panic, or the audit finds a breach.
    pub async fn stop(&mut self) -> Result<()> {
        let Some(life) = self.life.take() else {
            return Ok(());
        };
        let mut audited = Ok(());
        for namespace in &self.queues_in {
            audited = audited.and(self.plane.auditor().settle(namespace.as_deref()).await);
        }
        drop(life.shutdown);
        life.ended.await.map_err(failed)?.and(audited)
    }

    /// Kills the operator if it runs, starts a new one with empty caches, and waits until it is ready.
    ///
    /// # Errors
    ///
    /// If it does not start.
    pub async fn restart(&mut self) -> Result<()> {
        self.kill();
        let operator = (self.build)().serve_webhooks(self.address, self.certificate.dir());
        let mut life = Life::begin(operator, self.account.clone())?;
        let probe = || async { Ok::<_, OperatorError>(life.health.is_ready()) };
        tokio::select! {
            ready = eventually("the operator to be ready", probe, |&ready| ready) => drop(ready?),
            ended = &mut life.ended => return ended.map_err(failed)?,
        }
        self.life = Some(life);
        Ok(())
    }

    /// The write requests of all its runs so far, Events included and access reviews not.
    ///
    /// # Errors
    ///
    /// If the audit log cannot be read.
    pub fn writes(&self) -> Result<Vec<AuditedWrite>> {
        let mut writes = self.plane.writes_by(self.account.name())?;
        writes.retain(|write| !write.resource.ends_with("subjectaccessreviews"));
        Ok(writes)
    }

    /// Whether it runs, and runs its reconcilers.
    pub fn is_leader(&self) -> bool {
        (self.life.as_ref()).is_some_and(|life| life.health.is_leader())
    }

    /// The service account that it runs as.
    pub fn account(&self) -> &User {
        &self.account
    }

    /// Where its webhooks listen.
    pub fn webhook_address(&self) -> SocketAddr {
        self.address
    }

    /// The key pair that its webhooks serve.
    pub fn certificate(&self) -> &ServingCertificate {
        &self.certificate
    }
}

impl Drop for RunningOperator {
    fn drop(&mut self) {
        let unregister = async {
            for registration in &self.registrations {
                self.plane.in_namespace(HOME)?.delete(registration).await?;
            }
            Ok(())
        };
        // The caller's runtime may be blocked in this very call, so another thread does the waiting.
        thread::scope(|scope| {
            scope.spawn(|| block_on(unregister));
        });
        self.kill();
    }
}

impl fmt::Debug for RunningOperator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RunningOperator")
            .field("account", &self.account)
            .field("running", &self.life.is_some())
            .finish_non_exhaustive()
    }
}

impl Life {
    fn begin(operator: Operator, account: User) -> Result<Self> {
        let health = operator.health();
        let (shutdown, asked) = oneshot::channel();
        let (kill, killed) = oneshot::channel();
        let (end, ended) = oneshot::channel();
        let run = async move {
            let running = operator.run(account.client()?, async { drop(asked.await) });
            tokio::select! {
                biased;
                _ = killed => Ok(()),
                result = Box::pin(running) => result.map_err(failed),
            }
        };
        let thread = thread::Builder::new()
            .name("operator".to_owned())
            .spawn(move || drop(end.send(block_on(run))))
            .map_err(no_thread)?;
        Ok(Self {
            health,
            shutdown,
            kill,
            ended,
            thread,
        })
    }
}

/// Runs `work` on a runtime that ends with it, and takes every task and connection along.
fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = Builder::new_current_thread().enable_all().build();
    runtime.map_err(no_thread)?.block_on(work)
}

fn creates_workloads(role: &Value) -> bool {
    items_at(role, "/rules").iter().any(|rule| {
        let has = |list, wanted: &str| items_at(rule, list).iter().any(|item| item == wanted);
        has("/resources", "workloads") && has("/verbs", "create")
    })
}

fn namespace_of(object: &Value) -> Option<String> {
    object["metadata"]["namespace"].as_str().map(str::to_owned)
}

fn is_registration(object: &Value) -> bool {
    object.get("webhooks").is_some()
}

/// The API server learns of a configuration through a watch. To see when it has, the configuration
/// gets one more webhook, behind a Service that does not exist, for a ConfigMap with a certain label.
async fn register(api: &Namespace, configuration: &Value) -> Result<()> {
    let mut configuration = configuration.clone();
    let marker = format!("marker-{:08x}", fastrand::u32(..));
    if let Some(Value::Array(webhooks)) = configuration.get_mut("webhooks") {
        webhooks.push(json!({
            "name": format!("{marker}.workload-testkit.invalid"),
            "clientConfig": {"service": {"namespace": HOME, "name": marker}},
            "objectSelector": {"matchLabels": {"workload-testkit": marker}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}],
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }));
    }
    api.apply(&configuration).await?;
    let metadata = json!({"name": marker, "labels": {"workload-testkit": marker}});
    let bait = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
    let refusal = || async {
        let refused = api.dry_run(&bait).await.err();
        Ok::<_, Error>(refused.and_then(|error| Some(error.status()?.message.clone())))
    };
    let is_ours = |said: &Option<String>| said.as_ref().is_some_and(|said| said.contains(&marker));
    eventually("webhooks to be in force", refusal, is_ours).await?;
    Ok(())
}

fn access_review(user: &str, holder: &Value, rule: &Value) -> Result<Value> {
    let resource = text_at(rule, "/resources/0")?;
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    Ok(json!({
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SubjectAccessReview",
        "spec": {"user": user, "resourceAttributes": {
            "namespace": holder.pointer("/metadata/namespace"),
            "verb": rule.pointer("/verbs/0"),
            "group": rule.pointer("/apiGroups/0"),
            "name": rule.pointer("/resourceNames/0"),
            "resource": resource,
            "subresource": subresource,
        }},
    }))
}

fn failed(cause: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::Operator(cause.into())
}

fn no_thread(cause: io::Error) -> Error {
    Error::io("run", Path::new("the operator's thread"))(cause)
}
