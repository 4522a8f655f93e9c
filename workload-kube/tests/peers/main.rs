//! What we believe of other projects' kinds, against those projects' running controllers.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod bench;
mod jobset;
mod kit;
mod kubeflow;
mod kuberay;
mod leader_worker_set;
mod objects;
mod ray_elastic;
mod ray_service;
