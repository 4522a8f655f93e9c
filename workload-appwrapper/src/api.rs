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

        impl k8s_openapi::Resource for $kind {
            const API_VERSION: &'static str = concat!("workload.codeflare.dev/", $version);
            const GROUP: &'static str = crate::api::GROUP;
            const KIND: &'static str = stringify!($kind);
            const VERSION: &'static str = $version;
            const URL_PATH_SEGMENT: &'static str = $plural;
            type Scope = k8s_openapi::NamespaceResourceScope;
        }

        impl k8s_openapi::ListableResource for $kind {
            const LIST_KIND: &'static str = concat!(stringify!($kind), "List");
        }

        impl k8s_openapi::Metadata for $kind {
            type Ty = ObjectMeta;

            fn metadata(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata
            }
        }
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
