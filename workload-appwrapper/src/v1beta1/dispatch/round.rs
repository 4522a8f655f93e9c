//! One walk over the whole queue.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use workload_core::object::Condition;
use workload_core::reconcile::{
    Cache, Effect, Observed, Plan, ReadError, Reader, Selector, Watch, Write,
};
use workload_core::resources::ResourceList;

use super::NAME;
use super::ledger::{Ledger, newest_version};
use super::quota::{self, Quota, Rooms};
use crate::cluster::after;
use crate::v1beta1::demand::{Demand, add, deduct};
use crate::v1beta1::pods::{self, Pods};
use crate::v1beta1::wrapper::{self, Move, Wrapper, queued_condition};
use crate::v1beta1::{AppWrapper, ClusterInfo, QueuedReason, State, Step};

/// The most wrappers that one round dispatches, and the most whose condition it updates. It bounds
/// the ledger, and how long an urgent wrapper waits for the next round.
const BATCH: usize = 256;
const WRITES_AT_ONCE: usize = 8;

type Seen = Arc<Observed<Wrapper>>;
type Rank<'a> = (Reverse<i32>, Option<Timestamp>, &'a str);
/// A queued wrapper, behind its rank and its likeness.
type Candidate<'a> = (Rank<'a>, u64, &'a Seen, &'a Demand);

#[derive(Debug)]
pub(super) struct Round {
    info: Option<Arc<Observed<ClusterInfo>>>,
    ledger: Option<Ledger>,
    newest_version: u64,
    /// The wrappers that reserve capacity, and those whose dispatch is committed but not written.
    holders: Vec<Holder>,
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
    chosen: Vec<&'a Seen>,
    /// Those that stay queued for a reason that their condition does not yet give.
    passed_over: Vec<(&'a Seen, Condition)>,
    next_round: Option<Timestamp>,
}

impl Round {
    pub(super) async fn observe(cluster: &Reader<'_>) -> Result<Self, ReadError> {
        let infos = cluster.list(&Watch::<ClusterInfo>::of(), "")?;
        // The oldest, so that a newcomer never takes the ledger's place.
        let info = infos
            .into_iter()
            .min_by_key(|info| info.metadata.creation_timestamp.clone());
        let cached = cluster.list(&wrapper::watch(), "")?;
        let round = Self::of(info.clone(), &cached, cluster)?;

        // A cache that may be behind is good enough to learn that nothing fits, paused or not.
        let is_current = round
            .ledger
            .as_ref()
            .is_none_or(|ledger| ledger.is_shown_by(&cached));
        if is_current || round.choose(Timestamp::MAX).chosen.is_empty() {
            return Ok(round);
        }
        let live = cluster
            .list_live(&AppWrapper::GVK, "", &Selector::all())
            .await?;
        Self::of(
            info,
            &live.into_iter().map(Arc::new).collect::<Vec<_>>(),
            cluster,
        )
    }

    fn of(
        info: Option<Arc<Observed<ClusterInfo>>>,
        wrappers: &[Seen],
        cache: &Cache,
    ) -> Result<Self, ReadError> {
        let ledger = info.as_ref().and_then(|info| Ledger::of(info));
        let is_owed = |wrapper: &Seen| {
            wrapper.is_queued() && ledger.as_ref().is_some_and(|ledger| ledger.awaits(wrapper))
        };
        let (mut holders, mut queue) = (Vec::new(), Vec::new());
        for wrapper in wrappers {
            if wrapper.reserves() || is_owed(wrapper) {
                let pods = pods::of_wrapper(cache, wrapper)?;
                holders.push(Holder {
                    wrapper: wrapper.clone(),
                    pods,
                });
            } else if wrapper.is_queued() {
                queue.push(wrapper.clone());
            }
        }
        holders.sort_by_key(|holder| Reverse(holder.wrapper.priority));
        let quotas = cache.list(&quota::watch(), "")?;
        Ok(Self {
            info,
            ledger,
            newest_version: newest_version(wrappers),
            holders,
            queue,
            quotas,
        })
    }

