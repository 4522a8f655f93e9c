//! Which kinds an operator may create for wrappers, and how it finds the objects that it made.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use workload_core::kinds::KnownKind;
use workload_core::object::{ApiResource, Gvk, MetaExt, ObjectRef, lean_metadata};
use workload_core::reconcile::{
    Declaration, Key, Observed, Permission, ReadError, Reader, Selector, Verb, Watch,
};

use crate::template::is_wrapper;

/// Kinds that are often wrapped and are not in the table of known kinds.
const COMPANIONS: [(&str, &str, &str); 8] = [
    ("v1", "ConfigMap", "configmaps"),
    ("v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
    ("v1", "Service", "services"),
    (
        "leaderworkerset.x-k8s.io/v1",
        "LeaderWorkerSet",
        "leaderworkersets",
    ),
    ("networking.k8s.io/v1", "Ingress", "ingresses"),
    ("ray.io/v1", "RayService", "rayservices"),
    ("scheduling.sigs.k8s.io/v1alpha1", "PodGroup", "podgroups"),
    ("scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups"),
];

/// The kinds that an operator creates for wrappers. It watches them where the cluster serves them,
/// and its generated role may read, create and delete them.
///
/// The default is the [known kinds](workload_core::kinds), RayService, `LeaderWorkerSet`, `PodGroup`,
/// Service, Ingress, ConfigMap and `PersistentVolumeClaim`. Secret is left out, because watching
/// some secrets takes the right to read them all.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct ComponentKinds {
    listed: BTreeSet<ApiResource>,
    unlisted: bool,
}

impl ComponentKinds {
    /// Exactly these kinds.
    pub fn only(resources: impl IntoIterator<Item = ApiResource>) -> Self {
        Self {
            listed: resources.into_iter().collect(),
            unlisted: false,
        }
    }

    /// These kinds and one more.
    pub fn with(mut self, resource: ApiResource) -> Self {
        self.listed.insert(resource);
        self
    }

    /// Also creates any other kind, as far as the operator is given the rights to get, create and
    /// delete it by other means than its generated role. Such objects are polled, not watched.
    pub fn with_unlisted(self) -> Self {
        Self {
            unlisted: true,
            ..self
        }
    }

    /// Why objects of this kind may not be wrapped, if they may not.
    pub(crate) fn objection(&self, gvk: &Gvk) -> Option<String> {
        let allowed = self.unlisted || self.listed.iter().any(|listed| listed.gvk() == gvk);
        (!allowed).then(|| {
            format!("the operator is not configured to create {gvk}; add it to its component kinds")
        })
    }
}

impl Default for ComponentKinds {
    fn default() -> Self {
        let known = KnownKind::all().iter().map(|kind| kind.resource().clone());
        let companions = COMPANIONS
            .map(|(api_version, kind, plural)| ApiResource::from_static(api_version, kind, plural));
        Self::only(known.chain(companions))
    }
}

/// What is kept of a wrapped object of any kind.
#[derive(Clone, Debug, Deserialize)]
pub(crate) struct ComponentObject {
    #[serde(deserialize_with = "lean_metadata")]
    pub(crate) metadata: ObjectMeta,
    /// The types of the conditions that are True.
    #[serde(default, rename = "status", deserialize_with = "true_conditions")]
    pub(crate) true_conditions: Vec<String>,
}

/// The status of an unknown kind may have any shape.
fn true_conditions<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let status = Value::deserialize(deserializer)?;
    let conditions = status.get("conditions").and_then(Value::as_array);
    Ok(conditions
        .into_iter()
        .flatten()
        .filter(|condition| condition.get("status").is_some_and(|holds| holds == "True"))
        .filter_map(|condition| Some(condition.get("type")?.as_str()?.to_owned()))
        .collect())
}

/// Who has a component's name.
#[derive(Clone, Debug)]
pub(crate) enum Presence {
    /// Nobody.
    Absent,
    /// An object that the wrapper controls.
    Owned(Arc<Observed<ComponentObject>>),
    /// Another object, which must be left alone.
    Foreign,
}

impl Presence {
    /// Who has this name, according to the API server.
    pub(crate) async fn read_live(
        object: &ObjectRef,
        owner_uid: &str,
        cluster: &Reader<'_>,
    ) -> Result<Self, ReadError> {
        Ok(match cluster.get_live::<ComponentObject>(object).await? {
            None => Self::Absent,
            Some(live) if live.metadata.is_controlled_by(owner_uid) => Self::Owned(live.into()),
            Some(_) => Self::Foreign,
        })
    }

    pub(crate) fn owned(&self) -> Option<&Observed<ComponentObject>> {
        match self {
            Self::Owned(object) => Some(object),
            Self::Absent | Self::Foreign => None,
        }
    }
}

/// The watches of wrapped objects.
#[derive(Debug)]
pub(crate) struct ComponentWatches(BTreeMap<Gvk, Watch<ComponentObject>>);

impl ComponentWatches {
    /// Watches the objects that have `label`, which the reconciler gives to all that it creates.
    pub(crate) fn new(kinds: &ComponentKinds, label: &str) -> Self {
        let watch = |resource: &ApiResource| {
            let watch = Watch::new(resource.clone()).selecting(Selector::all().exists(label));
            (resource.gvk().clone(), watch.optional())
        };
        Self(kinds.listed.iter().map(watch).collect())
    }

    /// Adds the watches, which trigger the controlling wrapper's key, and the rights to get, create
    /// and delete.
    pub(crate) fn declare(&self, declaration: Declaration) -> Declaration {
        self.0.values().fold(declaration, |declaration, watch| {
            let verbs = [Verb::Get, Verb::Create, Verb::Delete];
            declaration
                .permit(Permission::new(watch.resource(), verbs))
                .watch(watch, |object| {
                    let controller = object.metadata.controller().into_iter();
                    controller
                        .filter(|owner| is_wrapper(&Gvk::of_owner(owner)))
                        .map(|owner| Key::new(object.namespace(), &owner.name))
                        .collect()
                })
        })
    }

    /// Whether changes to objects of this kind trigger a pass.
    pub(crate) fn covers(&self, gvk: &Gvk) -> bool {
        self.0.contains_key(gvk)
    }

    /// Who has this name. Only [`Presence::Owned`] is believed of the cache, which may not yet show
    /// an object that was created an instant ago.
    pub(crate) async fn find(
        &self,
        object: &ObjectRef,
        owner_uid: &str,
        cluster: &Reader<'_>,
    ) -> Result<Presence, ReadError> {
        if let Some(watch) = self.0.get(&object.gvk)
            && let Some(cached) = cluster.get(watch, &object.namespace, &object.name)?
            && cached.metadata.is_controlled_by(owner_uid)
        {
            return Ok(Presence::Owned(cached));
        }
        Presence::read_live(object, owner_uid, cluster).await
    }
}
