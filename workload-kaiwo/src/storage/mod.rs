//! A workload's volume claims, and the Job that fills them.

mod download;

use serde_json::{Value, json};
use workload_core::names::NameRule;
use workload_core::resources::Quantity;

use crate::api::{Downloads, EnvVar, KaiwoConfigSpec, KaiwoWorkload, StorageSpec};
use crate::error::{InvalidSpec, check_name, ensure, without_nulls};
use crate::labels::{self, Labels};
use crate::pod::template::Attachment;
pub(crate) use download::Download;

const ACCESS_MODES: [&str; 4] = [
    "ReadWriteMany",
    "ReadWriteOnce",
    "ReadWriteOncePod",
    "ReadOnlyMany",
];

/// What a workload's `storage` asks for. It is empty unless storage is enabled.
#[derive(Debug, Default)]
pub(crate) struct Storage {
    data: Option<Claim>,
    hf: Option<Claim>,
    pub(crate) download: Option<Download>,
}

#[derive(Debug)]
struct Claim {
    object: Value,
    attachment: Attachment,
}

/// The fields that the two kinds of claim share.
struct ClaimSpec<'a> {
    field: &'a str,
    volume: &'a str,
    size: &'a str,
    mount_path: &'a str,
}

impl Storage {
    pub(crate) fn of(
        workload: &dyn KaiwoWorkload,
        config: &KaiwoConfigSpec,
    ) -> Result<Self, InvalidSpec> {
        let storage = workload.common_spec().storage.as_ref();
        let Some(spec) = storage.filter(|storage| storage.storage_enabled) else {
            return Ok(Self::default());
        };
        let data = spec
            .data
            .as_ref()
            .filter(|data| !data.storage_size.is_empty());
        let hf = spec.hugging_face.as_ref();
        let repos = hf.map_or(&[][..], |hf| &hf.pre_cache_repos);
        let hf = hf.filter(|hf| !hf.storage_size.is_empty());
        ensure(
            hf.is_some() || repos.is_empty(),
            "spec.storage.huggingFace.storageSize",
            "preCacheRepos needs a claim: give a size",
        )?;

        let defaults = &config.storage;
        let data_spec = data.map(|data| ClaimSpec {
            field: "spec.storage.data",
            volume: "data",
            size: &data.storage_size,
            mount_path: or(&data.mount_path, &defaults.default_data_mount_path),
        });
        let hf_spec = hf.map(|hf| ClaimSpec {
            field: "spec.storage.huggingFace",
            volume: "hf",
            size: &hf.storage_size,
            mount_path: or(&hf.mount_path, &defaults.default_hf_mount_path),
        });
        let claim = |claim: ClaimSpec<'_>| claim.build(workload, spec, config);
        let mut storage = Self {
            data: data_spec.map(claim).transpose()?,
            hf: hf_spec.map(claim).transpose()?,
            download: None,
        };
        if let (Some(data), Some(hf)) = (&storage.data, &storage.hf) {
            ensure(
                data.object.get("metadata") != hf.object.get("metadata"),
                "metadata.name",
                "cut to 63 characters, both claims get the same name: use at most 61",
            )?;
        }

        let sources = data.map(|data| data.download.clone()).unwrap_or_default();
        if sources != Downloads::default() || !repos.is_empty() {
            storage.download = Some(Download::new(workload, &storage, sources, repos)?);
        }
        Ok(storage)
    }

    /// The volume claims.
    pub(crate) fn claims(&self) -> impl Iterator<Item = &Value> {
        self.data.iter().chain(&self.hf).map(|claim| &claim.object)
    }

    pub(crate) fn attachments(&self) -> impl Iterator<Item = &Attachment> {
        let claims = self.data.iter().chain(&self.hf);
        claims.map(|claim| &claim.attachment)
    }

    pub(crate) fn hf_home(&self) -> Option<EnvVar> {
        Some(EnvVar::new("HF_HOME", self.hf.as_ref()?.mount_path()))
    }
}

impl Claim {
    fn mount_path(&self) -> &str {
        &self.attachment.mount.path
    }
}

impl ClaimSpec<'_> {
    fn build(
        &self,
        workload: &dyn KaiwoWorkload,
        storage: &StorageSpec,
        config: &KaiwoConfigSpec,
    ) -> Result<Claim, InvalidSpec> {
        let size_field = format!("{}.storageSize", self.field);
        let size = self.size.parse::<Quantity>();
        let size = size.map_err(|error| InvalidSpec::new(&size_field, error))?;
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
        let name = labels::clean(&format!("{owner}-{}", self.volume));
        let object = json!({
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": metadata(workload, &name, workload.type_label()),
            "spec": {
                "accessModes": [storage.access_mode],
                "storageClassName": class,
                "resources": {"requests": {"storage": size}},
            },
        });
        let source = ("persistentVolumeClaim", json!({"claimName": name}));
        Ok(Claim {
            object: without_nulls(&object),
            attachment: Attachment::new(self.field, self.volume, source, self.mount_path),
        })
    }
}

/// Only Kaiwo's own labels: one of the user's could put the download Job in a queue.
fn metadata(workload: &dyn KaiwoWorkload, name: &str, type_label: &str) -> Value {
    let mut labels = Labels::new();
    labels::stamp(&mut labels, workload);
    labels.retain(|key, _| key.starts_with("kaiwo.silogen.ai/"));
    labels.insert(labels::TYPE.to_owned(), type_label.to_owned());
    json!({"name": name, "namespace": workload.object_meta().namespace, "labels": labels})
}

fn or<'a>(value: &'a str, default: &'a str) -> &'a str {
    if value.is_empty() { default } else { value }
}
