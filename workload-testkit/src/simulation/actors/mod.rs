//! Everybody in the cluster but the operator.

mod garbage_collector;
mod job_controller;
mod kubelet;
mod kueue;
mod script;

use super::{Change, Cluster};
pub(super) use garbage_collector::GarbageCollector;
pub use job_controller::JobController;
pub use kubelet::{Kubelet, PodFate};
pub use kueue::Kueue;
pub(super) use kueue::holds_quota;
pub use script::Script;

/// Why an actor's turn failed. It fails the run.
pub type ActorError = Box<dyn std::error::Error + Send + Sync>;

/// Somebody else in the cluster: a user, Kueue, another controller.
///
/// An actor has a turn at the start, at some point after each change that concerns it (its own
/// included), and when it [asked to be woken](Cluster::wake_at). Nothing else happens during a
/// turn, so one write a turn lets the most orders of events be explored.
pub trait Actor: Send + Sync + 'static {
    /// Its name in traces, and as the [author](Change::author) of its changes.
    fn name(&self) -> &str;

    /// Takes a turn.
    ///
    /// # Errors
    ///
    /// If the scenario has gone wrong.
    fn act(&mut self, cluster: &mut Cluster) -> Result<(), ActorError>;

    /// Whether a change may give it something to do. Saying no only saves time.
    fn is_concerned(&self, _change: &Change) -> bool {
        true
    }

    /// What it has yet to see. A run that comes to rest before that fails.
    fn waiting_for(&self) -> Option<&str> {
        None
    }
}

#[derive(Clone)]
pub(super) struct FromFn<F> {
    pub(super) name: String,
    pub(super) act: F,
}

impl<F> Actor for FromFn<F>
where
    F: FnMut(&mut Cluster) -> Result<(), ActorError> + Send + Sync + 'static,
{
    fn name(&self) -> &str {
        &self.name
    }

    fn act(&mut self, cluster: &mut Cluster) -> Result<(), ActorError> {
        (self.act)(cluster)
    }
}

/// Adds or replaces a condition, given as its type, status and reason. Its time moves only with its status.
fn set_condition(
    conditions: &mut Vec<serde_json::Value>,
    (type_, holds, reason): (&str, bool, &str),
    cluster: &Cluster,
) {
    let status = if holds { "True" } else { "False" };
    let old = conditions.iter_mut().find(|old| old["type"] == type_);
    let time = match &old {
        Some(old) if old["status"] == status => old["lastTransitionTime"].clone(),
        _ => super::object::stamp(cluster.now()),
    };
    let condition = serde_json::json!({
        "type": type_,
        "status": status,
        "reason": reason,
        "message": reason,
        "lastTransitionTime": time,
    });
    match old {
        Some(old) => *old = condition,
        None => conditions.push(condition),
    }
}
