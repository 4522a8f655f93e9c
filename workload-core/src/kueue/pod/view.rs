//! What is cached of a pod.

use std::borrow::Cow;
use std::sync::Arc;

use k8s_openapi::api::core::v1::PodSchedulingGate;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::text::{Samples, Text};
use super::{keys, role};
use crate::kinds::{PodIndexing, PodPhase};
use crate::kueue::metadata::annotation_or_label;
use crate::kueue::{JobError, PodSet, PodSetInfo, TopologyRequest};
use crate::object::null_as_default;
use crate::reconcile::Observed;
use crate::resources::{PodRequests, ResourceList};

pub(super) type SeenPod = Arc<Observed<ManagedPod>>;

/// A queued pod as it is cached: the few facts that every pass reads, and as JSON text what only
/// queueing and starting it need. It decodes from JSON text only.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct ManagedPod {
    group: Option<Box<str>>,
    role: Box<str>,
    pub(super) prebuilt: Option<Box<str>>,
    pub(super) phase: PodPhase,
    pub(super) gated: bool,
    pub(super) ready: bool,
    pub(super) unretriable: bool,
    pub(super) has_finalizer: bool,
    pub(super) has_controller: bool,
    pub(super) is_termination_target: bool,
    /// Whether it was deleted or disrupted before it had ended, whatever it then exited with.
    pub(super) interrupted: bool,
    /// Whether it fills a place in its group, which one that has succeeded still does.
    pub(super) counted: bool,
    pub(super) created_at: Option<Timestamp>,
    /// When it failed or was deleted, whichever is earlier.
    pub(super) ended_at: Option<Timestamp>,
    /// When the containers of a pod that has succeeded stopped.
    pub(super) succeeded_at: Option<Timestamp>,
    /// For a deleted pod that still runs: when it is taken to have ended, even if its node never says so.
    pub(super) terminating_until: Option<Timestamp>,
    pub(super) message: Box<str>,
    pub(super) other_finalizers: Box<[String]>,
    /// Only for a gated member of a group.
    requests: Option<Arc<ResourceList>>,
    /// Its labels and annotations, and after [`BEFORE_SPEC`] its spec. That is left out for a member
    /// that can neither be started nor be a template any more.
    text: Text,
}

/// No JSON text has this character.
const BEFORE_SPEC: char = '\0';

impl ManagedPod {
    /// The name of its group, if it is in one.
    pub fn group(&self) -> Option<&str> {
        self.group.as_deref()
    }

    /// Its role: the annotation, or else the [hash](super::role_hash) of its spec.
    pub fn role(&self) -> &str {
        &self.role
    }

    pub(super) fn is_terminated(&self) -> bool {
        self.phase.has_ended()
    }

    pub(super) fn is_suspended(&self) -> bool {
        self.gated || self.is_terminated()
    }

    pub(super) fn has_succeeded(&self) -> bool {
        self.phase == PodPhase::Succeeded && !self.interrupted
    }

    /// Whether it uses its quota.
    pub(super) fn runs(&self, now: Timestamp) -> bool {
        match self.terminating_until {
            Some(end) => now < end,
            None => !self.is_suspended() && !self.interrupted,
        }
    }

    pub(super) fn requests_if_gated(&self) -> Option<&ResourceList> {
        self.requests.as_deref()
    }

    /// The role that it has in a Workload made before pod-level resources counted, by Kueue v0.17
    /// or by version 0.1.0 of this crate.
    pub(super) fn role_without_pod_resources(&self) -> Option<String> {
        self.read(|_, spec| Ok(role::hash_without_pod_resources(spec)))
            .ok()?
    }

    /// Stores what it has in common with the other pods of its group and role only once.
    pub(super) fn share(&mut self, samples: &Samples) {
        let sort = (&self.group, &self.role, self.is_suspended());
        samples.share(sort, &mut self.text, &mut self.requests);
    }

    /// Calls `read` with the JSON of its labels and annotations, and with that of its spec.
    fn read<T>(&self, read: impl FnOnce(&str, &str) -> Result<T, JobError>) -> Result<T, JobError> {
        let text = self.text.get()?;
        let (metadata, spec) = text.split_once(BEFORE_SPEC).unwrap_or((&text, ""));
        read(metadata, spec)
    }

    /// Its labels and annotations.
    pub(super) fn metadata(&self) -> Result<ObjectMeta, JobError> {
        self.read(|metadata, _| parse(metadata))
    }

    /// What it has of the fields that an admission adds to.
    pub(super) fn placement(&self) -> Result<PodSetInfo, JobError> {
        self.read(|metadata, spec| {
            let metadata: ObjectMeta = parse(metadata)?;
            Ok(PodSetInfo {
                labels: metadata.labels.unwrap_or_default(),
                annotations: metadata.annotations.unwrap_or_default(),
                ..parse(spec)?
            })
        })
    }

