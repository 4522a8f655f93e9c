//! A real local Kubernetes control plane, an in-memory cluster with faults, and conformance checks.

mod control_plane;
mod error;
mod host;
mod kubelet;
pub mod kueue;
mod objects;
mod poll;
pub mod simulation;
mod tls;

pub use control_plane::{Component, ControlPlane, ControlPlaneBuilder, User, Write};
pub use error::{Error, Result};
pub use host::{Download, free_address, install_binaries, kubectl};
pub use kubelet::{Behavior, Kubelets, Node, Pods, Termination};
pub use objects::{Namespace, Scope, stand_in_crd};
pub use poll::{eventually, eventually_within};
pub use tls::ServingCertificate;
