//! The parts of a pod template, and the rules for each.

pub(crate) mod entrypoint;
pub(crate) mod env;
pub(crate) mod resources;
pub(crate) mod rules;
pub(crate) mod template;
