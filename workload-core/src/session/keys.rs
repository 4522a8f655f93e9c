//! The label and annotation keys of a session.

use std::sync::Arc;

use super::{Error, Strings};
use crate::names::NameRule;
use crate::object::Gvk;

/// A label or annotation that sessions use. [`Keys`] gives its full text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Key {
    /// Label `managed`, set to `true`.
    Managed,
    /// Label `name`: the name of the caller's configuration.
    Name,
    /// Label `run-id`.
    RunId,
    /// Label `session`.
    Session,
    /// Label `workload-type`.
    WorkloadType,
    /// Label `owner`.
    Owner,
    /// Label `repo`.
    Repo,
    /// Label and annotation `workload-name`.
    WorkloadName,
    /// Label and annotation `workload-resource-kind`.
    WorkloadResourceKind,
    /// Annotation `workload-api-version`.
    WorkloadApiVersion,
    /// Annotation `last-applied-spec`.
    #[doc(alias = "AnnotationLastAppliedSpec")]
    LastAppliedSpec,
    /// Annotation `last-applied-spec-sha256`.
    #[doc(alias = "AnnotationLastAppliedHash")]
    LastAppliedHash,
    /// Pod label `attachable`. Only `false` keeps a pod from being chosen.
    Attachable,
    /// Pod label `workload-role`.
    WorkloadRole,
    /// Pod label `mesh-role`: `hub` or `receiver`.
    MeshRole,
    /// Pod annotation `last-attach`, which the caller writes and ranking reads.
    LastAttach,
}

impl Key {
    /// What follows the prefix and its slash.
    pub(super) const fn suffix(self) -> &'static str {
        match self {
            Self::Managed => "managed",
            Self::Name => "name",
            Self::RunId => "run-id",
            Self::Session => "session",
            Self::WorkloadType => "workload-type",
            Self::Owner => "owner",
            Self::Repo => "repo",
            Self::WorkloadName => "workload-name",
            Self::WorkloadResourceKind => "workload-resource-kind",
            Self::WorkloadApiVersion => "workload-api-version",
            Self::LastAppliedSpec => "last-applied-spec",
            Self::LastAppliedHash => "last-applied-spec-sha256",
            Self::Attachable => "attachable",
            Self::WorkloadRole => "workload-role",
            Self::MeshRole => "mesh-role",
            Self::LastAttach => "last-attach",
        }
    }
}

/// The prefix of every [`Key`], `okdev.io` by default, and the builders that depend on it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Keys {
    prefix: Arc<str>,
}

impl Default for Keys {
    fn default() -> Self {
        Self {
            prefix: "okdev.io".into(),
        }
    }
}

impl Keys {
    /// Keys under your own domain, such as `example.com`.
    ///
    /// # Errors
    ///
    /// If the prefix is not a DNS subdomain.
    pub fn with_prefix(prefix: &str) -> Result<Self, Error> {
        match NameRule::DnsSubdomain.check(prefix) {
            Ok(()) => Ok(Self {
                prefix: prefix.into(),
            }),
            Err(problem) => Err(Error::setting("key prefix", problem.to_string())),
        }
    }

    /// The full key, such as `okdev.io/session`.
    pub fn get(&self, key: Key) -> String {
        [&*self.prefix, key.suffix()].join("/")
    }

    /// A copy of `base` plus the workload's name and kind. An empty one is not written.
    #[doc(alias = "LabelsWithWorkload")]
    pub fn labels_with_workload(&self, base: &Strings, name: &str, kind: &str) -> Strings {
        let mut labels = base.clone();
        self.set(&mut labels, Key::WorkloadName, name);
        self.set(&mut labels, Key::WorkloadResourceKind, kind);
        labels
    }

    /// A copy of `base` plus the workload's name, kind and API version. An empty one is not
    /// written.
    #[doc(alias = "AnnotationsWithWorkload")]
    pub fn annotations_with_workload(&self, base: &Strings, name: &str, gvk: &Gvk) -> Strings {
        let mut annotations = self.labels_with_workload(base, name, gvk.kind());
        self.set(&mut annotations, Key::WorkloadApiVersion, gvk.api_version());
        annotations
    }

    /// The selector for a session's pods: those of `managed`, `name`, `run-id`, `session` and
    /// `workload-type` that are in `labels`. With none it is empty, and would match every pod.
    ///
    /// # Errors
    ///
    /// If one of those values is not a label value, and so could change the selector's meaning.
    #[doc(alias = "DiscoveryLabelSelector")]
    pub fn discovery_selector(&self, labels: &Strings) -> Result<String, Error> {
        let mut terms = Vec::new();
        for key in [
            Key::Managed,
            Key::Name,
            Key::RunId,
            Key::Session,
            Key::WorkloadType,
        ] {
            if let Some((key, value)) = labels.get_key_value(&self.get(key)) {
                check_label(key, value)?;
                terms.push(format!("{key}={value}"));
            }
        }
        Ok(terms.join(","))
    }

    pub(super) fn set(&self, map: &mut Strings, key: Key, value: &str) {
        if !value.is_empty() {
            map.insert(self.get(key), value.to_owned());
        }
    }

    /// The trimmed value of `key`; empty if it is absent.
    pub(super) fn read<'a>(&self, map: &'a Strings, key: Key) -> &'a str {
        map.get(&self.get(key)).map_or("", |value| value.trim())
    }
}

pub(super) fn check_labels(labels: &Strings) -> Result<(), Error> {
    labels
        .iter()
        .try_for_each(|(key, value)| check_label(key, value))
}

fn check_label(key: &str, value: &str) -> Result<(), Error> {
    let checked = NameRule::LabelKey
        .check(key)
        .and_then(|()| NameRule::LabelValue.check(value));
    checked.map_err(|problem| Error::Label {
        key: key.to_owned(),
        problem,
    })
}
