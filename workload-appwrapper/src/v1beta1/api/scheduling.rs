use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use workload_core::object::null_as_default;

use crate::api::{Unknown, is_default};

/// When a wrapper counts as healthy, and what happens when it does not.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct SchedulingSpec {
    /// How many pods must be running or have succeeded; 0 counts as 1. If it is negative, pods are
    /// not counted, and a failed wrapper keeps its objects.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    pub min_available: i32,
    /// The timing of checks, retries and deletion.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requeuing: Option<RequeuingSpec>,
    /// Stored, but without effect.
    #[doc(alias = "NotImplemented_NodeSelector")]
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    pub node_selector: BTreeMap<String, String>,
    /// Stored, but without effect.
    #[doc(alias = "NotImplemented_DispatchDuration")]
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    pub dispatch_duration: DispatchDurationSpec,
    #[serde(flatten)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    pub(crate) unknown: Unknown,
}

impl SchedulingSpec {
    /// How long after dispatch the pods are first counted.
    pub fn startup_time(&self) -> Duration {
        self.period(
            |spec| spec.time_in_seconds,
            RequeuingSpec::DEFAULT_TIME_IN_SECONDS,
        )
    }

    /// How long a requeued wrapper waits before it can be dispatched again.
    pub fn pause_time(&self) -> Duration {
        self.period(
            |spec| spec.pause_time_in_seconds,
            RequeuingSpec::DEFAULT_PAUSE_TIME_IN_SECONDS,
        )
    }

    /// How long deletion may take before it is forced; `None` if it never is.
    pub fn force_deletion_time(&self) -> Option<Duration> {
        let default = RequeuingSpec::DEFAULT_FORCE_DELETION_TIME_IN_SECONDS;
        Some(self.period(|spec| spec.force_deletion_time_in_seconds, default))
            .filter(|time| !time.is_zero())
    }

    /// How often the wrapper may be requeued; `None` if there is no limit.
    pub fn max_requeuings(&self) -> Option<i32> {
        let limit = self.requeuing.as_ref()?.max_num_requeuings;
        limit.filter(|limit| *limit > 0)
    }

    /// The pods that must be running or have succeeded; `None` if they are not counted.
    pub fn needed_pods(&self) -> Option<usize> {
        usize::try_from(self.min_available)
            .ok()
            .map(|pods| pods.max(1))
    }

    /// Go drops a zero when it writes the object back, and the API server then fills in the default.
    fn period(&self, field: fn(&RequeuingSpec) -> Option<i64>, default: i64) -> Duration {
        let seconds = self.requeuing.as_ref().and_then(field);
        let seconds = seconds.filter(|seconds| *seconds != 0).unwrap_or(default);
        Duration::from_secs(u64::try_from(seconds).unwrap_or(0))
    }
}

/// The timing of checks, retries and deletion. A time of 0 means the default, as an absent one does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RequeuingSpec {
    /// How long after dispatch the pods are first counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(extend("default" = RequeuingSpec::DEFAULT_TIME_IN_SECONDS)))]
    pub time_in_seconds: Option<i64>,
    /// How long a requeued wrapper waits, once its objects are gone, to be dispatched again.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(extend("default" = RequeuingSpec::DEFAULT_PAUSE_TIME_IN_SECONDS)))]
    pub pause_time_in_seconds: Option<i64>,
    /// How long deletion may take before it is forced. If it is negative, it never is.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(extend("default" = RequeuingSpec::DEFAULT_FORCE_DELETION_TIME_IN_SECONDS)))]
    pub force_deletion_time_in_seconds: Option<i64>,
    /// How often the wrapper may be requeued; 0 for no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(extend("default" = 0)))]
    pub max_num_requeuings: Option<i32>,
    /// Stored, but without effect.
    #[doc(alias = "NotImplemented_InitialTimeInSeconds")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub initial_time_in_seconds: Option<i64>,
    /// Stored, but without effect.
    #[doc(alias = "NotImplemented_MaxTimeInSeconds")]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(extend("default" = 0)))]
    pub max_time_in_seconds: Option<i64>,
    /// Stored, but without effect.
    #[doc(alias = "NotImplemented_GrowthType")]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(extend("default" = RequeuingSpec::DEFAULT_GROWTH_TYPE)))]
    pub growth_type: Option<String>,
    /// Stored, but without effect.
    #[doc(alias = "NotImplemented_NumRequeuings")]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(extend("default" = 0)))]
    pub num_requeuings: Option<i32>,
    #[serde(flatten)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    pub(crate) unknown: Unknown,
}

impl RequeuingSpec {
    /// The default of [`time_in_seconds`](Self::time_in_seconds).
    pub const DEFAULT_TIME_IN_SECONDS: i64 = 270;
    /// The default of [`pause_time_in_seconds`](Self::pause_time_in_seconds).
    pub const DEFAULT_PAUSE_TIME_IN_SECONDS: i64 = 90;
    /// The default of [`force_deletion_time_in_seconds`](Self::force_deletion_time_in_seconds).
    pub const DEFAULT_FORCE_DELETION_TIME_IN_SECONDS: i64 = 570;
    /// The default of [`growth_type`](Self::growth_type).
    pub const DEFAULT_GROWTH_TYPE: &str = "exponential";
}

/// Bounds on the length of a run that are stored, but not enforced.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[doc(alias = "NotImplemented_DispatchDurationSpec")]
#[non_exhaustive]
pub struct DispatchDurationSpec {
    /// The expected length, in seconds.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    pub expected: i32,
    /// The greatest length, in seconds.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    pub limit: i32,
    /// Whether the limit may be passed.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    pub overrun: bool,
    #[serde(flatten)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    pub(crate) unknown: Unknown,
}
