use kube::runtime::reflector::{self, Lookup};
use workload_core::object::{Gvk, ObjectRef};

/// Converts between our [`ObjectRef`] and kube-runtime's, which `workload-core` cannot name.
///
/// ```
/// use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};
/// use workload_core::object::ObjectRef;
/// use workload_kube::ObjectRefExt;
///
/// let theirs = kube::runtime::reflector::ObjectRef::<Job>::new("train").within("team-a");
/// let ours = ObjectRef::from_kube(&theirs);
/// assert_eq!(ours.to_string(), "Job team-a/train");
/// assert_eq!(ours.to_kube::<Job>(), Some(theirs));
/// assert_eq!(ours.to_kube::<Pod>(), None);
/// ```
pub trait ObjectRefExt {
    /// The address that `reference` holds.
    fn from_kube<K: Lookup>(reference: &reflector::ObjectRef<K>) -> Self;

    /// The reference that a `Controller` or a `Store` of `K` takes; `None` if this is another kind.
    fn to_kube<K: Lookup<DynamicType = ()>>(&self) -> Option<reflector::ObjectRef<K>>;
}

impl ObjectRefExt for ObjectRef {
    fn from_kube<K: Lookup>(reference: &reflector::ObjectRef<K>) -> Self {
        let kind = &reference.dyntype;
        let gvk = Gvk::new(K::api_version(kind), K::kind(kind));
        let namespace = reference.namespace.as_deref().unwrap_or_default();
        Self::namespaced(gvk, namespace, &reference.name)
    }

    fn to_kube<K: Lookup<DynamicType = ()>>(&self) -> Option<reflector::ObjectRef<K>> {
        let mut reference = reflector::ObjectRef::new(&self.name);
        reference.namespace = Some(self.namespace.clone()).filter(|name| !name.is_empty());
        (Self::from_kube(&reference) == *self).then_some(reference)
    }
}