    /// `count` pods like this one.
    pub(super) fn pod_set(&self, name: &str, count: i32) -> Result<PodSet, JobError> {
        let (metadata, spec): (ObjectMeta, Value) =
            self.read(|metadata, spec| Ok((parse(metadata)?, parse(spec)?)))?;
        let mut set = PodSet::new(name, count, &json!({"spec": spec}))?;
        set.topology_request =
            TopologyRequest::from_annotations(&metadata.annotations.unwrap_or_default())?;
        Ok(set.with_indexing(&PodIndexing {
            pod_index_label: Some(keys::GROUP_POD_INDEX.to_owned()),
            ..PodIndexing::default()
        }))
    }
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T, JobError> {
    serde_json::from_str(json).map_err(JobError::template)
}

impl<'de> Deserialize<'de> for ManagedPod {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Wire::deserialize(deserializer)?
            .condense()
            .map_err(de::Error::custom)
    }
}

#[derive(Deserialize)]
struct Wire<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    #[serde(borrow)]
    spec: &'a RawValue,
    #[serde(borrow, default, deserialize_with = "null_as_default")]
    status: Status<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata<'a> {
    #[serde(borrow)]
    labels: Option<&'a RawValue>,
    #[serde(borrow)]
    annotations: Option<&'a RawValue>,
    #[serde(deserialize_with = "null_as_default")]
    finalizers: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    owner_references: Vec<Owner>,
    generation: Option<i64>,
    creation_timestamp: Option<Time>,
    deletion_timestamp: Option<Time>,
    deletion_grace_period_seconds: Option<i64>,
}

#[derive(Deserialize)]
struct Owner {
    controller: Option<bool>,
}

#[derive(Deserialize)]
struct Labels {
    #[serde(rename = "kueue.x-k8s.io/pod-group-name")]
    group: Option<Box<str>>,
    #[serde(rename = "kueue.x-k8s.io/prebuilt-workload-name")]
    prebuilt: Option<Box<str>>,
}

#[derive(Deserialize)]
struct Annotations {
    #[serde(rename = "kueue.x-k8s.io/pod-group-name")]
    group: Option<Box<str>>,
    #[serde(rename = "kueue.x-k8s.io/prebuilt-workload-name")]
    prebuilt: Option<Box<str>>,
    #[serde(rename = "kueue.x-k8s.io/pod-group-serving")]
    serving: Option<Box<str>>,
    #[serde(rename = "kueue.x-k8s.io/role-hash")]
    role: Option<Box<str>>,
    #[serde(rename = "kueue.x-k8s.io/retriable-in-group")]
    retriable: Option<Box<str>>,
}

/// The part of a pod's spec that says how far scheduling has come.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Scheduling {
    #[serde(deserialize_with = "null_as_default")]
    node_name: String,
    #[serde(deserialize_with = "null_as_default")]
    pub(super) scheduling_gates: Vec<PodSchedulingGate>,
}

impl Scheduling {
    pub(super) fn has_gate(&self, name: &str) -> bool {
        self.scheduling_gates.iter().any(|gate| gate.name == name)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status<'a> {
    #[serde(deserialize_with = "null_as_default")]
    phase: PodPhase,
    #[serde(deserialize_with = "null_as_default")]
    message: Box<str>,
    #[serde(borrow, deserialize_with = "null_as_default")]
    conditions: Vec<Condition<'a>>,
    observed_generation: Option<i64>,
    /// Read only for a pod that has succeeded and was deleted or disrupted.
    #[serde(borrow)]
    container_statuses: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition<'a> {
    #[serde(borrow, rename = "type")]
    type_: Cow<'a, str>,
    #[serde(borrow)]
    status: Cow<'a, str>,
    #[serde(borrow)]
    reason: Cow<'a, str>,
    last_transition_time: Option<Time>,
}

impl Status<'_> {
    fn condition(&self, type_: &str, status: &str) -> Option<&Condition<'_>> {
        let mut all = self.conditions.iter();
        all.find(|found| found.type_ == type_ && found.status == status)
    }

    fn failed_at(&self) -> Option<Timestamp> {
        let stopped = self.condition("ContainersReady", "False")?;
        let failed = matches!(&*stopped.reason, "Failed" | "PodFailed");
        Some(stopped.last_transition_time.as_ref().filter(|_| failed)?.0)
    }

    /// When the last container ended.
    fn finished_at(&self) -> Option<Timestamp> {
        let containers: Vec<Value> = serde_json::from_str(self.container_statuses?.get()).ok()?;
        let times = containers
            .iter()
            .map(|container| &container["state"]["terminated"]["finishedAt"]);
        times.filter_map(|time| time.as_str()?.parse().ok()).max()
    }
}

