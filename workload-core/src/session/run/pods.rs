//! The pods of a run: which have started, what they log, and how they failed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::event::{LogSource, RunEvent};
use super::protocol::Order;
use crate::kinds::PodPhase;
use crate::session::pod::{ContainerState, StartedPod};

#[derive(Debug, Default)]
pub(super) struct Pods {
    /// Whether the job is known to run only one at a time, and to be done with that.
    pub(super) is_single: bool,
    by_name: BTreeMap<String, Tracked>,
    started: usize,
    /// Those that are ready or have succeeded.
    settled: BTreeSet<String>,
    /// Those that are live and not ready.
    unready: BTreeSet<String>,
    failure: Option<(Option<Timestamp>, i32)>,
}

#[derive(Debug, Default)]
struct Tracked {
    uid: String,
    query: usize,
    logs: BTreeMap<String, (Arc<LogSource>, ContainerState)>,
    is_first: bool,
    failure: Option<(Option<Timestamp>, i32)>,
}

impl Pods {
    /// `counts_when_deleted` if a pod that is killed is the job's failure, not a mere interruption.
    pub(super) fn put(
        &mut self,
        query: usize,
        pod: &StartedPod,
        counts_when_deleted: bool,
    ) -> Vec<Order> {
        let (summary, name) = (&pod.summary, &pod.summary.name);
        let is_successor = (self.by_name.get(name)).is_some_and(|known| known.uid != summary.uid);
        let mut orders = if is_successor {
            self.remove(name)
        } else {
            Vec::new()
        };
        let is_done = summary.phase == PodPhase::Succeeded && !summary.deleting;
        for (set, is_in) in [
            (&mut self.settled, summary.is_ready || is_done),
            (&mut self.unready, summary.is_live() && !summary.is_ready),
        ] {
            if is_in {
                set.insert(name.clone());
            } else {
                set.remove(name);
            }
        }
        let tracked = self.by_name.entry(name.clone()).or_default();
        (tracked.uid, tracked.query) = (summary.uid.clone(), query);
        if tracked.logs.is_empty() && !pod.containers.is_empty() {
            tracked.is_first = self.started == 0;
            self.started += 1;
            orders.push(Order::Emit(RunEvent::Started { pod: name.clone() }));
        }
        for (container, state) in &pod.containers {
            let source = match tracked.logs.get(container) {
                Some((_, known)) if known == state => continue,
                Some((source, _)) => Arc::clone(source),
                None => Arc::new(source(pod, container, self.is_single && tracked.is_first)),
            };
            (tracked.logs).insert(container.clone(), (Arc::clone(&source), *state));
            orders.push(Order::Read(source, *state));
        }
        if let Some((_, exit_code)) = pod.failure
            && pod.failure != tracked.failure
            && (!summary.deleting || counts_when_deleted)
            && summary.phase != PodPhase::Succeeded
        {
            (tracked.failure, self.failure) = (pod.failure, self.failure.max(pod.failure));
            let pod = name.clone();
            orders.push(Order::Emit(RunEvent::Exited { pod, exit_code }));
        }
        orders
    }

    pub(super) fn remove(&mut self, name: &str) -> Vec<Order> {
        self.settled.remove(name);
        self.unready.remove(name);
        let logs = self
            .by_name
            .remove(name)
            .into_iter()
            .flat_map(|pod| pod.logs);
        logs.map(|(_, (source, _))| Order::Forget(source)).collect()
    }

    /// Removes the pods that a query had found, and that its new list lacks.
    pub(super) fn keep(&mut self, query: usize, listed: &[StartedPod]) -> Vec<Order> {
        let listed = listed
            .iter()
            .map(|pod| &pod.summary.name)
            .collect::<BTreeSet<_>>();
        let known = self.by_name.iter();
        let gone = known.filter(|(name, pod)| pod.query == query && !listed.contains(name));
        let gone = gone.map(|(name, _)| name.clone()).collect::<Vec<_>>();
        gone.iter().flat_map(|name| self.remove(name)).collect()
    }

    pub(super) fn are_short_of(&self, expected: usize) -> bool {
        !self.unready.is_empty() || self.settled.len() < expected
    }

    pub(super) fn exit_code(&self) -> Option<i32> {
        self.failure.map(|(_, code)| code)
    }
}

fn source(pod: &StartedPod, container: &str, is_only_pod: bool) -> LogSource {
    let name = &pod.summary.name;
    let prefix = match (is_only_pod, pod.summary.container_names == [container]) {
        (true, true) => String::new(),
        (true, false) => container.to_owned(),
        (false, true) => name.clone(),
        (false, false) => format!("{name}/{container}"),
    };
    LogSource {
        pod: name.clone(),
        container: container.to_owned(),
        prefix,
    }
}
