//! Elastic jobs beside the real Kueue, which serves them by default from v0.18.

mod example;
mod hand_over;
mod scaling;
mod support;
mod webhooks;
