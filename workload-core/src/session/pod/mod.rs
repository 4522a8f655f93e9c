//! What a session needs to know of a pod.

mod containers;
mod family;
mod obstacle;
mod progress;
mod query;
mod rank;
mod summary;
mod view;

pub use containers::{ContainerState, StartedPod};
pub(super) use family::PodFamily;
pub use obstacle::{Obstacle, ObstacleKind};
pub use progress::{Progress, ReadyCount, WaitReason};
pub use query::PodQuery;
pub use rank::Ranking;
pub(super) use summary::POD;
pub use summary::PodSummary;
