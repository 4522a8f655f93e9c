use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

use crate::object::{Gvk, ObjectRef};

/// One object as it was seen. A write to it fails if it has since been replaced or changed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pinned {
    /// Its address.
    pub object: ObjectRef,
    /// Its UID.
    pub uid: String,
    /// Its version, or `None` if any will do.
    pub resource_version: Option<String>,
}

impl Pinned {
    /// Any version of the object with this UID.
    pub fn new(object: ObjectRef, uid: impl Into<String>) -> Self {
        Self {
            object,
            uid: uid.into(),
            resource_version: None,
        }
    }

    /// The owner of an object in `namespace`, in any version.
    pub(crate) fn of_owner(owner: &OwnerReference, namespace: &str) -> Self {
        let object = ObjectRef::namespaced(Gvk::of_owner(owner), namespace, &owner.name);
        Self::new(object, &owner.uid)
    }

    /// The same object in any version, for writes that are right whatever else has changed.
    ///
    /// The API server does not check the UID of a write to the status of a custom resource, so
    /// without a version such a write also reaches a new object of the same name.
    #[must_use]
    pub fn any_version(&self) -> Self {
        Self::new(self.object.clone(), &self.uid)
    }

    /// A reference that makes this object one of several owners of another.
    pub fn owner_reference(&self) -> OwnerReference {
        OwnerReference {
            api_version: self.object.gvk.api_version().to_owned(),
            kind: self.object.gvk.kind().to_owned(),
            name: self.object.name.clone(),
            uid: self.uid.clone(),
            ..OwnerReference::default()
        }
    }

    /// A reference that makes this object the controller of another.
    pub fn controller_reference(&self) -> OwnerReference {
        OwnerReference {
            controller: Some(true),
            block_owner_deletion: Some(true),
            ..self.owner_reference()
        }
    }
}
