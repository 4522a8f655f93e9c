//! An object that a workload made, as the cache holds it.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};
use workload_core::kinds::KnownKind;
use workload_core::object::{ApiResource, Gvk, ObjectRef, lean_metadata};
use workload_core::reconcile::{Observed, ReadError, Reader, Selector, Watch};

use crate::labels;

/// A workload's child, of any kind.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Child {
    /// Its metadata, less `managedFields`.
    #[serde(deserialize_with = "lean_metadata")]
    pub metadata: ObjectMeta,
    /// Its spec; null if it has none.
    pub spec: Value,
    /// Its status; null if it has none.
    pub status: Value,
}

impl Child {
    /// Only objects of Kaiwo's workloads are cached, however many others the cluster has.
    pub(crate) fn watch(resource: &ApiResource) -> Watch<Self> {
        let ours = Selector::all().exists(labels::RUN_ID);
        Watch::new(resource.clone()).selecting(ours).optional()
    }

    /// The cache lacks objects that others made. Only a pass that confirms a plan finds those.
    pub(crate) async fn find(
        cluster: &Reader<'_>,
        resource: &ApiResource,
        object: &ObjectRef,
    ) -> Result<Option<Arc<Observed<Self>>>, ReadError> {
        match cluster.get(&Self::watch(resource), &object.namespace, &object.name)? {
            None if cluster.is_confirming() => Ok(cluster.get_live(object).await?.map(Arc::new)),
            cached => Ok(cached),
        }
    }

    /// The reason of the condition `type_`, if it has this status.
    pub fn condition(&self, type_: &str, status: &str) -> Option<&str> {
        let mut conditions = self.status.get("conditions")?.as_array()?.iter();
        let found = conditions.find(|c| text(c, "type") == type_ && text(c, "status") == status)?;
        Some(text(found, "reason"))
    }

    /// A number in the status; 0 if it is absent.
    pub(crate) fn count(&self, field: &str) -> i64 {
        self.status.get(field).and_then(Value::as_i64).unwrap_or(0)
    }

    /// Whether it is ready, by what its status means for `kind`.
    pub(crate) fn is_ready_as(&self, kind: &Gvk) -> bool {
        KnownKind::find(kind).is_some_and(|kind| kind.is_ready(&json!({"status": self.status})))
    }

    /// Whether it succeeded, if it has ended, by what its status means for `kind`.
    pub(crate) fn succeeded_as(&self, kind: &Gvk) -> Option<bool> {
        let outcome = KnownKind::find(kind)?.outcome(&json!({"status": self.status}))?;
        Some(outcome.succeeded)
    }

    pub(crate) fn phase(&self) -> &str {
        text(&self.status, "phase")
    }
}

/// A text field; empty if it is absent.
pub(crate) fn text<'a>(object: &'a Value, field: &str) -> &'a str {
    object
        .get(field)
        .and_then(Value::as_str)
        .unwrap_or_default()
}
