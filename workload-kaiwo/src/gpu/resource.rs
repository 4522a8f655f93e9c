//! The resource names of GPUs.

use crate::api::KaiwoConfigSpec;

const VENDOR_KEYS: [(&str, &str); 2] = [("amd", "amd.com/gpu"), ("nvidia", "nvidia.com/gpu")];

/// The resource name that pods request this vendor's GPUs by.
pub(crate) fn resource_key<'a>(vendor: &str, config: &'a KaiwoConfigSpec) -> &'a str {
    let known = VENDOR_KEYS.iter().find(|(known, _)| *known == vendor);
    known.map_or(&config.nodes.default_gpu_resource_key, |(_, key)| key)
}

pub(super) fn is_vendor_key(resource: &str) -> bool {
    VENDOR_KEYS.iter().any(|(_, key)| *key == resource)
}

pub(crate) fn is_gpu_key(resource: &str, config: &KaiwoConfigSpec) -> bool {
    is_vendor_key(resource) || resource == config.nodes.default_gpu_resource_key
}
