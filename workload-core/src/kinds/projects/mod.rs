//! The entries, in one file for each project that defines kinds.

pub(super) mod appwrapper;
pub(crate) mod batch;
pub(super) mod jobset;
pub(super) mod kubeflow;
pub(super) mod kubernetes;
pub(super) mod leader_worker_set;
pub(super) mod ray;
