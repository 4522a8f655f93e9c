//! The status that all Kaiwo workloads share.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};
use workload_core::object::Conditions;

use super::serde_support::is_default;

/// What the reconciler reports about a workload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
#[doc(alias = "CommonStatusSpec")]
pub struct CommonStatus {
    /// Where the workload is in its life.
    #[serde(skip_serializing_if = "is_default")]
    #[cfg_attr(feature = "schema", schemars(with = "String"))]
    pub status: WorkloadStatus,
    /// The details.
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Conditions,
    /// When it first ran.
    #[serde(skip_serializing_if = "is_default")]
    #[cfg_attr(
        feature = "schema",
        schemars(with = "Option<workload_core::crd::DateTime>")
    )]
    pub start_time: Option<Time>,
    /// Seconds from `startTime` to the last write of this status.
    #[serde(skip_serializing_if = "is_default")]
    pub duration: Option<i64>,
    /// The `metadata.generation` that this status was worked out from.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: Option<i64>,
}

/// Where a workload is in its life.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
#[non_exhaustive]
pub enum WorkloadStatus {
    /// Not yet looked at.
    #[default]
    New,
    /// Its download Job has not finished.
    Downloading,
    /// It waits for Kueue.
    Pending,
    /// It has quota, and is not yet available.
    Starting,
    /// It is available.
    Running,
    /// Something is wrong that an edit, or time, can fix.
    Error,
    /// Its children are being deleted.
    Terminating,
    /// It ran to its end. Services never do.
    Complete,
    /// It failed for good, and keeps its children.
    Failed,
    /// Its children were deleted.
    Terminated,
    /// A value that this version does not know. The reconciler treats it like [`New`](Self::New).
    Other(String),
}

impl WorkloadStatus {
    const KNOWN: [Self; 10] = [
        Self::New,
        Self::Downloading,
        Self::Pending,
        Self::Starting,
        Self::Running,
        Self::Error,
        Self::Terminating,
        Self::Complete,
        Self::Failed,
        Self::Terminated,
    ];

    /// The value in `status.status`, such as `RUNNING`.
    pub fn as_str(&self) -> &str {
        match self {
            Self::New => "",
            Self::Downloading => "DOWNLOADING",
            Self::Pending => "PENDING",
            Self::Starting => "STARTING",
            Self::Running => "RUNNING",
            Self::Error => "ERROR",
            Self::Terminating => "TERMINATING",
            Self::Complete => "COMPLETE",
            Self::Failed => "FAILED",
            Self::Terminated => "TERMINATED",
            Self::Other(text) => text,
        }
    }

    /// Whether a workload never leaves this status.
    pub fn is_terminal(&self) -> bool {
        matches!(self, Self::Complete | Self::Failed | Self::Terminated)
    }
}

impl From<String> for WorkloadStatus {
    fn from(text: String) -> Self {
        let known = Self::KNOWN.into_iter().find(|known| known.as_str() == text);
        known.unwrap_or(Self::Other(text))
    }
}

impl From<WorkloadStatus> for String {
    fn from(status: WorkloadStatus) -> Self {
        status.as_str().to_owned()
    }
}

impl fmt::Display for WorkloadStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
