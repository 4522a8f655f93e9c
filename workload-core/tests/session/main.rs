//! The session runtimes, through their public API and the mock clients.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod apply;
mod cases;
mod explain;
mod logs;
mod naming;
mod pods;
mod prepare;
mod runtimes;
mod submission;
mod support;
mod templates;
mod wait;
