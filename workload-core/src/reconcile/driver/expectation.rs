//! Knowing when the caches show a write, so that no pass decides on what its last one undid.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use crate::reconcile::cache::{Cache, read};
use crate::reconcile::store::{address, version_of};
use crate::reconcile::{Pinned, Write};

/// What the API server answered to a write.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Reply {
    pub(super) metadata: ReplyMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ReplyMetadata {
    pub(super) resource_version: Option<String>,
    labels: Option<BTreeMap<String, String>>,
    finalizers: Option<Vec<IgnoredAny>>,
    deletion_timestamp: Option<IgnoredAny>,
    deletion_grace_period_seconds: Option<i64>,
}

impl ReplyMetadata {
    /// A write that removes the last finalizer deletes the object, and is answered with its old version.
    fn is_gone(&self) -> bool {
        self.deletion_timestamp.is_some()
            && self.finalizers.as_ref().is_none_or(Vec::is_empty)
            && self.deletion_grace_period_seconds.unwrap_or(0) == 0
    }
}

pub(super) struct Expectation {
    stream: usize,
    expected: Expected,
}

/// What the cache is to hold.
enum Expected {
    Version(u64),
    Absent { address: String, uid: String },
    Deleting { address: String, uid: String },
    Newer { address: String, than: u64 },
}

impl Expectation {
    /// What `stream` will show once it has caught up with `write`, if that concerns it.
    pub(super) fn of(cache: &Cache, stream: usize, write: &Write, reply: &Reply) -> Option<Self> {
        let watched = &cache.streams.get(stream)?.0.stream;
        let (object, reply) = (write.object(), &reply.metadata);
        if object.gvk != *watched.resource().gvk() {
            return None;
        }
        let selected = watched
            .selector()
            .matches(reply.labels.as_ref().unwrap_or(&BTreeMap::new()));
        let address = address(&object.namespace, &object.name);
        let expected = match write {
            Write::Delete { target, .. } => Expected::Deleting {
                address,
                uid: target.uid.clone(),
            },
            _ if selected && !reply.is_gone() => {
                Expected::Version(reply.resource_version.as_ref()?.parse().ok()?)
            }
            _ => Expected::Absent {
                address,
                uid: write.target()?.uid.clone(),
            },
        };
        Some(Self { stream, expected })
    }

    /// What `stream` will show once it has caught up with a write that was pinned to `target`,
    /// without knowing the version which that produced.
    fn beyond(cache: &Cache, stream: usize, target: &Pinned) -> Option<Self> {
        let (watched, object) = (&cache.streams.get(stream)?.0.stream, &target.object);
        let expected = Expected::Newer {
            address: address(&object.namespace, &object.name),
            than: version_of(target)?,
        };
        (object.gvk == *watched.resource().gvk()).then_some(Self { stream, expected })
    }

    pub(super) fn is_met(&self, cache: &Cache) -> bool {
        let Some((_, store)) = cache.streams.get(self.stream) else {
            return true;
        };
        let store = read(store);
        let find = |address, uid: &str| {
            store
                .objects
                .get(address)
                .filter(|entry| entry.pinned().uid == uid)
        };
        match &self.expected {
            Expected::Version(version) => store.version >= *version,
            Expected::Absent { address, uid } => find(address, uid).is_none(),
            Expected::Deleting { address, uid } => {
                find(address, uid).is_none_or(|entry| entry.is_deleting())
            }
            Expected::Newer { address, than } => (store.objects.get(address))
                .is_none_or(|entry| version_of(entry.pinned()) > Some(*than)),
        }
    }
}

/// A patch that got no answer. If it did happen, the caches still show the object without it.
pub(super) struct UnansweredPatch {
    /// Changes nothing, and succeeds only if the object is still in the version that was patched.
    pub(super) probe: Write,
    /// What to wait for if it is not.
    pub(super) unseen: Vec<Expectation>,
}

impl UnansweredPatch {
    /// `None` if there is no version to compare, or no stream that shows the object.
    pub(super) fn of(cache: &Cache, streams: &BTreeSet<usize>, write: &Write) -> Option<Self> {
        let (target, nothing) = (write.target()?, Value::Object(Map::new()));
        let probe = match write {
            Write::Patch { .. } | Write::Apply { .. } => Write::patch(target, nothing),
            Write::PatchStatus { .. } | Write::ApplyStatus { .. } => {
                Write::patch_status(target, nothing)
            }
            Write::Create { .. } | Write::Delete { .. } => return None,
        };
        let unseen: Vec<_> = (streams.iter())
            .filter_map(|&stream| Expectation::beyond(cache, stream, target))
            .collect();
        (!unseen.is_empty()).then_some(Self { probe, unseen })
    }
}
