use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;
use workload_core::kueue::Workload;
use workload_core::object::{ApiResource, Gvk};
use workload_core::reconcile::{Effect, Observed, Reader};

use super::{Child, Mutation, Observation, ObserveError, WorkloadHandler};
use crate::api::{KaiwoConfigSpec, KaiwoWorkload, WorkloadStatus};
use crate::{ClusterContext, InvalidSpec};

// `automock` cannot take a `Reader<'_>`. Lifetimes are named in the trait's order.
mockall::mock! {
    /// A mock of [`WorkloadHandler`]. The common spec and status, and the initialized object, follow
    /// from `workload` and `child_resource`.
    pub WorkloadHandler {}

    #[async_trait]
    impl WorkloadHandler for WorkloadHandler {
        fn workload(&self) -> &dyn KaiwoWorkload;
        fn child_resource(&self) -> ApiResource;
        fn required_kinds(&self) -> Vec<Gvk>;
        fn build_desired(
            &self,
            config: &KaiwoConfigSpec,
            cluster: &ClusterContext,
        ) -> Result<Value, InvalidSpec>;
        async fn actual<'s, 'r, 'c>(
            &'s self,
            cluster: &'r Reader<'c>,
        ) -> Result<Option<Arc<Observed<Child>>>, ObserveError>;
        fn mutate_actual(&self, desired: &Value, actual: &Child) -> Mutation;
        async fn observe_status<'s, 'r, 'c>(
            &'s self,
            cluster: &'r Reader<'c>,
            child: &Observed<Child>,
            previous: &WorkloadStatus,
        ) -> Result<Observation, ObserveError>;
        async fn kueue_workloads<'s, 'r, 'c>(
            &'s self,
            cluster: &'r Reader<'c>,
            child: &Observed<Child>,
        ) -> Result<Vec<Arc<Observed<Workload>>>, ObserveError>;
        fn handle_status_change(
            &self,
            child: Option<Arc<Observed<Child>>>,
            new: &WorkloadStatus,
        ) -> Vec<Effect>;
    }
}
