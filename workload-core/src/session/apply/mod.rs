//! The pure half of applying an object.

mod desired;
mod digests;
mod ownership;

pub(super) use desired::check_session;
pub use desired::{Applied, ApplyStep, Desired, OnChange};
pub use digests::DIGEST_ANNOTATION;
