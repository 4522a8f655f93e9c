//! AppWrappers beside other projects' real controllers. It needs Go to build them.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../v1beta2/fixtures.rs"]
#[expect(dead_code, reason = "the other tests of v1beta2 use the rest")]
mod fixtures;
mod hand_over;
mod kinds;
