//! Jobs of any kind, from a description of where their fields are.

mod description;
mod expected;
mod job;
mod pods;
mod predicate;
#[cfg(test)]
mod tests;

pub use description::{DescriptionError, JobDescription};
pub use job::DeclaredJob;
