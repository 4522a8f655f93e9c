//! A toy kind, and a reconciler and a webhook whose logic each test supplies.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::watch;
use workload_core::admission::{Request, Response, Route, Webhook};
use workload_core::object::ApiResource;
use workload_core::reconcile::{
    Declaration, Key, Observed, Permission, Plan, ReadError, Reader, ReconcileError, Reconciler,
    Verb, Watch, Write, async_trait,
};
use workload_kube::operator::Operator;
use workload_testkit::{ControlPlane, Namespace, RunningOperator, Scope, eventually, stand_in_crd};

pub(crate) const API: &str = "test.example.com/v1";
pub(crate) const WIDGETS: ApiResource = ApiResource::from_static(API, "Widget", "widgets");

#[derive(Debug, Deserialize)]
pub(crate) struct Widget {
    pub(crate) spec: Size,
    pub(crate) status: Option<Size>,
}

#[derive(Debug, PartialEq, Deserialize)]
pub(crate) struct Size {
    pub(crate) size: u32,
}

pub(crate) fn widget(name: &str, size: impl Into<Value>) -> Value {
    json!({"apiVersion": API, "kind": "Widget", "metadata": {"name": name}, "spec": {"size": size.into()}})
}

/// The shared control plane, with the Widget CRD, and a new namespace on it.
pub(crate) async fn cluster() -> (&'static ControlPlane, Namespace) {
    let builder = ControlPlane::builder().api_server_only();
    let plane = builder.shared().await.unwrap();
    install(plane, "Widget").await;
    (plane, plane.namespace().await.unwrap())
}

pub(crate) async fn install(plane: &ControlPlane, kind: &str) {
    let crd = stand_in_crd(API, kind, Scope::Namespaced);
    plane.install_crd(&crd).await.unwrap();
}

/// Runs what `add` adds to an operator that is confined to `namespace`.
pub(crate) async fn run(
    plane: &ControlPlane,
    namespace: &Namespace,
    add: impl Fn(Operator) -> Operator + Send + Sync + 'static,
) -> RunningOperator {
    let name = namespace.name().to_owned();
    let build = move || add(Operator::new().namespace(&name));
    plane.run_operator(build).await.unwrap()
}

/// Waits until the widget's status shows `size`.
pub(crate) async fn reconciled(namespace: &Namespace, name: &str, size: u32) {
    let shown = |widget: &Value| widget["status"]["size"] == size;
    namespace
        .wait_for(API, "Widget", name, shown)
        .await
        .unwrap();
}

pub(crate) async fn until(what: &str, holds: impl Fn() -> bool) {
    let probe = || async { Ok::<_, ()>(holds()) };
    eventually(what, probe, |&holds| holds).await.unwrap();
}

/// A client of a loopback server that does not retry.
pub(crate) fn client_of(url: &str, root: Option<Vec<u8>>) -> kube::Client {
    let mut config = kube::Config::new(url.parse().unwrap());
    config.root_cert = Some(root.into_iter().collect());
    config.default_retry = false;
    config.try_into().unwrap()
}

/// The status and the body of the answer to `request`.
pub(crate) async fn send(
    client: &kube::Client,
    request: http::Request<Vec<u8>>,
) -> Result<(u16, String), kube::Error> {
    match client.request_text(request).await {
        Ok(body) => Ok((200, body)),
        Err(kube::Error::Api(status)) => Ok((status.code, status.message)),
        Err(error) => Err(error),
    }
}

pub(crate) async fn get(address: SocketAddr, path: &str) -> Result<(u16, String), kube::Error> {
    let request = http::Request::get(path).body(Vec::new()).unwrap();
    send(&client_of(&format!("http://{address}"), None), request).await
}

type Decide = dyn Fn(&Observed<Widget>) -> Plan + Send + Sync;

#[derive(Clone)]
pub(crate) struct Widgets {
    pub(crate) watch: Watch<Widget>,
    decide: Arc<Decide>,
    /// Passes wait for this to be true.
    pub(crate) gate: watch::Sender<bool>,
    /// How many passes have begun.
    begun: Arc<AtomicUsize>,
}

impl Widgets {
    pub(crate) fn deciding(
        decide: impl Fn(&Observed<Widget>) -> Plan + Send + Sync + 'static,
    ) -> Self {
        Self {
            watch: Watch::new(WIDGETS),
            decide: Arc::new(decide),
            gate: watch::Sender::new(true),
            begun: Arc::default(),
        }
    }

    pub(crate) fn mirror() -> Self {
        Self::deciding(mirror)
    }

    pub(crate) fn begun(&self) -> usize {
        self.begun.load(Ordering::SeqCst)
    }
}

/// Copies the size from the spec to the status.
pub(crate) fn mirror(widget: &Observed<Widget>) -> Plan {
    let status = json!({"size": widget.spec.size});
    let is_behind = widget.status.as_ref() != Some(&widget.spec);
    let write = is_behind.then(|| Write::patch_status(widget.pinned(), status));
    write.into_iter().collect()
}

#[async_trait]
impl Reconciler for Widgets {
    type Snapshot = Option<Arc<Observed<Widget>>>;

    fn declare(&self) -> Declaration {
        Declaration::new("widgets")
            .watch(&self.watch, |widget| vec![widget.key()])
            .permit(Permission::status(self.watch.resource()))
            .permit(Permission::new(self.watch.resource(), [Verb::Patch]))
    }

    async fn observe(&self, key: &Key, cluster: &Reader<'_>) -> Result<Self::Snapshot, ReadError> {
        self.begun.fetch_add(1, Ordering::SeqCst);
        drop(self.gate.subscribe().wait_for(|&open| open).await);
        cluster.get(&self.watch, key.namespace(), key.name())
    }

    fn decide(&self, seen: &Self::Snapshot, _: Timestamp) -> Result<Plan, ReconcileError> {
        Ok(seen.as_deref().map(&*self.decide).unwrap_or_default())
    }
}

/// A webhook that may read the cached widgets.
pub(crate) struct Hook(
    pub(crate) Route,
    pub(crate) fn(&Request, &Reader<'_>) -> Result<Response, ReadError>,
);

#[async_trait]
impl Webhook for Hook {
    fn route(&self) -> Route {
        self.0.clone()
    }

    fn declare(&self) -> Declaration {
        Declaration::new("hook").read(&Watch::<Widget>::new(WIDGETS))
    }

    async fn review(&self, request: &Request, cluster: &Reader<'_>) -> Result<Response, ReadError> {
        (self.1)(request, cluster)
    }
}
