use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::GenericJob;
use super::single::{SingleJob, Stored};
use crate::kueue::composable::{Integration, Loaded, Workloads};
use crate::kueue::metadata::prebuilt_workload;
use crate::kueue::{JobError, keys};
use crate::object::{ApiResource, MetaExt};
use crate::path::ExpectedField;
use crate::reconcile::{Cache, Declaration, Index, Key, Permission, ReadError, Verb, Watch};

/// Which objects are jobs, and how one becomes a [`GenericJob`].
pub struct JobKind<J> {
    jobs: Watch<Stored>,
    decode: Arc<Decoder<J>>,
    writes_status: bool,
    expected_fields: Vec<ExpectedField>,
}

type Decoder<J> = dyn Fn(&Value) -> Result<J, JobError> + Send + Sync;

const BY_CONTROLLER: Index<Stored> = Index::new("controller-uid", |job| {
    job.metadata
        .controller()
        .map(|owner| owner.uid.clone())
        .into_iter()
        .collect()
});
const BY_PREBUILT: Index<Stored> = Index::new("prebuilt-workload", |job| {
    prebuilt_workload(&job.metadata)
        .map(str::to_owned)
        .into_iter()
        .collect()
});

impl<J: GenericJob + DeserializeOwned> JobKind<J> {
    /// The objects of `resource`, decoded as `J`.
    pub fn new(resource: ApiResource) -> Self {
        Self::with_decoder(resource, |object| {
            serde_path_to_error::deserialize(object).map_err(JobError::other)
        })
    }

    /// The objects of an API type, such as one that derives kube's `CustomResource`.
    pub fn of() -> Self
    where
        J: kube_core::Resource<DynamicType = ()>,
    {
        Self::new(ApiResource::of_kube::<J>())
    }
}

impl<J: GenericJob> JobKind<J> {
    pub(in crate::kueue) fn with_decoder(
        resource: ApiResource,
        decode: impl Fn(&Value) -> Result<J, JobError> + Send + Sync + 'static,
    ) -> Self {
        Self {
            jobs: Watch::new(resource),
            decode: Arc::new(decode),
            writes_status: false,
            expected_fields: Vec::new(),
        }
    }

    pub(in crate::kueue) fn expecting(self, expected_fields: Vec<ExpectedField>) -> Self {
        Self {
            expected_fields,
            ..self
        }
    }

    /// Asks for permission to write the jobs' status, which a custom stop may need.
    #[must_use]
    pub fn writing_status(self) -> Self {
        Self {
            writes_status: true,
            ..self
        }
    }

    /// The kind and its plural.
    pub fn resource(&self) -> &ApiResource {
        self.jobs.resource()
    }

    /// Reads one job.
    ///
    /// # Errors
    ///
    /// If the object does not decode.
    pub fn decode(&self, object: &Value) -> Result<J, JobError> {
        (self.decode)(object)
    }
}

impl<J: GenericJob> Integration for JobKind<J> {
    type Job = SingleJob<J>;

    fn resource(&self) -> &ApiResource {
        self.jobs.resource()
    }

    fn declare(&self, declaration: Declaration, workloads: &Workloads) -> Declaration {
        let jobs = self.jobs.clone();
        let declaration = declaration
            .expect_fields(self.resource(), self.expected_fields.clone())
            .watch(&self.jobs, |job| vec![job.key()])
            .index(&self.jobs, &BY_CONTROLLER)
            .index(&self.jobs, &BY_PREBUILT)
            .watch_changes(workloads.watch(), move |change, cache| {
                let mut keys = Vec::new();
                for workload in change.both() {
                    let namespace = workload.namespace();
                    let mut add_filed = |index, value| {
                        keys.extend(
                            cache
                                .lookup(&jobs, index, namespace, value)
                                .into_iter()
                                .flatten()
                                .map(|job| job.key()),
                        );
                    };
                    add_filed(&BY_PREBUILT, workload.name());
                    // The owner's children are suspended when it loses its admission.
                    if let Some(owner) = workload.metadata.controller() {
                        add_filed(&BY_CONTROLLER, &owner.uid);
                    }
                    let job = Workloads::job_of(workload, jobs.resource().gvk());
                    keys.extend(job.map(|name| Key::new(namespace, name)));
                }
                keys
            })
            .permit(Permission::new(self.resource(), [Verb::Patch]))
            .permit(Permission::finalizers(self.resource()));
        if self.writes_status {
            declaration.permit(Permission::status(self.resource()))
        } else {
            declaration
        }
    }

    fn load(
        &self,
        key: &Key,
        cache: &Cache,
        workloads: &Workloads,
    ) -> Result<Loaded<SingleJob<J>>, ReadError> {
        let owned =
            workloads.controlled_by(cache, self.resource().gvk(), key.namespace(), key.name())?;
        let Some(stored) = cache.get(&self.jobs, key.namespace(), key.name())? else {
            return Ok(Loaded::Gone {
                job: None,
                workloads: owned,
            });
        };
        let job = SingleJob::new(stored.clone(), |json| self.decode(json));
        match (job, stored.is_deleting()) {
            (Ok(job), false) if job.is_skipped() => Ok(Loaded::Ignored),
            (job, true) => Ok(Loaded::Gone {
                job: job.ok().filter(|job| !job.is_skipped()),
                workloads: owned,
            }),
            (Ok(job), false) => Ok(Loaded::Present {
                job,
                workloads: owned,
            }),
            (Err(_), false) if stored.metadata.label(keys::QUEUE_NAME).is_none() => {
                Ok(Loaded::Ignored)
            }
            (Err(error), false) => Ok(Loaded::Malformed {
                object: stored.pinned().clone(),
                error: Box::new(error),
            }),
        }
    }
}

impl<J> Clone for JobKind<J> {
    fn clone(&self) -> Self {
        Self {
            jobs: self.jobs.clone(),
            decode: self.decode.clone(),
            writes_status: self.writes_status,
            expected_fields: self.expected_fields.clone(),
        }
    }
}

impl<J> fmt::Debug for JobKind<J> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("JobKind")
            .field(self.jobs.resource())
            .finish()
    }
}
