//! What a session needs to know of a pod.

mod obstacle;
mod progress;
mod rank;
mod summary;
mod view;

pub use obstacle::{Obstacle, ObstacleKind};
pub use progress::{Progress, ReadyCount, WaitReason};
pub use rank::Ranking;
pub(super) use summary::POD;
pub use summary::PodSummary;
