//! The annotations that say what an object, and its pods, were made from.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::kinds::{KnownKind, TemplateChange};
use crate::session::prepare::items;

/// The annotation that holds the SHA-256 of the manifest that an object was made from. Secrets do
/// not get it, since it would let readers of their metadata test guesses at their data.
pub const DIGEST_ANNOTATION: &str = "workload-kube/applied-sha256";

/// Holds `name=digest` for each of [`PodSources`], separated by commas.
pub(super) const PODS_ANNOTATION: &str = "workload-kube/pods-sha256";

/// Fields of a spec that a controller goes on reading after it has made the pods.
const ADJUSTABLE: [&str; 3] = [
    "suspend",
    "activeDeadlineSeconds",
    "ttlSecondsAfterFinished",
];

pub(super) fn of(value: &Value) -> String {
    hex::encode(Sha256::digest(value.to_string()))
}

/// The parts of an object that its controller reads only when it makes pods, by name.
#[derive(Clone, Debug)]
pub(super) struct PodSources {
    kind: &'static KnownKind,
    parts: BTreeMap<String, Value>,
}

impl PodSources {
    /// `None` if the kind rolls changes out, or the object is malformed, which is for the API
    /// server to say.
    pub(super) fn of(kind: &'static KnownKind, object: &Value) -> Option<Self> {
        let parts = match kind.template_change() {
            TemplateChange::RolledOut => return None,
            TemplateChange::Ignored => {
                let templates = kind.locate(object).ok()?.into_iter();
                templates
                    .map(|found| Some((found.name, found.path.get(object).ok()?.clone())))
                    .collect::<Option<_>>()?
            }
            TemplateChange::IgnoredByChildren => {
                let mut spec = object["spec"].as_object()?.clone();
                spec.retain(|key, _| !ADJUSTABLE.contains(&key.as_str()));
                BTreeMap::from([("spec".to_owned(), spec.into())])
            }
        };
        Some(Self { kind, parts })
    }

    pub(super) fn annotation(&self) -> String {
        self.entries().join(",")
    }

    /// Whether `live` makes pods from something that these lack. A part may be added.
    pub(super) fn outdate(&self, live: &Value) -> bool {
        if let Some(theirs) = live["metadata"]["annotations"][PODS_ANNOTATION].as_str() {
            let ours = BTreeSet::from_iter(self.entries());
            let mut theirs = theirs.split_terminator(',');
            return !theirs.all(|entry| ours.contains(entry));
        }
        // Without the annotation, a field that the manifest has dropped looks like a default.
        let is_kept = |(name, theirs): (&String, &Value)| {
            self.parts
                .get(name)
                .is_some_and(|ours| contains(theirs, ours))
        };
        !Self::of(self.kind, live).is_some_and(|theirs| theirs.parts.iter().all(is_kept))
    }

    /// Whether `live` has no pods, and will make them anew when it is resumed.
    pub(super) fn is_stopped(&self, live: &Value) -> bool {
        self.kind.is_suspended(live) && !self.kind.is_active(live)
    }

    fn entries(&self) -> Vec<String> {
        let entry = |(name, part)| format!("{name}={:.16}", of(part));
        self.parts.iter().map(entry).collect()
    }
}

/// Whether `live` is `desired`, give or take fields that the server has defaulted.
pub(in crate::session) fn contains(live: &Value, desired: &Value) -> bool {
    match desired {
        Value::Object(fields) => fields
            .iter()
            .all(|(key, value)| contains(&live[key], value)),
        Value::Array(wanted) => {
            let found = items(live);
            found.len() == wanted.len() && found.iter().zip(wanted).all(|(a, b)| contains(a, b))
        }
        value => value == live,
    }
}
