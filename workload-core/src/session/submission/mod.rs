//! A file of several objects, applied in order and deleted in reverse.

mod document;
mod follow;
mod manifest;
mod report;
mod steps;

pub use manifest::Submission;
pub use report::{Claims, Removal, Standing, Submitted};
