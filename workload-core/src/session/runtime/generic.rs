use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

use super::traits::{RefProvider, Runtime, TargetRef, delete_options};
use super::workload_type::WorkloadType;
use crate::kinds::KnownKind;
use crate::manifest::{self, Extent};
use crate::object::{Gvk, ObjectRef};
use crate::session::prepare::{Node, Slot, Stamp, identify, slots, target_container};
use crate::session::wait::Goal;
use crate::session::{
    Applied, ApplyClient, DeleteClient, Desired, Error, IfMissing, Inject, Key, OnProgress,
    Ranking, Session, TargetClient, TemplateVars, Wait, WaitClient, non_blank,
};

/// Runs one object of any kind that holds pod templates, and finds its pods by their labels.
///
/// The manifest is loaded anew for every step, so an edit to its file is seen by the next.
#[derive(Clone, Debug)]
#[must_use]
pub struct GenericRuntime {
    session: Session,
    source: Source,
    kind: Option<WorkloadType>,
    inject: Vec<Inject>,
}

#[derive(Clone, Debug)]
enum Source {
    File(PathBuf),
    Text(String),
    Object(Value),
}

/// The manifest's one object.
struct Loaded {
    /// What errors call the manifest.
    manifest: String,
    gvk: Gvk,
    name: String,
    object: Value,
}

impl GenericRuntime {
    /// A runtime for a YAML or JSON file, which is first rendered with [`TemplateVars`].
    #[doc(alias = "ManifestPath")]
    pub fn from_file(session: Session, path: impl Into<PathBuf>) -> Self {
        Self::new(session, Source::File(path.into()))
    }

    /// A runtime for YAML or JSON text, which is first rendered with [`TemplateVars`].
    pub fn from_text(session: Session, text: impl Into<String>) -> Self {
        Self::new(session, Source::Text(text.into()))
    }

    /// A runtime for an object as it is. Braces in its strings mean nothing.
    pub fn from_object(session: Session, object: Value) -> Self {
        Self::new(session, Source::Object(object))
    }

    fn new(session: Session, source: Source) -> Self {
        Self {
            session,
            source,
            kind: None,
            inject: Vec::new(),
        }
    }

    /// Sets the type. The default is [`WorkloadType::Generic`].
    #[doc(alias = "WorkloadKind")]
    pub fn workload_type(mut self, kind: WorkloadType) -> Self {
        self.kind = Some(kind);
        self
    }

    /// Adds a pod template to prepare, in place of those that the type implies.
    pub fn inject(mut self, inject: Inject) -> Self {
        self.inject.push(inject);
        self
    }

    /// Takes the type and the pod templates from the manifest's kind, where they have not been set
    /// and the kind is a [`KnownKind`].
    ///
    /// # Errors
    ///
    /// If the manifest cannot be loaded.
    pub fn infer(mut self) -> Result<Self, Error> {
        let Loaded { gvk, object, .. } = self.load()?;
        let kind = *self.kind.get_or_insert(WorkloadType::of(&gvk));
        if kind == WorkloadType::Generic && self.inject.is_empty() {
            let layouts = KnownKind::find(&gvk)
                .map(KnownKind::layouts)
                .unwrap_or_default();
            let paths = layouts.iter().map(|layout| &layout.template);
            let present = paths.filter(|path| path.expand(&object) != Ok(Vec::new()));
            self.inject = present.cloned().map(Inject::new).collect();
        }
        Ok(self)
    }

    /// The object that [`apply`](Runtime::apply) hands to its client.
    ///
    /// # Errors
    ///
    /// If the manifest cannot be loaded, a label or setting is invalid, or the manifest clashes
    /// with what the session adds.
    pub fn prepare(&self, namespace: &str) -> Result<Value, Error> {
        Ok(self.prepared(namespace)?.0.object)
    }

    /// The namespace that the manifest names. Every step goes by its `namespace` argument instead.
    ///
    /// # Errors
    ///
    /// If the manifest cannot be loaded.
    pub fn manifest_namespace(&self) -> Result<Option<String>, Error> {
        let object = self.load()?.object;
        let namespace = object["metadata"]["namespace"].as_str();
        Ok(namespace.and_then(non_blank).map(str::to_owned))
    }

    fn prepared(&self, namespace: &str) -> Result<(Loaded, Vec<Slot>), Error> {
        let (session, mut loaded) = (&self.session, self.load()?);
        let Loaded {
            manifest,
            gvk,
            name,
            object,
        } = &mut loaded;
        let slots = slots(manifest, object, session, self.kind(), &self.inject)?;
        let stamp = Stamp::new(session, self.kind(), gvk, name)?;
        let mut extent = Extent::default();
        for slot in &slots {
            slot.prepare(manifest, object, session, &stamp)?;
            // Each template gets a copy of all that the session adds.
            extent.add(slot.path.get(object).unwrap_or(&Value::Null));
            (extent.check()).map_err(|limit| manifest::Error::past(manifest, limit))?;
        }
        let mut root = Node::root(manifest, object)?;
        stamp.for_workload(session).write(&mut root)?;
        root.mapping("metadata")?.set("namespace", namespace);
        Ok((loaded, slots))
    }

    fn load(&self) -> Result<Loaded, Error> {
        let manifest = match &self.source {
            Source::File(path) => path.display().to_string(),
            Source::Text(_) | Source::Object(_) => "manifest".to_owned(),
        };
        let object = match &self.source {
            Source::File(path) => self.parse(&manifest, &manifest::read_bytes(path)?)?,
            Source::Text(text) => self.parse(&manifest, text.as_bytes())?,
            Source::Object(object) => object.clone(),
        };
        let (gvk, name) = identify(&manifest, &object)?;
        Ok(Loaded {
            manifest,
            gvk,
            name,
            object,
        })
    }

