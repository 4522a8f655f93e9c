//! Admission checks: a say in whether a Workload may start, once Kueue has reserved its quota.
//!
//! Implement [`AdmissionCheck`], and run it in a [`CheckReconciler`]. The manual's page
//! `docs/admission-checks.md` is the guide.
//!
//! ```
//! use k8s_openapi::jiff::Timestamp;
//! use workload_core::kueue::checks::{AdmissionCheck, Answer, CheckReconciler, Reservation};
//! use workload_core::object::{MetaExt, MetadataOnly};
//! use workload_core::reconcile::Reconciler;
//!
//! struct Approval;
//!
//! impl AdmissionCheck for Approval {
//!     type Parameters = MetadataOnly;
//!
//!     fn controller_name(&self) -> &str {
//!         "example.com/approval"
//!     }
//!
//!     fn answer(&self, workload: &Reservation, _: &MetadataOnly, _now: Timestamp) -> Answer {
//!         match workload.metadata.annotation("example.com/approved") {
//!             Some("true") => Answer::ready(),
//!             _ => Answer::pending("Nobody has approved it yet"),
//!         }
//!     }
//! }
//!
//! assert_eq!(CheckReconciler::new(Approval).declare().name(), "example.com/approval");
//! ```

mod answer;
mod check;
mod entries;
mod reconciler;
mod reservation;
mod snapshot;
#[cfg(test)]
mod tests;
mod views;

pub use answer::{Answer, CheckState, PodSetUpdate};
pub use check::AdmissionCheck;
pub use reconciler::CheckReconciler;
pub use reservation::{Reservation, ReservedPodSet};
pub use views::Reservations;
