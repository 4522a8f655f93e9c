//! v1beta2 AppWrappers in the fault simulation, on a real API server and with the real Kueue.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod children;
mod fixtures;
mod kueue;
mod lifecycle;
mod simulated;
mod webhooks;
