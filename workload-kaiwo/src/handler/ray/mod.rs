//! The handler that runs a service as a RayService inside an AppWrapper.

mod handler;
mod pod_sets;
mod spec;
mod status;

pub use handler::RayServiceHandler;
pub(crate) use spec::RAY_SERVICE;
