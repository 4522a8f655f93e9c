//! The entries, in one file for each project that defines kinds.

pub(super) mod appwrapper;
pub(crate) mod batch;
pub(super) mod flink;
pub(super) mod jobset;
pub(super) mod kubeflow;
pub(super) mod kubernetes;
pub(super) mod leader_worker_set;
pub(super) mod notebook;
pub(super) mod ray;
pub(super) mod spark;
