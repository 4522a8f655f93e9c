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

use super::pinned::{ETCD, KUBERNETES, Package};
use crate::host::{Cache, Entry, announce, in_background, path_from_env};
use crate::{Error, Result, tls::settle_provider};

const STALL_LIMIT: Duration = Duration::from_mins(2);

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

impl Package {
    pub(super) async fn bin_dir(self, progress: Progress) -> Result<PathBuf> {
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
pub(super) fn progress_on_stderr() -> Progress {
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
