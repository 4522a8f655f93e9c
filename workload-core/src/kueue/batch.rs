//! The integration for `batch/v1` Jobs, and a model for others.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::job::restored;
use super::keys::{JOB_COMPLETIONS_EQUAL_PARALLELISM, JOB_MIN_PARALLELISM, MAIN_POD_SET, STOPPING};
use super::podset::parse_bool;
use super::{
    Completion, GenericJob, JobError, JobKind, PodSet, PodSetInfo, ReclaimablePods, StopReason,
};
use crate::admission::FieldError;
use crate::kinds::batch::{self, JOB};
use crate::kinds::{PodIndexing, Scaling};
use crate::object::null_as_default;

/// The API server puts these on the template, and refuses a Job that loses them.
const SERVER_LABELS: [&str; 4] = [
    "job-name",
    "controller-uid",
    "batch.kubernetes.io/controller-uid",
    JOB_NAME_LABEL,
];
/// The one of them that Kueue keeps in the Workload.
const JOB_NAME_LABEL: &str = "batch.kubernetes.io/job-name";

/// The parts of a `batch/v1` Job that queueing reads and changes.
///
/// With the annotation [`JOB_MIN_PARALLELISM`] a Job accepts partial admission, and runs with the
/// parallelism that it is given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BatchJob {
    metadata: Metadata,
    spec: Spec,
    status: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Metadata {
    #[serde(deserialize_with = "null_as_default")]
    annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    suspend: Option<bool>,
    parallelism: Option<i32>,
    completions: Option<i32>,
    completion_mode: Option<String>,
    template: Value,
}

impl JobKind<BatchJob> {
    /// `batch/v1` Jobs.
    pub fn batch() -> Self {
        Self::new(JOB.resource().clone()).writing_status()
    }
}

impl BatchJob {
    fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.get(key).map(String::as_str)
    }

    fn parallelism(&self) -> i32 {
        self.spec.parallelism.unwrap_or(1)
    }

    fn count(&self) -> i32 {
        self.parallelism()
            .min(self.spec.completions.unwrap_or(i32::MAX))
    }

    /// The fields that the table of known kinds reads to say what state a Job is in.
    fn state(&self) -> Value {
        let Spec {
            parallelism,
            completions,
            template,
            ..
        } = &self.spec;
        let grace = &template["spec"]["terminationGracePeriodSeconds"];
        let template = json!({"spec": {"terminationGracePeriodSeconds": grace}});
        let spec =
            json!({"parallelism": parallelism, "completions": completions, "template": template});
        json!({"spec": spec, "status": self.status})
    }

    fn min_count(&self) -> Option<i32> {
        self.annotation(JOB_MIN_PARALLELISM)?.parse().ok()
    }

    fn completions_follow_parallelism(&self) -> bool {
        self.annotation(JOB_COMPLETIONS_EQUAL_PARALLELISM)
            .and_then(parse_bool)
            == Some(true)
    }

    /// Under partial admission, sets the number of pods; returns whether that changed.
    fn resize(&mut self, count: i32) -> bool {
        let resized = self.min_count().is_some() && self.count() != count;
        if resized {
            self.spec.parallelism = Some(count);
            if self.completions_follow_parallelism() {
                self.spec.completions = Some(count);
            }
        }
        resized
    }
}

impl GenericJob for BatchJob {
    fn is_suspended(&self) -> bool {
        self.spec.suspend == Some(true)
    }

    fn suspend(&mut self) {
        self.spec.suspend = Some(true);
    }

    fn pod_sets(&self) -> Result<Vec<PodSet>, JobError> {
        let indexing = PodIndexing {
            pod_index_label: Some(batch::INDEX_LABEL.to_owned()),
            ..PodIndexing::default()
        };
        let mut set =
            PodSet::new(MAIN_POD_SET, self.count(), &self.spec.template)?.with_indexing(&indexing);
        set.min_count = self.min_count();
        if let Some(labels) = set
            .template
            .pointer_mut("/metadata/labels")
            .and_then(Value::as_object_mut)
        {
            labels.retain(|key, _| key == JOB_NAME_LABEL || !SERVER_LABELS.contains(&key.as_str()));
        }
        Ok(vec![set])
    }

