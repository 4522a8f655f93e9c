//! What a check says about a Workload.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Toleration;
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::reservation::Reservation;
use crate::kueue::{JobError, PodSetInfo};
use crate::names::{InvalidName, NameRule};

const MOST_TOLERATIONS: usize = 8;

/// The state of one check on one Workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum CheckState {
    /// It keeps its quota and waits.
    Pending,
    /// It may start, once its other checks agree.
    Ready,
    /// It gives its quota back and queues again.
    Retry,
    /// It gives its quota back and is deactivated.
    Rejected,
}

/// What an [`AdmissionCheck`](super::AdmissionCheck) says about a Workload.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
#[non_exhaustive]
pub struct Answer {
    /// What is to happen.
    pub state: CheckState,
    /// Why, for the job's owner.
    pub message: String,
    /// What a ready Workload's pods get.
    pub updates: Vec<PodSetUpdate>,
    /// When to ask again even if nothing changes.
    pub until: Option<Timestamp>,
}

impl Answer {
    fn new(state: CheckState, message: impl Into<String>) -> Self {
        Self {
            state,
            message: message.into(),
            updates: Vec::new(),
            until: None,
        }
    }

    /// The Workload keeps its quota and waits, with no time limit. One that has been admitted runs on.
    pub fn pending(message: impl Into<String>) -> Self {
        Self::new(CheckState::Pending, message)
    }

    /// The Workload may start.
    pub fn ready() -> Self {
        Self::new(CheckState::Ready, "")
    }

    /// The Workload may start with these additions, one for each pod set that gets any. They cannot
    /// change while it stays ready.
    pub fn ready_with(updates: impl IntoIterator<Item = PodSetUpdate>) -> Self {
        Self {
            updates: updates.into_iter().collect(),
            ..Self::ready()
        }
    }

    /// The job is stopped if it runs, and queues again.
    pub fn retry(message: impl Into<String>) -> Self {
        Self::new(CheckState::Retry, message)
    }

    /// The job is stopped if it runs, and its Workload is deactivated.
    pub fn reject(message: impl Into<String>) -> Self {
        Self::new(CheckState::Rejected, message)
    }

    /// Has the check asked again at `time`, for an answer that depends on the time.
    pub fn until(self, time: Timestamp) -> Self {
        Self {
            until: Some(time),
            ..self
        }
    }

    /// Finds what Kueue would refuse, or would end the job for as `FailedToStart`.
    pub(super) fn check_updates(&self, workload: &Reservation) -> Result<(), UnusableUpdate> {
        for (index, update) in self.updates.iter().enumerate() {
            let mut earlier = self.updates.iter().take(index);
            let checked = if earlier.any(|other| other.name == update.name) {
                Err(Flaw::Repeated)
            } else {
                update.check(workload)
            };
            checked.map_err(|flaw| UnusableUpdate {
                pod_set: update.name.clone(),
                flaw,
            })?;
        }
        Ok(())
    }
}

/// What a check adds to the pods of one pod set. It cannot change a value that they have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[must_use]
#[non_exhaustive]
pub struct PodSetUpdate {
    /// The pod set.
    pub name: String,
    /// Pod labels.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Pod annotations.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// Node labels to select.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,
    /// Up to 8 tolerations.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Toleration>,
}

impl PodSetUpdate {
    /// No additions yet, for the pod set `name`.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            ..Self::default()
        }
    }

    /// Adds a pod label.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Adds a pod annotation.
    pub fn annotation(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.annotations.insert(key.into(), value.into());
        self
    }

    /// Adds a node label to select.
    pub fn node_label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.node_selector.insert(key.into(), value.into());
        self
    }

    /// Adds a toleration.
    pub fn toleration(mut self, toleration: Toleration) -> Self {
        self.tolerations.push(toleration);
        self
    }

    fn check(&self, workload: &Reservation) -> Result<(), Flaw> {
        let set = workload.pod_sets.iter().find(|set| set.name == self.name);
        let set = set.ok_or(Flaw::NoSuchPodSet)?;
        if self.tolerations.len() > MOST_TOLERATIONS {
            return Err(Flaw::TooManyTolerations);
        }
        for (key, value) in self.labels.iter().chain(&self.node_selector) {
            NameRule::LabelKey.check(key)?;
            NameRule::LabelValue.check(value)?;
        }
        for key in self.annotations.keys() {
            NameRule::LabelKey.check(&key.to_lowercase())?;
        }
        let added = PodSetInfo {
            labels: self.labels.clone(),
            annotations: self.annotations.clone(),
            node_selector: self.node_selector.clone(),
            ..PodSetInfo::default()
        };
        Ok(PodSetInfo::read(&set.template())?.merge(&added)?)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("The check's update of the pod set {pod_set:?} cannot be used: {flaw}")]
pub(super) struct UnusableUpdate {
    pod_set: String,
    flaw: Flaw,
}

#[derive(Debug, thiserror::Error)]
enum Flaw {
    #[error("the Workload has no such pod set")]
    NoSuchPodSet,
    #[error("it is given twice, and Kueue reads only the first")]
    Repeated,
    #[error("it has more than {MOST_TOLERATIONS} tolerations")]
    TooManyTolerations,
    #[error(transparent)]
    Name(#[from] InvalidName),
    #[error(transparent)]
    Template(#[from] JobError),
}
