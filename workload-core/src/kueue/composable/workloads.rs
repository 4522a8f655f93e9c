//! Finding the Workloads of a job in the cache.

use std::sync::Arc;

use crate::kueue::{KueueVersion, Workload, WorkloadName, keys};
use crate::object::{Gvk, MetaExt};
use crate::reconcile::{Cache, Declaration, Index, Observed, ReadError, Watch};

/// A cached Workload.
#[doc(hidden)]
pub type SeenWorkload = Arc<Observed<Workload>>;

/// The cached Workloads, in the version of Kueue's API that is in use.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Workloads(Watch<Workload>);

const BY_JOB: Index<Workload> = Index::new("job-name", |workload| {
    job_name(workload).map(str::to_owned).into_iter().collect()
});

impl Workloads {
    /// The Workloads of this version.
    pub fn new(version: KueueVersion) -> Self {
        Self(Watch::new(version.resource::<Workload>()))
    }

    /// The watch, for triggers and for reading by name.
    pub fn watch(&self) -> &Watch<Workload> {
        &self.0
    }

    /// Adds the cache and the index that [`controlled_by`](Self::controlled_by) reads.
    pub fn declare(&self, declaration: Declaration) -> Declaration {
        declaration.index(&self.0, &BY_JOB)
    }

    /// The Workloads of the jobs with this kind and name, whatever their UID. That includes those
    /// that lost their owner reference when their job was deleted with `--cascade=orphan`.
    ///
    /// # Errors
    ///
    /// If the index was not declared.
    pub fn controlled_by(
        &self,
        cache: &Cache,
        gvk: &Gvk,
        namespace: &str,
        name: &str,
    ) -> Result<Vec<SeenWorkload>, ReadError> {
        let mut found = cache.lookup(&self.0, &BY_JOB, namespace, name)?;
        found.retain(|workload| Self::job_of(workload, gvk).is_some());
        Ok(found)
    }

    /// The name of the job that `workload` is or was for, if that is of this kind.
    pub fn job_of<'a>(workload: &'a Observed<Workload>, gvk: &Gvk) -> Option<&'a str> {
        let (name, metadata) = (job_name(workload)?, &workload.metadata);
        let is_of_kind = if let Some(owner) = metadata.controller() {
            let owner = Gvk::of_owner(owner);
            (owner.group(), owner.kind()) == (gvk.group(), gvk.kind())
        } else if let Some(kind) = metadata.annotation(keys::JOB_OWNER_GVK) {
            kind == owner_gvk(gvk)
        } else {
            let uid = metadata.label(keys::JOB_UID)?;
            WorkloadName::new(gvk, name, uid).to_string() == workload.name()
        };
        is_of_kind.then_some(name)
    }
}

/// Whether the Workload had a job, and has been cut loose from it.
pub(super) fn is_orphan(workload: &Workload) -> bool {
    workload.metadata.owners().is_empty() && workload.metadata.label(keys::JOB_UID).is_some()
}

/// A kind as [`keys::JOB_OWNER_GVK`] holds it.
pub(super) fn owner_gvk(gvk: &Gvk) -> String {
    format!("{}/{}, Kind={}", gvk.group(), gvk.version(), gvk.kind())
}

fn job_name(workload: &Observed<Workload>) -> Option<&str> {
    if !is_orphan(workload) {
        return Some(&workload.metadata.controller()?.name);
    }
    workload
        .metadata
        .annotation(keys::JOB_OWNER_NAME)
        .or_else(|| {
            let (_kind, rest) = workload.name().split_once('-')?;
            rest.rsplit_once('-').map(|(name, _hash)| name)
        })
}
