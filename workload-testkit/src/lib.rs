//! A real local Kubernetes control plane, an in-memory cluster with faults, and conformance checks.
//!
//! One call gives a test etcd, kube-apiserver, kube-controller-manager and kube-scheduler on
//! loopback, with simulated nodes. The programs are downloaded on first use, with no need for root
//! or Docker, and nothing is left running however the test ends.
//!
//! ```no_run
//! use serde_json::json;
//! use workload_testkit::{Behavior, ControlPlane, Pods};
//!
//! # async fn test() -> workload_testkit::Result<()> {
//! let plane = ControlPlane::shared().await?; // one for all tests of this binary
//! let ns = plane.namespace().await?;
//! let client = plane.client()?; // for the operator under test
//!
//! plane.kubelets().run(Pods::in_namespace(ns.name()), Behavior::Fail(1));
//! ns.create(&json!({
//!     "apiVersion": "batch/v1",
//!     "kind": "Job",
//!     "metadata": {"name": "train"},
//!     "spec": {"backoffLimit": 0, "template": {"spec": {
//!         "restartPolicy": "Never",
//!         "containers": [{"name": "main", "image": "trainer"}],
//!     }}},
//! }))
//! .await?;
//! ns.wait_for("batch/v1", "Job", "train", |job| job["status"]["failed"] == 1).await?;
//! # Ok(())
//! # }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Start a control plane, or share one | [`ControlPlane`], [`ControlPlaneBuilder`] |
//! | Shape nodes; make pods slow, stuck or failed, or have them log | [`Node`], [`Kubelets`] |
//! | Read, write and wait for objects as JSON | [`Namespace`], [`eventually`], [`condition`] |
//! | Install CRDs | [`ControlPlane::install_crd`], [`stand_in_crd`] |
//! | Test RBAC; count writes | [`ControlPlane::service_account`], [`ControlPlane::writes_by`] |
//! | Break watches | [`ControlPlane::restart_api_server`], [`ControlPlane::compact`] |
//! | Serve a webhook | [`ControlPlane::serving_certificate`], [`free_address`] |
//! | Run an operator under its generated RBAC | [`ControlPlane::run_operator`] |
//! | Run the real Kueue | [`kueue`] |
//! | Crash a reconciler at every step, in memory | [`simulation`] |
//! | Compare running pods with what Kueue charges | [`quota`], which is on by default |
//! | Check your own job type | [`conformance`] |
//!
//! # Features
//!
//! Both are on by default. [`simulation`], [`conformance`] and [`quota`] need neither.
//!
//! | Feature | Adds |
//! |---|---|
//! | `control-plane` | Everything that runs a real program |
//! | `download` | Fetching those programs. Without it, `KUBEBUILDER_ASSETS` has to name them. |
//!
//! # TLS
//!
//! The kit switches on no rustls provider. It uses the one that your build selects, through kube's
//! `ring` or `aws-lc-rs` feature, or the one that you have installed.
//!
//! # Environment
//!
//! | Variable | Meaning |
//! |---|---|
//! | `KUBEBUILDER_ASSETS` | A folder of programs to run instead of the downloads, which exist only for Linux on x86-64. |
//! | `WORKLOAD_TESTKIT_CACHE` | Where downloads and builds are kept. By default `workload-testkit` in `XDG_CACHE_HOME` or `~/.cache`. |
//! | `KUEUE_BIN`, `KUEUE_SOURCE` | See [`kueue`]. |
//!
//! `KUBECONFIG` is never read.

pub mod conformance;
#[cfg(feature = "control-plane")]
mod control_plane;
#[cfg(feature = "control-plane")]
mod error;
#[cfg(feature = "control-plane")]
mod host;
mod json;
#[cfg(feature = "control-plane")]
mod kubelet;
#[cfg(feature = "control-plane")]
pub mod kueue;
#[cfg(feature = "control-plane")]
mod objects;
#[cfg(feature = "control-plane")]
mod operator;
#[cfg(feature = "control-plane")]
pub mod peers;
#[cfg(feature = "control-plane")]
mod poll;
pub mod quota;
pub mod simulation;
#[cfg(feature = "control-plane")]
mod tls;

#[cfg(feature = "download")]
pub use host::{Download, install_binaries};
pub use json::condition;
pub use workload_core::reconcile::Scope;
#[cfg(feature = "control-plane")]
pub use {
    control_plane::{AuditedWrite, Component, ControlPlane, ControlPlaneBuilder, User},
    error::{Error, Result},
    host::{free_address, kubectl},
    kubelet::{Behavior, Kubelets, Node, Pods, Termination},
    objects::{Namespace, stand_in_crd},
    operator::RunningOperator,
    poll::{eventually, eventually_within},
    tls::ServingCertificate,
};
