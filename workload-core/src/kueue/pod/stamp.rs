//! Marking pods as one group.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::keys;
use crate::kueue::keys::QUEUE_NAME;
use crate::kueue::metadata::workload_name;
use crate::names::{InvalidName, NameRule};

/// Marks pods as one group, for operators that create pods themselves. The
/// [module's example](super) shows it.
#[derive(Clone, Debug)]
#[must_use]
pub struct PodGroup {
    name: String,
    queue: String,
    total: Option<usize>,
    traits: BTreeMap<&'static str, &'static str>,
}

/// Why pods cannot be marked as a group.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StampError {
    /// The name of the group or its queue cannot be an object's, or the queue's cannot be a label's value.
    #[error("label {label}: {source}")]
    Name {
        /// The label that would hold it.
        label: &'static str,
        /// What is wrong with it.
        source: InvalidName,
    },
    /// The group is empty, too large, or smaller than the number of pods.
    #[error(
        "{pods} pods do not make a group of {total}; it needs a size from 1 that holds them all"
    )]
    Size {
        /// The number of pods.
        pods: usize,
        /// The size of the group.
        total: usize,
    },
    /// A pod is in another group.
    #[error("the pod at index {index} is in group {group:?}; a pod cannot change groups")]
    Taken {
        /// Its position among the pods.
        index: usize,
        /// Its group.
        group: String,
    },
}

impl PodGroup {
    /// The group `name`, which waits in the LocalQueue `queue`. Its Workload gets the same name.
    pub fn new(name: impl Into<String>, queue: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            queue: queue.into(),
            total: None,
            traits: BTreeMap::new(),
        }
    }

    /// Sets the group's size, for marking only some of its pods, such as a replacement.
    pub fn total(mut self, total: usize) -> Self {
        self.total = Some(total);
        self
    }

    /// Finishes the group once all members have ended, instead of waiting for failed ones to be replaced.
    pub fn unretriable(mut self) -> Self {
        self.traits.insert(keys::RETRIABLE_IN_GROUP, "false");
        self
    }

    /// Never finishes the group, and gives back no quota for members that succeed.
    pub fn serving(mut self) -> Self {
        self.traits.insert(keys::GROUP_SERVING, keys::TRUE);
        self
    }

    /// Queues the group as soon as one member exists. All members must have the same role.
    pub fn fast_admission(mut self) -> Self {
        self.traits.insert(keys::GROUP_FAST_ADMISSION, keys::TRUE);
        self
    }

    /// Labels and annotates pods that are yet to be created, or their templates. Unless
    /// [`total`](Self::total) says otherwise, they are the whole group.
    ///
    /// # Errors
    ///
    /// If a name or the size is invalid, or a pod is in another group. No pod has changed then.
    pub fn stamp<'a>(
        &self,
        pods: impl IntoIterator<Item = &'a mut ObjectMeta>,
    ) -> Result<(), StampError> {
        let rules = [
            (keys::GROUP_NAME, &self.name, NameRule::DnsSubdomain),
            (QUEUE_NAME, &self.queue, NameRule::DnsSubdomain),
            (QUEUE_NAME, &self.queue, NameRule::LabelValue),
        ];
        for (label, name, rule) in rules {
            rule.check(name)
                .map_err(|source| StampError::Name { label, source })?;
        }
        let pods: Vec<_> = pods.into_iter().collect();
        let total = self.total.unwrap_or(pods.len());
        if total < pods.len().max(1) || i32::try_from(total).is_err() {
            let pods = pods.len();
            return Err(StampError::Size { pods, total });
        }
        for (index, pod) in pods.iter().enumerate() {
            let group = workload_name(pod, keys::GROUP_NAME)
                .unwrap_or_default()
                .to_owned();
            if !group.is_empty() && group != self.name {
                return Err(StampError::Taken { index, group });
            }
        }

        let total = total.to_string();
        let traits = self.traits.iter().map(|(key, value)| (*key, *value));
        let (name, queue) = ((keys::GROUP_NAME, &*self.name), (QUEUE_NAME, &*self.queue));
        let annotations = traits.chain([name, (keys::GROUP_TOTAL_COUNT, &*total)]);
        // Selectors and Kueue v0.17 read only the label.
        let labels = [name, queue]
            .into_iter()
            .filter(|(_, value)| NameRule::LabelValue.accepts(value));
        let owned = |(key, value): (&str, &str)| (key.to_owned(), value.to_owned());
        for pod in pods {
            pod.labels
                .get_or_insert_default()
                .extend(labels.clone().map(owned));
            pod.annotations
                .get_or_insert_default()
                .extend(annotations.clone().map(owned));
        }
        Ok(())
    }
}
