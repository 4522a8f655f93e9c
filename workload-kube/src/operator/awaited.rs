//! Declared kinds whose CRD is absent at the start. Each reads as empty until it is served with the
//! fields that were declared.

use std::time::Duration;

use tokio::time::sleep;
use workload_core::object::ApiResource;
use workload_core::reconcile::Declaration;
use workload_core::reconcile::driver::{StreamId, WatchEvent};

use super::metrics::Measurement;
use super::shared::Shared;
use super::{OperatorError, schema};

const LOOK_EVERY: Duration = Duration::from_secs(2);
/// Reading a schema is costly, and only a new version of the CRD mends it.
const AFTER_A_MISMATCH: Duration = Duration::from_secs(30);

/// Returns once the stream can be followed.
pub(super) async fn wait_for(shared: &Shared, stream: StreamId, resource: &ApiResource) {
    for event in [WatchEvent::ListStarted, WatchEvent::ListFinished] {
        shared.driver.apply(stream, event);
    }
    shared.listed.notify_one();
    let report = |is_missing| {
        let missing = Measurement::KindMissing(is_missing);
        shared.meter.record(&resource.to_string(), missing);
    };
    report(true);
    tracing::warn!("the cluster does not serve {resource}; waiting for its CRD");
    loop {
        sleep(LOOK_EVERY).await;
        if shared.cluster.endpoint(resource.gvk()).await.is_err() {
            continue;
        }
        let Err(error) = check_schema(shared, resource).await else {
            break;
        };
        tracing::error!(%error, "{resource} is still not queued");
        if matches!(error, OperatorError::SchemaMismatch { .. }) {
            sleep(AFTER_A_MISMATCH).await;
        }
    }
    report(false);
    tracing::info!("the cluster now serves {resource}");
}

async fn check_schema(shared: &Shared, resource: &ApiResource) -> Result<(), OperatorError> {
    for declaration in shared.driver.declarations().collect::<Vec<&Declaration>>() {
        for (kind, fields) in declaration.expected_fields() {
            if kind == resource {
                schema::check(&shared.cluster, resource, fields).await?;
            }
        }
    }
    Ok(())
}
