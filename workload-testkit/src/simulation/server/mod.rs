//! The model of the API server: storage, and what each write does.

mod discovery;
mod ownership;
mod rules;
mod store;
mod workloads;
mod writes;

pub(super) use discovery::Discovery;
pub(super) use store::Server;
pub(super) use writes::{EMPTYING, FOREGROUND_DELETION, ORPHAN};