    pub(super) fn decide(&self, now: Timestamp) -> Plan {
        let choice = self.choose(now);
        let mut plan = Plan::new();
        plan.wake_at = choice.next_round;

        if let Some(info) = self.info.as_ref().filter(|_| !choice.chosen.is_empty()) {
            let chosen = choice
                .chosen
                .iter()
                .map(|wrapper| wrapper.uid().to_owned())
                .collect();
            plan.push(
                Ledger {
                    seen: self.newest_version,
                    chosen,
                }
                .write_to(info),
            );
        }
        let dispatches = choice.chosen.iter().map(|wrapper| {
            Move::by(NAME, wrapper, now)
                .setting(queued_condition(
                    QueuedReason::Dispatched,
                    "selected for dispatch",
                ))
                .to(State::Running, Step::Dispatching)
        });
        let explanations = choice.passed_over.into_iter().map(|(wrapper, condition)| {
            let mut conditions = wrapper.status.conditions.clone();
            conditions.set(condition, now);
            Write::patch_status(wrapper.pinned(), json!({"conditions": conditions}))
        });
        plan.extend(Effect::parallel(
            WRITES_AT_ONCE,
            dispatches.chain(explanations).collect(),
        ));
        plan
    }

    /// Walks down the priorities, taking from one running total whatever is reserved at each.
    fn choose(&self, now: Timestamp) -> Choice<'_> {
        let mut choice = Choice::default();
        let mut available = self.info.as_ref().map(|info| info.status.capacity.clone());
        let mut rooms = Rooms::new(&self.quotas);
        for Holder { wrapper, pods } in &self.holders {
            if let Ok(declared) = &wrapper.demand {
                rooms.reserve(wrapper.namespace(), declared, pods);
            }
            if wrapper.is_queued() {
                choice.chosen.push(wrapper);
            }
        }

        let mut holders = self.holders.iter().peekable();
        // Who was passed over with nothing to write, since the totals last moved. A long queue has
        // few different wrappers, and reading each one's amounts would miss the CPU's cache.
        let mut settled = BTreeSet::new();
        for ((Reverse(priority), ..), likeness, wrapper, demand) in
            self.candidates(now, &mut choice)
        {
            let Some(available) = &mut available else {
                let message = "no capacity is known: create a ClusterInfo".to_owned();
                choice.pass_over(wrapper, QueuedReason::InsufficientResources, message, now);
                continue;
            };
            while let Some(holder) = holders.next_if(|holder| holder.wrapper.priority >= priority) {
                deduct(available, &holder.reservation());
                settled.clear();
            }
            if settled.contains(&likeness) {
                continue;
            }
            let lacking: Vec<_> = demand.requests.exceeding(available).collect();
            if !lacking.is_empty() {
                let message = format!("the cluster has too little {}", lacking.join(", "));
                let shown =
                    choice.pass_over(wrapper, QueuedReason::InsufficientResources, message, now);
                settled.extend(shown.then_some(likeness));
                continue;
            }
            let over_quota = rooms.short_of(wrapper.namespace(), demand);
            if !over_quota.is_empty() {
                let message = format!(
                    "the namespace's quota has too little {}",
                    over_quota.join(", ")
                );
                let shown =
                    choice.pass_over(wrapper, QueuedReason::InsufficientQuota, message, now);
                settled.extend(shown.then_some(likeness));
                continue;
            }
            if choice.chosen.len() >= BATCH {
                choice.resume_by(now);
                break;
            }
            deduct(available, &demand.requests);
            rooms.reserve(wrapper.namespace(), demand, &[]);
            settled.clear();
            choice.chosen.push(wrapper);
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
                    (rank, wrapper.likeness, wrapper, demand)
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
        for pod in self
            .pods
            .iter()
            .filter(|pod| pod.node.is_some() && pods::has_both_labels(pod))
        {
            add(&mut used, &pod.requests);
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

    /// Returns whether the wrapper shows that reason already.
    ///
    /// Messages hold no amounts, so that a wrapper is not rewritten whenever the capacity moves.
    fn pass_over(
        &mut self,
        wrapper: &'a Seen,
        reason: QueuedReason,
        message: String,
        now: Timestamp,
    ) -> bool {
        let wanted = queued_condition(reason, message);
        let shown = wrapper.status.conditions.holding(&wanted.type_);
        if shown
            .is_some_and(|shown| shown.reason == wanted.reason && shown.message == wanted.message)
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
