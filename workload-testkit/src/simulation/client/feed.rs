//! What a watch delivers.

use std::time::Duration;

use workload_core::reconcile::ReadError;
use workload_core::reconcile::driver::{Applied, Driver, Stream, StreamId, Task, WatchEvent};

use crate::simulation::Change;
use crate::simulation::server::Server;

/// One stream of a driver.
pub(in crate::simulation) struct Feed {
    id: StreamId,
    pub(in crate::simulation) stream: Stream,
}

/// What some events led to.
#[derive(Default)]
pub(in crate::simulation) struct Delivered {
    pub(in crate::simulation) tasks: Vec<(Task, Duration)>,
    pub(in crate::simulation) errors: Vec<ReadError>,
}

impl Delivered {
    fn add(&mut self, applied: Applied) {
        self.tasks.extend(applied.tasks);
        self.errors.extend(applied.error);
    }
}

impl Feed {
    pub(in crate::simulation) fn all_of(driver: &Driver) -> impl Iterator<Item = Self> {
        driver.streams().map(|(id, stream)| Self {
            id,
            stream: stream.clone(),
        })
    }

    pub(in crate::simulation) fn is_optional(&self, driver: &Driver) -> bool {
        driver.is_optional(self.id)
    }

    pub(in crate::simulation) fn carries(&self, change: &Change) -> bool {
        let mut versions = change.before().into_iter().chain(change.after());
        change.object.gvk() == self.stream.resource().gvk()
            && versions.any(|object| object.is_selected_by(self.stream.selector()))
    }

    /// Delivers a change that the stream [carries](Self::carries).
    pub(in crate::simulation) fn deliver(&self, driver: &Driver, change: &Change) -> Delivered {
        let selector = self.stream.selector();
        let event = match change.after() {
            Some(object) if object.is_selected_by(selector) => WatchEvent::Changed(object.text()),
            _ => WatchEvent::Deleted(change.object.text()),
        };
        let mut delivered = Delivered::default();
        delivered.add(driver.apply(self.id, event));
        delivered
    }

    pub(in crate::simulation) fn list(&self, driver: &Driver, server: &Server) -> Delivered {
        let objects = server.list(self.stream.resource().gvk()).iter();
        let listed = objects
            .filter(|object| object.is_selected_by(self.stream.selector()))
            .map(|object| WatchEvent::Listed(object.text()));
        let events = [WatchEvent::ListStarted].into_iter().chain(listed);
        let mut delivered = Delivered::default();
        for event in events.chain([WatchEvent::ListFinished]) {
            delivered.add(driver.apply(self.id, event));
        }
        delivered
    }
}
