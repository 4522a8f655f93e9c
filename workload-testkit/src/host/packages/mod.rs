use std::{
    env::consts::{ARCH, OS},
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use rattler_conda_types::{Channel, ChannelConfig, Subdir};
use rattler_package_streaming::{DownloadReporter, reqwest::tokio::extract};
use reqwest::Url;

use super::{
    cache::{Cache, Entry, announce, path_from_env},
    in_background,
};
use crate::{Error, Result, tls::settle_provider};

const STALL_LIMIT: Duration = Duration::from_mins(2);

/// A conda-forge package for Linux on x86-64.
#[derive(Clone, Copy)]
pub(crate) struct Package {
    name: &'static str,
    extension: &'static str,
    sha256: &'static str,
}

pub(crate) const KUBERNETES: Package = Package {
    name: "kubernetes-server-1.34.3-h6950dcc_0",
    extension: "conda",
    sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
};
pub(crate) const ETCD: Package = Package {
    name: "etcd-3.4.16-ha8f183a_0",
    extension: "tar.bz2",
    sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
};
const KUBECTL: Package = Package {
    name: "kubernetes-client-1.34.3-h6950dcc_0",
    extension: "conda",
    sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
};

/// How far one download of [`install_binaries`] has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Download {
    /// The package's name and version.
    pub package: &'static str,
    /// Bytes so far.
    pub received: u64,
    /// Bytes in all, if the server said.
    pub total: Option<u64>,
}

type Progress = Arc<dyn Fn(Download) + Send + Sync>;

/// Downloads the control plane's programs unless they are cached or `KUBEBUILDER_ASSETS` is set.
///
/// Starting a control plane does this by itself and reports on stderr. Call it first to show the
/// progress your own way.
///
/// # Errors
///
/// If a download fails or has the wrong checksum, or there is none for this platform.
pub async fn install_binaries(progress: impl Fn(Download) + Send + Sync + 'static) -> Result<()> {
    let progress: Progress = Arc::new(progress);
    ETCD.bin_dir(progress.clone()).await?;
    KUBERNETES.bin_dir(progress).await.map(drop)
}

/// The path of a `kubectl` that matches the control plane, downloaded on first use.
///
/// [`ControlPlane::kubectl`](crate::ControlPlane::kubectl) aims it at a control plane.
///
/// # Errors
///
/// As for [`install_binaries`].
pub async fn kubectl() -> Result<PathBuf> {
    KUBECTL.program("kubectl").await
}

impl Package {
    pub(crate) async fn program(self, name: &str) -> Result<PathBuf> {
        let path = self.bin_dir(progress_on_stderr()).await?.join(name);
        if path.is_file() {
            return Ok(path);
        }
        Err(Error::Missing {
            what: path.display().to_string(),
            fix: "put it there, or unset KUBEBUILDER_ASSETS to have it downloaded",
        })
    }

    async fn bin_dir(self, progress: Progress) -> Result<PathBuf> {
        if let Some(assets) = path_from_env("KUBEBUILDER_ASSETS") {
            return Ok(assets);
        }
        if (OS, ARCH) != ("linux", "x86_64") {
            return Err(Error::Missing {
                what: format!("a build of {} for {OS} on {ARCH}", self.name),
                fix: "set KUBEBUILDER_ASSETS to a folder that holds the control plane's programs",
            });
        }
        let (cache, url) = (Cache::of_user()?, self.url()?);
        let install = async move { self.install(&cache, url, progress).await };
        Ok(in_background(Box::pin(install)).await?.join("bin"))
    }

    fn url(self) -> Result<Url> {
        let config = ChannelConfig::default_with_root_dir(PathBuf::new());
        Channel::from_name("conda-forge", &config)
            .platform_url(Subdir::Linux64)
            .join(&format!("{}.{}", self.name, self.extension))
            .map_err(|error| Error::invalid(self.name, error))
    }

    async fn install(self, cache: &Cache, url: Url, progress: Progress) -> Result<PathBuf> {
        let vacancy = match cache.entry(self.name).await? {
            Entry::Present(dir) => return Ok(dir),
            Entry::Vacant(vacancy) => vacancy,
        };
        settle_provider()?;
        let failed = |source| Error::Download {
            url: url.to_string(),
            source,
        };
        let client = reqwest::Client::builder()
            .connect_timeout(STALL_LIMIT)
            .read_timeout(STALL_LIMIT)
            .build()
            .map_err(|error| failed(error.into()))?;
        let reporter: Arc<dyn DownloadReporter> = Arc::new(Reporter(self.name, progress));
        let staging = vacancy.staging();
        // `extract` only forwards an expected digest to the server, so the comparison is ours.
        let unpacked = extract(client.into(), url.clone(), &staging, None, Some(reporter))
            .await
            .map_err(|error| failed(error.into()))?;
        let found = hex::encode(unpacked.sha256);
        if found != self.sha256 {
            return Err(Error::Checksum {
                url: url.to_string(),
                expected: self.sha256.to_owned(),
                found,
            });
        }
        vacancy.commit()
    }
}

struct Reporter(&'static str, Progress);

impl DownloadReporter for Reporter {
    fn on_download_start(&self) {
        self.on_download_progress(0, None);
    }

    fn on_download_progress(&self, received: u64, total: Option<u64>) {
        self.1(Download {
            package: self.0,
            received,
            total,
        });
    }

    fn on_download_complete(&self) {}
}

/// One line at the start, and one for every 20 MB.
fn progress_on_stderr() -> Progress {
    const MB: u64 = 1_000_000;
    let last_step = AtomicU64::new(u64::MAX);
    Arc::new(move |download: Download| {
        let step = download.received / (20 * MB);
        if last_step.swap(step, Ordering::Relaxed) != step {
            let of = download.total.map(|total| format!(" of {}", total / MB));
            announce(&format!(
                "downloading {}: {}{} MB",
                download.package,
                download.received / MB,
                of.unwrap_or_default()
            ));
        }
    })
}

#[cfg(test)]
mod tests;
