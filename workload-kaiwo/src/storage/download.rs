//! The Job that downloads into a workload's claims, and its configuration.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use workload_core::names::NameRule;

use super::claim::Claim;
use super::names;
use crate::api::{Credential, Downloads, HuggingFaceRepo, KaiwoWorkload};
use crate::error::{InvalidSpec, check_name, ensure};
use crate::labels;
use crate::pod::template::{Attachment, security_context};
use crate::pod::{env, rules};

const FIELD: &str = "spec.storage.data.download";
const IMAGE: &str = "ghcr.io/silogen/kaiwo-python:0.6";
const SECRETS_ROOT: &str = "/app/secrets";
const TYPE: &str = "downloader";

#[derive(Debug)]
pub(crate) struct Download {
    pub(crate) config_map: Value,
    pub(crate) job: Value,
}

/// The file that the downloader reads.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Instructions<'a> {
    download_root: &'a str,
    hf_home: &'a str,
    #[serde(flatten)]
    sources: &'a Downloads,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    hf: &'a [HuggingFaceRepo],
}

impl Download {
    pub(super) fn new(
        workload: &dyn KaiwoWorkload,
        data: Option<&Claim>,
        hf: Option<&Claim>,
        mut sources: Downloads,
        repos: &[HuggingFaceRepo],
    ) -> Result<Self, InvalidSpec> {
        let owner = workload.object_meta().name.as_deref().unwrap_or_default();
        let name = names::download(owner);
        ensure(
            NameRule::LabelValue.accepts(&name),
            "metadata.name",
            "the name of the download Job would be too long: use at most 54 characters",
        )?;
        let secrets = Secrets::used_by(&mut sources)?;
        let instructions = Instructions {
            download_root: data.map_or("", Claim::mount_path),
            hf_home: hf.map_or("", Claim::mount_path),
            sources: &sources,
            hf: repos,
        };
        let yaml = serde_saphyr::to_string(&instructions)
            .map_err(|error| InvalidSpec::caused_by(FIELD, error))?;

        let config = ("configMap", json!({"name": name}));
        let mut attachments = vec![Attachment::new(FIELD, "config", config, "/config")];
        let data = data.filter(|_| sources != Downloads::default());
        let hf = hf.filter(|_| !repos.is_empty());
        attachments.extend(
            data.into_iter()
                .chain(hf)
                .map(|claim| claim.attachment.clone()),
        );
        attachments.extend(secrets.attachments());
        let mut paths = BTreeSet::new();
        for Attachment { field, mount, .. } in &attachments {
            rules::check_mount(mount, &mut paths, field)?;
        }

        let mut variables = Vec::from_iter(hf.map(Claim::as_hf_home));
        variables.extend_from_slice(&workload.common_spec().env);
        env::reduce_repeats(&mut variables);
        let container = json!({
            "name": "data-downloader",
            "image": IMAGE,
            "imagePullPolicy": "Always",
            "command": ["python", "-m", "kaiwo.downloader", "--log-level=INFO", "/config/config.yaml"],
            "env": variables,
            "resources": {
                "requests": {"cpu": "1", "memory": "1Gi"},
                "limits": {"cpu": "2", "memory": "4Gi"},
            },
            "volumeMounts": attachments.iter().map(|a| &a.mount).collect::<Vec<_>>(),
        });
        let pod = json!({
            "restartPolicy": "Never",
            "securityContext": security_context(),
            "containers": [container],
            "volumes": attachments.iter().map(|a| &a.volume).collect::<Vec<_>>(),
        });
        let metadata = names::metadata(workload, &name, TYPE);
        Ok(Self {
            config_map: json!({
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": metadata,
                "data": {"config.yaml": yaml},
            }),
            job: json!({
                "apiVersion": "batch/v1",
                "kind": "Job",
                "metadata": metadata,
                "spec": {
                    "backoffLimit": 0,
                    "template": {"metadata": {"labels": {labels::TYPE: TYPE}}, "spec": pod},
                },
            }),
        })
    }
}

/// The keys that the downloader reads, by Secret.
#[derive(Default)]
struct Secrets(BTreeMap<String, BTreeSet<String>>);

impl Secrets {
    /// Collects the credentials of `sources`, and tells each where it will be mounted.
    fn used_by(sources: &mut Downloads) -> Result<Self, InvalidSpec> {
        let mut secrets = Self::default();
        let absent = Credential::default();
        for (index, s3) in sources.s3.iter_mut().enumerate() {
            if s3.access_key_id != absent || s3.secret_key != absent {
                secrets.add(&mut s3.access_key_id, &format!("s3[{index}].accessKeyId"))?;
                secrets.add(&mut s3.secret_key, &format!("s3[{index}].secretKey"))?;
            }
        }
        for (index, gcs) in sources.gcs.iter_mut().enumerate() {
            let field = format!("gcs[{index}].applicationCredentials");
            secrets.add(&mut gcs.application_credentials, &field)?;
        }
        for (index, azure) in sources.azure_blob.iter_mut().enumerate() {
            let field = format!("azureBlob[{index}].connectionString");
            secrets.add(&mut azure.connection_string, &field)?;
        }
        for (index, git) in sources.git.iter_mut().enumerate() {
            for (name, credential) in [("username", &mut git.username), ("token", &mut git.token)] {
                if *credential != absent {
                    secrets.add(credential, &format!("git[{index}].{name}"))?;
                }
            }
        }
        Ok(secrets)
    }

    fn add(&mut self, credential: &mut Credential, field: &str) -> Result<(), InvalidSpec> {
        let Credential {
            file,
            secret_name,
            secret_key,
        } = credential;
        if !file.is_empty() && secret_name.is_empty() && secret_key.is_empty() {
            return Ok(());
        }
        let name_field = format_args!("{FIELD}.{field}.secretName");
        check_name(NameRule::DnsSubdomain, secret_name, name_field)?;
        rules::check_secret_key(secret_key, &format!("{FIELD}.{field}.secretKey"))?;
        if file.is_empty() {
            *file = format!("{SECRETS_ROOT}/{secret_name}/{secret_key}");
        }
        let keys = self.0.entry(secret_name.clone()).or_default();
        keys.insert(secret_key.clone());
        Ok(())
    }

    fn attachments(&self) -> impl Iterator<Item = Attachment> {
        self.0.iter().map(|(secret, keys)| {
            let mut volume = format!("secret-{secret}");
            // A Secret's name may be longer than a volume's, and may have dots.
            if !NameRule::DnsLabel.accepts(&volume) {
                volume = format!("secret-{:.16}", hex::encode(Sha256::digest(secret)));
            }
            let items = keys.iter().map(|key| json!({"key": key, "path": key}));
            let source = json!({"secretName": secret, "items": items.collect::<Value>()});
            let path = format!("{SECRETS_ROOT}/{secret}");
            Attachment::new(FIELD, &volume, ("secret", source), &path)
        })
    }
}
