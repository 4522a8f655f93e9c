//! Ways in which quota has gone wrong, each with its right result.

mod false_success;
mod held;
mod scenario;
mod uncharged;
