//! Checks the fields that reconcilers expect against the schemas that the cluster serves.

use std::time::Duration;

use kube::core::Request;
use kube::core::params::GetParams;
use serde_json::{Value, json};
use tokio::time::sleep;
use workload_core::object::ApiResource;
use workload_core::path::ExpectedField;
use workload_core::reconcile::{ApiError, ApiErrorKind};

use super::cluster::{ApiServer, invalid};
use super::error::OperatorError;

/// A new or changed CRD reaches the OpenAPI document a moment after it is served.
const PUBLICATION_DELAY: Duration = Duration::from_millis(500);
const LOOKS_FOR_A_SCHEMA: usize = 20;
const LOOKS_AT_A_MISMATCH: usize = 3;

pub(super) async fn check(
    cluster: &ApiServer,
    resource: &ApiResource,
    fields: &[ExpectedField],
) -> Result<(), OperatorError> {
    for look in 1..=LOOKS_FOR_A_SCHEMA {
        if let Some(schema) = published(cluster, resource).await? {
            let checked = fields.iter().map(|field| field.check(&schema));
            let mismatches: Vec<_> = checked.filter_map(Result::err).collect();
            if mismatches.is_empty() {
                return Ok(());
            }
            if look >= LOOKS_AT_A_MISMATCH {
                return Err(OperatorError::SchemaMismatch {
                    resource: resource.clone(),
                    mismatches,
                });
            }
        }
        sleep(PUBLICATION_DELAY).await;
    }
    Err(OperatorError::NoSchema(resource.clone()))
}

/// Every account may read the OpenAPI document, while reading the CRD would take a permission.
async fn published(cluster: &ApiServer, resource: &ApiResource) -> Result<Option<Value>, ApiError> {
    let gvk = resource.gvk();
    let request = Request::new(format!("/openapi/v3/apis/{}", gvk.group()))
        .get(gvk.version(), &GetParams::default())
        .map_err(invalid)?;
    let mut document: Value = match cluster.call(cluster.client.request(request)).await {
        Err(error)
            if [ApiErrorKind::NotFound, ApiErrorKind::KindNotServed].contains(&error.kind) =>
        {
            return Ok(None);
        }
        answer => answer?,
    };
    let kind = json!([{"group": gvk.group(), "version": gvk.version(), "kind": gvk.kind()}]);
    let schemas = document.pointer_mut("/components/schemas");
    Ok(schemas
        .and_then(Value::as_object_mut)
        .into_iter()
        .flat_map(|schemas| schemas.values_mut())
        .find(|schema| schema["x-kubernetes-group-version-kind"] == kind)
        .map(Value::take))
}
