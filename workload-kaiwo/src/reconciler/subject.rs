//! The workload that a pass is about.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use workload_core::object::{Condition, MetaExt};
use workload_core::reconcile::{Observed, Pinned};

use crate::InvalidSpec;
use crate::api::CommonStatus;
use crate::handler::{Child, WorkloadHandler};

pub(super) struct Subject {
    pub(super) pinned: Pinned,
    pub(super) generation: Option<i64>,
    pub(super) stored: CommonStatus,
    /// An error if its spec does not decode.
    pub(super) handler: Result<Box<dyn WorkloadHandler>, InvalidSpec>,
    /// The object that has its child's kind and name, whoever owns it.
    pub(super) actual: Option<Arc<Observed<Child>>>,
}

impl Subject {
    pub(super) fn namespace(&self) -> &str {
        &self.pinned.object.namespace
    }

    pub(super) fn name(&self) -> &str {
        &self.pinned.object.name
    }

    pub(super) fn controls(&self, object: &ObjectMeta) -> bool {
        object.is_controlled_by(&self.pinned.uid)
    }

    pub(super) fn child(&self) -> Option<&Arc<Observed<Child>>> {
        let actual = self.actual.as_ref();
        actual.filter(|child| self.controls(&child.metadata))
    }

    /// The stored condition of this type, if it was worked out from the present spec.
    pub(super) fn current(&self, type_: &str) -> Option<&Condition> {
        let condition = self.stored.conditions.get(type_)?;
        (condition.observed_generation == self.generation).then_some(condition)
    }
}
