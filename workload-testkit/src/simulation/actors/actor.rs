use crate::simulation::{Change, Cluster};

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
pub(in crate::simulation) struct FromFn<F> {
    pub(in crate::simulation) name: String,
    pub(in crate::simulation) act: F,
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
