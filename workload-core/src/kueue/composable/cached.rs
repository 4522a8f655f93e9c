//! What is cached of a Workload.

use std::borrow::Cow;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use crate::kueue::keys::condition;
use crate::kueue::{KueueVersion, Workload, WorkloadName};
use crate::object::{Gvk, null_as_default, without_managed_fields};
use crate::reconcile::{Observed, ReadError, Watch};

/// A whole Workload, decoded for one pass.
#[doc(hidden)]
pub type SeenWorkload = Arc<Observed<Workload>>;

/// A stub of a Workload, with its JSON if a reconciler [wants](Self::watch) that. It decodes from
/// JSON text only.
#[derive(Debug)]
#[doc(hidden)]
pub struct CachedWorkload {
    job: Option<Job>,
    /// Whether pods own it and nothing controls it, as with the Workload of a pod group.
    pub(super) is_of_pods: bool,
    pub(in crate::kueue) created_at: Option<Timestamp>,
    pub(in crate::kueue) state: State,
    pub(super) slice: Option<Box<Slice>>,
    json: Option<Box<str>>,
}

/// What a Workload of an elastic job has besides.
#[derive(Debug)]
pub(super) struct Slice {
    /// The name of the first of them.
    pub(super) chain: String,
    /// Whether the job may run on it. Kueue finishes a slice once its replacement has quota, which
    /// is before that has passed its checks.
    pub(super) carries_job: bool,
}

/// The job that controls a Workload, or did until it was deleted with `--cascade=orphan`.
#[derive(Debug)]
struct Job {
    /// `None` for an orphan that does not say.
    kind: Option<Gvk>,
    name: Option<Box<str>>,
    uid: Box<str>,
    is_controller: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::kueue) enum State {
    Waiting,
    Admitted,
    /// It has finished because its job has.
    Completed,
    /// It has finished for another reason.
    Abandoned,
}

impl CachedWorkload {
    /// Every Workload, with the JSON of those that are `wanted`. All such watches share one stream.
    pub fn watch(
        version: KueueVersion,
        wanted: impl Fn(&Self) -> bool + Send + Sync + 'static,
    ) -> Watch<Self> {
        Watch::new(version.resource::<Workload>()).keeping(move |workload: &mut Self, json| {
            if workload.json.is_none() && wanted(workload) {
                workload.json = Some(without_managed_fields(json)?);
            }
            Ok(())
        })
    }

    /// The whole of a Workload; `None` if it was not wanted.
    ///
    /// # Errors
    ///
    /// If it does not decode.
    pub fn whole(workload: &Observed<Self>) -> Result<Option<SeenWorkload>, ReadError> {
        let decode = |json| workload.decoded_as(|| serde_json::from_str(json));
        let whole = workload.json.as_deref().map(decode).transpose()?;
        Ok(whole.map(Arc::new))
    }

    /// Whether it is neither admitted nor finished.
    pub fn is_waiting(&self) -> bool {
        self.state == State::Waiting
    }

    /// The name of the job that it is or was for.
    pub fn job_name(&self) -> Option<&str> {
        self.job.as_ref()?.name.as_deref()
    }

    /// The UID of that job.
    pub fn job_uid(&self) -> Option<&str> {
        Some(&self.job.as_ref()?.uid)
    }

    /// Whether its JSON is cached.
    pub fn is_whole(&self) -> bool {
        self.json.is_some()
    }

    /// The UID of its controller.
    pub fn controller_uid(&self) -> Option<&str> {
        let controller = self.job.as_ref().filter(|job| job.is_controller)?;
        Some(&controller.uid)
    }

    /// Whether it has a controller of this kind, in any version.
    pub fn is_controlled_by_a(&self, kind: &Gvk) -> bool {
        let controller = self.job.as_ref().filter(|job| job.is_controller);
        controller.is_some_and(|job| job.is_a(kind) == Some(true))
    }

    /// The name of the job that `workload` is or was for, if that is of this kind.
    pub(in crate::kueue) fn job_of<'a>(
        workload: &'a Observed<Self>,
        kind: &Gvk,
    ) -> Option<&'a str> {
        let (job, name) = workload.job.as_ref().zip(workload.job_name())?;
        let is_named_so = || WorkloadName::new(kind, name, &job.uid).to_string() == workload.name();
        job.is_a(kind).unwrap_or_else(is_named_so).then_some(name)
    }
}

