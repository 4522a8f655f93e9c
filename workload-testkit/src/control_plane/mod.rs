//! The running control plane.

mod audit_log;
mod builder;
mod component;
mod launch;
mod plane;
mod user;

pub use audit_log::AuditedWrite;
pub use builder::ControlPlaneBuilder;
pub use component::Component;
pub use plane::ControlPlane;
pub use user::User;
pub(crate) use user::connect;
