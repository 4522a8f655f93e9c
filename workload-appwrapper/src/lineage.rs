//! Which of a wrapper's objects a labelled pod came from, if any did.
//!
//! Anyone can copy a label, and a wrapper's name can be used again, so owners decide. An object
//! between a pod and the wrapped one, such as a ReplicaSet, is judged by its kind and name: reading
//! it would take permissions for kinds that no wrapper holds.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use k8s_openapi::jiff::Timestamp;
use workload_core::kinds::KnownKind;
use workload_core::object::{Gvk, MetaExt, ObjectRef};
use workload_core::reconcile::Pinned;

use crate::api::is_wrapper;
use crate::cluster::{Deletion, PODS};
use crate::components::{Presence, final_pod_count};

/// One object of a wrapper, whether or not it exists.
#[derive(Clone, Debug)]
pub(crate) struct Wrapped {
    pub(crate) address: ObjectRef,
    pub(crate) presence: Presence,
    pub(crate) makes_pods: bool,
}

/// What a pod's metadata says about where it came from.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Origin {
    /// The controller, or else the first owner.
    owner: Option<OwnerReference>,
    created: Option<Timestamp>,
}

/// A pod that has a wrapper's label, whoever made it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LabelledPod<'a> {
    pub(crate) pinned: &'a Pinned,
    pub(crate) origin: &'a Origin,
    pub(crate) deletion: Deletion,
    pub(crate) has_ended: bool,
}

impl Origin {
    pub(crate) fn of(metadata: &ObjectMeta) -> Self {
        Self {
            owner: metadata.controller().or(metadata.owners().first()).cloned(),
            created: metadata.creation_timestamp.as_ref().map(|time| time.0),
        }
    }

    pub(crate) fn has_owner(&self) -> bool {
        self.owner.is_some()
    }

    pub(crate) fn is_owned_by(&self, uid: &str) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.uid == uid)
    }
}

/// For each of `pods`, the position of the object that it came from.
pub(crate) fn trace(objects: &[Wrapped], pods: &[LabelledPod<'_>]) -> Vec<Option<usize>> {
    let direct: Vec<_> = pods
        .iter()
        .map(|pod| {
            objects
                .iter()
                .position(|it| it.is_or_owns(&pod.pinned.uid, pod.origin))
        })
        .collect();
    let owns_pods: Vec<_> = (0..objects.len())
        .map(|position| direct.contains(&Some(position)))
        .collect();
    let indirect = |origin: &Origin| {
        let mut candidates = objects.iter().zip(&owns_pods);
        candidates.position(|(object, owns_pods)| {
            // A controller that sets owner references sets them on all of its pods.
            (origin.has_owner() || !owns_pods) && object.may_have_led_to(origin)
        })
    };
    pods.iter()
        .zip(&direct)
        .map(|(pod, direct)| direct.or_else(|| indirect(pod.origin)))
        .collect()
}

/// Whether cached `pods` can stand for a live list of them, given `objects` that were read live.
///
/// They can if each object that makes pods has ended, and the cache shows the end of all its pods. One
/// watch delivers all pods in order, so the cache then lacks none that was made before those ended.
pub(crate) fn is_accounted_for(objects: &[Wrapped], pods: &[LabelledPod<'_>]) -> bool {
    let is_shown = |object: &Wrapped| {
        let Some(live) = object.presence.owned().filter(|it| !it.is_deleting()) else {
            return false;
        };
        if object.address.gvk == *PODS.gvk() {
            return pods.iter().any(|pod| pod.pinned.uid == live.uid());
        }
        let own = pods.iter().filter(|pod| pod.origin.is_owned_by(live.uid()));
        final_pod_count(live).is_some_and(|count| count > 0 && own.count() as u64 >= count)
    };
    pods.iter().all(|pod| pod.has_ended) && objects.iter().filter(|it| it.makes_pods).all(is_shown)
}

impl Wrapped {
    fn is_or_owns(&self, uid: &str, origin: &Origin) -> bool {
        let is_named = origin.owner.as_ref().is_some_and(|owner| {
            self.address.gvk.is_kind_of(owner) && owner.name == self.address.name
        });
        match &self.presence {
            Presence::Owned(object) => object.uid() == uid || origin.is_owned_by(object.uid()),
            Presence::Foreign(other) => is_named && !origin.is_owned_by(other.uid()),
            Presence::Absent => is_named,
        }
    }

    fn may_have_led_to(&self, origin: &Origin) -> bool {
        let gvk = &self.address.gvk;
        let was_there = match &self.presence {
            Presence::Owned(object) => object.created() <= origin.created,
            Presence::Foreign(_) => false,
            Presence::Absent => true,
        };
        if !self.makes_pods || !was_there || gvk == PODS.gvk() {
            return false;
        }
        match (KnownKind::find(gvk), &origin.owner) {
            (Some(kind), Some(owner)) => kind.may_have_made(&self.address.name, owner),
            (Some(_), None) => false,
            // Nothing is known of how the controller of any other kind names and owns what it makes.
            (None, Some(owner)) => !gvk.is_kind_of(owner) && !is_wrapper(&Gvk::of_owner(owner)),
            (None, None) => true,
        }
    }
}
