//! The serving key pair, kept up to date with its files.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum_server::tls_rustls::RustlsConfig;
use rustls::ServerConfig;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::expiry;
use crate::operator::OperatorError;
use crate::operator::metrics::{Measurement, Meter};

const CHAIN: &str = "tls.crt";
const KEY: &str = "tls.key";
const POLL: Duration = Duration::from_secs(2);

pub(super) struct Certificate {
    dir: PathBuf,
    config: RustlsConfig,
    /// What the files held when last read, good or not; `None` if they could not be read.
    seen: Option<Pair>,
}

#[derive(PartialEq)]
struct Pair {
    chain: Vec<u8>,
    key: Vec<u8>,
}

impl Certificate {
    pub(super) async fn load(dir: PathBuf, meter: &Meter) -> Result<Self, OperatorError> {
        let pair = Pair::read(&dir).await?;
        let config = RustlsConfig::from_config(pair.server_config(&dir)?);
        pair.report_expiry(&dir, meter);
        Ok(Self {
            config,
            seen: Some(pair),
            dir,
        })
    }

    pub(super) fn config(&self) -> RustlsConfig {
        self.config.clone()
    }

    pub(super) async fn keep_fresh(mut self, meter: Meter) {
        loop {
            tokio::time::sleep(POLL).await;
            let read = Pair::read(&self.dir).await;
            if read.as_ref().ok() == self.seen.as_ref() {
                continue;
            }
            self.seen = None;
            let loaded = read.and_then(|pair| self.seen.insert(pair).server_config(&self.dir));
            meter.record("", Measurement::CertificateRead(loaded.is_ok()));
            match loaded {
                Ok(config) => {
                    self.config.reload_from_config(config);
                    if let Some(pair) = &self.seen {
                        pair.report_expiry(&self.dir, &meter);
                    }
                    tracing::info!("serving a new certificate");
                }
                Err(error) => {
                    let error: &dyn Error = &error;
                    tracing::warn!(error, "keeping the last good certificate");
                }
            }
        }
    }
}

impl Pair {
    async fn read(dir: &Path) -> Result<Self, OperatorError> {
        let read = async |name| {
            let path = dir.join(name);
            tokio::fs::read(&path).await.map_err(unusable(&path))
        };
        Ok(Self {
            chain: read(CHAIN).await?,
            key: read(KEY).await?,
        })
    }

    /// Of the leaf, which comes first.
    fn report_expiry(&self, dir: &Path, meter: &Meter) {
        let leaf = CertificateDer::from_pem_slice(without_bom(&self.chain));
        if let Some(time) = leaf.ok().and_then(|leaf| expiry::not_after(&leaf)) {
            let expiry = Measurement::CertificateExpiry(time.as_second());
            meter.record(&dir.join(CHAIN).to_string_lossy(), expiry);
        }
    }

    fn server_config(&self, dir: &Path) -> Result<Arc<ServerConfig>, OperatorError> {
        let chain = CertificateDer::pem_slice_iter(without_bom(&self.chain))
            .collect::<Result<Vec<_>, _>>()
            .and_then(|chain| match chain.len() {
                0 => Err(pem::Error::NoItemsFound),
                _ => Ok(chain),
            })
            .map_err(unusable(&dir.join(CHAIN)))?;
        let key = PrivateKeyDer::from_pem_slice(without_bom(&self.key))
            .map_err(unusable(&dir.join(KEY)))?;
        // This also checks that the key is the certificate's, which it is not halfway through a rotation.
        let mut config = ServerConfig::builder_with_provider(provider()?)
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(unusable(dir))?;
        // An API server offers HTTP/2 only to a webhook on loopback, and it costs more per request.
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Arc::new(config))
    }
}

fn without_bom(pem: &[u8]) -> &[u8] {
    pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem)
}

/// The application's choice, else ours. rustls's own fallback panics when two are compiled in.
#[allow(deprecated, reason = "whether to use ring is the application's choice")]
fn provider() -> Result<Arc<CryptoProvider>, OperatorError> {
    let compiled_in: &[fn() -> CryptoProvider] = &[
        #[cfg(feature = "ring")]
        rustls::crypto::ring::default_provider,
        #[cfg(feature = "aws-lc-rs")]
        rustls::crypto::aws_lc_rs::default_provider,
    ];
    let installed = CryptoProvider::get_default().cloned();
    installed
        .or_else(|| compiled_in.first().map(|provider| Arc::new(provider())))
        .ok_or(OperatorError::NoTlsProvider)
}

fn unusable<E: Error + Send + Sync + 'static>(path: &Path) -> impl FnOnce(E) -> OperatorError {
    |cause| OperatorError::Certificate {
        path: path.to_owned(),
        source: cause.into(),
    }
}
