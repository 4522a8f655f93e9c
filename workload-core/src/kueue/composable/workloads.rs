//! Finding the Workloads of a job in the cache.

use k8s_openapi::api::core::v1::Pod;

use super::cached::{CachedWorkload, SeenWorkload, State};
use crate::kueue::KueueVersion;
use crate::object::{Gvk, ObjectRef};
use crate::reconcile::{Cache, Declaration, Index, Key, Observed, Pinned, ReadError, Watch};

/// The cached Workloads: whole if they may belong to a job of one kind, and otherwise as stubs.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Workloads {
    watch: Watch<CachedWorkload>,
    kind: Gvk,
}

/// What has a Workload's name.
pub(in crate::kueue) enum Named {
    Nothing,
    /// The Workload of a job of another kind.
    Foreign,
    Whole(SeenWorkload),
}

const BY_JOB: Index<CachedWorkload> = Index::new("job-name", |workload| {
    Vec::from_iter(workload.job_name().map(str::to_owned))
});

const BY_CHAIN: Index<CachedWorkload> = Index::new("workload-slice-name", |workload| {
    Vec::from_iter(workload.slice.as_ref().map(|slice| slice.chain.clone()))
});

/// One that has no controller may be prebuilt for a job, or cut loose from it.
fn may_be_for(workload: &CachedWorkload, kind: &Gvk) -> bool {
    if workload.is_of_pods {
        *kind == Gvk::of::<Pod>()
    } else {
        workload.controller_uid().is_none() || workload.is_controlled_by_a(kind)
    }
}

impl Workloads {
    pub(in crate::kueue) fn new(version: KueueVersion, kind: &Gvk) -> Self {
        let own = kind.clone();
        Self {
            watch: CachedWorkload::watch(version, move |workload| may_be_for(workload, &own)),
            kind: kind.clone(),
        }
    }

    pub(in crate::kueue) fn watch(&self) -> &Watch<CachedWorkload> {
        &self.watch
    }

    pub(in crate::kueue) fn declare(&self, declaration: Declaration) -> Declaration {
        declaration.index(&self.watch, &BY_JOB)
    }

    /// Makes [`job_of_chain`](Self::job_of_chain) work.
    pub(in crate::kueue) fn declare_chains(&self, declaration: Declaration) -> Declaration {
        declaration.index(&self.watch, &BY_CHAIN)
    }

    /// The key of the elastic job whose first slice had this name, if that is of our kind.
    pub(in crate::kueue) fn job_of_chain(
        &self,
        cache: &Cache,
        namespace: &str,
        chain: &str,
    ) -> Option<Key> {
        let slices = cache.lookup(&self.watch, &BY_CHAIN, namespace, chain);
        slices.ok()?.iter().find_map(|slice| self.job_of(slice))
    }

    pub(in crate::kueue) fn named(
        &self,
        cache: &Cache,
        namespace: &str,
        name: &str,
    ) -> Result<Named, ReadError> {
        Ok(match cache.get(&self.watch, namespace, name)? {
            None => Named::Nothing,
            Some(workload) if !may_be_for(&workload, &self.kind) => Named::Foreign,
            Some(workload) => {
                CachedWorkload::whole(&workload)?.map_or(Named::Foreign, Named::Whole)
            }
        })
    }

    /// The key of the job that `workload` is or was for, if that is of our kind.
    pub(in crate::kueue) fn job_of(&self, workload: &Observed<CachedWorkload>) -> Option<Key> {
        let name = CachedWorkload::job_of(workload, &self.kind)?;
        Some(Key::new(workload.namespace(), name))
    }

    /// How many Workloads of our kind's jobs are neither admitted nor finished.
    pub(in crate::kueue) fn count_waiting(&self, cache: &Cache) -> usize {
        let is_ours = |workload: &CachedWorkload| {
            workload.is_controlled_by_a(&self.kind)
                || (workload.is_of_pods && self.kind == Gvk::of::<Pod>())
        };
        let all = cache.list(&self.watch, "").into_iter().flatten();
        all.filter(|it| it.is_waiting() && is_ours(it)).count()
    }

    /// Whether [`of_job`](Self::of_job) would find any.
    pub(in crate::kueue) fn exist_for(&self, cache: &Cache, job: &Key) -> Result<bool, ReadError> {
        let found = cache.lookup(&self.watch, &BY_JOB, job.namespace(), job.name())?;
        Ok(found.iter().any(|workload| self.job_of(workload).is_some()))
    }

    /// The Workloads of the jobs with this name, whatever their UID. That includes those that lost
    /// their owner reference when their job was deleted with `--cascade=orphan`.
    pub(in crate::kueue) fn of_job(
        &self,
        cache: &Cache,
        job: &Key,
    ) -> Result<Vec<SeenWorkload>, ReadError> {
        let found = cache.lookup(&self.watch, &BY_JOB, job.namespace(), job.name())?;
        let own = found
            .iter()
            .filter(|workload| self.job_of(workload).is_some());
        own.filter_map(|workload| CachedWorkload::whole(workload).transpose())
            .collect()
    }

    /// The state of the Workload that counts for a job of any kind: the slice that it runs on, or
    /// its newest unfinished one, or else its newest.
    pub(in crate::kueue) fn state_of(
        &self,
        cache: &Cache,
        job: &Pinned,
    ) -> Result<Option<State>, ReadError> {
        let ObjectRef {
            namespace, name, ..
        } = &job.object;
        let found = cache.lookup(&self.watch, &BY_JOB, namespace, name)?;
        let own = (found.iter()).filter(|workload| workload.controller_uid() == Some(&job.uid));
        let mut slices = own.clone().filter_map(|workload| workload.slice.as_ref());
        if slices.any(|slice| slice.carries_job) {
            return Ok(Some(State::Admitted));
        }
        let newest = own.max_by_key(|workload| {
            let is_open = matches!(workload.state, State::Waiting | State::Admitted);
            (
                is_open,
                workload.created_at,
                workload.state == State::Completed,
            )
        });
        Ok(newest.map(|workload| workload.state))
    }
}
