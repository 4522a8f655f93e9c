//! The job framework on a real control plane, and with the real Kueue.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../../examples/custom_job/controller.rs"]
mod controller;
#[path = "../../examples/custom_job/queueing.rs"]
mod queueing;
#[path = "../../examples/custom_job/render.rs"]
mod render;

mod admission;
mod definitions;
mod examples;
mod lifecycle;
mod parity;
mod support;
mod v1beta1;
mod waiting;
