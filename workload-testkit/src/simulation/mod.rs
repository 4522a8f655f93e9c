//! An in-memory cluster that runs reconcilers through crashes, lost replies and stale caches.
//!
//! A [`Simulation`] holds your reconcilers, the [`Actor`]s around them and the rules that must
//! hold. It runs once without faults, and then in many seeded *schedules*, each with its own order
//! of events and its own [`Fault`]s. Time is virtual, so an hour's grace period costs nothing. The
//! cache, triggers, back-off and plan execution are those of the real operator.
//!
//! A schedule fails if an [invariant](Simulation::invariant) breaks, a reconciler uses a permission that
//! it did not declare, the cluster never comes to rest, or one of the [`Check`]s fails. The
//! [`Failure`] shows what happened and names the seed that replays it.
//!
//! ```
//! use std::sync::Arc;
//!
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use k8s_openapi::jiff::Timestamp;
//! use serde_json::json;
//! use workload_core::reconcile::*;
//! use workload_testkit::simulation::{Script, Simulation};
//!
//! /// Makes every ConfigMap immutable.
//! struct Freezer(Watch<ConfigMap>);
//!
//! #[async_trait]
//! impl Reconciler for Freezer {
//!     type Snapshot = Option<Arc<Observed<ConfigMap>>>;
//!
//!     fn declare(&self) -> Declaration {
//!         Declaration::new("freezer")
//!             .watch(&self.0, |map| vec![map.key()])
//!             .permit(Permission::new(self.0.resource(), [Verb::Patch]))
//!     }
//!
//!     async fn observe(&self, key: &Key, cluster: &Reader<'_>) -> Result<Self::Snapshot, ReadError> {
//!         cluster.get(&self.0, key.namespace(), key.name())
//!     }
//!
//!     fn decide(&self, seen: &Self::Snapshot, _: Timestamp) -> Result<Plan, ReconcileError> {
//!         let thawed = seen.iter().filter(|map| map.immutable != Some(true));
//!         Ok(thawed.map(|map| Write::patch(map.pinned(), json!({"immutable": true}))).collect())
//!     }
//! }
//!
//! let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": "a", "name": "b"}});
//! let user = Script::new()
//!     .create(map)
//!     .until("it is frozen", |cluster| cluster.objects().any(|map| map["immutable"] == true));
//! Simulation::new().reconciler(|| Freezer(Watch::of())).actor(user).explore(100)?;
//! # Ok::<(), workload_testkit::simulation::Failure>(())
//! ```

mod actors;
mod client;
mod clock;
mod cluster;
mod engine;
mod explore;
mod failure;
mod faults;
mod jobs;
mod kinds;
mod multikueue;
mod object;
mod oracle;
mod server;
mod setup;
mod trace;

pub use actors::{
    Actor, ActorError, JobController, Kubelet, Kueue, MultiKueue, PodFate, RandomUsers, Script,
    StatefulSetController,
};
pub use cluster::Cluster;
pub use explore::Report;
pub use failure::{Cause, Failure};
pub use faults::Fault;
pub use object::{Change, Object};
pub use setup::{Check, Simulation};
