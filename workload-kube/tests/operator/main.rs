//! The operator runner against a real API server.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod deployment;
mod election;
mod example;
mod manifests;
mod outages;
mod passes;
mod probes;
mod reads;
mod startup;
mod support;
mod tasks;
mod watches;
mod webhooks;
mod writes;
