use serde_json::Value;

use super::digests::{self, DIGEST_ANNOTATION, PODS_ANNOTATION, PodSources};
use super::{ownership, queued};
use crate::kinds::{KnownKind, PodPhase, TemplateChange};
use crate::names::NameRule;
use crate::object::{Gvk, ObjectRef};
use crate::session::pod::POD;
use crate::session::prepare::{Node, identify, text};
use crate::session::{Error, Key, Keys};

/// Kinds that are never updated. Each is a session type of its own.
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
    /// For another kind whose running pods would not follow an update.
    pod_sources: Option<PodSources>,
}

/// What to do about a live object whose pods differ from its manifest and cannot be updated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnChange {
    /// Leave it running and return [`Error::Changed`].
    #[default]
    Refuse,
    /// Delete it, wait until it is gone, and create it again. A job that has ended is run anew.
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
        let mut pod_sources = None;
        if gvk != Gvk::from_static("v1", "Secret") {
            let mut annotations = metadata.mapping("annotations")?;
            annotations.remove(DIGEST_ANNOTATION);
            annotations.remove(PODS_ANNOTATION);
            // serde_json keeps insertion order if any crate in the build asks for that.
            object.sort_all_objects();
            let digest = digests::of(&object);
            pod_sources = KnownKind::find(&gvk)
                .filter(|_| !replaced)
                .and_then(|kind| PodSources::of(kind, &object));
            let mut root = Node::root(&source, &mut object)?;
            let mut metadata = root.mapping("metadata")?;
            let mut annotations = metadata.mapping("annotations")?;
            annotations.set(DIGEST_ANNOTATION, digest);
            if let Some(sources) = &pod_sources {
                annotations.set(PODS_ANNOTATION, sources.annotation());
            }
        }
        let reference = ObjectRef::namespaced(gvk, namespace, name);
        Ok(Self {
            reference,
            object,
            keys: keys.clone(),
            replaced,
            pod_sources,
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

    /// What to send for [`ApplyStep::ServerSideApply`] over `live`. If Kueue queues that, whether it
    /// is suspended and what an admission has added to its pod templates stay as they are.
    pub fn update_of(&self, live: &Value) -> Value {
        let gvk = &self.reference.gvk;
        if queued::is_queued(gvk, live) {
            queued::with_admission(gvk, &self.object, live)
        } else {
            self.object.clone()
        }
    }

    /// Decides what to do, given the live object of the same name if there is one.
    ///
    /// Objects are compared by [`DIGEST_ANNOTATION`], so neither server defaults nor later
    /// annotations count as a change. A Pod, Job or PyTorchJob is never updated, only replaced,
    /// and a finished Pod always is. Other kinds are also applied again if someone has since changed
    /// a field that the manifest sets. Of those, a [known kind](crate::kinds) is replaced for an
    /// edit that its running pods would not follow. With [`OnChange::Replace`], a job that has
    /// ended is replaced even if its manifest is the same.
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
        let outcome = KnownKind::find(&self.reference.gvk).and_then(|kind| kind.outcome(live));
        if outcome.is_some() && on_change == OnChange::Replace {
            return Ok(ApplyStep::Delete);
        }
        if !self.replaced {
            return self.update(live, on_change);
        }
        let finished =
            self.reference.gvk == POD && PodPhase::parse(text(live, "/status/phase")).has_ended();
        match (finished, self.is_source_of(live), on_change) {
            (false, true, _) => Ok(ApplyStep::Keep),
            (false, false, OnChange::Refuse) => Err(Error::Changed(self.reference.clone())),
            _ => Ok(ApplyStep::Delete),
        }
    }

    /// Whether [`ApplyStep::Delete`] has to propagate in the foreground. The pods of a JobSet or a
    /// RayJob do not name it as their owner, so old ones could not be told from its successor's.
    pub fn deletes_in_foreground(&self) -> bool {
        KnownKind::find(&self.reference.gvk)
            .is_some_and(|kind| kind.template_change() == TemplateChange::IgnoredByChildren)
    }

    fn update(&self, live: &Value, on_change: OnChange) -> Result<ApplyStep, Error> {
        let digest = |object| entry(object, "annotations", DIGEST_ANNOTATION);
        if digest(live) == digest(&self.object) {
            // The spec of a queued object is its integration's to change.
            let ignored = queued::is_queued(&self.reference.gvk, live).then_some("spec");
            return Ok(if ownership::is_intact(&self.object, live, ignored) {
                ApplyStep::Keep
            } else {
                ApplyStep::ServerSideApply
            });
        }
        let outdated = self.pod_sources.as_ref().filter(|ours| ours.outdate(live));
        match (outdated, on_change) {
            (Some(_), OnChange::Replace) => Ok(ApplyStep::Delete),
            (Some(ours), OnChange::Refuse) if !ours.is_stopped(live) => {
                Err(Error::Changed(self.reference.clone()))
            }
            _ => Ok(ApplyStep::ServerSideApply),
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

pub(in crate::session) fn check_session(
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
