//! How an operator watches and finds the objects that it makes for wrappers.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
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
    /// Only its controller, and when it was created and deleted.
    pub(crate) metadata: ObjectMeta,
    /// It may have any shape. Nothing is kept of a labelled object that is not wrapped, such as the
    /// pod of a wrapped Job.
    status: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
struct Wire {
    #[serde(deserialize_with = "lean_metadata")]
    metadata: ObjectMeta,
    status: Option<Box<RawValue>>,
}

impl From<Wire> for ComponentObject {
    fn from(Wire { metadata, status }: Wire) -> Self {
        let controller = metadata.controller().cloned();
        // Go's MCAD gives its objects no controller.
        let may_be_wrapped = controller
            .as_ref()
            .is_none_or(|it| is_wrapper(&Gvk::of_owner(it)));
        Self {
            metadata: ObjectMeta {
                owner_references: controller.map(|it| vec![it]),
                creation_timestamp: metadata.creation_timestamp,
                deletion_timestamp: metadata.deletion_timestamp,
                deletion_grace_period_seconds: metadata.deletion_grace_period_seconds,
                ..ObjectMeta::default()
            },
            status: status.filter(|_| may_be_wrapped),
        }
    }
}

impl ComponentObject {
    pub(crate) fn created(&self) -> Option<Timestamp> {
        self.metadata.creation_timestamp.as_ref().map(|time| time.0)
    }

    /// The object with only its `status`, which is null if it is nested too deeply to be read.
    fn report(&self) -> Value {
        let text = self.status.as_deref().unwrap_or(RawValue::NULL).get();
        let status: Value = serde_json::from_str(text).unwrap_or_default();
        Value::from_iter([("status", status)])
    }

    /// The types of the conditions that are True.
    pub(crate) fn true_conditions(&self) -> Vec<String> {
        let report = self.report();
        let conditions = report["status"]["conditions"].as_array();
        (conditions.into_iter().flatten())
            .filter(|condition| condition["status"] == "True")
            .filter_map(|condition| Some(condition["type"].as_str()?.to_owned()))
            .collect()
    }
}

/// How many pods a Job has had, once it and all of them have ended. No other kind says that.
pub(crate) fn final_pod_count(object: &Observed<ComponentObject>) -> Option<u64> {
    if object.pinned().object.gvk != Gvk::of::<Job>() || Outcome::of(object) == Outcome::Unfinished
    {
        return None;
    }
    let report = object.report();
    let count = |state: &str| report["status"][state].as_u64().unwrap_or(0);
    (count("active") == 0 && count("terminating") == 0)
        .then(|| count("succeeded").saturating_add(count("failed")))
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
        match kind.map(|kind| kind.outcome(&object.report())) {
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
    /// Who has this name: by what is `cached` as far as `trust` goes, and otherwise by the API server.
    pub(crate) async fn read(
        object: &ObjectRef,
        owner_uid: &str,
        trust: Trust,
        cluster: &Reader<'_>,
        cached: impl FnOnce() -> Result<Option<Arc<Observed<ComponentObject>>>, ReadError>,
    ) -> Result<Self, ReadError> {
        if trust != Trust::Nothing && !cluster.is_confirming() {
            match cached()? {
                Some(it) if it.metadata.is_controlled_by(owner_uid) => return Ok(Self::Owned(it)),
                None if trust == Trust::Absence => return Ok(Self::Absent),
                _ => {}
            }
        }
        Self::read_live(object, owner_uid, cluster).await
    }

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

/// How far the cache is believed about an object of a watched kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trust {
    /// Not at all, since it may hold the object of an earlier attempt.
    Nothing,
    /// That the wrapper has it. It may lack one that was created an instant ago.
    Presence,
    /// Also that it is gone. A step that rests on that has to be confirmed.
    Absence,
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

    /// For a reconciler that has a watch of the labelled pods already, and looks there for wrapped ones.
    pub(crate) fn without_pods(mut self) -> Self {
        self.watches.remove(PODS.gvk());
        self
    }

    /// Adds the watches, which trigger the controlling wrapper's key, and the permissions to run
    /// `wrappers`: to update them, to get, create and delete their objects, and to force their pods.
    pub(crate) fn declare(&self, declaration: Declaration, wrappers: &ApiResource) -> Declaration {
        let declaration = declaration
            .permit(Permission::new(wrappers, [Verb::Patch]))
            .permit(Permission::status(wrappers))
            .permit(Permission::finalizers(wrappers))
            .permit(Permission::new(&PODS, [Verb::Delete]));
        let verbs = [Verb::Get, Verb::Create, Verb::Delete];
        let permit =
            |declaration: Declaration, kind| declaration.permit(Permission::new(kind, verbs));
        let declaration = self.kinds.listed().fold(declaration, permit);
        self.watches
            .values()
            .fold(declaration, |declaration, watch| {
                declaration.watch(watch, |object| {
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
        self.kinds.listed().any(|kind| kind.gvk() == gvk)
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

    /// Who has this name.
    pub(crate) async fn find(
        &self,
        object: &ObjectRef,
        owner_uid: &str,
        trust: Trust,
        cluster: &Reader<'_>,
    ) -> Result<Presence, ReadError> {
        match self.watches.get(&object.gvk) {
            Some(watch) => {
                let cached = || cluster.get(watch, &object.namespace, &object.name);
                Presence::read(object, owner_uid, trust, cluster, cached).await
            }
            None => Presence::read_live(object, owner_uid, cluster).await,
        }
    }
}
