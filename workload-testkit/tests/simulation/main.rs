//! The in-memory cluster, and our reconcilers under its faults.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod actors;
mod conformance;
mod elastic;
mod engine;
mod faults;
mod jobs;
mod mirror;
mod pods;
mod quota;
mod random_users;

use workload_core::object::Gvk;
use workload_testkit::simulation::{Cause, Failure};

const NAMESPACE: &str = "team";
const POD: Gvk = Gvk::from_static("v1", "Pod");

fn ensure(holds: bool, problem: impl Into<String>) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| problem.into())
}

/// The name of the invariant or final check that failed.
fn broken_rule(failure: &Failure) -> &str {
    match &failure.cause {
        Cause::Invariant { name, .. } => name,
        _ => panic!("no invariant broke: {failure}"),
    }
}
