//! The cache of wrappers that the dispatcher and the runner share, and their writes to it.

use std::hash::{DefaultHasher, Hash, Hasher};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use workload_core::admission::FieldError;
use workload_core::object::{Condition, MetaExt, null_as_default, whole_seconds};
use workload_core::reconcile::{Observed, Watch, Write};

use super::demand::Demand;
use super::keys::{OWNED_ATTEMPT_ANNOTATION, QUEUED_CONDITION};
use super::{
    AppWrapper, AppWrapperSpec, AppWrapperStatus, QueuedReason, SchedulingSpec, State, Step,
    Transition,
};
use crate::api::decode;

const KEPT_TRANSITIONS: usize = 20;

pub(super) fn watch() -> Watch<Wrapper> {
    Watch::new(AppWrapper::RESOURCE)
}

/// A wrapper with its sums worked out and its templates left as text.
///
/// It decodes whatever the CRD lets in: one that dropped out of the cache would stop reserving
/// capacity, and could never be deleted.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Wire")]
pub(super) struct Wrapper {
    /// Its resourceVersion; 0 if that is not a number.
    pub(super) version: u64,
    /// A hash of all that a round's verdict on it depends on, apart from its place in the queue.
    pub(super) demand_hash: u64,
    pub(super) created: Option<Timestamp>,
    pub(super) deleted: Option<Timestamp>,
    pub(super) finalizers: Vec<String>,
    /// The value of [`OWNED_ATTEMPT_ANNOTATION`].
    pub(super) owned_attempt: Option<String>,
    pub(super) priority: i32,
    pub(super) scheduling: SchedulingSpec,
    pub(super) demand: Result<Demand, FieldError>,
    pub(super) items: Vec<Item>,
    pub(super) status: AppWrapperStatus,
}

#[derive(Debug, Deserialize)]
pub(super) struct Item {
    #[serde(rename = "generictemplate")]
    template: Option<Box<RawValue>>,
    #[serde(
        rename = "completionstatus",
        default,
        deserialize_with = "null_as_default"
    )]
    pub(super) completion_status: String,
}

impl Item {
    /// Null if there is none, or it is nested too deeply to be read, which [`Wrapper::demand`] reports.
    pub(super) fn template(&self) -> Value {
        let text = self.template.as_deref().unwrap_or(RawValue::NULL).get();
        serde_json::from_str(text).unwrap_or_default()
    }
}

#[derive(Deserialize)]
struct Wire {
    metadata: ObjectMeta,
    spec: Option<Box<RawValue>>,
    #[serde(default, deserialize_with = "null_as_default")]
    status: AppWrapperStatus,
}

#[derive(Deserialize)]
struct ItemsOfSpec {
    resources: Option<Items>,
}

#[derive(Deserialize)]
struct Items {
    #[serde(rename = "GenericItems")]
    items: Option<Vec<Item>>,
}

impl TryFrom<Wire> for Wrapper {
    type Error = serde_json::Error;

    fn try_from(wire: Wire) -> Result<Self, Self::Error> {
        let text = wire.spec.as_deref().map_or("{}", RawValue::get);
        let ItemsOfSpec { resources } = serde_json::from_str(text)?;
        let (priority, demand, scheduling) =
            match decode::<AppWrapperSpec>(&mut serde_json::Deserializer::from_str(text), "spec") {
                Ok(spec) => (spec.priority, Demand::of(&spec), spec.scheduling),
                // Its pods, if it has any, then count against everyone.
                Err(error) => (i32::MAX, Err(error), SchedulingSpec::default()),
            };
        let mut demand_hash = DefaultHasher::new();
        let shown = wire.status.conditions.holding(QUEUED_CONDITION);
        let shown = shown.map(|shown| (&shown.reason, &shown.message));
        (&wire.metadata.namespace, demand.as_ref().ok(), shown).hash(&mut demand_hash);
        let owned_attempt = wire
            .metadata
            .annotation(OWNED_ATTEMPT_ANNOTATION)
            .map(str::to_owned);
        let version = wire.metadata.resource_version.unwrap_or_default();
        Ok(Self {
            version: version.parse().unwrap_or(0),
            demand_hash: demand_hash.finish(),
            created: wire.metadata.creation_timestamp.map(|time| time.0),
            deleted: wire.metadata.deletion_timestamp.map(|time| time.0),
            finalizers: wire.metadata.finalizers.unwrap_or_default(),
            owned_attempt,
            priority,
            scheduling,
            demand,
            items: resources
                .and_then(|resources| resources.items)
                .unwrap_or_default(),
            status: wire.status,
        })
    }
}

