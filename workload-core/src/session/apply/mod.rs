//! The pure half of applying an object.

mod desired;
mod digests;
mod ownership;
mod queued;

pub(super) use desired::check_session;
pub use desired::{Applied, ApplyStep, Desired, OnChange};
pub use digests::DIGEST_ANNOTATION;
pub(super) use digests::contains;
