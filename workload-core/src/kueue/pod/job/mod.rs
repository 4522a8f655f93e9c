//! A pod or a group as the reconciler drives it.

mod compose;
mod lifecycle;
mod matching;
mod members;
mod places;
mod roster;
mod writer;

pub(super) use matching::has_members;
pub use members::PodJob;
pub(super) use members::total_count;
pub(super) use writer::Writer;
