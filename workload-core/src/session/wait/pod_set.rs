//! The judge of all the pods of a workload.

use std::collections::{BTreeMap, BTreeSet};

use super::cause::Outline;
use super::one_pod::{check_live, obstacle};
use super::protocol::{Next, Observation};
use super::report::Stall;
use super::workload::WorkloadState;
use crate::kinds::{KnownKind, PodPhase};
use crate::object::ObjectRef;
use crate::session::{
    Error, Key, Keys, ObstacleKind, PodSummary, Progress, ReadyCount, WaitReason,
};

/// What a workload's pods have to amount to.
pub(in crate::session) struct Goal {
    pub(in crate::session) workload: ObjectRef,
    /// What its status means: its own kind if that is known, else the one that its type names.
    pub(in crate::session) kind: Option<&'static KnownKind>,
    pub(in crate::session) keys: Keys,
    /// The pods expected of each role; the empty role stands for none.
    pub(in crate::session) expected: BTreeMap<String, u32>,
    /// For every type but `generic`, how many pods succeed on the way to the end. Such a workload
    /// also fails with its first failed pod.
    pub(in crate::session) completions: Option<u32>,
}

pub(super) struct PodSet {
    goal: Goal,
    expected: u32,
    workload: WorkloadState,
    /// Whether `pods` is complete, and no older than `workload`.
    listed: bool,
    /// Every pod of ours that is not being deleted.
    pods: BTreeMap<String, PodSummary>,
    tally: Tally,
    /// The live ones that are not ready, the gravest obstacle first.
    unready: BTreeSet<(ObstacleKind, String)>,
}

/// Counts over `PodSet::pods`, kept up to date so that an event costs the same for any number.
#[derive(Default)]
struct Tally {
    live: u32,
    running: u32,
    ready: u32,
    attachable: u32,
    succeeded: u32,
    failed: u32,
}

impl Tally {
    fn add(&mut self, pod: &PodSummary, keys: &Keys, sign: i32) {
        let live = pod.is_live();
        for (count, counts) in [
            (&mut self.live, live),
            (&mut self.running, pod.phase == PodPhase::Running),
            (&mut self.ready, live && pod.is_ready),
            (&mut self.attachable, live && pod.is_attachable(keys)),
            (&mut self.succeeded, pod.phase == PodPhase::Succeeded),
            (&mut self.failed, pod.phase == PodPhase::Failed),
        ] {
            *count = count.saturating_add_signed(sign * i32::from(counts));
        }
    }

    /// The pods that count towards the expected number.
    fn present(&self) -> u32 {
        self.live.saturating_add(self.succeeded)
    }
}

fn rank(pod: &PodSummary) -> Option<(ObstacleKind, String)> {
    let obstacle = pod.obstacle.as_ref().filter(|_| pod.is_live())?;
    Some((obstacle.kind, pod.name.clone()))
}

impl PodSet {
    pub(super) fn new(goal: Goal) -> Self {
        Self {
            expected: goal.expected.values().copied().fold(0, u32::saturating_add),
            goal,
            workload: WorkloadState::default(),
            listed: false,
            pods: BTreeMap::new(),
            tally: Tally::default(),
            unready: BTreeSet::new(),
        }
    }

    pub(super) fn observe(&mut self, seen: Observation) -> Result<Next, Error> {
        match seen {
            Observation::Pods(pods) => {
                (self.pods, self.tally, self.listed) = (BTreeMap::new(), Tally::default(), true);
                self.unready.clear();
                for pod in pods {
                    self.put(pod);
                }
            }
            Observation::Pod(pod) => self.put(*pod),
            Observation::PodGone(name) => self.remove(&name),
            Observation::Workload(object) => {
                let now =
                    WorkloadState::read(&self.goal.workload.gvk, self.goal.kind, object.as_ref());
                let moved_on = now.supersedes(&self.workload);
                self.workload = now;
                if moved_on {
                    self.listed = false;
                    return Ok(Next::ListPods);
                }
            }
            Observation::Explained(_) | Observation::Outage(_) => {}
        }
        if self.listed {
            self.verdict()
        } else {
            Ok(Next::Watch)
        }
    }

