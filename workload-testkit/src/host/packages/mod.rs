//! The programs of Kubernetes and etcd.

#[cfg(feature = "download")]
mod download;
mod pinned;

use std::path::PathBuf;

#[cfg(feature = "download")]
pub use download::{Download, install_binaries};
pub(crate) use pinned::{ETCD, KUBERNETES};
use pinned::{KUBECTL, Package};

use crate::{Error, Result};

/// The path of a `kubectl` that matches the control plane, downloaded on first use.
///
/// [`ControlPlane::kubectl`](crate::ControlPlane::kubectl) aims it at a control plane.
///
/// # Errors
///
/// If it is not in `KUBEBUILDER_ASSETS` where that is set, or cannot be downloaded.
pub async fn kubectl() -> Result<PathBuf> {
    KUBECTL.program("kubectl").await
}

impl Package {
    pub(crate) async fn program(self, name: &str) -> Result<PathBuf> {
        let path = self.folder().await?.join(name);
        if path.is_file() {
            return Ok(path);
        }
        Err(Error::Missing {
            what: path.display().to_string(),
            fix: "put it there, or unset KUBEBUILDER_ASSETS to have it downloaded",
        })
    }

    #[cfg(feature = "download")]
    async fn folder(self) -> Result<PathBuf> {
        self.bin_dir(download::progress_on_stderr()).await
    }

    #[cfg(not(feature = "download"))]
    #[expect(clippy::unused_async)]
    async fn folder(self) -> Result<PathBuf> {
        super::path_from_env("KUBEBUILDER_ASSETS").ok_or_else(|| Error::Missing {
            what: self.name.to_owned(),
            fix: "set KUBEBUILDER_ASSETS, or enable the feature `download` of workload-testkit",
        })
    }
}
