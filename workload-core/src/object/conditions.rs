use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::null_as_default;

const LONGEST_MESSAGE: usize = 32 * 1024;

/// Whether a [`Condition`] holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum ConditionStatus {
    /// It does.
    True,
    /// It does not.
    False,
    /// Nobody knows.
    #[default]
    #[serde(other)]
    Unknown,
}

impl From<bool> for ConditionStatus {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

/// A standard status condition. Any field but the type may be missing when it is read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Condition {
    /// What it is about, such as `Ready`.
    #[serde(rename = "type")]
    pub type_: String,
    /// Whether it holds.
    #[serde(default)]
    pub status: ConditionStatus,
    /// Why, in a word for machines.
    #[serde(default, deserialize_with = "null_as_default")]
    pub reason: String,
    /// Why, for people.
    #[serde(default, deserialize_with = "null_as_default")]
    pub message: String,
    /// When the status last changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<crate::crd::DateTime>"))]
    pub last_transition_time: Option<Time>,
    /// The `metadata.generation` that it was worked out from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

impl Condition {
    /// A condition without a time, which [`Conditions::set`] supplies. The message is cut to the
    /// 32 KiB that Kubernetes allows.
    pub fn new(
        type_: impl Into<String>,
        status: impl Into<ConditionStatus>,
        reason: impl Into<String>,
        message: impl Into<String>,
    ) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        let (type_, status, reason) = (type_.into(), status.into(), reason.into());
        Self {
            type_,
            status,
            reason,
            message,
            last_transition_time: None,
            observed_generation: None,
        }
    }

    /// Records the generation that it was worked out from.
    #[must_use]
    pub fn observing(self, observed_generation: Option<i64>) -> Self {
        Self {
            observed_generation,
            ..self
        }
    }

    /// Whether it holds.
    pub fn is_true(&self) -> bool {
        self.status == ConditionStatus::True
    }

    /// When the status last changed.
    pub fn since(&self) -> Option<Timestamp> {
        self.last_transition_time.as_ref().map(|time| time.0)
    }
}

/// A list of conditions with at most one of each type.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"])))]
#[serde(transparent)]
pub struct Conditions(#[serde(deserialize_with = "null_as_default")] Vec<Condition>);

impl Conditions {
    /// The condition of this type.
    pub fn get(&self, type_: &str) -> Option<&Condition> {
        self.iter().find(|condition| condition.type_ == type_)
    }

    /// The condition of this type, if it holds.
    pub fn holding(&self, type_: &str) -> Option<&Condition> {
        self.get(type_).filter(|condition| condition.is_true())
    }

    /// Whether the condition of this type holds.
    pub fn is_true(&self, type_: &str) -> bool {
        self.holding(type_).is_some()
    }

    /// Adds or replaces a condition, and returns whether that changed anything. Its time becomes
    /// `now`, in whole seconds, only if it is new or its status changes.
    pub fn set(&mut self, mut condition: Condition, now: Timestamp) -> bool {
        let unchanged = self
            .get(&condition.type_)
            .filter(|old| old.status == condition.status);
        condition.last_transition_time = Some(Time(
            unchanged
                .and_then(Condition::since)
                .unwrap_or(whole_seconds(now)),
        ));
        if let Some(old) = self.0.iter_mut().find(|old| old.type_ == condition.type_) {
            return std::mem::replace(old, condition) != *old;
        }
        self.0.push(condition);
        true
    }

    /// Keeps only the conditions that `keep` accepts.
    pub fn retain(&mut self, keep: impl FnMut(&Condition) -> bool) {
        self.0.retain(keep);
    }

    /// The conditions, in order.
    pub fn iter(&self) -> impl Iterator<Item = &Condition> {
        self.0.iter()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// `time` as Kubernetes stores it: without the fraction of a second.
pub fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(milliseconds: i64) -> Timestamp {
        Timestamp::from_millisecond(milliseconds).unwrap()
    }

    #[test]
    fn the_time_moves_only_with_the_status() {
        let mut conditions = Conditions::default();
        assert!(conditions.set(Condition::new("Ready", false, "A", ""), at(1500)));
        assert!(!conditions.set(Condition::new("Ready", false, "A", ""), at(2000)));
        assert!(conditions.set(Condition::new("Ready", false, "B", ""), at(3000)));
        assert_eq!(conditions.get("Ready").unwrap().since(), Some(at(1000)));
        assert!(conditions.set(Condition::new("Ready", true, "B", ""), at(4000)));
        assert_eq!(conditions.holding("Ready").unwrap().since(), Some(at(4000)));
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        assert_eq!(
            Condition::new("A", true, "B", "€".repeat(20_000))
                .message
                .len(),
            32_766
        );
    }
}
