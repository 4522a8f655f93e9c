//! The pure half of following a job to its end: a judge of what a client sees, and a reader of logs.

mod event;
mod judge;
mod log;
mod pods;
mod protocol;

pub use event::{LogLine, LogSource, RunEvent};
pub use judge::Run;
pub use log::LogCursor;
pub use protocol::{Order, Seen};
