//! Jobs that are queued on a manager and run on a worker.

mod kinds;
mod kueue;
mod pair;
mod roles;
mod simulated;
