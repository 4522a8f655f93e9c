use std::fmt;

use workload_core::resources::ResourceList;

use crate::v1beta1::State;
use crate::v1beta1::items::{ITEMS, template_field};
use crate::v1beta2::keys::OWNER_LABEL;

/// One way in which a migrated wrapper differs from the old one. `item` is a position in
/// `GenericItems`, and so in `components`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Warning {
    /// A label, annotation, finalizer or owner is left out.
    MetadataDropped {
        /// Which, such as `metadata.labels[key]`.
        field: String,
    },
    /// A label or annotation had a value, and migration gives it another.
    MetadataReplaced {
        /// Which.
        field: String,
        /// The value that it had.
        old: String,
    },
    /// Kueue cannot name pod sets after the wrapper.
    UnqueueableName,
    /// The wrapper was running or had ended, and will run again.
    RunsAgain {
        /// Its state.
        state: State,
    },
    /// The wrapper has no queue, so may start without quota.
    NoQueue,
    /// The priority has no WorkloadPriorityClass, and is lost.
    PriorityDropped {
        /// The priority.
        priority: i32,
    },
    /// A period is longer than v1beta2's ceiling of 24 hours.
    PeriodClamped {
        /// Its key in `requeuing`.
        field: &'static str,
        /// What it was.
        seconds: u64,
    },
    /// Deletion was never forced, and now is after 24 hours.
    DeletionNowForced,
    /// There was no limit on requeuing, and the retry limit is now the largest there is.
    UnlimitedRetries,
    /// Pods were not counted, and now are.
    MonitoringNowOn,
    /// All the expected pods are now needed, and `minAvailable` was another number.
    NeededPodsChanged {
        /// How many were needed.
        before: usize,
        /// How many are.
        after: usize,
    },
    /// Quota now follows the templates, whose requests are not what was declared.
    RequestsChanged {
        /// The total of `custompodresources`.
        declared: ResourceList,
        /// The total over the pod sets.
        templates: ResourceList,
    },
    /// Success is now decided by the object or its pods, not by this item's `completionstatus`.
    CompletionStatusDropped {
        /// The item.
        item: usize,
    },
    /// The item is of a deprecated version of its kind, which operators do not create by default.
    ApiVersionChanged {
        /// The item.
        item: usize,
        /// The version that it has now.
        api_version: String,
    },
    /// The kind's pod sets are not inferred, so one is declared with a guessed count.
    PodCountGuessed {
        /// The item.
        item: usize,
        /// The pod set's path.
        path: String,
        /// The guess.
        replicas: i32,
    },
    /// The item refers to MCAD's labels, which v1beta2 does not add, so they are written into all
    /// pod templates.
    LabelsWritten {
        /// The first such item.
        item: usize,
    },
    /// A pod template is labelled as another v1beta2 wrapper's, so the item cannot be created.
    OwnerLabelConflict {
        /// The item.
        item: usize,
        /// The other wrapper.
        owner: String,
    },
    /// A field that had no effect in MCAD, or is outside its schema, is left out.
    FieldDropped {
        /// The field.
        field: String,
    },
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const REQUEUING: &str = "spec.schedulingSpec.requeuing";
        const MIN_AVAILABLE: &str = "spec.schedulingSpec.minAvailable";
        match self {
            Self::MetadataDropped { field } => write!(f, "{field} is dropped"),
            Self::MetadataReplaced { field, old } => {
                write!(f, "{field} was {old:?}, and is replaced")
            }
            Self::UnqueueableName => f.write_str(
                "metadata.name cannot be queued by Kueue; use at most 60 of a-z, 0-9 and '-'",
            ),
            Self::RunsAgain { state } => write!(
                f,
                "status.state was {}; it will run again from the start",
                serde_json::json!(state)
            ),
            Self::NoQueue => f.write_str("no queue is given, so it may start without being queued"),
            Self::PriorityDropped { priority } => write!(
                f,
                "spec.priority {priority} is dropped; map it to a WorkloadPriorityClass to keep it"
            ),
            Self::PeriodClamped { field, seconds } => {
                write!(f, "{REQUEUING}.{field} is cut from {seconds}s to 24h")
            }
            Self::DeletionNowForced => write!(
                f,
                "{REQUEUING}.forceDeletionTimeInSeconds never forced deletion; it is now forced after 24h"
            ),
            Self::UnlimitedRetries => write!(
                f,
                "{REQUEUING}.maxNumRequeuings set no limit; it is now retried {} times, and keeps its quota meanwhile",
                i32::MAX
            ),
            Self::MonitoringNowOn => write!(
                f,
                "{MIN_AVAILABLE} turned monitoring off, which v1beta2 cannot; missing or failed pods now fail it, \
                 without a retry, and its objects are deleted 24h later"
            ),
            Self::NeededPodsChanged { before, after } => write!(
                f,
                "{MIN_AVAILABLE} is dropped; the pods needed go from {before} to {after}"
            ),
            Self::RequestsChanged {
                declared,
                templates,
            } => write!(
                f,
                "custompodresources declared {}, but quota now follows the templates, which request {}",
                amounts(declared),
                amounts(templates)
            ),
            Self::CompletionStatusDropped { item } => write!(
                f,
                "{ITEMS}[{item}].completionstatus is dropped; success is now decided by the object or its pods"
            ),
            Self::ApiVersionChanged { item, api_version } => write!(
                f,
                "{}.apiVersion is deprecated, and is changed to {api_version}",
                template_field(*item)
            ),
            Self::PodCountGuessed {
                item,
                path,
                replicas,
            } => write!(
                f,
                "{}: the count of {replicas} for the pod set at {path} is a guess; check it",
                template_field(*item)
            ),
            Self::LabelsWritten { item } => write!(
                f,
                "{} refers to MCAD's labels, which v1beta2 does not add; they are written into the pod templates",
                template_field(*item)
            ),
            Self::OwnerLabelConflict { item, owner } => write!(
                f,
                "{}: a pod template has the label {OWNER_LABEL}={owner}, which will fail the AppWrapper; remove it",
                template_field(*item)
            ),
            Self::FieldDropped { field } => {
                write!(f, "{field} had no effect in MCAD, and is dropped")
            }
        }
    }
}

