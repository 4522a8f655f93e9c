//! The rules for Kueue's labels and annotations, which are the same on every kind.

use std::collections::HashSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::IgnoredAny;

use crate::admission::FieldError;
use crate::kueue::keys::{
    ADMISSION_GATED_BY, MAX_EXECUTION_TIME, PREBUILT_WORKLOAD, PRIORITY_CLASS, QUEUE_NAME,
};
use crate::kueue::metadata::{adds_gates, gate_names, max_execution_time, prebuilt_workload};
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

pub(in crate::kueue) fn annotation_path(key: &str) -> String {
    format!("metadata.annotations[{key}]")
}

/// Where the value of a key that may be an annotation or a label comes from.
pub(in crate::kueue) fn name_path(metadata: &ObjectMeta, key: &str) -> String {
    match metadata.annotation(key) {
        Some(name) if !name.is_empty() => annotation_path(key),
        _ => label_path(key),
    }
}

fn gate_fault(metadata: &ObjectMeta) -> Option<String> {
    let is_path = |path: &str| {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "/-._~%!$&'()*+;=:".contains(c);
        !path.is_empty() && path.chars().all(is_allowed)
    };
    let mut seen = HashSet::new();
    gate_names(metadata).find_map(|name| {
        let is_sound = name.len() <= 63
            && (name.split_once('/')).is_some_and(|(domain, path)| {
                NameRule::DnsSubdomain.accepts(domain) && is_path(path)
            });
        if is_sound {
            (!seen.insert(name)).then(|| format!("{name:?} is listed twice"))
        } else {
            Some(format!(
                "{name:?} is not a name like example.com/name of at most 63 bytes"
            ))
        }
    })
}

pub(in crate::kueue) fn validate(metadata: &ObjectMeta) -> Vec<FieldError> {
    let mut errors = Vec::new();
    let names = [
        (
            label_path(QUEUE_NAME),
            metadata.label(QUEUE_NAME).filter(|name| !name.is_empty()),
        ),
        (
            name_path(metadata, PREBUILT_WORKLOAD),
            prebuilt_workload(metadata).or(metadata.label(PREBUILT_WORKLOAD)),
        ),
    ];
    for (path, name) in names {
        let fault = name.and_then(|name| NameRule::DnsSubdomain.check(name).err());
        errors.extend(fault.map(|fault| FieldError::invalid(path, fault)));
    }
    errors.extend(
        gate_fault(metadata)
            .map(|fault| FieldError::invalid(annotation_path(ADMISSION_GATED_BY), fault)),
    );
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
    let mut errors: Vec<_> = broken
        .map(|(key, _, message)| FieldError::invalid(label_path(key), message))
        .collect();
    if prebuilt_workload(old.metadata) != prebuilt_workload(new.metadata) && !new.suspended {
        errors.push(FieldError::invalid(
            name_path(new.metadata, PREBUILT_WORKLOAD),
            only_suspended,
        ));
    }
    if adds_gates(old.metadata, new.metadata) {
        errors.push(FieldError::forbidden(
            annotation_path(ADMISSION_GATED_BY),
            "after creation, admission gates can only be removed",
        ));
    }
    errors
}
