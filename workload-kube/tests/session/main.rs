//! `SessionClient` and the `session` example, on a real control plane.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod apply;
mod delete;
mod example;
mod faults;
mod network;
mod queued;
mod run;
mod submission;
mod support;
mod wait;
mod why;
mod why_queued;
