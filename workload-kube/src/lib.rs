//! The kube-rs adapter of the workload crates: client, operator runner and webhook server.

mod client;
mod discovery;
pub mod operator;

pub use client::SessionClient;
