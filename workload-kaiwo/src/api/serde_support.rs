//! How the API types are read and written.

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::error::without_nulls;

/// Implements k8s-openapi's traits, and `Serialize` with the type in front of the `fields`.
macro_rules! kaiwo_resource {
    ($type:ident, $group:literal, $plural:literal, $scope:ident, [$($field:ident),+]) => {
        workload_core::impl_resource!($type, $group, "v1alpha1", $plural, $scope);

        impl Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                use k8s_openapi::Resource;
                use serde::ser::SerializeMap;

                let mut object = serializer.serialize_map(None)?;
                object.serialize_entry("apiVersion", Self::API_VERSION)?;
                object.serialize_entry("kind", Self::KIND)?;
                $(object.serialize_entry(stringify!($field), &self.$field)?;)+
                object.end()
            }
        }
    };
}
pub(super) use kaiwo_resource;

/// For `deserialize_with`: a null, at any depth, leaves the default in place.
pub(super) fn defaulted<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Null => Ok(T::default()),
        value => serde_path_to_error::deserialize(without_nulls(&value)).map_err(de::Error::custom),
    }
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
