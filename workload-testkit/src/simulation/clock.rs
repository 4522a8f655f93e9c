//! Virtual time.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

/// When every run starts: 2030-01-01.
pub(super) const START: Timestamp = Timestamp::constant(1_893_456_000, 0);

/// `time` plus `period`, or the end of time.
pub(super) fn later(time: Timestamp, period: Duration) -> Timestamp {
    if period.is_zero() {
        return time;
    }
    time.checked_add(period).unwrap_or(Timestamp::MAX)
}

/// A time as Kubernetes writes it.
pub(super) fn stamp(time: Timestamp) -> Value {
    workload_core::object::whole_seconds(time)
        .to_string()
        .into()
}
