//! The rules for Kueue's labels, which are the same on every kind.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::IgnoredAny;

use crate::admission::FieldError;
use crate::kueue::framework::context::max_execution_time;
use crate::kueue::keys::{MAX_EXECUTION_TIME, PREBUILT_WORKLOAD, PRIORITY_CLASS, QUEUE_NAME};
use crate::kueue::{KueueVersion, LocalQueue};
use crate::names::NameRule;
use crate::object::MetaExt;
use crate::reconcile::{Cache, Declaration, ReadError, Watch};

pub(in crate::kueue) const DEFAULT_QUEUE: &str = "default";

/// Knows which namespaces have a LocalQueue that jobs get without asking.
#[derive(Debug)]
pub(in crate::kueue) struct DefaultQueues(Watch<IgnoredAny>);

impl DefaultQueues {
    pub(in crate::kueue) fn new(version: KueueVersion) -> Self {
        Self(Watch::new(version.resource::<LocalQueue>()).optional())
    }

    pub(in crate::kueue) fn declare(&self, declaration: Declaration) -> Declaration {
        declaration.read(&self.0)
    }

    pub(in crate::kueue) fn exists_in(
        &self,
        namespace: &str,
        cache: &Cache,
    ) -> Result<bool, ReadError> {
        Ok(cache.get(&self.0, namespace, DEFAULT_QUEUE)?.is_some())
    }
}

/// An object before or after an update.
pub(in crate::kueue) struct Side<'a> {
    pub(in crate::kueue) metadata: &'a ObjectMeta,
    pub(in crate::kueue) suspended: bool,
}

pub(in crate::kueue) fn label_path(key: &str) -> String {
    format!("metadata.labels[{key}]")
}

pub(in crate::kueue) fn validate(metadata: &ObjectMeta) -> Vec<FieldError> {
    let mut errors = Vec::new();
    for key in [QUEUE_NAME, PREBUILT_WORKLOAD] {
        let name = metadata
            .label(key)
            .filter(|name| key != QUEUE_NAME || !name.is_empty());
        let fault = name.and_then(|name| NameRule::DnsSubdomain.check(name).err());
        errors.extend(fault.map(|fault| FieldError::invalid(label_path(key), fault)));
    }
    if metadata.label(MAX_EXECUTION_TIME).is_some() && max_execution_time(metadata).is_none() {
        errors.push(FieldError::invalid(
            label_path(MAX_EXECUTION_TIME),
            "use a whole number of seconds from 1 to 2147483647",
        ));
    }
    errors
}

pub(in crate::kueue) fn validate_update(
    old: &Side<'_>,
    new: &Side<'_>,
    has_default_queue: bool,
) -> Vec<FieldError> {
    let values = |key| [old, new].map(|side| side.metadata.label(key).unwrap_or_default());
    let changed = |key| matches!(values(key), [old, new] if old != new);
    let removed = |key| changed(key) && matches!(values(key), [_, ""]);
    let added = |key| changed(key) && matches!(values(key), ["", _]);
    let only_suspended = "it can change only while the job is suspended";
    let rules = [
        (
            QUEUE_NAME,
            changed(QUEUE_NAME) && !new.suspended,
            only_suspended,
        ),
        (
            QUEUE_NAME,
            removed(QUEUE_NAME) && has_default_queue,
            "it cannot be removed in a namespace with a default LocalQueue",
        ),
        (
            PREBUILT_WORKLOAD,
            changed(PREBUILT_WORKLOAD) && !new.suspended,
            only_suspended,
        ),
        (
            MAX_EXECUTION_TIME,
            changed(MAX_EXECUTION_TIME) && !(old.suspended && new.suspended),
            only_suspended,
        ),
        (
            PRIORITY_CLASS,
            removed(PRIORITY_CLASS),
            "it cannot be removed; name another class instead",
        ),
        (
            PRIORITY_CLASS,
            added(PRIORITY_CLASS) && !new.suspended,
            "it can be added only while the job is suspended",
        ),
    ];
    let broken = rules.into_iter().filter(|(_, broken, _)| *broken);
    broken
        .map(|(key, _, message)| FieldError::invalid(label_path(key), message))
        .collect()
}
