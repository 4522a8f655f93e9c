//! The objects that a workload's `storage` asks for.

use serde_json::Value;

use super::claim::{Claim, ClaimSpec, or};
use super::download::Download;
use super::names;
use crate::api::{EnvVar, KaiwoConfigSpec, KaiwoWorkload};
use crate::error::{InvalidSpec, ensure};
use crate::pod::template::Attachment;

/// What a workload's `storage` asks for. It is empty unless storage is enabled.
#[derive(Debug, Default)]
pub(crate) struct Storage {
    data: Option<Claim>,
    hf: Option<Claim>,
    pub(crate) download: Option<Download>,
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
        let (data, hf) = (spec.sized_data(), spec.sized_hugging_face());
        let repos = spec.repos();
        ensure(
            hf.is_some() || repos.is_empty(),
            "spec.storage.huggingFace.storageSize",
            "preCacheRepos needs a claim: give a size",
        )?;

        let defaults = &config.storage;
        let data_spec = data.map(|data| ClaimSpec {
            field: "spec.storage.data",
            volume: names::DATA,
            size: &data.storage_size,
            mount_path: or(&data.mount_path, &defaults.default_data_mount_path),
        });
        let hf_spec = hf.map(|hf| ClaimSpec {
            field: "spec.storage.huggingFace",
            volume: names::HUGGING_FACE,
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
                data.name != hf.name,
                "metadata.name",
                "cut to 63 characters, both claims get the same name: use at most 61",
            )?;
        }

        if spec.has_downloads() {
            let sources = data.map(|data| data.download.clone()).unwrap_or_default();
            let (data, hf) = (storage.data.as_ref(), storage.hf.as_ref());
            storage.download = Some(Download::new(workload, data, hf, sources, repos)?);
        }
        Ok(storage)
    }

    /// The volume claims, with their names.
    pub(crate) fn claims(&self) -> impl Iterator<Item = (&str, &Value)> {
        let claims = self.data.iter().chain(&self.hf);
        claims.map(|claim| (claim.name.as_str(), &claim.object))
    }

    pub(crate) fn attachments(&self) -> impl Iterator<Item = &Attachment> {
        let claims = self.data.iter().chain(&self.hf);
        claims.map(|claim| &claim.attachment)
    }

    pub(crate) fn hf_home(&self) -> Option<EnvVar> {
        self.hf.as_ref().map(Claim::as_hf_home)
    }
}
