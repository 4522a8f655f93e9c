//! An object that a workload made, as the cache holds it.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;
use workload_core::object::{ApiResource, ObjectRef, lean_metadata};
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

    /// Asks the API server about an object that is not cached: somebody else may have the name.
    pub(crate) async fn find(
        cluster: &Reader<'_>,
        resource: &ApiResource,
        object: &ObjectRef,
    ) -> Result<Option<Arc<Observed<Self>>>, ReadError> {
        match cluster.get(&Self::watch(resource), &object.namespace, &object.name)? {
            Some(cached) => Ok(Some(cached)),
            None => Ok(cluster.get_live(object).await?.map(Arc::new)),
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
