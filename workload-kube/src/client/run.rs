//! Feeds a [`Run`] from watches, and carries out its orders.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use futures_util::stream::{self, BoxStream, SelectAll};
use futures_util::{StreamExt, TryStreamExt, future};
use serde_json::Value;
use tokio::sync::watch;
use workload_core::object::ObjectRef;
use workload_core::session::driver::{Order, Run, Seen, StartedPod};
use workload_core::session::{Error, Explanation, LogSource, RunClient, RunEvent};

use super::SessionClient;
use super::follow::{Change, Changes};
use super::logs::{Logs, Phase, Signal};
use super::request::within;
use crate::discovery::Endpoint;

impl RunClient for SessionClient {
    fn follow(&self, job: &ObjectRef) -> BoxStream<'static, Result<RunEvent, Error>> {
        let driver = future::ready(Driver::new(self, job).map(Box::new));
        let batches = stream::once(driver).map_ok(|driver| {
            stream::try_unfold(driver, |mut driver| async {
                let events = driver.next().await?;
                Ok::<_, Error>(events.map(|events| (stream::iter(events).map(Ok), driver)))
            })
        });
        batches.try_flatten().try_flatten().boxed()
    }
}

/// With the position of the query that it is from.
type PodChange = (usize, Change<StartedPod>);

struct Driver {
    client: SessionClient,
    run: Run,
    job: Changes<Value>,
    workloads: Changes<Value>,
    /// A job is queued before it starts, so its Workloads are listed before its pods.
    awaits_workloads: bool,
    pods: SelectAll<BoxStream<'static, Result<PodChange, Error>>>,
    explanations: BoxStream<'static, Box<Explanation>>,
    reader: Arc<Logs>,
    logs: SelectAll<BoxStream<'static, Vec<RunEvent>>>,
    signals: BTreeMap<Arc<LogSource>, watch::Sender<Signal>>,
    is_finishing: bool,
    last: Option<RunEvent>,
}

impl Driver {
    fn new(client: &SessionClient, job: &ObjectRef) -> Result<Self, Error> {
        Ok(Self {
            client: client.clone(),
            run: Run::new(job.clone())?,
            job: client.follow_object(job),
            workloads: stream::pending().boxed(),
            awaits_workloads: false,
            pods: SelectAll::new(),
            explanations: client.explanations(job),
            reader: Logs::new(client.clone(), within(&Endpoint::pods(), &job.namespace)?),
            logs: SelectAll::new(),
            signals: BTreeMap::new(),
            is_finishing: false,
            last: None,
        })
    }

    /// The next events, which may be none; `None` after the last.
    async fn next(&mut self) -> Result<Option<Vec<RunEvent>>, Error> {
        if self.is_finishing {
            let lines = self.logs.next().await;
            return Ok(lines.or_else(|| Some(vec![self.last.take()?])));
        }
        let seen = tokio::select! {
            biased;
            Some(change) = self.workloads.next() => self.of_workloads(change),
            Some(change) = self.job.next() => of_job(change?),
            Some(change) = self.pods.next(), if !self.awaits_workloads => of_pods(change?),
            Some(told) = self.explanations.next(), if self.run.may_be_waiting() => {
                vec![Seen::Explained(told)]
            }
            Some(lines) = self.logs.next() => return Ok(Some(lines)),
        };
        if !matches!(seen.as_slice(), [Seen::Explained(_)]) {
            self.explanations = self.client.explanations(self.run.job());
        }
        let mut events = Vec::new();
        for seen in seen {
            for order in self.run.observe(seen)? {
                self.obey(order, &mut events)?;
            }
        }
        Ok(Some(events))
    }

    /// Without Kueue, or the permission, a run has fewer events.
    fn of_workloads(&mut self, change: Result<Change<Value>, Error>) -> Vec<Seen> {
        self.awaits_workloads = false;
        match change {
            Ok(Change::Listed(all)) => all.into_iter().map(Seen::Workload).collect(),
            Ok(Change::Changed(one)) => vec![Seen::Workload(one)],
            Ok(Change::Deleted(one)) => vec![Seen::WorkloadGone(one)],
            Ok(Change::Outage(_)) => Vec::new(),
            Err(error) => {
                tracing::debug!(%error, "Workloads are not followed");
                self.workloads = stream::pending().boxed();
                Vec::new()
            }
        }
    }

    fn obey(&mut self, order: Order, events: &mut Vec<RunEvent>) -> Result<(), Error> {
        let (client, namespace) = (&self.client, &self.run.job().namespace);
        match order {
            Order::Emit(event) => events.push(event),
            Order::FollowWorkloads(link) => {
                self.workloads = client.follow_workloads(namespace, &link);
                self.awaits_workloads = true;
            }
            Order::FollowPods(queries) => {
                self.pods.clear();
                for (index, query) in queries.iter().enumerate() {
                    let changes = client.follow_pods(namespace, query)?;
                    self.pods
                        .push(changes.map_ok(move |change| (index, change)).boxed());
                }
            }
            Order::Read(source, state) => match self.signals.entry(Arc::clone(&source)) {
                Entry::Occupied(known) => known.get().send_modify(|signal| signal.state = state),
                Entry::Vacant(slot) => {
                    let phase = Phase::Live;
                    let (sender, signal) = watch::channel(Signal { state, phase });
                    slot.insert(sender);
                    self.logs.push(self.reader.read(source, signal));
                }
            },
            Order::Forget(source) => {
                if let Some(sender) = self.signals.remove(&source) {
                    sender.send_modify(|signal| signal.phase = Phase::PodGone);
                }
            }
            Order::Finish(last) => {
                (self.is_finishing, self.last) = (true, Some(last));
                for sender in self.signals.values() {
                    sender.send_modify(|signal| signal.phase = Phase::JobEnded);
                }
            }
        }
        Ok(())
    }
}

fn of_job(change: Change<Value>) -> Vec<Seen> {
    match change {
        Change::Listed(mut jobs) => vec![Seen::Job(jobs.pop())],
        Change::Changed(job) => vec![Seen::Job(Some(job))],
        // Its last state may be the first to show its end.
        Change::Deleted(job) => vec![Seen::Job(Some(job)), Seen::Job(None)],
        Change::Outage(_) => Vec::new(),
    }
}

fn of_pods((query, change): PodChange) -> Vec<Seen> {
    match change {
        Change::Listed(pods) => vec![Seen::Pods(query, pods)],
        Change::Changed(pod) => vec![Seen::Pod(query, Box::new(pod))],
        Change::Deleted(pod) => vec![Seen::PodGone(Box::new(pod))],
        Change::Outage(_) => Vec::new(),
    }
}
