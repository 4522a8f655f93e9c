//! Whether a stream still hears from the API server.

use std::fmt::Display;
use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;
use workload_core::object::ApiResource;

use crate::lock::lock;
use crate::operator::health::{Health, Raised};
use crate::operator::metrics::{Measurement, Meter};

/// A restart of the API server, or one lost connection, is no reason to stop being ready.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Freshness {
    resource: String,
    health: Health,
    meter: Meter,
    state: Mutex<State>,
}

struct State {
    heard_at: Instant,
    stale: Option<Raised>,
}

impl Freshness {
    pub(super) fn new(resource: &ApiResource, health: &Health, meter: &Meter) -> Self {
        let resource = resource.to_string();
        meter.record(&resource, Measurement::StaleWatches(0));
        Self {
            resource,
            health: health.clone(),
            meter: meter.clone(),
            state: Mutex::new(State {
                heard_at: Instant::now(),
                stale: None,
            }),
        }
    }

    /// Notes a sign that events would get through.
    pub(super) fn heard(&self) {
        let mut state = lock(&self.state);
        state.heard_at = Instant::now();
        if state.stale.take().is_some() {
            self.meter
                .record(&self.resource, Measurement::StaleWatches(-1));
            tracing::info!(resource = self.resource, "the watch works again");
        }
    }

    /// Reports a failure, which makes the stream stale if nothing has been heard for long.
    pub(super) fn failed(&self, error: &dyn Display) {
        let (resource, mut state) = (&self.resource, lock(&self.state));
        tracing::warn!(resource, %error, "watch failed; retrying");
        if state.stale.is_none() && state.heard_at.elapsed() >= PATIENCE {
            state.stale = Some(self.health.while_stale());
            self.meter.record(resource, Measurement::StaleWatches(1));
            tracing::error!(resource, "the cache is stale, so this replica is not ready");
        }
    }
}
