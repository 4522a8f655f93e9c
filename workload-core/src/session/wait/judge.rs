use std::fmt;
use std::time::Duration;

use super::cause::Cause;
use super::one_pod::OnePod;
use super::pod_set::{Goal, PodSet};
use super::protocol::{Next, Observation};
use super::report::Stall;
use super::workload;
use crate::object::ObjectRef;
use crate::session::pod::POD;
use crate::session::{Error, PodQuery, Progress};

/// A callback for changes in a wait's progress. Pass `&|_| {}` to ignore them.
pub type OnProgress<'a> = dyn Fn(&Progress) + Sync + 'a;

/// One wait for readiness: what to watch, and the judge of what is seen. It has no clock.
///
/// A [`WaitClient`](crate::session::WaitClient) drives it like this:
///
/// 1. If there is a [`workload`](Self::workload), read it and [`observe`](Self::observe) it. A
///    client that never does so has every rollout count as done.
/// 2. List the [`pods`](Self::pods) and observe them.
/// 3. Observe each change to either, until the answer is [`Next::Ready`] or an error.
/// 4. Whenever nothing has changed for a moment, explain the [`subject`](Self::subject) and observe
///    that. Without this, progress names only the causes that the pods show.
/// 5. Once the [`timeout`](Self::timeout) has passed, return [`timed_out`](Self::timed_out).
pub struct Wait<'a> {
    subject: ObjectRef,
    query: PodQuery,
    timeout: Duration,
    judge: Judge,
    progress: Option<Progress>,
    on_progress: &'a OnProgress<'a>,
    outage: Option<String>,
    cause: Cause,
}

enum Judge {
    OnePod(Box<OnePod>),
    PodSet(Box<PodSet>),
}

impl<'a> Wait<'a> {
    /// A wait for one pod that already exists.
    pub fn for_pod(
        namespace: &str,
        name: &str,
        timeout: Duration,
        on_progress: &'a OnProgress<'a>,
    ) -> Self {
        Self {
            subject: ObjectRef::namespaced(POD, namespace, name),
            query: PodQuery::Name(name.to_owned()),
            timeout,
            judge: Judge::OnePod(Box::default()),
            progress: None,
            on_progress,
            outage: None,
            cause: Cause::default(),
        }
    }

    pub(in crate::session) fn for_workload(
        goal: Goal,
        selector: String,
        timeout: Duration,
        on_progress: &'a OnProgress<'a>,
    ) -> Self {
        Self {
            subject: goal.workload.clone(),
            query: PodQuery::Selector(selector),
            timeout,
            judge: Judge::PodSet(Box::new(PodSet::new(goal))),
            progress: None,
            on_progress,
            outage: None,
            cause: Cause::default(),
        }
    }

    /// What is waited for: the workload, or the one pod.
    pub fn subject(&self) -> &ObjectRef {
        &self.subject
    }

    /// The namespace of the pods.
    pub fn namespace(&self) -> &str {
        &self.subject.namespace
    }

    /// The pods to watch.
    pub fn pods(&self) -> &PodQuery {
        &self.query
    }

    /// The object that makes the pods. It tells of rollouts, of why pods are missing, and which
    /// pods are left over from an earlier object of the same name.
    pub fn workload(&self) -> Option<&ObjectRef> {
        (self.subject.gvk != POD).then_some(&self.subject)
    }

    /// Whether the workload has a rollout, so that judging by the pods alone could be wrong.
    pub fn has_rollout(&self) -> bool {
        workload::has_rollout(&self.subject.gvk)
    }

    /// The time allowed for the whole wait.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// Takes in an observation, and reports progress if it has changed. The cost is that of the
    /// observation, however many pods there are.
    ///
    /// # Errors
    ///
    /// If the pods will never be ready: [`Error::PodFailed`], [`Error::WorkloadFailed`],
    /// [`Error::Completed`] and, for one pod, [`Error::NotFound`] or [`Error::PodDeleted`].
    pub fn observe(&mut self, observation: Observation) -> Result<Next, Error> {
        let (next, told) = match (observation, &mut self.judge) {
            (Observation::Outage(problem), _) => {
                self.outage = Some(problem);
                return Ok(Next::Watch);
            }
            (Observation::Explained(told), _) => (Ok(Next::Watch), Some(told)),
            (seen, Judge::OnePod(judge)) => (judge.observe(&self.subject, seen), None),
            (seen, Judge::PodSet(judge)) => (judge.observe(seen), None),
        };
        let (mut progress, outline) = match &self.judge {
            Judge::OnePod(judge) => (judge.progress(), judge.outline()),
            Judge::PodSet(judge) => (judge.progress(), judge.outline()),
        };
        match told {
            Some(told) => self.cause.tell(told, &outline),
            None => self.outage = None,
        }
        if let Some(progress) = &mut progress {
            progress.cause = self.cause.current(&outline);
        }
        if let Some(progress) = progress.filter(|new| self.progress.as_ref() != Some(new)) {
            (self.on_progress)(self.progress.insert(progress));
        }
        next
    }

    /// The [`Error::TimedOut`] that explains the last thing seen.
    pub fn timed_out(&self) -> Error {
        let mut stall = Stall {
            workload: self.subject.clone(),
            waited: self.timeout,
            progress: self.progress.clone(),
            expected: 1,
            missing: Vec::new(),
            unready: Vec::new(),
            notes: Vec::new(),
        };
        match &self.judge {
            Judge::OnePod(judge) => judge.explain(&mut stall),
            Judge::PodSet(judge) => judge.explain(&mut stall),
        }
        match (&self.outage, &self.progress) {
            (Some(problem), _) => stall
                .notes
                .push(format!("the last request failed: {problem}")),
            (None, None) => stall
                .notes
                .push("the API server did not answer in time".to_owned()),
            (None, Some(_)) => {}
        }
        Error::TimedOut(Box::new(stall))
    }
}

impl fmt::Debug for Wait<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Wait")
            .field("subject", &self.subject)
            .field("query", &self.query)
            .field("progress", &self.progress)
            .finish_non_exhaustive()
    }
}
