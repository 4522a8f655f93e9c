use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::GenericJob;
use super::cached::CachedJob;
use crate::kueue::JobError;
use crate::kueue::multikueue::managed_by;
use crate::object::ApiResource;
use crate::path::ExpectedField;
use crate::reconcile::Watch;

/// Which objects are jobs, and how one becomes a [`GenericJob`].
pub struct JobKind<J> {
    pub(super) jobs: Watch<CachedJob>,
    decode: Arc<Decoder<J>>,
    pub(super) writes_status: bool,
    pub(super) expected_fields: Vec<ExpectedField>,
    /// The CRD of such a kind is another project's, and may come later.
    pub(super) is_declared: bool,
    controller_name: Option<String>,
    /// False if none of its jobs can be resized, so that no pods need be watched.
    pub(super) may_scale: bool,
}

type Decoder<J> = dyn Fn(&Value) -> Result<J, JobError> + Send + Sync;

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
            is_declared: false,
            controller_name: J::controller_name().map(str::to_owned),
            may_scale: true,
        }
    }

    pub(in crate::kueue) fn expecting(self, expected_fields: Vec<ExpectedField>) -> Self {
        Self {
            expected_fields,
            is_declared: true,
            ..self
        }
    }

    pub(in crate::kueue) fn run_by(self, controller_name: Option<String>) -> Self {
        Self {
            controller_name,
            ..self
        }
    }

    pub(in crate::kueue) fn scalable(self, may_scale: bool) -> Self {
        Self { may_scale, ..self }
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

    /// The [name of its controller](GenericJob::controller_name), if MultiKueue can dispatch it.
    pub fn controller_name(&self) -> Option<&str> {
        self.controller_name.as_deref()
    }

    /// Whether its controller leaves this job to MultiKueue.
    pub(in crate::kueue) fn is_remote(&self, job: &Value) -> bool {
        self.controller_name.is_some() && managed_by::is_multikueue(job)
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

impl<J> Clone for JobKind<J> {
    fn clone(&self) -> Self {
        Self {
            jobs: self.jobs.clone(),
            decode: self.decode.clone(),
            writes_status: self.writes_status,
            expected_fields: self.expected_fields.clone(),
            is_declared: self.is_declared,
            controller_name: self.controller_name.clone(),
            may_scale: self.may_scale,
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