    fn parse(&self, name: &str, bytes: &[u8]) -> Result<Value, Error> {
        match <[Value; 1]>::try_from(parse_rendered(&self.session, self.kind(), name, bytes)?) {
            Ok([object]) => Ok(object),
            Err(all) => Err(Error::ObjectCount {
                manifest: name.to_owned(),
                count: all.len(),
            }),
        }
    }

    fn selector(&self) -> Result<String, Error> {
        let (keys, labels) = (
            &self.session.keys,
            self.session.checked_labels(self.kind())?,
        );
        if keys.read(&labels, Key::Session).is_empty() {
            return Err(Error::NoSessionLabel {
                key: keys.get(Key::Session),
            });
        }
        keys.discovery_selector(&labels)
    }

    fn goal(&self, namespace: &str) -> Result<Goal, Error> {
        let (Loaded { gvk, name, .. }, slots) = self.prepared(namespace)?;
        let workload = ObjectRef::namespaced(gvk, namespace, name);
        if slots.iter().all(|slot| slot.pods == 0) {
            return Err(Error::NoPodsExpected(workload));
        }
        let completions = slots
            .iter()
            .map(|slot| slot.completions)
            .fold(0, u32::saturating_add);
        let mut expected = BTreeMap::<String, u32>::new();
        for slot in slots {
            let count = expected.entry(slot.role).or_default();
            *count = count.saturating_add(slot.pods);
        }
        let named = || KnownKind::find(&self.kind().gvk()?);
        Ok(Goal {
            kind: KnownKind::find(&workload.gvk).or_else(named),
            workload,
            keys: self.session.keys.clone(),
            expected,
            completions: (self.kind() != WorkloadType::Generic).then_some(completions),
        })
    }
}

/// The objects of a manifest, once the session's variables are filled in.
pub(in crate::session) fn parse_rendered(
    session: &Session,
    kind: WorkloadType,
    name: &str,
    bytes: &[u8],
) -> Result<Vec<Value>, Error> {
    let labels = session.checked_labels(kind)?;
    let vars = TemplateVars {
        workload_name: session.effective_workload_name(),
        session_name: session.name.clone(),
        run_id: session.keys.read(&labels, Key::RunId).to_owned(),
        config_name: session.keys.read(&labels, Key::Name).to_owned(),
        workload_type: kind.to_string(),
    };
    let text = vars.render(name, &manifest::decode(name, bytes)?)?;
    Ok(manifest::parse(name, text)?)
}

impl RefProvider for GenericRuntime {
    fn workload_ref(&self) -> Result<(Gvk, String), Error> {
        self.load().map(|loaded| (loaded.gvk, loaded.name))
    }
}

#[async_trait]
impl Runtime for GenericRuntime {
    fn kind(&self) -> WorkloadType {
        self.kind.unwrap_or_default()
    }

    fn workload_name(&self) -> Result<String, Error> {
        Ok(self.load()?.name)
    }

    async fn apply(&self, client: &dyn ApplyClient, namespace: &str) -> Result<Applied, Error> {
        client
            .apply(&Desired::new(
                self.prepare(namespace)?,
                namespace,
                &self.session.keys,
            )?)
            .await
    }

    async fn delete(
        &self,
        client: &dyn DeleteClient,
        namespace: &str,
        if_missing: IfMissing,
    ) -> Result<(), Error> {
        let options = delete_options(&self.session, self.kind(), if_missing)?;
        let (gvk, name) = self.workload_ref()?;
        client
            .delete_by_ref(&ObjectRef::namespaced(gvk, namespace, name), &options)
            .await
    }

    async fn wait_ready<'a>(
        &self,
        client: &dyn WaitClient,
        namespace: &str,
        timeout: Duration,
        on_progress: &OnProgress<'a>,
    ) -> Result<(), Error> {
        let (selector, goal) = (self.selector()?, self.goal(namespace)?);
        client
            .wait(&mut Wait::for_workload(
                goal,
                selector,
                timeout,
                on_progress,
            ))
            .await
    }

    async fn select_target(
        &self,
        client: &dyn TargetClient,
        namespace: &str,
    ) -> Result<TargetRef, Error> {
        let (keys, selector) = (&self.session.keys, self.selector()?);
        let (
            Loaded {
                gvk, name, object, ..
            },
            slots,
        ) = self.prepared(namespace)?;
        let mut pods = client.list_pods(Some(namespace), &selector).await?;
        pods.retain(|pod| pod.is_live() && !pod.is_of_other_workload(keys, gvk.kind(), &name));
        if pods.is_empty() {
            return Err(Error::NoPods { selector });
        }
        let attachable = pods.iter().filter(|pod| pod.is_attachable(keys));
        let pod = Ranking::new(keys)
            .best(attachable)
            .ok_or(Error::NoAttachablePods { selector })?;

        let role = keys.read(&pod.labels, Key::WorkloadRole);
        // Templates in a list share one role, so the pod's own containers break the tie.
        let candidates = slots.iter().filter_map(|slot| {
            let name = target_container(&slot.path.get(&object).ok()?["spec"], &self.session);
            let absent = !pod.container_names.contains(&name);
            Some((
                (slot.role != role, !slot.treatment.attachable, absent),
                name,
            ))
        });
        let (_, container) = candidates
            .min_by_key(|(misfit, _)| *misfit)
            .unwrap_or_default();
        Ok(TargetRef {
            pod_name: pod.name.clone(),
            container,
            role: non_blank(role).map(str::to_owned),
        })
    }
}
