use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::event::RunEvent;
use super::pods::Pods;
use super::protocol::{Order, Seen};
use crate::kinds::{KnownKind, Outcome};
use crate::kueue::{Workload, keys};
use crate::object::{Condition, ObjectRef};
use crate::session::explain::links;
use crate::session::pod::{POD, PodFamily, StartedPod};
use crate::session::prepare::text;
use crate::session::{Error, Eviction, Explanation, Reason};

/// Follows one job: a client shows it the job, and then does as it is told. It has no clock.
#[derive(Debug)]
pub struct Run {
    job: ObjectRef,
    kind: &'static KnownKind,
    uid: Option<String>,
    family: PodFamily,
    /// The queries whose first list is still to come.
    unlisted: BTreeSet<usize>,
    pods: Pods,
    follows_workloads: bool,
    queue: Option<String>,
    /// By UID, the time of the eviction that each Workload shows.
    evictions: BTreeMap<String, Option<Timestamp>>,
    /// The Workloads that are not admitted.
    waiting: BTreeSet<String>,
    blocked: Option<Box<Explanation>>,
    outcome: Option<Outcome>,
}

impl Run {
    /// # Errors
    ///
    /// [`Error::UnknownKind`] if nothing says when such a job has ended.
    pub fn new(job: ObjectRef) -> Result<Self, Error> {
        Ok(Self {
            kind: KnownKind::find(&job.gvk).ok_or_else(|| Error::UnknownKind(job.gvk.clone()))?,
            job,
            uid: None,
            family: PodFamily::default(),
            unlisted: BTreeSet::new(),
            pods: Pods::default(),
            follows_workloads: false,
            queue: None,
            evictions: BTreeMap::new(),
            waiting: BTreeSet::new(),
            blocked: None,
            outcome: None,
        })
    }

    /// The job.
    pub fn job(&self) -> &ObjectRef {
        &self.job
    }

    /// Whether it is worth asking why the job waits.
    pub fn may_be_waiting(&self) -> bool {
        let is_short = self.pods.are_short_of(self.family.expected().unwrap_or(1));
        self.uid.is_some() && self.outcome.is_none() && (is_short || !self.waiting.is_empty())
    }

    /// Takes in what was seen.
    ///
    /// # Errors
    ///
    /// If the job does not exist, or is deleted before its end.
    pub fn observe(&mut self, seen: Seen) -> Result<Vec<Order>, Error> {
        let mut orders = match seen {
            // A job may be deleted as soon as it has ended.
            Seen::Job(_) if self.outcome.is_some() => Vec::new(),
            Seen::Job(job) => self.of_job(job.as_ref())?,
            Seen::Workload(workload) => self.of_workload(&workload),
            Seen::WorkloadGone(workload) => self.forget(text(&workload, "/metadata/uid")),
            Seen::Pods(query, pods) => {
                self.unlisted.remove(&query);
                let mut orders = self.pods.keep(query, &pods);
                orders.extend(pods.iter().flat_map(|pod| self.of_pod(query, pod)));
                orders
            }
            Seen::Pod(query, pod) => self.of_pod(query, &pod),
            Seen::PodGone(pod) => self.pods.remove(&pod.summary.name),
            Seen::Explained(explanation) => self.of_explanation(explanation)?,
        };
        if !self.may_be_waiting() {
            self.blocked = None;
        }
        if let Some(outcome) = self.outcome.clone().filter(|_| self.unlisted.is_empty()) {
            let exit_code = if outcome.succeeded {
                0
            } else {
                self.pods.exit_code().unwrap_or(1)
            };
            orders.push(Order::Finish(RunEvent::Finished { outcome, exit_code }));
        }
        Ok(orders)
    }

    fn of_job(&mut self, job: Option<&Value>) -> Result<Vec<Order>, Error> {
        let is_same = |job: &&Value| {
            self.uid
                .as_ref()
                .is_none_or(|it| job["metadata"]["uid"] == **it)
        };
        let job = match (job.filter(is_same), &self.uid) {
            (Some(job), _) => job,
            (None, None) => return Err(Error::NotFound(self.job.clone())),
            (None, Some(_)) => return Err(Error::Deleted(self.job.clone())),
        };
        self.uid = Some(text(job, "/metadata/uid").to_owned());
        self.outcome = self.kind.outcome(job);

        let mut orders = Vec::new();
        let names_queue = job["metadata"]["labels"][keys::QUEUE_NAME].is_string();
        if !self.follows_workloads && (names_queue || self.kind.is_suspended(job)) {
            self.follows_workloads = true;
            orders.push(Order::FollowWorkloads(links(job)));
        }
        let family = PodFamily::of(&self.job.gvk, job);
        let completions = job["spec"]["completions"].as_i64().unwrap_or(1);
        self.pods.is_single = family.expected() == Some(1) && completions <= 1;
        // At the end the pods are listed once more, since their watch may lag behind the job's.
        if family.queries() != self.family.queries() || self.outcome.is_some() {
            self.unlisted = (0..family.queries().len()).collect();
            orders.push(Order::FollowPods(family.queries().to_vec()));
        }
        self.family = family;
        // A pod that has ended may be gone before it is listed.
        if self.job.gvk == POD
            && self.outcome.is_some()
            && let Ok(pod) = StartedPod::deserialize(job)
        {
            orders.extend(self.of_pod(0, &pod));
        }
        Ok(orders)
    }

    fn of_pod(&mut self, query: usize, pod: &StartedPod) -> Vec<Order> {
        if !self.family.has(&pod.summary) {
            return Vec::new();
        }
        self.pods.put(query, pod, self.job.gvk == POD)
    }

    fn of_workload(&mut self, workload: &Value) -> Vec<Order> {
        let uid = text(workload, "/metadata/uid").to_owned();
        let open = Workload::deserialize(workload).ok();
        let Some(workload) = open.filter(|it| !it.is_finished()) else {
            return self.forget(&uid);
        };
        let mut events = Vec::new();
        let queue = &workload.spec.queue_name;
        if self.queue.replace(queue.clone()).as_ref() != Some(queue) {
            let queue = queue.clone();
            events.push(RunEvent::Queued { queue });
        }
        let since = workload.eviction().map(Condition::since);
        let before = match since {
            Some(since) => self.evictions.insert(uid.clone(), since),
            None => self.evictions.remove(&uid),
        };
        if since != before {
            let eviction = Eviction::of(&workload).map(Box::new);
            events.extend(eviction.map(RunEvent::Preempted));
        }
        if workload.is_admitted() && since.is_none() {
            self.waiting.remove(&uid);
        } else {
            self.waiting.insert(uid);
        }
        events.into_iter().map(Order::Emit).collect()
    }

    fn forget(&mut self, workload: &str) -> Vec<Order> {
        self.waiting.remove(workload);
        self.evictions.remove(workload);
        Vec::new()
    }

    fn of_explanation(&mut self, explanation: Box<Explanation>) -> Result<Vec<Order>, Error> {
        // Only its Workload shows that a job will never be started.
        if let Reason::Ended(outcome) = &explanation.reason
            && outcome.reason == "FailedToStart"
        {
            let (object, reason) = (Box::new(self.job.clone()), outcome.message.clone());
            return Err(Error::WorkloadFailed { object, reason });
        }
        let now = Some(explanation).filter(|it| it.is_wait());
        let is_new = std::mem::replace(&mut self.blocked, now.clone()) != now;
        let event = now.filter(|_| is_new).map(RunEvent::Blocked);
        Ok(event.into_iter().map(Order::Emit).collect())
    }
}
