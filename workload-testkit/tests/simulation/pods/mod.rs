//! The pod integration under faults.

mod lifecycle;
mod membership;
mod pitfalls;
mod rules;
mod scenario;

const SCHEDULES: u64 = 25;
