//! Why an object waits, from as few reads as that takes.

mod explanation;
mod facts;
mod inquiry;
mod lookup;
mod pods;
mod queue;
mod quota;
mod reason;
mod workloads;

pub use explanation::{Eviction, Explanation};
pub use inquiry::{Finding, Inquiry};
pub use lookup::{Answer, Lookup, Target};
pub use reason::Reason;
pub use workloads::Link;
pub(super) use workloads::links;
