//! The job framework on a real control plane, and with the real Kueue.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../../examples/budget/budget.rs"]
mod budget;
#[path = "../../examples/custom_job/controller.rs"]
mod controller;
#[path = "../../examples/custom_job/queueing.rs"]
mod queueing;
#[path = "../../examples/custom_job/render.rs"]
mod render;

mod admission;
mod checks;
mod declared;
mod definitions;
mod elastic;
mod examples;
mod kube_controller;
mod kueue_v0_19;
mod lifecycle;
mod multikueue;
mod parity;
mod quota;
mod support;
mod v1beta1;
mod waiting;
mod wrong_paths;
