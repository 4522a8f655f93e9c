//! KaiwoServices: what they become, in the fault simulation, on a real API server and with Kueue.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod building;
mod cluster;
mod kueue;
mod original;
mod simulated;
mod support;
mod switching;
