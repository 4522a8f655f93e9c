use async_trait::async_trait;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use super::{ComposableJob, SeenWorkload, Workloads};
use crate::kueue::{JobError, Options};
use crate::object::ApiResource;
use crate::reconcile::{Cache, Declaration, Key, Pinned, ReadError, Reader};

/// Finds the job behind a key.
#[async_trait]
#[doc(hidden)]
pub trait Integration: Send + Sync + 'static {
    /// What a key stands for.
    type Job: ComposableJob;

    /// The kind of the job's objects. It names the reconciler and its field manager.
    fn resource(&self) -> &ApiResource;

    /// Whether MultiKueue can run its jobs in a worker cluster.
    fn can_be_dispatched(&self) -> bool {
        false
    }

    /// Adds the watches and permissions for the job's own objects, and maps Workload events to keys.
    fn declare(
        &self,
        declaration: Declaration,
        workloads: &Workloads,
        options: &Options,
    ) -> Declaration;

    /// Reads the job and the Workloads that may be its own.
    ///
    /// # Errors
    ///
    /// If a read fails.
    fn load(
        &self,
        key: &Key,
        cache: &Cache,
        workloads: &Workloads,
    ) -> Result<Loaded<Self::Job>, ReadError>;

    /// The same, for a job that [`load`](Self::load) found only a stub of.
    async fn load_whole(
        &self,
        key: &Key,
        cluster: &Reader<'_>,
        workloads: &Workloads,
    ) -> Result<Loaded<Self::Job>, ReadError> {
        self.load(key, cluster, workloads)
    }

    /// Gives a job its [`census`](ComposableJob::census), if it is elastic.
    async fn count_pods(
        &self,
        _job: &mut Self::Job,
        _own: &mut Vec<SeenWorkload>,
        _cluster: &Reader<'_>,
        _workloads: &Workloads,
        _options: &Options,
    ) -> Result<(), ReadError> {
        Ok(())
    }
}

/// What an [`Integration`] found.
#[derive(Debug)]
#[non_exhaustive]
#[doc(hidden)]
pub enum Loaded<J> {
    /// Nothing that concerns Kueue.
    Ignored,
    /// The stub of a job that names no queue, but has Workloads.
    Dequeued,
    /// The stub of a job that names no queue, and runs. An owner of it may be queued.
    Child {
        /// Its controller.
        controller: OwnerReference,
    },
    /// A job that cannot be read. The user is told, and nothing else is done.
    Malformed {
        /// The object to blame.
        object: Pinned,
        /// What is wrong with it.
        error: Box<JobError>,
    },
    /// An object of a job has lost the label by which it is watched. The label is put back.
    Unlabelled {
        /// The object.
        object: Pinned,
        /// The label's key.
        key: &'static str,
        /// Its value.
        value: &'static str,
    },
    /// The job is gone or going. Its Workloads are finished and lose their finalizer, and it is
    /// finalized.
    Gone {
        /// The job, if it still exists.
        job: Option<J>,
        /// Its Workloads.
        workloads: Vec<SeenWorkload>,
    },
    /// A group of pods that has none left. Its Workload waits a while for replacements.
    Vacant {
        /// The Workload.
        workload: SeenWorkload,
    },
    /// The job has become part of another, as a pod that joins a group does.
    Absorbed {
        /// The Workloads that it had on its own, which are deleted.
        workloads: Vec<SeenWorkload>,
    },
    /// The job's namespace is being deleted, which its Workloads must not hold up.
    Doomed {
        /// Its Workloads, which lose our finalizer.
        workloads: Vec<SeenWorkload>,
    },
    /// A live job.
    Present {
        /// The job.
        job: J,
        /// The Workloads that may be its own. Those that do not match it are deleted.
        workloads: Vec<SeenWorkload>,
    },
}
