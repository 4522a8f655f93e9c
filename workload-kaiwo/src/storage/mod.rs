//! A workload's volume claims, and the Job that fills them.

mod claim;
mod desired;
mod download;
pub(crate) mod names;

pub(crate) use desired::Storage;
pub(crate) use download::Download;
