//! The life of one workload.

mod generic;
#[cfg(feature = "mock")]
mod mock;
mod pod;
mod traits;
mod workload_type;

pub use generic::GenericRuntime;
pub(super) use generic::parse_rendered;
#[cfg(feature = "mock")]
pub use mock::MockRuntime;
pub use pod::PodRuntime;
#[cfg(feature = "mock")]
pub use traits::MockRefProvider;
pub(super) use traits::delete_options;
pub use traits::{RefProvider, Runtime, TargetRef};
pub use workload_type::WorkloadType;
