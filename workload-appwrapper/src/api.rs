//! What the API types of both generations share.

use serde::{Deserialize, Deserializer};
use workload_core::admission::FieldError;
use workload_core::object::Gvk;

pub(crate) const GROUP: &str = "workload.codeflare.dev";

/// Keys outside the schema, kept so that a round trip loses nothing.
pub(crate) type Unknown = serde_json::Map<String, serde_json::Value>;

/// Makes a type of this group usable with `kube::Api`.
macro_rules! resource {
    ($kind:ident, $version:literal, $plural:literal) => {
        impl $kind {
            /// The group, version and kind.
            pub const GVK: workload_core::object::Gvk = workload_core::object::Gvk::of::<Self>();
            /// The kind and its plural.
            pub const RESOURCE: workload_core::object::ApiResource =
                workload_core::object::ApiResource::of::<Self>();
        }

        workload_core::impl_resource!(
            $kind,
            "workload.codeflare.dev",
            $version,
            $plural,
            NamespaceResourceScope
        );
    };
}
pub(crate) use resource;

/// Whether this is an AppWrapper of any version.
pub(crate) fn is_wrapper(gvk: &Gvk) -> bool {
    gvk.group() == GROUP && gvk.kind() == "AppWrapper"
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Decodes the value at `field`, which is empty for a whole object, with an error that names the
/// part of it that is wrong.
pub(crate) fn decode<'de, T: Deserialize<'de>>(
    json: impl Deserializer<'de>,
    field: &str,
) -> Result<T, FieldError> {
    serde_path_to_error::deserialize(json).map_err(|error| {
        let field = format!("{field}.{}", error.path());
        FieldError::invalid(field.trim_matches('.'), error.inner())
    })
}

/// Several errors as one message.
pub(crate) fn joined(errors: &[FieldError]) -> String {
    let messages: Vec<_> = errors.iter().map(ToString::to_string).collect();
    messages.join("; ")
}
