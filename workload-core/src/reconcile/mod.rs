//! The one shape that every reconciler has, ours and yours.
//!
//! A [`Reconciler`] does three things:
//!
//! 1. It **declares**, as data, what it watches, which [`Key`]s an event concerns and which
//!    permissions it needs. RBAC manifests are generated from that.
//! 2. It **observes** the cluster through a [`Reader`], giving a snapshot.
//! 3. It **decides**, in a pure function of the snapshot and the time, on a [`Plan`].
//!
//! Something else performs the plan: `workload-kube` on a real cluster, `workload-testkit` in memory
//! and with faults. The manual's page `docs/reconcilers.md` builds a whole one.
//!
//! # What a reconciler may rely on
//!
//! - A key is never reconciled twice at once, and need not name a live object.
//! - Before a key is reconciled again, the caches show what its last pass wrote. (If they still do
//!   not after 30 seconds, the pass runs anyway.) They may lag behind other people's writes, so
//!   every write names the UID and, by default, the version that it was decided on.
//! - That holds for a patch whose answer was lost too, if it named a version: an empty patch with
//!   that version first finds out whether it happened. A creation or deletion whose answer was lost
//!   may be missing from the caches.
//! - A plan that is marked with [`Plan::confirming_live`] is decided again, on live reads, before
//!   any of it is performed.
//! - Effects happen in order, and the first that fails ends the pass. The key is retried with
//!   back-off, the user gets a [warning](Reconciler::warning), and the next pass can ask for
//!   [`Reader::failed_write`].
//!
//! # What it must ensure
//!
//! - A settled object gives an empty plan.
//! - The process may die after any effect, so every prefix of a plan is a safe state.
//!
//! # Example
//!
//! ```
//! use std::sync::Arc;
//!
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use k8s_openapi::jiff::Timestamp;
//! use serde_json::json;
//! use workload_core::reconcile::*;
//!
//! /// Freezes every ConfigMap that has the label `example.com/freeze`.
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
//!     fn decide(&self, seen: &Self::Snapshot, _now: Timestamp) -> Result<Plan, ReconcileError> {
//!         let thawed = seen.iter().filter(|map| map.immutable != Some(true));
//!         Ok(thawed.map(|map| Write::patch(map.pinned(), json!({"immutable": true}))).collect())
//!     }
//! }
//!
//! let freezer = Freezer(Watch::of().selecting(Selector::all().exists("example.com/freeze")));
//! assert!(freezer.decide(&None, Timestamp::UNIX_EPOCH)?.is_empty());
//! # Ok::<(), ReconcileError>(())
//! ```

mod cache;
mod cluster;
mod declaration;
#[doc(hidden)]
pub mod driver;
mod error;
mod key;
mod namespaces;
mod observed;
mod permission;
mod pinned;
mod plan;
mod queued;
mod reader;
mod reconciler;
mod selector;
mod served;
mod shared_error;
mod store;
mod watch;
mod write;

pub use async_trait::async_trait;

pub use cache::Cache;
pub use declaration::{Change, Declaration};
pub use error::{ApiError, ApiErrorKind, FailedWrite, ReadError, ReconcileError};
pub use key::Key;
pub use observed::{Observed, View};
pub use permission::{AccessQuery, Permission, Verb};
pub use pinned::Pinned;
pub use plan::{Effect, Event, EventType, Plan};
pub use queued::QueuedKind;
pub use reader::Reader;
pub use reconciler::Reconciler;
pub use selector::Selector;
pub use served::{Scope, ServedKind};
pub use shared_error::SharedError;
pub use watch::{Index, Watch};
pub use write::{Ownership, Propagation, Write};
