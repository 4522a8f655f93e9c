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

use super::{keys, role};
use crate::kinds::PodIndexing;
use crate::kueue::{JobError, PodSet, PodSetInfo, TopologyRequest};
use crate::object::null_as_default;
use crate::reconcile::Observed;

pub(super) type SeenPod = Arc<Observed<ManagedPod>>;

/// A queued pod as it is cached: the few facts that every pass reads, and as JSON text what only
/// queueing and starting it need. It decodes from JSON text only.
#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "independent facts")]
pub struct ManagedPod {
    group: Option<Box<str>>,
    role: Box<str>,
    pub(super) prebuilt: Option<Box<str>>,
    pub(super) phase: Phase,
    pub(super) gated: bool,
    pub(super) ready: bool,
    pub(super) unretriable: bool,
    /// Whether it has our finalizer.
    pub(super) held: bool,
    /// Whether it fills a place in its group, which one that has succeeded still does.
    pub(super) counted: bool,
    pub(super) created_at: Option<Timestamp>,
    /// When it failed or was deleted, whichever is earlier.
    pub(super) ended_at: Option<Timestamp>,
    /// When a deleted pod is taken to have stopped, even if its node never says so.
    pub(super) given_up_at: Option<Timestamp>,
    pub(super) message: Box<str>,
    pub(super) other_finalizers: Box<[String]>,
    labels: Box<str>,
    annotations: Box<str>,
    /// Empty for a member that can neither be started nor be a template any more.
    spec: Box<str>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub(super) enum Phase {
    Running,
    Succeeded,
    Failed,
    #[default]
    #[serde(other)]
    Other,
}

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
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    pub(super) fn is_suspended(&self) -> bool {
        self.gated || self.is_terminated()
    }

    /// Its labels and annotations.
    pub(super) fn metadata(&self) -> Result<ObjectMeta, JobError> {
        Ok(ObjectMeta {
            labels: parse(&self.labels)?,
            annotations: parse(&self.annotations)?,
            ..ObjectMeta::default()
        })
    }

    /// What it has of the fields that an admission adds to.
    pub(super) fn placement(&self) -> Result<PodSetInfo, JobError> {
        let metadata = self.metadata()?;
        Ok(PodSetInfo {
            labels: metadata.labels.unwrap_or_default(),
            annotations: metadata.annotations.unwrap_or_default(),
            ..parse(&self.spec)?
        })
    }

    /// `count` pods like this one.
    pub(super) fn pod_set(&self, name: &str, count: i32) -> Result<PodSet, JobError> {
        let mut set = PodSet::new(name, count, &json!({"spec": parse::<Value>(&self.spec)?}))?;
        set.topology_request =
            TopologyRequest::from_annotations(&self.metadata()?.annotations.unwrap_or_default())?;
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
    creation_timestamp: Option<Time>,
    deletion_timestamp: Option<Time>,
    deletion_grace_period_seconds: Option<i64>,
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
#[serde(default)]
struct Status<'a> {
    #[serde(deserialize_with = "null_as_default")]
    phase: Phase,
    #[serde(deserialize_with = "null_as_default")]
    message: Box<str>,
    #[serde(borrow, deserialize_with = "null_as_default")]
    conditions: Vec<Condition<'a>>,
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

impl Wire<'_> {
    fn condense(self) -> serde_json::Result<ManagedPod> {
        let Self {
            metadata,
            spec,
            status,
        } = self;
        let [labels, annotations] =
            [metadata.labels, metadata.annotations].map(|map| map.map_or("{}", RawValue::get));
        let Labels { group, prebuilt } = serde_json::from_str(labels)?;
        let Annotations { role, retriable } = serde_json::from_str(annotations)?;
        let scheduling: Scheduling = serde_json::from_str(spec.get())?;

        let group = group.filter(|name| !name.is_empty());
        let gated = scheduling.has_gate(keys::ADMISSION_GATE);
        let deleted_at = metadata.deletion_timestamp.map(|time| time.0);
        let grace = metadata.deletion_grace_period_seconds;
        let condition = |type_, holds| {
            let mut all = status.conditions.iter();
            all.find(|found| found.type_ == type_ && found.status == holds)
        };
        let failed_at = condition("ContainersReady", "False")
            .filter(|found| matches!(&*found.reason, "Failed" | "PodFailed"))
            .and_then(|found| Some(found.last_transition_time.as_ref()?.0));
        let mut finalizers = metadata.finalizers;
        let held = finalizers
            .extract_if(.., |name| name == keys::MANAGED)
            .count()
            > 0;
        let needs_spec = group.is_none() || gated || status.phase == Phase::Succeeded;
        let never_ran = deleted_at.is_some() && scheduling.node_name.is_empty();

        Ok(ManagedPod {
            role: match role {
                Some(role) => role,
                None => role::hash_of_text(spec.get())?.into(),
            },
            group,
            prebuilt,
            phase: status.phase,
            gated,
            ready: condition("Ready", "True").is_some(),
            unretriable: retriable.as_deref() == Some("false"),
            held,
            counted: status.phase != Phase::Failed && !never_ran,
            created_at: metadata.creation_timestamp.map(|time| time.0),
            ended_at: failed_at.into_iter().chain(deleted_at).min(),
            given_up_at: deleted_at
                .zip(grace)
                .and_then(|(time, grace)| time.checked_add(SignedDuration::from_secs(grace)).ok()),
            message: status.message,
            other_finalizers: finalizers.into(),
            labels: labels.into(),
            annotations: annotations.into(),
            spec: if needs_spec { spec.get() } else { "" }.into(),
        })
    }
}
