//! GPUs: their resource names, the nodes that have them, and how a workload spreads over those.

mod nodes;
mod resource;
mod shape;

pub use nodes::{GpuFigures, GpuNode};
pub(crate) use resource::{is_gpu_key, resource_key};
pub use shape::GpuShape;
