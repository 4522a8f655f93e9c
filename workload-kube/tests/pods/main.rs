//! The pod integration on a real control plane, with and against the real Kueue.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod differential;
mod hand_over;
mod lifecycle;
mod quota;
mod serving;
mod specs;
mod support;
mod webhook;