    fn put(&mut self, pod: PodSummary) {
        self.remove(&pod.name);
        // A pod that is being deleted says nothing, not even by failing on its way out.
        if !pod.deleting && self.is_ours(&pod) {
            self.tally.add(&pod, &self.goal.keys, 1);
            self.unready.extend(rank(&pod));
            self.pods.insert(pod.name.clone(), pod);
        }
    }

    fn remove(&mut self, name: &str) {
        if let Some(pod) = self.pods.remove(name) {
            self.tally.add(&pod, &self.goal.keys, -1);
            if let Some(rank) = rank(&pod) {
                self.unready.remove(&rank);
            }
        }
    }

    pub(super) fn outline(&self) -> Outline<'_> {
        let gravest = self.unready.first();
        Outline {
            present: self.tally.present(),
            is_suspended: self.workload.is_suspended,
            gravest: gravest.and_then(|(_, name)| self.pods.get(name)),
        }
    }

    fn is_ours(&self, pod: &PodSummary) -> bool {
        let (kind, name) = (self.goal.workload.gvk.kind(), &self.goal.workload.name);
        let left_over = pod
            .controller
            .as_ref()
            .zip(self.workload.uid.as_ref())
            .is_some_and(|(owner, uid)| {
                owner.kind == kind && owner.name == *name && owner.uid != *uid
            });
        !left_over && !pod.is_of_other_workload(&self.goal.keys, kind, name)
    }

    fn verdict(&self) -> Result<Next, Error> {
        let tally = &self.tally;
        let completions = self.goal.completions;
        if completions.is_some() && tally.failed > 0 {
            let pods = self.pods.values();
            let mut failed = pods.filter(|pod| pod.phase == PodPhase::Failed);
            failed.try_for_each(check_live)?;
        }
        if let Some(reason) = self.workload.failure.clone() {
            let object = Box::new(self.goal.workload.clone());
            return Err(Error::WorkloadFailed { object, reason });
        }
        let all_succeeded = completions.is_some_and(|needed| tally.succeeded >= needed);
        if tally.live == 0 && (all_succeeded || self.workload.complete) {
            return Err(Error::Completed(self.goal.workload.clone()));
        }
        let ready = tally.ready == tally.live
            && tally.attachable > 0
            && tally.present() >= self.expected
            && self.workload.rollout.is_none();
        Ok(if ready { Next::Ready } else { Next::Watch })
    }

    pub(super) fn progress(&self) -> Option<Progress> {
        let tally = &self.tally;
        let total = self.expected.max(tally.present());
        let ready = tally.ready.saturating_add(tally.succeeded);
        self.listed.then(|| Progress {
            phase: if tally.running > 0 {
                PodPhase::Running
            } else {
                PodPhase::Pending
            },
            count: ReadyCount { ready, total },
            reason: match total.saturating_sub(ready) {
                _ if tally.present() == 0 => WaitReason::NoPods,
                0 => WaitReason::Nothing,
                _ => WaitReason::Pods(ReadyCount { ready, total }),
            },
            cause: None,
        })
    }

    pub(super) fn explain(&self, stall: &mut Stall) {
        stall.expected = self.expected;
        if stall.progress.is_none() {
            return;
        }
        stall.missing = self.missing();
        stall.list_unready(
            self.pods
                .values()
                .filter(|pod| pod.phase != PodPhase::Succeeded)
                .filter_map(obstacle),
        );
        if self.tally.live > 0 && self.tally.attachable == 0 {
            stall.notes.push("no live pod is attachable".to_owned());
        }
        stall.notes.extend(
            self.workload
                .rollout
                .iter()
                .chain(&self.workload.notes)
                .cloned(),
        );
    }

    /// The shortfall by role, or in one piece if the pods' role labels do not account for it.
    fn missing(&self) -> Vec<(String, u32)> {
        let mut short = self.goal.expected.clone();
        for pod in self
            .pods
            .values()
            .filter(|pod| pod.phase != PodPhase::Failed)
        {
            if let Some(count) = short.get_mut(self.goal.keys.read(&pod.labels, Key::WorkloadRole))
            {
                *count = count.saturating_sub(1);
            }
        }
        let total = self.expected.saturating_sub(self.tally.present());
        if short.values().copied().fold(0, u32::saturating_add) != total {
            short = BTreeMap::from([(String::new(), total)]);
        }
        short.into_iter().filter(|(_, count)| *count > 0).collect()
    }
}
