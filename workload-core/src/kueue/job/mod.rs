//! Jobs that are one object.

mod cached;
mod generic;
mod integration;
mod kind;
mod single;

pub use generic::GenericJob;
pub(super) use generic::{gate, restored};
pub use kind::JobKind;