    fn run(&mut self, infos: &[PodSetInfo]) -> Result<(), JobError> {
        let [main] = PodSetInfo::exactly(infos)?;
        main.merge_into(&mut self.spec.template)?;
        self.resize(main.count);
        self.spec.suspend = Some(false);
        Ok(())
    }

    fn restore(&mut self, infos: &[PodSetInfo]) -> Result<bool, JobError> {
        let [mut main] = PodSetInfo::exactly(infos)?.clone();
        let labels = PodSetInfo::read(&self.spec.template)?.labels;
        main.labels.extend(
            labels
                .into_iter()
                .filter(|(key, _)| SERVER_LABELS.contains(&key.as_str())),
        );
        Ok(main.restore(&mut self.spec.template)? | self.resize(main.count))
    }

    fn finished(&self) -> Option<Completion> {
        JOB.outcome(&self.state()).map(Completion::from)
    }

    fn is_active(&self) -> bool {
        JOB.is_active(&self.state())
    }

    fn terminating_until(&self) -> Option<Timestamp> {
        batch::terminating_until(&self.state())
    }

    fn pods_ready(&self) -> bool {
        JOB.is_ready(&self.state())
    }

    fn reclaimable_pods(&self) -> Vec<ReclaimablePods> {
        let spare = batch::reclaimable(&self.state());
        (spare > 0 && self.parallelism() != 1)
            .then(|| ReclaimablePods::new(MAIN_POD_SET, spare))
            .into_iter()
            .collect()
    }

    fn scaling(&self) -> Scaling {
        Scaling::BySpec
    }

    /// The API server lets a template change only once the Job is suspended and has no start time.
    fn stop_steps(&self, original: Option<&[PodSetInfo]>, _: StopReason) -> Vec<Self> {
        let mut suspended = self.clone();
        suspended.suspend();
        suspended
            .metadata
            .annotations
            .insert(STOPPING.to_owned(), "true".to_owned());
        let mut unstarted = suspended.clone();
        if let Some(status) = unstarted.status.as_object_mut() {
            status.remove("startTime");
        }
        let mut stopped = restored(&unstarted, original);
        stopped.metadata.annotations.remove(STOPPING);
        vec![suspended, unstarted, stopped]
    }

    fn is_stopping(&self) -> bool {
        self.annotation(STOPPING) == Some("true")
    }

    fn validate(&self, old: Option<&Self>) -> Vec<FieldError> {
        let at = |key| format!("metadata.annotations[{key}]");
        let mut errors = Vec::new();

        // Checked only when it is set, since a Job that is admitted at its minimum has that parallelism.
        let minimum = self.annotation(JOB_MIN_PARALLELISM);
        let is_new =
            minimum.is_some() && minimum != old.and_then(|old| old.annotation(JOB_MIN_PARALLELISM));
        if is_new
            && !self
                .min_count()
                .is_some_and(|least| (1..self.count()).contains(&least))
        {
            errors.push(FieldError::invalid(
                at(JOB_MIN_PARALLELISM),
                format!("use a whole number from 1 and below {}", self.count()),
            ));
        }
        let follow = at(JOB_COMPLETIONS_EQUAL_PARALLELISM);
        if self
            .annotation(JOB_COMPLETIONS_EQUAL_PARALLELISM)
            .is_some_and(|text| parse_bool(text).is_none())
        {
            errors.push(FieldError::invalid(&follow, "use true or false"));
        }
        if self.completions_follow_parallelism() {
            if self.spec.completion_mode.as_deref() != Some("Indexed") {
                errors.push(FieldError::invalid(
                    &follow,
                    "it needs completionMode Indexed",
                ));
            }
            if self.spec.completions.unwrap_or(1) != self.parallelism() {
                errors.push(FieldError::invalid(
                    "spec.completions",
                    format!("{follow} needs it to equal spec.parallelism"),
                ));
            }
        }

        let Some(running) = old.filter(|old| !old.is_suspended()) else {
            return errors;
        };
        if running.annotation(JOB_MIN_PARALLELISM).is_some()
            && running.parallelism() != self.parallelism()
        {
            errors.push(FieldError::forbidden(
                "spec.parallelism",
                "under partial admission it can change only while the Job is suspended",
            ));
        }
        if !self.is_suspended()
            && running.completions_follow_parallelism() != self.completions_follow_parallelism()
        {
            errors.push(FieldError::forbidden(
                follow,
                "it can change only while the Job is suspended",
            ));
        }
        errors
    }
}
