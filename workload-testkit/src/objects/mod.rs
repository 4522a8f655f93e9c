//! Objects of any kind as JSON, for arranging and checking a test in a line each.

mod auditor;
mod crd;
mod namespace;
mod pointer;
mod rest;

pub(crate) use auditor::{Auditor, Follower};
pub use crd::stand_in_crd;
pub(crate) use crd::{install_crd, wait_until_served};
pub use namespace::Namespace;
pub(crate) use namespace::reference;
pub(crate) use pointer::{items_at, text_at};
pub(crate) use rest::{Rest, absent_if_not_found};
