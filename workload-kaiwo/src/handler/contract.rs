//! The trait that every handler implements.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use workload_core::kueue::Workload;
use workload_core::object::{ApiResource, Gvk, ObjectRef};
use workload_core::reconcile::{Effect, Observed, Reader};

use super::objects::bare;
use super::{Child, Observation, ObserveError, admission};
use crate::ClusterContext;
use crate::api::{CommonSpec, CommonStatus, KaiwoConfigSpec, KaiwoWorkload, WorkloadStatus};
use crate::error::InvalidSpec;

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

    /// The object that has the child's kind and name, whoever owns it. `None` is confirmed before it is
    /// acted on: the method is called again while the reader [is confirming](Reader::is_confirming).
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
