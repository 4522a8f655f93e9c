//! Jobs that are one object.

mod generic;
mod kind;
mod single;

pub use generic::GenericJob;
pub(super) use generic::restored;
pub use kind::JobKind;
