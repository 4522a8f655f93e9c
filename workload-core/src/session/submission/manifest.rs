//! Reads a submission, and prepares each of its objects.

use std::path::PathBuf;

use serde_json::Value;

use super::document::Document;
use crate::manifest;
use crate::session::prepare::{Node, Stamp};
use crate::session::runtime::parse_rendered;
use crate::session::{Desired, Error, GenericRuntime, Inject, Session, WorkloadType};

/// A manifest as people have it: a job, and the objects that it needs.
///
/// It may hold several documents, use `generateName` and name its own namespaces. Objects of a
/// [known kind](crate::kinds) are prepared as by [`GenericRuntime`]; the others get only the
/// session's labels and annotations. It is loaded anew for every step.
///
/// ```
/// use workload_core::session::{Session, Submission};
///
/// let manifest = "
/// {apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: lab}}
/// ---
/// apiVersion: v1
/// kind: Pod
/// metadata: {generateName: train-, namespace: lab}
/// spec: {containers: [{name: main, image: example.test/train:1}]}
/// ";
/// let objects = Submission::from_text(Session::new("demo"), manifest).prepare()?;
/// assert!(objects[1].reference().to_string().starts_with("Pod lab/train-"));
/// # Ok::<(), workload_core::session::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Submission {
    pub(super) session: Session,
    source: Source,
    namespace: Option<String>,
    default_namespace: String,
    kind: Option<WorkloadType>,
    inject: Vec<Inject>,
}

#[derive(Clone, Debug)]
enum Source {
    File(PathBuf),
    Text(String),
    Objects(Vec<Value>),
}

impl Submission {
    /// A YAML or JSON file, which is first rendered with [`TemplateVars`](crate::session::TemplateVars).
    /// The session is made [discoverable](Session::discoverable).
    pub fn from_file(session: Session, path: impl Into<PathBuf>) -> Self {
        Self::new(session, Source::File(path.into()))
    }

    /// The same for text.
    pub fn from_text(session: Session, text: impl Into<String>) -> Self {
        Self::new(session, Source::Text(text.into()))
    }

    /// The same for objects as they are. Braces in their strings mean nothing.
    pub fn from_objects(session: Session, objects: impl IntoIterator<Item = Value>) -> Self {
        Self::new(session, Source::Objects(objects.into_iter().collect()))
    }

    fn new(session: Session, source: Source) -> Self {
        Self {
            session: session.discoverable(),
            source,
            namespace: None,
            default_namespace: "default".to_owned(),
            kind: None,
            inject: Vec::new(),
        }
    }

    /// Puts every object in this namespace, and refuses one that names another.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = Some(namespace.into());
        self
    }

    /// Sets the namespace of objects that name none. The default is `default`.
    pub fn default_namespace(mut self, namespace: impl Into<String>) -> Self {
        self.default_namespace = namespace.into();
        self
    }

    /// Sets the type of the main workload, in place of the one that its kind implies.
    ///
    /// That is the last object in which an [`inject`](Self::inject) path leads somewhere; without
    /// paths, the last that runs to an end, else the last of a known kind, else the last.
    pub fn workload_type(mut self, kind: WorkloadType) -> Self {
        self.kind = Some(kind);
        self
    }

    /// Adds a pod template of the main workload, in place of those that its kind implies.
    pub fn inject(mut self, inject: Inject) -> Self {
        self.inject.push(inject);
        self
    }

    /// The objects that [`submit`](Self::submit) would apply. Each call generates new names.
    ///
    /// # Errors
    ///
    /// If the manifest cannot be loaded or is empty, an object names another namespace than the
    /// caller does or comes twice, or as [`GenericRuntime::prepare`].
    pub fn prepare(&self) -> Result<Vec<Desired>, Error> {
        self.prepare_all(&self.load()?)
    }

    pub(super) fn name(&self) -> String {
        match &self.source {
            Source::File(path) => path.display().to_string(),
            Source::Text(_) | Source::Objects(_) => "manifest".to_owned(),
        }
    }

    pub(super) fn load(&self) -> Result<Vec<Document>, Error> {
        let documents = self.load_as(self.kind.unwrap_or_default())?;
        // The text may refer to the type, which is known only once the text has been read.
        match self.main(&documents) {
            Some(main) if self.kind.is_none() => {
                self.load_as(WorkloadType::of(&main.reference.gvk))
            }
            _ => Ok(documents),
        }
    }

    fn load_as(&self, kind: WorkloadType) -> Result<Vec<Document>, Error> {
        let name = self.name();
        let parse = |bytes: &[u8]| parse_rendered(&self.session, kind, &name, bytes);
        let objects = match &self.source {
            Source::File(path) => parse(&manifest::read_bytes(path)?)?,
            Source::Text(text) => parse(text.as_bytes())?,
            Source::Objects(objects) => objects.clone(),
        };
        if objects.is_empty() {
            return Err(Error::ObjectCount {
                manifest: name,
                count: 0,
            });
        }
        let (named, default) = (self.namespace.as_deref(), &self.default_namespace);
        let document = |(object, number): (Value, usize)| {
            Document::new(format!("{name}, object {number}"), object, named, default)
        };
        objects.into_iter().zip(1..).map(document).collect()
    }

    fn main<'a>(&self, documents: &'a [Document]) -> Option<&'a Document> {
        documents.iter().max_by_key(|document| {
            let injected = self.inject.iter().any(|it| it.is_in(&document.object));
            (injected, document.ends(), document.kind().is_some())
        })
    }

    pub(super) fn prepare_all(&self, documents: &[Document]) -> Result<Vec<Desired>, Error> {
        let main = self.main(documents).map(|main| &main.reference);
        let mut seen = std::collections::BTreeSet::new();
        let prepare = |document: &Document| {
            let Document {
                place, reference, ..
            } = document;
            if !seen.insert(reference.clone()) {
                return Err(Error::Field {
                    manifest: place.clone(),
                    field: "metadata.name".to_owned(),
                    problem: format!("is that of an earlier {}", reference.gvk.kind()),
                });
            }
            self.prepare_one(document, main == Some(reference))
                .and_then(|object| Desired::new(object, &reference.namespace, &self.session.keys))
                .map_err(|mut error| {
                    if let Error::Field { manifest, .. } = &mut error {
                        manifest.clone_from(place);
                    }
                    error
                })
        };
        documents.iter().map(prepare).collect()
    }

    fn prepare_one(&self, document: &Document, is_main: bool) -> Result<Value, Error> {
        let (mut object, reference) = (document.object.clone(), &document.reference);
        let (kind, inject) = if is_main {
            (self.kind, self.inject.as_slice())
        } else {
            (None, [].as_slice())
        };
        let located = document.kind().map(|kind| kind.locate(&object));
        let has_templates = document.kind().is_some_and(|it| !it.layouts().is_empty())
            && !matches!(located, Some(Ok(found)) if found.is_empty())
            && !document.kind().is_some_and(|it| it.borrows_pods(&object));
        if has_templates || kind.is_some() || !inject.is_empty() {
            let mut runtime = GenericRuntime::from_object(self.session.clone(), object);
            if let Some(kind) = kind {
                runtime = runtime.workload_type(kind);
            }
            let runtime = inject.iter().cloned().fold(runtime, GenericRuntime::inject);
            return runtime.infer()?.prepare(&reference.namespace);
        }
        // Its name stays out of the labels, which could not hold every name.
        let stamp = Stamp::new(&self.session, WorkloadType::Generic, &reference.gvk, "")?;
        stamp.write(&mut Node::root(&document.place, &mut object)?)?;
        Ok(object)
    }
}
