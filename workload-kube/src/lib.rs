//! The kube-rs adapter of the workload crates: client, operator runner and webhook server.

#[allow(dead_code)]
mod discovery;
