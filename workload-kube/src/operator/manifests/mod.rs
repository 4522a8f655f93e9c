//! The objects that install an operator, generated from its declarations.

mod certificate;
mod generate;
mod installation;
mod multikueue;
mod roles;
mod webhooks;
mod workload;

pub use installation::{Installation, Part};
