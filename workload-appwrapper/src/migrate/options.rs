//! What the caller adds to a migration.

use std::collections::BTreeMap;

/// What v1beta2 needs to know and v1beta1 does not say.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Options {
    pub(super) queue: Option<String>,
    pub(super) priority_classes: BTreeMap<i32, String>,
}

impl Options {
    /// No queue and no priority classes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Submits the wrappers to this LocalQueue.
    pub fn queue(mut self, name: impl Into<String>) -> Self {
        self.queue = Some(name.into());
        self
    }

    /// Gives the wrappers of exactly this `priority` a WorkloadPriorityClass.
    pub fn priority_class(mut self, priority: i32, name: impl Into<String>) -> Self {
        self.priority_classes.insert(priority, name.into());
        self
    }
}
