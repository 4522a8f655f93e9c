//! How reconcilers and webhooks read the server, and how it calls webhooks.

mod admission;
mod feed;
mod reads;

pub(super) use admission::Admission;
pub(super) use feed::Feed;
pub(super) use reads::{Authorizer, Identity, Reads, unavailable};
