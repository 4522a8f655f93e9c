//! Feeds a [`Wait`] from watches, and keeps its time.

use async_trait::async_trait;
use futures_util::{StreamExt, stream};
use serde_json::Value;
use workload_core::session::{Error, Next, Observation, PodSummary, Wait, WaitClient};

use super::SessionClient;
use super::follow::Change;

#[async_trait]
impl WaitClient for SessionClient {
    async fn wait<'a>(&self, wait: &mut Wait<'a>) -> Result<(), Error> {
        let outcome = tokio::time::timeout(wait.timeout(), self.feed(wait)).await;
        outcome.unwrap_or_else(|_| Err(wait.timed_out()))
    }
}

impl SessionClient {
    async fn feed(&self, wait: &mut Wait<'_>) -> Result<(), Error> {
        let mut pods = self.follow_pods(wait.namespace(), wait.pods())?;
        let (mut workload, mut pods_are_due) = match wait.workload() {
            Some(object) => (self.follow_object(object), false),
            None => (stream::pending().boxed(), true),
        };
        // The workload's watch would take the open connection, and a wait that one list of pods
        // decides would pay for a second.
        let mut pods_are_listed = false;
        let mut explanations = self.explanations(wait.subject());
        loop {
            let observation = tokio::select! {
                biased;
                Some(change) = workload.next(), if pods_are_listed || !pods_are_due => match change {
                    // Without a rollout, permission to watch pods is enough.
                    Err(Error::Denied { .. }) if !wait.has_rollout() => {
                        (workload, pods_are_due) = (stream::pending().boxed(), true);
                        continue;
                    }
                    change => of_workload(change?),
                },
                Some(change) = pods.next(), if pods_are_due => {
                    pods_are_listed = true;
                    of_pods(change?)
                }
                Some(told) = explanations.next(), if pods_are_listed => Observation::Explained(told),
                else => return Err(wait.timed_out()),
            };
            if !matches!(observation, Observation::Explained(_)) {
                explanations = self.explanations(wait.subject());
            }
            pods_are_due |= matches!(observation, Observation::Workload(_));
            match wait.observe(observation)? {
                Next::Watch => {}
                Next::ListPods => pods = self.follow_pods(wait.namespace(), wait.pods())?,
                Next::Ready => return Ok(()),
            }
        }
    }
}

fn of_workload(change: Change<Value>) -> Observation {
    match change {
        Change::Listed(mut objects) => Observation::Workload(objects.pop()),
        Change::Changed(object) => Observation::Workload(Some(object)),
        Change::Deleted(_) => Observation::Workload(None),
        Change::Outage(problem) => Observation::Outage(problem),
    }
}

fn of_pods(change: Change<PodSummary>) -> Observation {
    match change {
        Change::Listed(pods) => Observation::Pods(pods),
        Change::Changed(pod) => Observation::Pod(Box::new(pod)),
        Change::Deleted(pod) => Observation::PodGone(pod.name),
        Change::Outage(problem) => Observation::Outage(problem),
    }
}
