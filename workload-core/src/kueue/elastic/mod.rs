//! Elastic jobs, which change their number of pods without being stopped.
//!
//! Each Workload of such a job is a *slice*. The job runs on one, and grows by a replacement that
//! Kueue admits for the difference. Its pods are created gated, and ungated as far as the slice goes.

mod census;
mod chain;
pub(super) mod marks;
pub(super) mod rules;
mod sizes;
mod ungating;
mod view;
pub(super) mod watch;

pub(super) use census::Census;
pub(super) use chain::Chain;
pub(super) use sizes::{Sizes, with_counts};
pub(super) use ungating::ungate;
