use serde_json::{Value, json};

use super::{Pinned, Verb};
use crate::object::{Gvk, ObjectRef};

/// No object has this version, and an apply that creates its object ignores the one that it names.
const NO_VERSION: &str = "1";

/// One request that changes the cluster.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Write {
    /// Creates a whole object, which names its own kind and namespace.
    #[non_exhaustive]
    Create {
        /// The object.
        object: Value,
    },
    /// Creates or changes a whole object by server-side apply. Fields that `manager` set before and
    /// now leaves out are removed. Creating it needs permission to `create` as well as to `patch`.
    #[non_exhaustive]
    Apply {
        /// The object as it was seen. With `None`, the write conflicts if one of that name exists.
        seen: Option<Pinned>,
        /// The field manager.
        manager: String,
        /// What to do about fields that another manager owns.
        ownership: Ownership,
        /// The fields to set, with the object's kind, namespace and name.
        object: Value,
    },
    /// Changes an object by JSON merge patch.
    #[non_exhaustive]
    Patch {
        /// The object.
        target: Pinned,
        /// The patch, without preconditions.
        patch: Value,
        /// Whether it fails if it leaves the object as it was. See [`Write::must_change`].
        must_change: bool,
    },
    /// Changes an object's status by JSON merge patch.
    #[non_exhaustive]
    PatchStatus {
        /// The object.
        target: Pinned,
        /// The patch of the `status` field.
        status: Value,
    },
    /// Sets part of an object's status by server-side apply. Fields that `manager` set before and
    /// now leaves out are removed.
    #[non_exhaustive]
    ApplyStatus {
        /// The object.
        target: Pinned,
        /// The field manager.
        manager: String,
        /// What to do about fields that another manager owns.
        ownership: Ownership,
        /// The `status` field.
        status: Value,
    },
    /// Deletes an object. One that is already gone counts as deleted.
    #[non_exhaustive]
    Delete {
        /// The object.
        target: Pinned,
        /// What happens to its dependents.
        propagation: Propagation,
        /// The grace period, if not the object's own.
        grace_seconds: Option<u32>,
    },
}

/// What a server-side apply does about fields that another manager owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ownership {
    /// Takes them over.
    Force,
    /// Fails with a conflict.
    Respect,
}

/// What happens to the dependents of a deleted object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Propagation {
    /// They are deleted afterwards.
    Background,
    /// They are deleted first.
    Foreground,
}

impl Write {
    /// See [`Write::Create`].
    pub fn create(object: Value) -> Self {
        Self::Create { object }
    }

    /// See [`Write::Apply`].
    pub fn apply(
        seen: Option<&Pinned>,
        manager: impl Into<String>,
        ownership: Ownership,
        object: Value,
    ) -> Self {
        Self::Apply {
            seen: seen.cloned(),
            manager: manager.into(),
            ownership,
            object,
        }
    }

    /// See [`Write::Patch`].
    pub fn patch(target: &Pinned, patch: Value) -> Self {
        Self::Patch {
            target: target.clone(),
            patch,
            must_change: false,
        }
    }

    /// Has a patch that names a version fail as [`Discarded`](super::ApiErrorKind::Discarded) if the
    /// API server accepts it and stores nothing, as it does when a schema prunes the field.
    #[must_use]
    #[doc(hidden)]
    pub fn must_change(mut self) -> Self {
        if let Self::Patch { must_change, .. } = &mut self {
            *must_change = true;
        }
        self
    }

    /// See [`Write::PatchStatus`].
    pub fn patch_status(target: &Pinned, status: Value) -> Self {
        Self::PatchStatus {
            target: target.clone(),
            status,
        }
    }

    /// See [`Write::ApplyStatus`].
    pub fn apply_status(
        target: &Pinned,
        manager: impl Into<String>,
        ownership: Ownership,
        status: Value,
    ) -> Self {
        Self::ApplyStatus {
            target: target.clone(),
            manager: manager.into(),
            ownership,
            status,
        }
    }

    /// Deletes an object, then its dependents.
    pub fn delete(target: &Pinned) -> Self {
        Self::Delete {
            target: target.clone(),
            propagation: Propagation::Background,
            grace_seconds: None,
        }
    }

