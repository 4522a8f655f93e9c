//! What an operator is told about AppWrappers.

use std::time::Duration;

use workload_core::names::{InvalidName, NameRule};

use super::{FaultTolerance, NodeHealth};
use crate::ComponentKinds;

/// The options of the [`LifecycleReconciler`](super::LifecycleReconciler) and the
/// [`AppWrapperWebhook`](super::AppWrapperWebhook)s. Give all three the same.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias = "AppWrapperConfig")]
#[must_use]
pub struct Config {
    pub(super) kinds: ComponentKinds,
    pub(super) tolerance: FaultTolerance,
    pub(super) node_health: Vec<NodeHealth>,
    pub(super) scheduler_name: Option<String>,
    pub(super) default_queue: Option<String>,
    pub(super) reviews_access: bool,
    pub(super) labels_children: bool,
}

/// Options that an operator cannot work with.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// A default period is longer than the ceiling.
    #[error("the default for {key} is {period:?}; make it at most the ceiling, {ceiling:?}")]
    AboveCeiling {
        /// The key of the period's annotation.
        key: &'static str,
        /// The period.
        period: Duration,
        /// The ceiling.
        ceiling: Duration,
    },
    /// Pods would have longer to be created than to be created and start.
    #[error("the admission grace period must not be longer than the warm-up grace period")]
    AdmissionAfterWarmup,
    /// The objects of a wrapper would be deleted the moment that it succeeds.
    #[error("the success TTL must be above 0")]
    NoSuccessTtl,
    /// The label of a [`NodeHealth`] rule, or one of its values, is malformed.
    #[error("node health: {0}")]
    NodeLabel(#[from] InvalidName),
    /// The weight of a [`NodeHealth`] rule is one that the API server refuses.
    #[error("node health: the weight is {0}; make it from 1 to 100")]
    Weight(i32),
}

impl Default for Config {
    fn default() -> Self {
        Self {
            kinds: ComponentKinds::default(),
            tolerance: FaultTolerance::default(),
            node_health: vec![NodeHealth::default()],
            scheduler_name: None,
            default_queue: None,
            reviews_access: true,
            labels_children: false,
        }
    }
}

impl Config {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the kinds that may be wrapped.
    pub fn component_kinds(self, kinds: ComponentKinds) -> Self {
        Self { kinds, ..self }
    }

    /// Sets the default periods and the retry limit.
    ///
    /// # Errors
    ///
    /// If a period exceeds the ceiling, admission exceeds warm-up, or the TTL is zero.
    pub fn fault_tolerance(self, mut tolerance: FaultTolerance) -> Result<Self, ConfigError> {
        let ceiling = tolerance.grace_period_ceiling;
        let periods = tolerance.periods().map(|(key, period)| (key, *period));
        if let Some((key, period)) = periods.into_iter().find(|(_, period)| *period > ceiling) {
            return Err(ConfigError::AboveCeiling {
                key,
                period,
                ceiling,
            });
        }
        if tolerance.admission_grace_period > tolerance.warmup_grace_period {
            return Err(ConfigError::AdmissionAfterWarmup);
        }
        if tolerance.success_ttl.is_zero() {
            return Err(ConfigError::NoSuccessTtl);
        }
        Ok(Self { tolerance, ..self })
    }

    /// Replaces the default [`NodeHealth`] rule. With none, nodes are not watched.
    ///
    /// # Errors
    ///
    /// If a label, a value or a weight is one that Kubernetes does not allow.
    pub fn node_health(
        self,
        rules: impl IntoIterator<Item = NodeHealth>,
    ) -> Result<Self, ConfigError> {
        let node_health: Vec<_> = rules.into_iter().collect();
        node_health.iter().try_for_each(check_node_health)?;
        Ok(Self {
            node_health,
            ..self
        })
    }

    /// Sends pods that name no scheduler to this one.
    pub fn scheduler_name(self, name: impl Into<String>) -> Self {
        Self {
            scheduler_name: Some(name.into()),
            ..self
        }
    }

    /// Puts new wrappers that name no queue in this LocalQueue.
    pub fn default_queue(self, name: impl Into<String>) -> Self {
        Self {
            default_queue: Some(name.into()),
            ..self
        }
    }

    /// Lets whoever may create a wrapper create all that the operator may.
    #[doc(alias = "UserRBACAdmissionCheck")]
    pub fn without_access_review(self) -> Self {
        Self {
            reviews_access: false,
            ..self
        }
    }

    /// Puts wrapped objects that make pods and name no queue in
    /// [`ADMITTED_QUEUE`](super::keys::ADMITTED_QUEUE), for the
    /// [`ChildWorkloadReconciler`](super::ChildWorkloadReconciler) to admit.
    pub fn label_children(self) -> Self {
        Self {
            labels_children: true,
            ..self
        }
    }
}

fn check_node_health(rule: &NodeHealth) -> Result<(), ConfigError> {
    NameRule::LabelKey.check(&rule.label)?;
    let mut values = rule
        .avoided
        .iter()
        .chain(&rule.excluded)
        .chain(&rule.evicted);
    values.try_for_each(|value| NameRule::LabelValue.check(value))?;
    match rule.weight {
        1..=100 => Ok(()),
        weight => Err(ConfigError::Weight(weight)),
    }
}
