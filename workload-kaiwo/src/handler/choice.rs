//! Choosing between the two built-in handlers.

use std::sync::Arc;

use super::{DeploymentHandler, RayServiceHandler, WorkloadHandler};
use crate::api::KaiwoService;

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
