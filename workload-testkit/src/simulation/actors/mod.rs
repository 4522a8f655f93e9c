//! Everybody in the cluster but the operator.

mod actor;
mod check_states;
mod conditions;
mod garbage_collector;
mod job_controller;
mod kubelet;
mod kueue;
mod multikueue;
mod pods;
mod random_users;
mod script;
mod stateful_set;

pub(super) use actor::FromFn;
pub use actor::{Actor, ActorError};
use conditions::set_condition;
pub(super) use garbage_collector::GarbageCollector;
pub use job_controller::JobController;
pub use kubelet::{Kubelet, PodFate};
pub use kueue::Kueue;
pub(super) use kueue::{holds_quota, replaces};
pub use multikueue::MultiKueue;
pub use random_users::RandomUsers;
pub use script::Script;
pub use stateful_set::StatefulSetController;
