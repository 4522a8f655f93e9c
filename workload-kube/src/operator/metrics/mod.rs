//! What the operator measures. Without a registry, measuring does nothing.
#![cfg_attr(not(all(feature = "metrics", feature = "server")), allow(dead_code))]

mod measurement;
#[cfg(feature = "metrics")]
mod prometheus;

#[cfg(feature = "metrics")]
use std::sync::{Arc, Mutex};

pub(super) use measurement::{Ending, Measurement};

#[derive(Clone, Default)]
pub(super) struct Meter {
    #[cfg(feature = "metrics")]
    families: Option<Arc<prometheus::Families>>,
}

#[cfg(feature = "metrics")]
impl Meter {
    pub(super) fn new(registry: Arc<Mutex<prometheus_client::registry::Registry>>) -> Self {
        let families = Some(Arc::new(prometheus::Families::register(registry)));
        Self { families }
    }

    pub(super) fn is_on(&self) -> bool {
        self.families.is_some()
    }

    /// `subject` is the name of the reconciler, task, resource or Lease, or the webhook's path.
    pub(super) fn record(&self, subject: &str, measurement: Measurement) {
        if let Some(families) = &self.families {
            families.record(subject, measurement);
        }
    }

    /// The registry as text for Prometheus, if there is one.
    pub(super) fn render(&self) -> Option<Result<String, std::fmt::Error>> {
        self.families.as_ref().map(|families| families.render())
    }
}

#[cfg(not(feature = "metrics"))]
#[expect(clippy::unused_self)]
impl Meter {
    pub(super) fn is_on(&self) -> bool {
        false
    }

    pub(super) fn record(&self, _subject: &str, _: Measurement) {}

    pub(super) fn render(&self) -> Option<Result<String, std::fmt::Error>> {
        None
    }
}
