use std::fmt;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use workload_core::reconcile::Permission;

/// Something of your own that only one replica may do at a time, such as a `kube::runtime::Controller`.
///
/// It is started whenever this replica begins to lead, which without leader election is at once.
/// When the lead is lost or the operator shuts down, its future is dropped and its client refuses
/// every request. If it returns or panics, that is logged and it is started again.
///
/// ```
/// use k8s_openapi::api::core::v1::Pod;
/// use workload_core::object::ApiResource;
/// use workload_core::reconcile::{Permission, Verb};
/// use workload_kube::operator::{LeaderTask, Operator};
///
/// async fn run_controller(client: kube::Client) { /* Controller::new(..).run(..) */ }
///
/// let controller = LeaderTask::new("controller", run_controller)
///     .permit(Permission::new(&ApiResource::of::<Pod>(), [Verb::List, Verb::Watch, Verb::Create]));
/// let operator = Operator::new().task(controller);
/// ```
#[derive(Clone)]
#[must_use]
#[doc(alias = "Runnable")]
pub struct LeaderTask {
    pub(super) name: String,
    pub(super) start: Arc<dyn Fn(kube::Client) -> BoxFuture<'static, ()> + Send + Sync>,
    pub(in crate::operator) permissions: Vec<Permission>,
}

impl LeaderTask {
    /// The task that `start` makes from the operator's client. The name appears in logs and metrics.
    pub fn new<F: Future<Output = ()> + Send + 'static>(
        name: impl Into<String>,
        start: impl Fn(kube::Client) -> F + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.into(),
            start: Arc::new(move |client| start(client).boxed()),
            permissions: Vec::new(),
        }
    }

    /// Adds a permission to the generated roles, and to the check at the start.
    pub fn permit(mut self, permission: Permission) -> Self {
        self.permissions.push(permission);
        self
    }
}

impl fmt::Debug for LeaderTask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LeaderTask")
            .field("name", &self.name)
            .field("permissions", &self.permissions)
            .finish_non_exhaustive()
    }
}
