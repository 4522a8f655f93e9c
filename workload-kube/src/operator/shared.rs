//! What the parts of a running operator share.

use tokio::sync::{Notify, watch};
use workload_core::reconcile::driver::Driver;

use super::Health;
use super::cluster::ApiServer;
use super::inboxes::Inboxes;
use super::metrics::Meter;

pub(super) struct Shared {
    pub(super) driver: Driver,
    pub(super) cluster: ApiServer,
    pub(super) namespace: Option<String>,
    pub(super) concurrency: usize,
    pub(super) inboxes: Inboxes,
    pub(super) health: Health,
    pub(super) meter: Meter,
    /// Signalled whenever a stream finishes a listing.
    pub(super) listed: Notify,
    pub(super) stop: watch::Sender<bool>,
}

impl Shared {
    /// Waits until shutdown is asked for.
    pub(super) async fn stopping(&self) {
        let _ = self.stop.subscribe().wait_for(|&stop| stop).await;
    }

    /// Waits until every stream has finished a listing.
    pub(super) async fn synced(&self) {
        while !self.driver.is_synced() {
            self.listed.notified().await;
        }
    }
}