impl Wrapper {
    pub(super) fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|own| own == finalizer)
    }

    pub(super) fn finalizers_without(&self, dropped: &[&str]) -> Vec<&str> {
        let all = self.finalizers.iter().map(String::as_str);
        all.filter(|finalizer| !dropped.contains(finalizer))
            .collect()
    }

    pub(super) fn reserves(&self) -> bool {
        self.status.step != Step::Idle
    }

    pub(super) fn is_queued(&self) -> bool {
        self.status.state == State::Queued && !self.reserves() && self.deleted.is_none()
    }
}

pub(super) fn queued_condition(reason: QueuedReason, message: impl Into<String>) -> Condition {
    Condition::new(
        QUEUED_CONDITION,
        reason != QueuedReason::Dispatched,
        reason.as_str(),
        message,
    )
}

/// A change of state or step, which is logged in the status.
#[must_use]
pub(super) struct StatusChange<'a> {
    wrapper: &'a Observed<Wrapper>,
    status: AppWrapperStatus,
    controller: &'static str,
    reason: String,
    now: Timestamp,
}

impl<'a> StatusChange<'a> {
    pub(super) fn by_dispatcher(wrapper: &'a Observed<Wrapper>, now: Timestamp) -> Self {
        Self::by("Dispatcher", wrapper, now)
    }

    pub(super) fn by_runner(wrapper: &'a Observed<Wrapper>, now: Timestamp) -> Self {
        Self::by("Runner", wrapper, now)
    }

    fn by(controller: &'static str, wrapper: &'a Observed<Wrapper>, now: Timestamp) -> Self {
        Self {
            wrapper,
            status: wrapper.status.clone(),
            controller,
            reason: String::new(),
            now: whole_seconds(now),
        }
    }

    /// The log holds 20 reasons, and an API server's message can quote a whole object.
    pub(super) fn because(mut self, reason: &str) -> Self {
        reason.clone_into(&mut self.reason);
        self.reason.truncate(reason.floor_char_boundary(2048));
        self
    }

    pub(super) fn setting(mut self, condition: Condition) -> Self {
        self.status.conditions.set(condition, self.now);
        self
    }

    pub(super) fn stamping_dispatch(mut self) -> Self {
        self.status.dispatch_timestamp = Some(Time(self.now));
        self
    }

    pub(super) fn stamping_requeue(mut self) -> Self {
        self.status.requeue_timestamp = Some(Time(self.now));
        self
    }

    pub(super) fn counting_restart(mut self) -> Self {
        self.status.restarts = self.status.restarts.saturating_add(1);
        self
    }

    pub(super) fn to(self, state: State, step: Step) -> Write {
        let mut status = self.status;
        let dropped = status
            .transitions
            .len()
            .saturating_sub(KEPT_TRANSITIONS - 1);
        status.transitions.drain(..dropped);
        status.transitions.push(Transition {
            time: Some(Time(self.now)),
            state: state.clone(),
            step: step.clone(),
            reason: self.reason,
            controller: self.controller.to_owned(),
        });
        status.transition_count = status.transition_count.saturating_add(1);
        (status.state, status.step) = (state, step);

        let mut patch = json!(status);
        if let Some(fields) = patch.as_object_mut() {
            // The idle step is left out, and a merge patch has to say so.
            fields.entry("step").or_insert(Value::Null);
        }
        Write::patch_status(self.wrapper.pinned(), patch)
    }
}