impl Job {
    fn is_a(&self, kind: &Gvk) -> Option<bool> {
        let own = self.kind.as_ref()?;
        Some((own.group(), own.kind()) == (kind.group(), kind.kind()))
    }
}

impl<'de> Deserialize<'de> for CachedWorkload {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Wire { metadata, status } = Wire::deserialize(deserializer)?;
        let holding = |type_| {
            let mut conditions = status.conditions.iter();
            conditions.find(|found| found.type_ == type_ && found.status == "True")
        };
        let state = match holding(condition::FINISHED) {
            Some(end) if ["Succeeded", "Failed"].contains(&&*end.reason) => State::Completed,
            Some(_) => State::Abandoned,
            None if holding(condition::ADMITTED).is_some() => State::Admitted,
            None => State::Waiting,
        };
        let job = metadata.job();
        let Annotations {
            chain, replaces, ..
        } = metadata.annotations;
        let has_taken_over = replaces.is_some() && holding(condition::QUOTA_RESERVED).is_some();
        let carries_job = state == State::Admitted || (state == State::Waiting && has_taken_over);
        let mut owners = metadata.owner_references.iter();
        Ok(Self {
            is_of_pods: job.is_none() && owners.any(|owner| owner.kind == "Pod"),
            job,
            created_at: metadata.creation_timestamp.map(|time| time.0),
            state,
            slice: chain.map(|chain| Box::new(Slice { chain, carries_job })),
            json: None,
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    #[serde(borrow, deserialize_with = "null_as_default")]
    status: Status<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(deserialize_with = "null_as_default")]
    labels: Labels,
    #[serde(deserialize_with = "null_as_default")]
    annotations: Annotations,
    #[serde(borrow, deserialize_with = "null_as_default")]
    owner_references: Vec<Owner<'a>>,
    creation_timestamp: Option<Time>,
}

#[derive(Default, Deserialize)]
struct Labels {
    #[serde(rename = "kueue.x-k8s.io/job-uid")]
    job_uid: Option<Box<str>>,
}

#[derive(Default, Deserialize)]
struct Annotations {
    #[serde(rename = "kueue.x-k8s.io/job-owner-gvk")]
    job_kind: Option<String>,
    #[serde(rename = "kueue.x-k8s.io/job-owner-name")]
    job_name: Option<String>,
    #[serde(rename = "kueue.x-k8s.io/workload-slice-name")]
    chain: Option<String>,
    #[serde(rename = "kueue.x-k8s.io/workload-slice-replacement-for")]
    replaces: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Owner<'a> {
    #[serde(borrow)]
    api_version: Cow<'a, str>,
    #[serde(borrow)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    uid: Cow<'a, str>,
    controller: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status<'a> {
    #[serde(borrow, deserialize_with = "null_as_default")]
    conditions: Vec<Condition<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition<'a> {
    #[serde(borrow, rename = "type")]
    type_: Cow<'a, str>,
    #[serde(borrow)]
    status: Cow<'a, str>,
    #[serde(borrow)]
    reason: Cow<'a, str>,
}

impl Metadata<'_> {
    fn job(&self) -> Option<Job> {
        if self.owner_references.is_empty() {
            return self.former_job();
        }
        let mut owners = self.owner_references.iter();
        let owner = owners.find(|owner| owner.controller == Some(true))?;
        Some(Job {
            kind: Some(Gvk::new(&*owner.api_version, &*owner.kind)),
            name: Some((*owner.name).into()),
            uid: (*owner.uid).into(),
            is_controller: true,
        })
    }

    /// Unless annotations name the job, the Workload's own name does: `kind-name-hash`.
    fn former_job(&self) -> Option<Job> {
        let Annotations {
            job_kind, job_name, ..
        } = &self.annotations;
        let in_name = || Some(self.name.split_once('-')?.1.rsplit_once('-')?.0);
        let kind = job_kind
            .as_ref()
            .and_then(|text| text.split_once(", Kind="));
        Some(Job {
            uid: self.labels.job_uid.clone()?,
            kind: kind.map(|(version, kind)| Gvk::new(version.trim_start_matches('/'), kind)),
            name: job_name.as_deref().or_else(in_name).map(Box::from),
            is_controller: false,
        })
    }
}