    /// Deletes an object's dependents, then the object.
    pub fn delete_in_foreground(target: &Pinned) -> Self {
        Self::Delete {
            target: target.clone(),
            propagation: Propagation::Foreground,
            grace_seconds: None,
        }
    }

    /// Deletes an object with no grace period.
    pub fn delete_at_once(target: &Pinned) -> Self {
        Self::Delete {
            target: target.clone(),
            propagation: Propagation::Background,
            grace_seconds: Some(0),
        }
    }

    /// The object that is changed; `None` for a creation.
    pub fn target(&self) -> Option<&Pinned> {
        match self {
            Self::Apply { seen, .. } => seen.as_ref(),
            Self::Create { .. } => None,
            Self::Patch { target, .. }
            | Self::PatchStatus { target, .. }
            | Self::ApplyStatus { target, .. }
            | Self::Delete { target, .. } => Some(target),
        }
    }

    pub(super) fn target_mut(&mut self) -> Option<&mut Pinned> {
        match self {
            Self::Apply { seen, .. } => seen.as_mut(),
            Self::Create { .. } => None,
            Self::Patch { target, .. }
            | Self::PatchStatus { target, .. }
            | Self::ApplyStatus { target, .. }
            | Self::Delete { target, .. } => Some(target),
        }
    }

    /// The address written to. Parts that a created object does not state are empty.
    pub fn object(&self) -> ObjectRef {
        let object = match self {
            Self::Create { object } | Self::Apply { object, .. } => object,
            Self::Patch { target, .. }
            | Self::PatchStatus { target, .. }
            | Self::ApplyStatus { target, .. }
            | Self::Delete { target, .. } => return target.object.clone(),
        };
        let text = |pointer| {
            object
                .pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or_default()
        };
        let gvk = Gvk::new(text("/apiVersion"), text("/kind"));
        ObjectRef::namespaced(gvk, text("/metadata/namespace"), text("/metadata/name"))
    }

    /// The verb that RBAC checks.
    pub fn verb(&self) -> Verb {
        match self {
            Self::Create { .. } => Verb::Create,
            Self::Apply { .. }
            | Self::Patch { .. }
            | Self::PatchStatus { .. }
            | Self::ApplyStatus { .. } => Verb::Patch,
            Self::Delete { .. } => Verb::Delete,
        }
    }

    /// The subresource written to, if any.
    #[doc(hidden)]
    pub fn subresource(&self) -> Option<&'static str> {
        matches!(self, Self::PatchStatus { .. } | Self::ApplyStatus { .. }).then_some("status")
    }

    /// The body of the request, preconditions included.
    #[doc(hidden)]
    pub fn body(&self) -> Value {
        let (mut body, target) = match self {
            Self::Create { object } => return object.clone(),
            Self::Apply {
                seen: Some(target),
                object,
                ..
            } => (object.clone(), target),
            Self::Apply { object, .. } => {
                let (mut body, absent) = (object.clone(), json!({"resourceVersion": NO_VERSION}));
                json_patch::merge(&mut body, &json!({"metadata": absent}));
                return body;
            }
            Self::Delete {
                target,
                propagation,
                grace_seconds,
            } => {
                return json!({
                    "propagationPolicy": match propagation {
                        Propagation::Background => "Background",
                        Propagation::Foreground => "Foreground",
                    },
                    "gracePeriodSeconds": grace_seconds,
                    "preconditions": preconditions(target),
                });
            }
            Self::Patch { target, patch, .. } => (patch.clone(), target),
            // An empty patch changes nothing, so it gives no empty status to an object that has none.
            Self::PatchStatus { target, status } if *status == json!({}) => (json!({}), target),
            Self::PatchStatus { target, status } => (json!({"status": status}), target),
            Self::ApplyStatus { target, status, .. } => {
                let ObjectRef {
                    gvk,
                    namespace,
                    name,
                } = &target.object;
                let metadata = json!({"name": name, "namespace": namespace});
                (
                    json!({"apiVersion": gvk.api_version(), "kind": gvk.kind(), "metadata": metadata, "status": status}),
                    target,
                )
            }
        };
        json_patch::merge(&mut body, &json!({"metadata": preconditions(target)}));
        body
    }
}

fn preconditions(target: &Pinned) -> Value {
    match &target.resource_version {
        Some(version) => json!({"uid": target.uid, "resourceVersion": version}),
        None => json!({"uid": target.uid}),
    }
}