impl Wire<'_> {
    /// A pod that has ended is deleted without a grace period. But a kubelet ends a graceful
    /// deletion with such a one too, which leaves other fields to tell the two apart.
    fn was_interrupted(&self) -> bool {
        let (metadata, status) = (&self.metadata, &self.status);
        let deleted_at = metadata.deletion_timestamp.as_ref().map(|time| time.0);
        if status.phase != PodPhase::Succeeded {
            return deleted_at.is_some();
        }
        // A drain marks pods that have long finished too.
        let disrupted = status
            .condition("DisruptionTarget", "True")
            .is_some_and(|found| {
                let times = found
                    .last_transition_time
                    .as_ref()
                    .zip(status.finished_at());
                times.is_none_or(|(marked, finished)| marked.0 <= finished)
            });
        // A deletion starts a generation, and a kubelet reports on a pod no more once it has ended.
        let ended_after_deletion = (status.observed_generation.zip(metadata.generation))
            .is_some_and(|(observed, current)| observed >= current);
        disrupted
            || deleted_at.is_some_and(|deleted| {
                metadata
                    .deletion_grace_period_seconds
                    .is_some_and(|grace| grace > 0)
                    || ended_after_deletion
                    || status.condition(keys::TERMINATION_TARGET, "True").is_some()
                    || status
                        .finished_at()
                        .is_some_and(|finished| deleted < finished)
            })
    }

    fn condense(self) -> serde_json::Result<ManagedPod> {
        let (was_interrupted, spec) = (self.was_interrupted(), self.spec.get());
        let Self {
            metadata, status, ..
        } = self;
        let [labels, annotations] =
            [metadata.labels, metadata.annotations].map(|map| map.map_or("{}", RawValue::get));
        let labelled: Labels = serde_json::from_str(labels)?;
        let annotated: Annotations = serde_json::from_str(annotations)?;
        let scheduling: Scheduling = serde_json::from_str(spec)?;

        let group = annotation_or_label(annotated.group, labelled.group);
        let gated = scheduling.has_gate(keys::ADMISSION_GATE);
        let deleted_at = metadata.deletion_timestamp.map(|time| time.0);
        let has_ended = status.phase.has_ended();
        // No member of a serving group is ever done.
        let is_serving = annotated.serving.as_deref() == Some(keys::TRUE);
        let interrupted = was_interrupted || (is_serving && deleted_at.is_some());
        let grace = SignedDuration::from_secs(metadata.deletion_grace_period_seconds.unwrap_or(0));
        let mut finalizers = metadata.finalizers;
        let has_finalizer = finalizers
            .extract_if(.., |name| name == keys::MANAGED)
            .count()
            > 0;
        let needs_spec = group.is_none() || gated || status.phase == PodPhase::Succeeded;
        let kept_spec = if needs_spec { spec } else { "" };
        let text =
            format!(r#"{{"labels":{labels},"annotations":{annotations}}}{BEFORE_SPEC}{kept_spec}"#);

        Ok(ManagedPod {
            role: match annotated.role {
                Some(role) => role,
                None => role::hash_of_text(spec)?.into(),
            },
            requests: if gated && group.is_some() {
                Some(Arc::new(serde_json::from_str::<PodRequests>(spec)?.0))
            } else {
                None
            },
            group,
            prebuilt: annotation_or_label(annotated.prebuilt, labelled.prebuilt),
            phase: status.phase,
            gated,
            ready: status.condition("Ready", "True").is_some(),
            unretriable: annotated.retriable.as_deref() == Some("false"),
            has_finalizer,
            has_controller: (metadata.owner_references.iter())
                .any(|owner| owner.controller == Some(true)),
            is_termination_target: status.condition(keys::TERMINATION_TARGET, "True").is_some(),
            interrupted,
            counted: status.phase != PodPhase::Failed && !interrupted,
            created_at: metadata.creation_timestamp.map(|time| time.0),
            succeeded_at: (status.condition("ContainersReady", "False"))
                .filter(|_| status.phase == PodPhase::Succeeded)
                .and_then(|stopped| Some(stopped.last_transition_time.as_ref()?.0)),
            ended_at: status.failed_at().into_iter().chain(deleted_at).min(),
            terminating_until: deleted_at
                .filter(|_| !has_ended && !scheduling.node_name.is_empty())
                .map(|time| time.checked_add(grace).unwrap_or(Timestamp::MAX)),
            message: status.message,
            other_finalizers: finalizers.into(),
            text: Text::Plain(text.into()),
        })
    }
}
