//! What each version of an object meant, and whether anything ever ran without admission.

use std::collections::{BTreeSet, HashMap};

/// One version of a Job, a pod or a Workload.
#[derive(Clone, Debug)]
pub(crate) struct Version {
    /// All kinds share one etcd, whose revisions put their versions in one order.
    pub(crate) revision: u64,
    pub(crate) name: String,
    /// The Job or pod group that it is, or belongs to.
    pub(crate) job: String,
    pub(crate) state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    /// A Job, or a pod of a group.
    Work(Progress),
    /// A Job's pod, which the Job controller starts and stops in its own time.
    Child,
    Workload(Quota),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    /// Suspended or gated.
    Waiting,
    Running,
    /// Told to stop, and not yet stopped.
    Stopping,
    Succeeded,
    /// Failed, or deleted before it succeeded.
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Quota {
    Wanted,
    Admitted,
    /// Finished or deleted.
    Done,
}

#[derive(Debug, Default)]
pub(crate) struct Audit {
    pub(crate) versions: usize,
    /// How often an admitted Workload went back to waiting.
    pub(crate) releases: usize,
    pub(crate) violations: Vec<String>,
}

#[derive(Default)]
struct Job {
    running: BTreeSet<String>,
    admitted: BTreeSet<String>,
}

impl Job {
    fn is_sound(&self) -> bool {
        self.running.is_empty() || !self.admitted.is_empty()
    }
}

/// Replays `history`. At each revision, whatever runs must have an admitted Workload: that forbids
/// both an early start and an early release of quota.
pub(crate) fn audit(mut history: Vec<Version>) -> Audit {
    history.sort_by_key(|version| version.revision);
    let mut audit = Audit {
        versions: history.len(),
        ..Audit::default()
    };
    let mut jobs: HashMap<String, Job> = HashMap::new();
    for version in history {
        let job = jobs.entry(version.job.clone()).or_default();
        let (was_sound, name) = (job.is_sound(), version.name);
        match version.state {
            State::Work(Progress::Running | Progress::Stopping) => drop(job.running.insert(name)),
            State::Work(_) => drop(job.running.remove(&name)),
            State::Workload(Quota::Admitted) => drop(job.admitted.insert(name)),
            State::Workload(quota) => {
                let released = job.admitted.remove(&name) && quota == Quota::Wanted;
                audit.releases += usize::from(released);
            }
            State::Child => {}
        }
        if was_sound && !job.is_sound() {
            audit.violations.push(format!(
                "at revision {}, {:?} ran while {} was not admitted",
                version.revision, job.running, version.job
            ));
        }
    }
    audit
}

#[cfg(test)]
mod tests {
    use super::Progress::{Lost, Running, Stopping, Succeeded, Waiting};
    use super::Quota::{Admitted, Done, Wanted};
    use super::State::{Work, Workload};
    use super::*;

    /// The versions arrive in reverse, as separate watches may deliver them.
    fn violations(states: &[State]) -> usize {
        let version = |(revision, &state)| Version {
            revision,
            name: "a".to_owned(),
            job: "a".to_owned(),
            state,
        };
        let mut history: Vec<_> = (1..).zip(states).map(version).collect();
        history.reverse();
        audit(history).violations.len()
    }

    #[test]
    fn a_preempted_and_readmitted_job_is_sound() {
        let start = [Work(Waiting), Workload(Admitted), Work(Running)];
        let preemption = [Work(Stopping), Work(Lost), Workload(Wanted)];
        let end = [Work(Succeeded), Workload(Done)];
        assert_eq!(
            violations(&[&start[..], &preemption, &start, &end].concat()),
            0
        );
    }

    #[test]
    fn an_early_start_and_an_early_release_are_found() {
        assert_eq!(violations(&[Work(Running), Workload(Admitted)]), 1);
        for (work, quota) in [(Running, Wanted), (Stopping, Wanted), (Running, Done)] {
            let states = [Workload(Admitted), Work(work), Workload(quota), Work(Lost)];
            assert_eq!(violations(&states), 1);
        }
    }
}
