//! One walk over the whole queue.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use workload_core::object::Condition;
use workload_core::reconcile::{Cache, Effect, Observed, Plan, ReadError, Reader, Selector, Write};
use workload_core::resources::ResourceList;

use super::ledger::{Info, Ledger};
use super::quota::{self, Quota, Rooms};
use super::shortage::{Explanation, Shortage};
use crate::cluster::after;
use crate::v1beta1::demand::{Demand, add, deduct};
use crate::v1beta1::pods::{self, Pods};
use crate::v1beta1::wrapper::{self, Wrapper, queued_condition};
use crate::v1beta1::{AppWrapper, QueuedReason};

/// The most wrappers that are chosen and not yet dispatched. It bounds the ledger.
const MOST_AWAITED: usize = 2048;
/// The same for one namespace, so that one whose wrappers are stuck does not fill the ledger.
const MOST_AWAITED_IN_A_NAMESPACE: usize = 128;
/// The most conditions that are updated in one pass.
const BATCH: usize = 256;
/// How many of those that wait are told each change in what is available. Telling a whole queue would
/// rewrite it whenever anything starts or ends.
const KEPT_CURRENT: usize = 32;
const WRITES_AT_ONCE: usize = 8;

type Seen = Arc<Observed<Wrapper>>;
type Rank<'a> = (Reverse<i32>, Option<Timestamp>, &'a str);
/// A queued wrapper, behind its rank and the hash of its demand.
type Candidate<'a> = (Rank<'a>, u64, &'a Seen, &'a Demand);

#[derive(Debug)]
pub(super) struct Round {
    info: Option<Arc<Observed<Info>>>,
    newest_version: u64,
    /// The wrappers that reserve capacity, and those whose dispatch is committed but not written.
    holders: Vec<Holder>,
    /// The requests of the labelled pods that no holder accounts for. The capacity leaves them out.
    unreserved: ResourceList,
    queue: Vec<Seen>,
    quotas: Vec<Arc<Observed<Quota>>>,
}

#[derive(Debug)]
struct Holder {
    wrapper: Seen,
    pods: Pods,
}

#[derive(Default)]
struct Choice<'a> {
    /// Whether to find out which conditions are out of date.
    explains: bool,
    /// Those that the ledger has already.
    awaited: Vec<&'a Seen>,
    chosen: Vec<&'a Seen>,
    /// Those that stay queued for a reason that their condition does not yet give.
    passed_over: Vec<(&'a Seen, Condition)>,
    /// How many stay queued in all.
    waiting: usize,
    next_round: Option<Timestamp>,
}

impl Round {
    pub(super) async fn observe(cluster: &Reader<'_>) -> Result<Self, ReadError> {
        let info = Info::in_force(cluster)?;
        let wrappers = if cluster.is_confirming() {
            let everything = Selector::all();
            let live = cluster.list_live(&AppWrapper::GVK, "", &everything).await?;
            live.into_iter().map(Arc::new).collect()
        } else {
            cluster.list(&wrapper::watch(), "")?
        };
        let mut round = Self::new(info, &wrappers);
        round.read_usage(cluster)?;
        Ok(round)
    }

    /// A round that knows of no pods and no quotas.
    pub(super) fn new(info: Option<Arc<Observed<Info>>>, wrappers: &[Seen]) -> Self {
        let is_owed = |wrapper: &Seen| info.as_ref().is_some_and(|info| info.awaits(wrapper));
        let (mut holders, mut queue) = (Vec::new(), Vec::new());
        for wrapper in wrappers {
            if wrapper.reserves() || is_owed(wrapper) {
                holders.push(Holder {
                    wrapper: wrapper.clone(),
                    pods: Pods::new(),
                });
            } else if wrapper.is_queued() {
                queue.push(wrapper.clone());
            }
        }
        holders.sort_by_key(|holder| Reverse(holder.wrapper.priority));
        Self {
            info,
            newest_version: wrappers.iter().map(|it| it.version).max().unwrap_or(0),
            holders,
            unreserved: ResourceList::new(),
            queue,
            quotas: Vec::new(),
        }
    }

    fn read_usage(&mut self, cache: &Cache) -> Result<(), ReadError> {
        let mut reserved = HashSet::new();
        for Holder { wrapper, pods } in &mut self.holders {
            *pods = pods::of_wrapper(cache, wrapper)?;
            reserved.insert((wrapper.namespace(), wrapper.name()));
        }
        for pod in cache.lookup(&pods::watch(), &pods::PLACED, "", "")? {
            if let Some(member) = &pod.member
                && !reserved.contains(&(pod.namespace(), member.wrapper.as_str()))
            {
                add(&mut self.unreserved, pod.requests.each());
            }
        }
        self.quotas = cache.list(&quota::watch(), "")?;
        Ok(())
    }

    /// Records the wrappers that are to be dispatched.
    pub(super) fn commit(&self, now: Timestamp) -> Plan {
        let choice = self.choose(Choice::default(), now);
        let mut plan = Plan::new();
        plan.wake_at = choice.next_round;
        // A cache that may be stale is good enough to learn that nothing fits.
        let Some(info) = self.info.as_ref().filter(|_| !choice.chosen.is_empty()) else {
            return plan;
        };
        plan.confirm_live = !info.is_reached_by(self.newest_version);
        let chosen = choice.awaited.iter().chain(&choice.chosen);
        let ledger = Ledger {
            seen: self.newest_version,
            chosen: chosen.map(|wrapper| wrapper.uid().to_owned()).collect(),
        };
        plan.then(ledger.write_to(info))
    }

