//! Handlers: what turns one workload into one child, and reads that child's status.
//!
//! [`for_service`] chooses between [`DeploymentHandler`] and [`RayServiceHandler`]. To add a handler
//! of your own, implement [`WorkloadHandler`] and hand it to
//! [`KaiwoReconciler::with_handlers`](crate::KaiwoReconciler::with_handlers).
//!
//! ```
//! use std::sync::Arc;
//!
//! use serde_json::{Value, json};
//! use workload_core::object::ApiResource;
//! use workload_core::reconcile::{Observed, Reader, async_trait};
//! use workload_kaiwo::api::{KaiwoConfigSpec, KaiwoWorkload, WorkloadStatus};
//! use workload_kaiwo::handler::{self, Child, Observation, ObserveError};
//! use workload_kaiwo::*;
//!
//! const SERVERS: ApiResource = ApiResource::from_static("example.com/v1", "Server", "servers");
//!
//! /// Runs a service as a Server, a kind for which Kueue keeps one Workload.
//! struct ServerHandler(Arc<KaiwoService>);
//!
//! #[async_trait]
//! impl WorkloadHandler for ServerHandler {
//!     fn workload(&self) -> &dyn KaiwoWorkload {
//!         &*self.0
//!     }
//!
//!     fn child_resource(&self) -> ApiResource {
//!         SERVERS
//!     }
//!
//!     fn build_desired(&self, config: &KaiwoConfigSpec, cluster: &ClusterContext) -> Result<Value, InvalidSpec> {
//!         let pods = PodBuilder::new(self.workload(), config, cluster)?;
//!         let template = pods.build(&json!({"spec": {"containers": [{"name": "server"}]}}), "spec")?;
//!         let mut server = self.initialized_object();
//!         server["metadata"]["labels"] = json!(pods.child_labels());
//!         server["spec"] = json!({"replicas": pods.shape().replicas, "template": template});
//!         Ok(server)
//!     }
//!
//!     async fn observe_status(
//!         &self,
//!         _cluster: &Reader<'_>,
//!         server: &Observed<Child>,
//!         _previous: &WorkloadStatus,
//!     ) -> Result<Observation, ObserveError> {
//!         let is_ready = server.condition("Ready", "True").is_some();
//!         Ok(Observation::new(if is_ready { WorkloadStatus::Running } else { WorkloadStatus::Starting }))
//!     }
//! }
//!
//! let reconciler = KaiwoReconciler::with_handlers(|service: Arc<KaiwoService>| {
//!     if service.spec.common.image.starts_with("example.com/") {
//!         Box::new(ServerHandler(service))
//!     } else {
//!         handler::for_service(service)
//!     }
//! })
//! .owning(SERVERS);
//! ```

pub(crate) mod admission;
mod child;
mod deployment;
#[cfg(feature = "mock")]
mod mock;
pub(crate) mod ray;

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use workload_core::kueue::Workload;
use workload_core::object::{ApiResource, Condition, Gvk, ObjectRef};
use workload_core::reconcile::{Effect, Observed, ReadError, Reader};

pub use child::Child;
pub use deployment::DeploymentHandler;
#[cfg(feature = "mock")]
pub use mock::MockWorkloadHandler;
pub use ray::RayServiceHandler;

use crate::ClusterContext;
use crate::api::{
    CommonSpec, CommonStatus, KaiwoConfigSpec, KaiwoService, KaiwoWorkload, WorkloadStatus,
};
use crate::error::{InvalidSpec, without_nulls};

/// The handler for a service: Ray's if `ray` or `rayService` is set, else the Deployment's.
#[doc(alias = "NewKaiwoServiceHandler")]
pub fn for_service(service: impl Into<Arc<KaiwoService>>) -> Box<dyn WorkloadHandler> {
    let service = service.into();
    if service.is_ray() {
        Box::new(RayServiceHandler::new(service))
    } else {
        Box::new(DeploymentHandler::new(service))
    }
}

/// Builds and observes the child of one workload. The child has the workload's name and namespace.
///
/// A handler writes nothing. The reconciler owns the child, decides when an edit has to reach it,
/// and holds the workload at `PENDING` until Kueue has admitted it.
#[async_trait]
pub trait WorkloadHandler: Send + Sync {
    /// The workload.
    #[doc(alias = "GetKaiwoWorkloadObject")]
    fn workload(&self) -> &dyn KaiwoWorkload;

    /// The workload's common spec.
    #[doc(alias = "GetCommonSpec")]
    fn common_spec(&self) -> &CommonSpec {
        self.workload().common_spec()
    }

    /// The workload's common status. To change the stored one, return an [`Observation`].
    #[doc(alias = "GetCommonStatusSpec")]
    fn common_status(&self) -> &CommonStatus {
        self.workload().common_status()
    }

    /// The child's kind, which the reconciler must be [`owning`](crate::KaiwoReconciler::owning).
    fn child_resource(&self) -> ApiResource;

    /// Other kinds that the cluster must serve before the child is created.
    fn required_kinds(&self) -> Vec<Gvk> {
        Vec::new()
    }

    /// The child with nothing but its type, name and namespace.
    #[doc(alias = "GetInitializedObject")]
    fn initialized_object(&self) -> Value {
        bare(&self.child_resource(), self.workload())
    }

