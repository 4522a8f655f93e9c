//! One volume claim of a workload.

use serde_json::{Value, json};
use workload_core::names::NameRule;
use workload_core::resources::Quantity;

use super::names;
use crate::api::{EnvVar, KaiwoConfigSpec, KaiwoWorkload, StorageSpec};
use crate::error::{InvalidSpec, check_name, ensure, without_nulls};
use crate::pod::template::Attachment;

const ACCESS_MODES: [&str; 4] = [
    "ReadWriteMany",
    "ReadWriteOnce",
    "ReadWriteOncePod",
    "ReadOnlyMany",
];

#[derive(Debug)]
pub(super) struct Claim {
    pub(super) name: String,
    pub(super) object: Value,
    pub(super) attachment: Attachment,
}

/// The fields that the two kinds of claim share.
pub(super) struct ClaimSpec<'a> {
    pub(super) field: &'a str,
    pub(super) volume: &'a str,
    pub(super) size: &'a str,
    pub(super) mount_path: &'a str,
}

impl Claim {
    pub(super) fn mount_path(&self) -> &str {
        &self.attachment.mount.path
    }

    /// The variable that makes this claim the Hugging Face cache.
    pub(super) fn as_hf_home(&self) -> EnvVar {
        EnvVar::new("HF_HOME", self.mount_path())
    }
}

impl ClaimSpec<'_> {
    pub(super) fn build(
        &self,
        workload: &dyn KaiwoWorkload,
        storage: &StorageSpec,
        config: &KaiwoConfigSpec,
    ) -> Result<Claim, InvalidSpec> {
        let size_field = format!("{}.storageSize", self.field);
        let size = self.size.parse::<Quantity>();
        let size = size.map_err(|error| InvalidSpec::caused_by(&size_field, error))?;
        ensure(size.is_positive(), &size_field, "give a size above zero")?;
        ensure(
            ACCESS_MODES.contains(&storage.access_mode.as_str()),
            "spec.storage.accessMode",
            format_args!("use one of {}", ACCESS_MODES.join(", ")),
        )?;
        let class = or(
            &storage.storage_class_name,
            &config.storage.default_storage_class,
        );
        // An empty class would turn off the cluster's default one.
        let class = Some(class).filter(|class| !class.is_empty());
        if let Some(class) = class {
            check_name(
                NameRule::DnsSubdomain,
                class,
                "spec.storage.storageClassName",
            )?;
        }

        let owner = workload.object_meta().name.as_deref().unwrap_or_default();
        let name = names::claim(owner, self.volume);
        let object = json!({
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": names::metadata(workload, &name, workload.type_label()),
            "spec": {
                "accessModes": [storage.access_mode],
                "storageClassName": class,
                "resources": {"requests": {"storage": size}},
            },
        });
        let source = ("persistentVolumeClaim", json!({"claimName": name}));
        Ok(Claim {
            name,
            object: without_nulls(&object),
            attachment: Attachment::new(self.field, self.volume, source, self.mount_path),
        })
    }
}

pub(super) fn or<'a>(value: &'a str, default: &'a str) -> &'a str {
    if value.is_empty() { default } else { value }
}
