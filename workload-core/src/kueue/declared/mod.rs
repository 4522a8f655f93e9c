//! Jobs of any kind, from a description of where their fields are.

mod beside;
mod description;
mod expected;
mod fields;
mod job;
mod placement;
mod pods;
mod predicate;
#[cfg(test)]
mod tests;
mod validation;

pub use description::JobDescription;
pub use job::DeclaredJob;
pub use validation::DescriptionError;
