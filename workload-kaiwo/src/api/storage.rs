//! The `storage` field of a workload.

use serde::{Deserialize, Serialize};

use super::StorageConfig;
use super::serde_support::is_default;

/// A workload's volume claims, and what is downloaded into them before it starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct StorageSpec {
    /// Whether the other fields have any effect.
    #[serde(skip_serializing_if = "is_default")]
    pub storage_enabled: bool,
    /// The class of the claims, if not the configured or the cluster's default.
    #[serde(skip_serializing_if = "is_default")]
    pub storage_class_name: String,
    /// The access mode of the claims.
    pub access_mode: String,
    /// The claim `<name>-data`.
    #[serde(skip_serializing_if = "is_default")]
    pub data: Option<DataStorage>,
    /// The claim `<name>-hf`, a Hugging Face cache.
    #[serde(skip_serializing_if = "is_default")]
    pub hugging_face: Option<HuggingFaceStorage>,
}

impl Default for StorageSpec {
    fn default() -> Self {
        Self {
            storage_enabled: false,
            storage_class_name: String::new(),
            access_mode: "ReadWriteMany".to_owned(),
            data: None,
            hugging_face: None,
        }
    }
}

impl StorageSpec {
    /// `data`, if it asks for a claim.
    pub(crate) fn sized_data(&self) -> Option<&DataStorage> {
        self.data.as_ref().filter(|it| !it.storage_size.is_empty())
    }

    /// `huggingFace`, if it asks for a claim.
    pub(crate) fn sized_hugging_face(&self) -> Option<&HuggingFaceStorage> {
        self.hugging_face
            .as_ref()
            .filter(|it| !it.storage_size.is_empty())
    }

    pub(crate) fn repos(&self) -> &[HuggingFaceRepo] {
        self.hugging_face
            .as_ref()
            .map_or(&[], |it| &it.pre_cache_repos)
    }

    pub(crate) fn has_downloads(&self) -> bool {
        !self.repos().is_empty()
            || self
                .sized_data()
                .is_some_and(|it| !is_default(&it.download))
    }
}

/// A claim for data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct DataStorage {
    /// Where containers see it.
    pub mount_path: String,
    /// Its size, as a quantity. Without one there is no claim and nothing is downloaded.
    #[serde(skip_serializing_if = "is_default")]
    pub storage_size: String,
    /// What to download into it.
    #[serde(skip_serializing_if = "is_default")]
    pub download: Downloads,
}

impl Default for DataStorage {
    fn default() -> Self {
        Self {
            mount_path: StorageConfig::default().default_data_mount_path,
            storage_size: String::new(),
            download: Downloads::default(),
        }
    }
}

/// A claim for a Hugging Face cache.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct HuggingFaceStorage {
    /// Where containers see it, and their `HF_HOME`.
    pub mount_path: String,
    /// Its size, as a quantity. Without one there is no claim.
    #[serde(skip_serializing_if = "is_default")]
    pub storage_size: String,
    /// What to download into it.
    #[serde(skip_serializing_if = "is_default")]
    pub pre_cache_repos: Vec<HuggingFaceRepo>,
}

impl Default for HuggingFaceStorage {
    fn default() -> Self {
        Self {
            mount_path: StorageConfig::default().default_hf_mount_path,
            storage_size: String::new(),
            pre_cache_repos: Vec::new(),
        }
    }
}

/// A Hugging Face repository to download.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct HuggingFaceRepo {
    /// Its id, such as `org/model`.
    pub repo_id: String,
    /// The files; all if there are none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: Vec<String>,
}

/// What to download into the data claim.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Downloads {
    /// From S3.
    #[serde(skip_serializing_if = "is_default")]
    pub s3: Vec<S3Download>,
    /// From Google Cloud Storage.
    #[serde(skip_serializing_if = "is_default")]
    pub gcs: Vec<GcsDownload>,
    /// From Azure Blob Storage.
    #[serde(skip_serializing_if = "is_default")]
    pub azure_blob: Vec<AzureBlobDownload>,
    /// From Git.
    #[serde(skip_serializing_if = "is_default")]
    pub git: Vec<GitDownload>,
}

/// Objects of one S3 endpoint.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct S3Download {
    /// The endpoint.
    pub endpoint_url: String,
    /// The access key id. Give both credentials or neither.
    #[serde(default, skip_serializing_if = "is_default")]
    pub access_key_id: Credential,
    /// The secret key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub secret_key: Credential,
    /// What to download.
    pub buckets: Vec<Bucket>,
}

/// Objects in Google Cloud Storage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GcsDownload {
    /// The key of a service account.
    pub application_credentials: Credential,
    /// What to download.
    pub buckets: Vec<Bucket>,
}

/// Blobs of one Azure storage account.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AzureBlobDownload {
    /// The account's connection string.
    pub connection_string: Credential,
    /// What to download.
    pub containers: Vec<Bucket>,
}

/// A Git repository, or a part of one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct GitDownload {
    /// Its URL.
    pub repository: String,
    /// The branch.
    #[serde(default, skip_serializing_if = "is_default")]
    pub branch: String,
    /// The commit.
    #[serde(default, skip_serializing_if = "is_default")]
    pub commit: String,
    /// The user to log in as.
    #[serde(default, skip_serializing_if = "is_default")]
    pub username: Credential,
    /// That user's token.
    #[serde(default, skip_serializing_if = "is_default")]
    pub token: Credential,
    /// The file or folder to copy; all if it is empty.
    #[serde(default, skip_serializing_if = "is_default")]
    pub path: String,
    /// Where to put it, below the claim's root.
    pub target_path: String,
}

/// What to download from one bucket or container.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Bucket {
    /// Its name.
    pub name: String,
    /// Single files.
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: Vec<FileDownload>,
    /// Folders.
    #[serde(default, skip_serializing_if = "is_default")]
    pub folders: Vec<FolderDownload>,
}

/// A file in a bucket.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FileDownload {
    /// Its path in the bucket.
    pub path: String,
    /// Where to put it, below the claim's root.
    pub target_path: String,
}

/// A folder in a bucket.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FolderDownload {
    /// Its path in the bucket.
    pub path: String,
    /// Where to put it, below the claim's root.
    pub target_path: String,
    /// The files to take; all if it is empty.
    #[serde(default, skip_serializing_if = "is_default")]
    pub glob: String,
}

/// A value that the downloader reads from a Secret.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
#[doc(alias = "ValueReference")]
pub struct Credential {
    /// The file to read, if not the one that the Secret's key is mounted at.
    #[serde(skip_serializing_if = "is_default")]
    pub file: String,
    /// The name of the Secret.
    #[serde(skip_serializing_if = "is_default")]
    pub secret_name: String,
    /// The key in the Secret.
    #[serde(skip_serializing_if = "is_default")]
    pub secret_key: String,
}
