use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde::{Deserialize, Deserializer};

/// Shorthands for reading [`ObjectMeta`], whose fields are all optional.
pub trait MetaExt {
    /// The value of a label.
    fn label(&self, key: &str) -> Option<&str>;

    /// The value of an annotation.
    fn annotation(&self, key: &str) -> Option<&str>;

    /// The owners.
    fn owners(&self) -> &[OwnerReference];

    /// The finalizers.
    fn finalizers(&self) -> &[String];

    /// The owner that is the controller.
    fn controller(&self) -> Option<&OwnerReference> {
        self.owners()
            .iter()
            .find(|owner| owner.controller == Some(true))
    }

    /// Whether the object with this UID is the controller.
    fn is_controlled_by(&self, uid: &str) -> bool {
        self.controller().is_some_and(|owner| owner.uid == uid)
    }

    /// Whether `finalizer` is among the finalizers.
    fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers().iter().any(|held| held == finalizer)
    }
}

impl MetaExt for ObjectMeta {
    fn label(&self, key: &str) -> Option<&str> {
        self.labels.as_ref()?.get(key).map(String::as_str)
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.as_ref()?.get(key).map(String::as_str)
    }

    fn owners(&self) -> &[OwnerReference] {
        self.owner_references.as_deref().unwrap_or_default()
    }

    fn finalizers(&self) -> &[String] {
        self.finalizers.as_deref().unwrap_or_default()
    }
}

/// A view of any object that keeps only its metadata, less `managedFields`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct MetadataOnly {
    /// The metadata.
    #[serde(default, deserialize_with = "lean_metadata")]
    pub metadata: ObjectMeta,
}

/// For `#[serde(deserialize_with)]`: drops `managedFields`, often the larger half of a cached object.
///
/// # Errors
///
/// If the value is not object metadata.
pub fn lean_metadata<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    Ok(ObjectMeta {
        managed_fields: None,
        ..null_as_default(deserializer)?
    })
}

/// For `#[serde(default, deserialize_with)]`: reads `null` as the default, as Go does.
///
/// # Errors
///
/// If the value is neither null nor a `T`.
pub fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}