    /// The whole child. Equal input gives equal output. The reconciler adds the owner reference, and
    /// sets the type, name and namespace to those of the [initialized object](Self::initialized_object).
    ///
    /// # Errors
    ///
    /// If the workload is malformed, or the child would be refused or undercounted.
    #[doc(alias = "BuildDesired")]
    fn build_desired(
        &self,
        config: &KaiwoConfigSpec,
        cluster: &ClusterContext,
    ) -> Result<Value, InvalidSpec>;

    /// The object that has the child's kind and name, whoever owns it.
    ///
    /// # Errors
    ///
    /// If it cannot be read.
    #[doc(alias = "GetActual")]
    async fn actual(
        &self,
        cluster: &Reader<'_>,
    ) -> Result<Option<Arc<Observed<Child>>>, ObserveError> {
        let (resource, owner) = (self.child_resource(), self.workload().object_meta());
        let object = ObjectRef::namespaced(
            resource.gvk().clone(),
            owner.namespace.clone().unwrap_or_default(),
            owner.name.clone().unwrap_or_default(),
        );
        Ok(Child::find(cluster, &resource, &object).await?)
    }

    /// How `actual` becomes `desired`, after an edit of the workload changed what is built. By
    /// default it is replaced.
    #[doc(alias = "MutateActual")]
    fn mutate_actual(&self, desired: &Value, actual: &Child) -> Mutation {
        let _ = (desired, actual);
        Mutation::Replace
    }

    /// What the child says about the workload, whose status was `previous`.
    ///
    /// # Errors
    ///
    /// If something that it depends on cannot be read.
    #[doc(alias = "ObserveStatus")]
    async fn observe_status(
        &self,
        cluster: &Reader<'_>,
        child: &Observed<Child>,
        previous: &WorkloadStatus,
    ) -> Result<Observation, ObserveError>;

    /// The Kueue Workloads that must all be admitted. By default, that of the child itself.
    ///
    /// # Errors
    ///
    /// If one object has several.
    #[doc(alias = "GetKueueWorkloads")]
    async fn kueue_workloads(
        &self,
        cluster: &Reader<'_>,
        child: &Observed<Child>,
    ) -> Result<Vec<Arc<Observed<Workload>>>, ObserveError> {
        Ok(Vec::from_iter(admission::workload_of(
            cluster,
            child.pinned(),
        )?))
    }

    /// What else to do when the workload's status becomes `new`. By default, nothing.
    ///
    /// The effects happen once, after that status is stored, and not if storing it fails. They are
    /// not retried, and are lost if the operator dies in between.
    #[doc(alias = "HandleStatusChange")]
    fn handle_status_change(
        &self,
        child: Option<Arc<Observed<Child>>>,
        new: &WorkloadStatus,
    ) -> Vec<Effect> {
        let _ = (child, new);
        Vec::new()
    }
}

/// How an edit reaches a child.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mutation {
    /// By this JSON merge patch.
    Patch(Value),
    /// By deleting the child and, once it and its pods are gone, creating the new one.
    Replace,
}

/// What a child says about its workload.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Observation {
    /// The workload's status, provided that Kueue has admitted it.
    pub status: WorkloadStatus,
    /// Whether `status` holds even if Kueue has not.
    pub overrides_admission: bool,
    /// Why, for the event that announces the status.
    pub message: String,
    /// Conditions to set on the workload.
    pub conditions: Vec<Condition>,
}

impl Observation {
    /// This status, and nothing more.
    pub fn new(status: WorkloadStatus) -> Self {
        Self {
            status,
            overrides_admission: false,
            message: String::new(),
            conditions: Vec::new(),
        }
    }

    /// Says why.
    #[must_use]
    pub fn because(self, message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            ..self
        }
    }

    /// Makes the status hold whatever Kueue says, as that of a child that has ended should.
    #[must_use]
    pub fn even_without_admission(self) -> Self {
        Self {
            overrides_admission: true,
            ..self
        }
    }

    /// Adds a condition. It stays on the workload until one of the same type replaces it.
    #[must_use]
    pub fn with_condition(mut self, condition: Condition) -> Self {
        self.conditions.push(condition);
        self
    }
}

/// Why a handler could not observe. The workload is looked at again with back-off.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ObserveError {
    /// A read failed.
    #[error(transparent)]
    Read(#[from] ReadError),
    /// Kueue keeps one Workload for an object, and this one has more.
    #[error("{0} has several Kueue Workloads: delete all but one")]
    SeveralWorkloads(ObjectRef),
}

/// An object of this kind with the workload's name and namespace.
fn bare(resource: &ApiResource, workload: &dyn KaiwoWorkload) -> Value {
    let owner = workload.object_meta();
    without_nulls(&json!({
        "apiVersion": resource.gvk().api_version(),
        "kind": resource.gvk().kind(),
        "metadata": {"name": owner.name, "namespace": owner.namespace},
    }))
}

/// The `spec` of an object that is embedded at `field`.
fn embedded_spec(object: &Value, field: &str) -> Result<Value, InvalidSpec> {
    let spec = object.get("spec").filter(|spec| spec.is_object());
    spec.cloned().ok_or_else(|| {
        let problem = format_args!("give a spec, or remove {field} to get the default one");
        InvalidSpec::new(format_args!("{field}.spec"), problem)
    })
}
