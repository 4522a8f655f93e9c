use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use workload_core::reconcile::ApiError;

use super::{Actor, ActorError};
use crate::simulation::{Change, Cluster};

type Action = dyn Fn(&mut Cluster) -> Result<(), ActorError> + Send + Sync;
type Condition = dyn Fn(&Cluster) -> bool + Send + Sync;

/// A user who does one thing after another. A run fails if the script does not get to its end.
///
/// Anything may happen between two steps, or nothing: a step that needs the operator to have done
/// something comes after an [`until`](Self::until).
#[derive(Clone, Default)]
#[must_use]
pub struct Script {
    steps: VecDeque<(Arc<str>, Step)>,
    waiting_since: Option<Timestamp>,
}

#[derive(Clone)]
enum Step {
    Do(Arc<Action>),
    Until(Arc<Condition>),
    Wait(Duration),
}

impl Script {
    /// A script without steps.
    pub fn new() -> Self {
        Self::default()
    }

    fn step(mut self, name: &str, step: Step) -> Self {
        self.steps.push_back((name.into(), step));
        self
    }

    /// Does something. What `action` returns besides an error is ignored.
    pub fn then<T>(
        self,
        name: &str,
        action: impl Fn(&mut Cluster) -> Result<T, ApiError> + Send + Sync + 'static,
    ) -> Self {
        let action = move |cluster: &mut Cluster| Ok(action(cluster).map(drop)?);
        self.step(name, Step::Do(Arc::new(action)))
    }

    /// Creates an object.
    pub fn create(self, object: Value) -> Self {
        self.then("create", move |cluster| cluster.create(object.clone()))
    }

    /// Waits for a state. The script does not look after every change, so the state has to last.
    pub fn until(
        self,
        name: &str,
        holds: impl Fn(&Cluster) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.step(name, Step::Until(Arc::new(holds)))
    }

    /// Lets virtual time pass, which it does only when nobody has anything to do.
    pub fn wait(self, period: Duration) -> Self {
        self.step("time to pass", Step::Wait(period))
    }
}

impl Actor for Script {
    fn name(&self) -> &'static str {
        "script"
    }

    fn act(&mut self, cluster: &mut Cluster) -> Result<(), ActorError> {
        let Some((name, step)) = self.steps.front() else {
            return Ok(());
        };
        let done = match step {
            Step::Do(action) => {
                action(cluster).map_err(|error| format!("{name}: {error}"))?;
                true
            }
            Step::Until(holds) => holds(cluster),
            Step::Wait(period) => {
                let since = *self.waiting_since.get_or_insert(cluster.now());
                cluster.has_passed(*period, since)
            }
        };
        if done {
            self.steps.pop_front();
            self.waiting_since = None;
            cluster.wake_at(cluster.now());
        }
        Ok(())
    }

    fn is_concerned(&self, _: &Change) -> bool {
        matches!(self.steps.front(), Some((_, Step::Until(_))))
    }

    fn waiting_for(&self) -> Option<&str> {
        self.steps.front().map(|(name, _)| &**name)
    }
}

impl fmt::Debug for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.steps.iter().map(|(name, _)| name);
        f.debug_list().entries(names).finish()
    }
}