    /// Tells the others why they wait.
    pub(super) fn explain(&self, now: Timestamp) -> Plan {
        let explaining = Choice {
            explains: true,
            ..Choice::default()
        };
        let choice = self.choose(explaining, now);
        let writes = choice.passed_over.into_iter().map(|(wrapper, condition)| {
            let mut conditions = wrapper.status.conditions.clone();
            conditions.set(condition, now);
            Write::patch_status(wrapper.pinned(), json!({"conditions": conditions}))
        });
        let mut plan = Plan::from_iter(Effect::parallel(WRITES_AT_ONCE, writes.collect()));
        plan.wake_at = choice.next_round;
        plan
    }

    /// Walks down the priorities, taking from one running total whatever is reserved at each.
    fn choose<'a>(&'a self, mut choice: Choice<'a>, now: Timestamp) -> Choice<'a> {
        let mut available = self.info.as_ref().map(|info| info.capacity.clone());
        if let Some(available) = &mut available {
            deduct(available, &self.unreserved);
        }
        let mut rooms = Rooms::new(&self.quotas);
        let mut awaited_in: HashMap<&str, usize> = HashMap::new();
        for Holder { wrapper, pods } in &self.holders {
            if let Ok(declared) = &wrapper.demand {
                rooms.reserve(wrapper.namespace(), declared, pods);
            }
            if wrapper.is_queued() {
                choice.awaited.push(wrapper);
                *awaited_in.entry(wrapper.namespace()).or_default() += 1;
            }
        }

        let mut holders = self.holders.iter().peekable();
        // Who was passed over with nothing to write, since the totals last moved. A long queue has
        // few different wrappers, and reading each one's amounts would miss the CPU's cache.
        let mut settled = BTreeSet::new();
        for ((Reverse(priority), ..), demand_hash, wrapper, demand) in
            self.candidates(now, &mut choice)
        {
            let Some(available) = &mut available else {
                let why = Explanation {
                    cause: "no capacity is known: create a ClusterInfo".to_owned(),
                    available: String::new(),
                };
                choice.pass_over(wrapper, QueuedReason::InsufficientResources, &why, now);
                continue;
            };
            while let Some(holder) = holders.next_if(|holder| holder.wrapper.priority >= priority) {
                deduct(available, &holder.reservation());
                settled.clear();
            }
            if settled.contains(&demand_hash) {
                choice.waiting += 1;
                continue;
            }
            let in_cluster = Shortage::of(&demand.requests, available).explain("the cluster");
            let obstacle = in_cluster
                .map(|why| (QueuedReason::InsufficientResources, why))
                .or_else(|| {
                    let shortage = rooms.shortage(wrapper.namespace(), demand);
                    let why = shortage.explain("the namespace's quota")?;
                    Some((QueuedReason::InsufficientQuota, why))
                });
            if let Some((reason, why)) = obstacle {
                let is_shown = choice.pass_over(wrapper, reason, &why, now);
                settled.extend(is_shown.then_some(demand_hash));
                continue;
            }
            // Each dispatch brings another round.
            if choice.awaited.len() + choice.chosen.len() >= MOST_AWAITED {
                break;
            }
            deduct(available, &demand.requests);
            rooms.reserve(wrapper.namespace(), demand, &[]);
            settled.clear();
            // One that has to wait for its neighbours keeps its claim against those behind it.
            let awaited = awaited_in.entry(wrapper.namespace()).or_default();
            if *awaited < MOST_AWAITED_IN_A_NAMESPACE {
                *awaited += 1;
                choice.chosen.push(wrapper);
            }
        }
        choice
    }

    /// The queued wrappers whose pause is over, in the order of their claims.
    fn candidates(&self, now: Timestamp, choice: &mut Choice<'_>) -> Vec<Candidate<'_>> {
        let mut ready = Vec::with_capacity(self.queue.len());
        for wrapper in &self.queue {
            let requeued = wrapper.status.requeue_timestamp.as_ref();
            match requeued.map(|time| after(time.0, wrapper.scheduling.pause_time())) {
                Some(end) if now <= end => choice.resume_by(after(end, Duration::from_millis(1))),
                _ => ready.extend(wrapper.demand.as_ref().ok().map(|demand| {
                    let rank = (Reverse(wrapper.priority), wrapper.created, wrapper.uid());
                    (rank, wrapper.demand_hash, wrapper, demand)
                })),
            }
        }
        ready.sort_unstable_by_key(|(rank, ..)| *rank);
        ready
    }
}

impl Holder {
    /// Of each resource, the larger of what is declared and what the bound pods ask for.
    fn reservation(&self) -> ResourceList {
        let mut used = ResourceList::new();
        for pod in self.pods.iter().filter(|pod| pod.node.is_some()) {
            add(&mut used, pod.requests.each());
        }
        match &self.wrapper.demand {
            Ok(declared) => used.max(&declared.requests),
            Err(_) => used,
        }
    }
}

impl<'a> Choice<'a> {
    fn resume_by(&mut self, time: Timestamp) {
        self.next_round = Some(self.next_round.map_or(time, |earlier| earlier.min(time)));
    }

    /// Returns whether there is nothing to write.
    fn pass_over(
        &mut self,
        wrapper: &'a Seen,
        reason: QueuedReason,
        why: &Explanation,
        now: Timestamp,
    ) -> bool {
        self.waiting += 1;
        if !self.explains {
            return true;
        }
        let wanted = queued_condition(reason, format!("{}{}", why.cause, why.available));
        let shown = wrapper.status.conditions.holding(&wanted.type_);
        if let Some(shown) = shown.filter(|shown| shown.reason == wanted.reason)
            && (shown.message == wanted.message
                || (self.waiting > KEPT_CURRENT && shown.message.starts_with(&why.cause)))
        {
            return true;
        }
        if self.passed_over.len() < BATCH {
            self.passed_over.push((wrapper, wanted));
        } else {
            self.resume_by(now);
        }
        false
    }
}
