//! MCAD v1beta1: its rules in a simulated cluster, under faults, and on a real control plane.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod capacity;
mod cluster;
mod dispatch;
mod faults;
mod hand_over;
mod running;
mod success;
mod support;
mod webhook;