fn amounts(list: &ResourceList) -> String {
    if list.is_empty() {
        return "nothing".to_owned();
    }
    let entries: Vec<_> = list
        .iter()
        .map(|(resource, amount)| format!("{resource}={amount}"))
        .collect();
    entries.join(",")
}

/// A way in which every migrated wrapper behaves differently. Show these once per run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum GeneralChange {
    /// A retry keeps its quota, and its pause starts at the failure.
    RetryKeepsQuota,
    /// A failed pod causes a reset.
    FailedPodResets,
    /// A deleted component is a final failure.
    DeletedComponentFails,
    /// Objects are removed 7 days after a successful run.
    ObjectsExpire,
    /// The submitter needs permission to create each component.
    SubmitterNeedsPermission,
}

impl GeneralChange {
    /// All of them.
    pub const ALL: &[Self] = &[
        Self::RetryKeepsQuota,
        Self::FailedPodResets,
        Self::DeletedComponentFails,
        Self::ObjectsExpire,
        Self::SubmitterNeedsPermission,
    ];
}

impl fmt::Display for GeneralChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::RetryKeepsQuota => {
                "a retry now keeps its quota, and its pause starts at the failure"
            }
            Self::FailedPodResets => "a failed pod now causes a reset",
            Self::DeletedComponentFails => "a deleted component is now a final failure",
            Self::ObjectsExpire => "objects are now removed 7 days after a successful run",
            Self::SubmitterNeedsPermission => {
                "whoever submits an AppWrapper needs permission to create each of its components"
            }
        })
    }
}
