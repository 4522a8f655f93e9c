//! Tables of what the job reconciler decides, for batch Jobs and for pods.
#![allow(clippy::unwrap_used, clippy::panic)]

mod declared;
mod jobs;
mod multikueue;
mod pods;
mod support;
