//! The pure half of applying an object.

mod ownership;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::prepare::{Node, identify, text};
use super::{Error, Key, Keys};
use crate::names::NameRule;
use crate::object::{Gvk, ObjectRef};

/// The annotation that holds the SHA-256 of the manifest that an object was made from. Secrets do
/// not get it, since it would let readers of their metadata test guesses at their data.
pub const DIGEST_ANNOTATION: &str = "workload-kube/applied-sha256";

/// Kinds whose pods cannot be changed in place.
const REPLACED_KINDS: [(&str, &str); 3] = [
    ("v1", "Pod"),
    ("batch/v1", "Job"),
    ("kubeflow.org/v1", "PyTorchJob"),
];

/// An object that has been checked and is ready to be applied.
#[derive(Clone, Debug)]
pub struct Desired {
    reference: ObjectRef,
    object: Value,
    keys: Keys,
    replaced: bool,
}

/// What to do about a live Pod, Job or PyTorchJob that differs from its manifest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnChange {
    /// Leave it running and return [`Error::Changed`].
    #[default]
    Refuse,
    /// Delete it, wait until it is gone, and create it again.
    Replace,
}

/// The next thing that a client does to apply an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ApplyStep {
    /// Nothing: the live object was made from this manifest.
    Keep,
    /// Create the object. If it exists by now, decide again.
    Create,
    /// Send a forced server-side apply. If the live object has changed by now, decide again.
    ServerSideApply,
    /// Delete the live object, if it still has the same UID; then as `AwaitDeletion`.
    Delete,
    /// Wait until the live object's UID is gone, and decide again.
    AwaitDeletion,
}

/// What applying an object did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Applied {
    /// It did not exist.
    Created,
    /// It was changed in place.
    Updated,
    /// It was deleted and created again.
    Replaced,
    /// Nothing was written.
    Unchanged,
}

impl Desired {
    /// Checks `object` and moves it to `namespace`, which a cluster-scoped kind ignores.
    ///
    /// The UID, resource version and managed fields of an exported object are dropped. `keys` says
    /// which label holds the session.
    ///
    /// # Errors
    ///
    /// If the namespace is not a valid name, the object lacks `apiVersion`, `kind` or a name, or
    /// one of its labels or annotations is not a string.
    pub fn new(mut object: Value, namespace: &str, keys: &Keys) -> Result<Self, Error> {
        NameRule::DnsLabel
            .check(namespace)
            .map_err(|problem| Error::setting("namespace", problem.to_string()))?;
        let source = format!(
            "{} {:?}",
            text(&object, "/kind"),
            text(&object, "/metadata/name")
        );
        let (gvk, name) = identify(&source, &object)?;
        let replaced = REPLACED_KINDS.contains(&(gvk.api_version(), gvk.kind()));

        let mut root = Node::root(&source, &mut object)?;
        let mut metadata = root.mapping("metadata")?;
        metadata.set("namespace", namespace);
        for server_owned in ["uid", "resourceVersion", "managedFields"] {
            metadata.remove(server_owned);
        }
        if gvk != Gvk::from_static("v1", "Secret") {
            metadata.mapping("annotations")?.remove(DIGEST_ANNOTATION);
            // serde_json keeps insertion order if any crate in the build asks for that.
            object.sort_all_objects();
            let digest = hex::encode(Sha256::digest(object.to_string()));
            let mut root = Node::root(&source, &mut object)?;
            root.mapping("metadata")?
                .mapping("annotations")?
                .set(DIGEST_ANNOTATION, digest);
        }
        let reference = ObjectRef::namespaced(gvk, namespace, name);
        Ok(Self {
            reference,
            object,
            keys: keys.clone(),
            replaced,
        })
    }

    /// Where the object belongs.
    pub fn reference(&self) -> &ObjectRef {
        &self.reference
    }

    /// What to send.
    pub fn object(&self) -> &Value {
        &self.object
    }

    /// Decides what to do, given the live object of the same name if there is one.
    ///
    /// Objects are compared by [`DIGEST_ANNOTATION`], so neither server defaults nor later
    /// annotations count as a change. A Pod, Job or PyTorchJob is never updated, only replaced,
    /// and a finished Pod always is. Other kinds are also applied again if someone has since changed
    /// a field that the manifest sets.
    ///
    /// # Errors
    ///
    /// [`Error::ForeignObject`] or [`Error::Changed`], if the live object has to be left alone.
    pub fn decide(&self, live: Option<&Value>, on_change: OnChange) -> Result<ApplyStep, Error> {
        let Some(live) = live else {
            return Ok(if self.replaced {
                ApplyStep::Create
            } else {
                ApplyStep::ServerSideApply
            });
        };
        if !text(live, "/metadata/deletionTimestamp").is_empty() {
            return Ok(ApplyStep::AwaitDeletion);
        }
        let session = self.keys.get(Key::Session);
        check_session(
            &self.reference,
            live,
            &session,
            entry(&self.object, "labels", &session),
        )?;
        if !self.replaced {
            let settled = entry(live, "annotations", DIGEST_ANNOTATION)
                == entry(&self.object, "annotations", DIGEST_ANNOTATION)
                && ownership::is_intact(&self.object, live);
            return Ok(if settled {
                ApplyStep::Keep
            } else {
                ApplyStep::ServerSideApply
            });
        }
        let finished = self.reference.gvk == super::pod::POD
            && matches!(text(live, "/status/phase"), "Succeeded" | "Failed");
        match (finished, self.is_source_of(live), on_change) {
            (false, true, _) => Ok(ApplyStep::Keep),
            (false, false, OnChange::Refuse) => Err(Error::Changed(self.reference.clone())),
            _ => Ok(ApplyStep::Delete),
        }
    }

    /// An object made by okdev itself has no digest, but may have the caller's hash.
    fn is_source_of(&self, live: &Value) -> bool {
        [DIGEST_ANNOTATION, &self.keys.get(Key::LastAppliedHash)]
            .into_iter()
            .map(|key| {
                (
                    entry(live, "annotations", key),
                    entry(&self.object, "annotations", key),
                )
            })
            .find(|(theirs, _)| !theirs.is_empty())
            .is_some_and(|(theirs, ours)| theirs == ours)
    }
}

pub(super) fn check_session(
    object: &ObjectRef,
    live: &Value,
    key: &str,
    ours: &str,
) -> Result<(), Error> {
    match entry(live, "labels", key) {
        theirs if theirs == ours => Ok(()),
        theirs => Err(Error::ForeignObject {
            object: Box::new(object.clone()),
            ours: ours.to_owned(),
            theirs: theirs.to_owned(),
        }),
    }
}

/// A label or an annotation; empty if it is absent.
fn entry<'a>(object: &'a Value, map: &str, key: &str) -> &'a str {
    object["metadata"][map][key].as_str().unwrap_or_default()
}
