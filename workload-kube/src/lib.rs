//! Connects the workload crates to a cluster, through [kube-rs](https://kube.rs).
//!
//! `workload-core` decides what to do and performs no I/O. This crate does the rest:
//!
//! | To | Use |
//! |---|---|
//! | Apply a manifest, wait until it is ready, pick a pod, delete it | [`SessionClient`] |
//! | Follow a job to its exit code; say why it waits | The same |
//! | Have Kueue queue a kind of job | [`Operator::queue_jobs`](operator::Operator::queue_jobs) |
//! | Run reconcilers and admission webhooks | [`Operator`](operator::Operator) |
//! | Run a `kube::runtime::Controller` beside them | [`LeaderTask`](operator::LeaderTask) |
//! | Generate the manifests that install them | [`Operator::manifests`](operator::Operator::manifests) |
//!
//! This operator has Kueue queue `batch/v1` Jobs, on one replica at a time:
//!
//! ```no_run
//! use workload_core::kueue::{JobKind, Options};
//! use workload_kube::operator::{LeaderElection, Operator, served_kueue_version};
//!
//! #[tokio::main]
//! async fn main() -> Result<(), Box<dyn std::error::Error>> {
//!     let client = kube::Client::try_default().await?;
//!     let version = served_kueue_version(&client).await?.unwrap_or_default();
//!     let interrupted = async { drop(tokio::signal::ctrl_c().await) };
//!     Operator::new()
//!         .queue_jobs(JobKind::batch(), Options::new().kueue_version(version))
//!         .leader_election(LeaderElection::new("my-system", "my-operator"))
//!         .run(client, interrupted)
//!         .await?;
//!     Ok(())
//! }
//! ```
//!
//! # Features
//!
//! None is on by default.
//!
//! | Feature | Adds |
//! |---|---|
//! | `ring`, `aws-lc-rs` | That TLS provider, for kube's client and for the webhook server. Choose one, unless your application installs its own. |
//! | `http-proxy` | kube's feature of that name. Without it, no client can be built from a kubeconfig while `HTTPS_PROXY` is set. |
//! | `server` | `Operator::serve_webhooks` and `Operator::serve_health`. |
//! | `metrics` | `Operator::metrics`, which takes a registry of the `prometheus-client` crate. |
//!
//! The application also chooses its Kubernetes version, by a feature of `k8s-openapi` such as `v1_33`.
#![cfg_attr(docsrs, feature(doc_cfg))]

mod client;
mod discovery;
mod lock;
mod object_ref;
pub mod operator;

pub use client::SessionClient;
pub use object_ref::ObjectRefExt;
