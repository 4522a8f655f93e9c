//! How an operator watches and finds the objects that it makes for wrappers.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use workload_core::kinds::KnownKind;
use workload_core::object::{ApiResource, Gvk, MetaExt, ObjectRef, lean_metadata};
use workload_core::reconcile::{
    ApiErrorKind, Declaration, Key, Observed, Permission, ReadError, Reader, Scope, Selector, Verb,
    Watch,
};

use crate::api::is_wrapper;
use crate::cluster::PODS;
use crate::kinds::{ComponentKinds, cluster_scoped};

/// What is kept of a wrapped object of any kind.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Wire")]
pub(crate) struct ComponentObject {
    pub(crate) metadata: ObjectMeta,
    /// The object with only its `status`, which may have any shape.
    report: Value,
}

#[derive(Deserialize)]
struct Wire {
    #[serde(deserialize_with = "lean_metadata")]
    metadata: ObjectMeta,
    #[serde(default)]
    status: Value,
}

impl From<Wire> for ComponentObject {
    fn from(Wire { metadata, status }: Wire) -> Self {
        let report = Value::from_iter([("status", status)]);
        Self { metadata, report }
    }
}

impl ComponentObject {
    pub(crate) fn created(&self) -> Option<Timestamp> {
        self.metadata.creation_timestamp.as_ref().map(|time| time.0)
    }

    /// The types of the conditions that are True.
    pub(crate) fn true_conditions(&self) -> impl Iterator<Item = &str> {
        let conditions = self.report.pointer("/status/conditions");
        let conditions = conditions.and_then(Value::as_array).into_iter().flatten();
        conditions
            .filter(|condition| condition.get("status").is_some_and(|holds| holds == "True"))
            .filter_map(|condition| condition.get("type")?.as_str())
    }
}

/// What the controller of a wrapped object says about its work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// Nothing, ever: only its pods tell.
    Unreported,
    Unfinished,
    Succeeded,
    Failed,
}

impl Outcome {
    /// A wrapped pod is judged like any other, and gets the failure period.
    pub(crate) fn of(object: &Observed<ComponentObject>) -> Self {
        let gvk = &object.pinned().object.gvk;
        let kind = KnownKind::find(gvk).filter(|kind| kind.can_finish() && gvk != PODS.gvk());
        match kind.map(|kind| kind.outcome(&object.report)) {
            None => Self::Unreported,
            Some(None) => Self::Unfinished,
            Some(Some(outcome)) if outcome.succeeded => Self::Succeeded,
            Some(Some(_)) => Self::Failed,
        }
    }
}

/// Whether a creation that was refused in this way would be refused again.
pub(crate) fn is_permanent(refusal: ApiErrorKind) -> bool {
    matches!(refusal, ApiErrorKind::Invalid | ApiErrorKind::KindNotServed)
}

/// Who has a component's name.
#[derive(Clone, Debug)]
pub(crate) enum Presence {
    /// Nobody.
    Absent,
    /// An object that the wrapper controls.
    Owned(Arc<Observed<ComponentObject>>),
    /// Another object, which must be left alone.
    Foreign(Arc<Observed<ComponentObject>>),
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
            Some(live) => Self::Foreign(live.into()),
        })
    }

    pub(crate) fn owned(&self) -> Option<&Observed<ComponentObject>> {
        match self {
            Self::Owned(object) => Some(object),
            Self::Absent | Self::Foreign(_) => None,
        }
    }
}

/// The wrapped objects, as one lifecycle reconciler sees them.
#[derive(Debug)]
pub(crate) struct Components {
    kinds: ComponentKinds,
    watches: BTreeMap<Gvk, Watch<ComponentObject>>,
}

impl Components {
    /// Watches the objects that have `label`, which the reconciler gives to all that it creates.
    pub(crate) fn new(kinds: ComponentKinds, label: &str) -> Self {
        let watch = |resource: &ApiResource| {
            let watch = Watch::new(resource.clone()).selecting(Selector::all().exists(label));
            (resource.gvk().clone(), watch.optional())
        };
        let watches = kinds.listed().map(watch).collect();
        Self { kinds, watches }
    }

    /// Adds the watches, which trigger the controlling wrapper's key, and the permissions to run
    /// `wrappers`: to update them, to get, create and delete their objects, and to force their pods.
    pub(crate) fn declare(&self, declaration: Declaration, wrappers: &ApiResource) -> Declaration {
        let declaration = declaration
            .permit(Permission::new(wrappers, [Verb::Patch]))
            .permit(Permission::status(wrappers))
            .permit(Permission::finalizers(wrappers))
            .permit(Permission::new(&PODS, [Verb::Delete]));
        self.watches
            .values()
            .fold(declaration, |declaration, watch| {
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
        self.watches.contains_key(gvk)
    }

    /// Why no object of this kind can be created, if none can.
    pub(crate) async fn obstacle(
        &self,
        gvk: &Gvk,
        cluster: &Reader<'_>,
    ) -> Result<Option<String>, ReadError> {
        if let Some(objection) = self.kinds.objection(gvk) {
            return Ok(Some(objection));
        }
        Ok(
            match cluster.discover(gvk).await?.map(|served| served.scope) {
                Some(Scope::Namespaced) => None,
                Some(Scope::Cluster) => Some(cluster_scoped(gvk)),
                None => Some(format!("the cluster does not serve {gvk}; install its CRD")),
            },
        )
    }

    /// Whether a read failed because its kind is unlisted and the operator may not read it. That must
    /// not hold a wrapper, and its quota, for ever.
    pub(crate) fn is_forbidden_kind(&self, gvk: &Gvk, error: &ReadError) -> bool {
        !self.covers(gvk)
            && matches!(error, ReadError::Api(error) if error.kind == ApiErrorKind::Forbidden)
    }

    /// Who has this name. Anything but [`Presence::Owned`] is always read live, since the cache may
    /// lack an object that was created an instant ago.
    pub(crate) async fn find(
        &self,
        object: &ObjectRef,
        owner_uid: &str,
        cluster: &Reader<'_>,
    ) -> Result<Presence, ReadError> {
        if !cluster.is_confirming()
            && let Some(watch) = self.watches.get(&object.gvk)
            && let Some(cached) = cluster.get(watch, &object.namespace, &object.name)?
            && cached.metadata.is_controlled_by(owner_uid)
        {
            return Ok(Presence::Owned(cached));
        }
        Presence::read_live(object, owner_uid, cluster).await
    }
}
