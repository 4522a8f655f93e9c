use std::{
    panic::catch_unwind,
    path::{Path, PathBuf},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, PKCS_ECDSA_P256_SHA256,
};
use rustls::crypto::CryptoProvider;

use crate::{Error, Result, host::write_file};

/// A key pair for a server on `127.0.0.1` or `localhost`, such as a webhook server.
///
/// Made by [`ControlPlane::serving_certificate`](crate::ControlPlane::serving_certificate). The
/// files last as long as that control plane.
#[derive(Clone, Debug)]
pub struct ServingCertificate {
    dir: PathBuf,
    ca_pem: String,
}

impl ServingCertificate {
    /// The folder that holds `tls.crt`, `tls.key` and `ca.crt`.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The certificate of the signing authority, as PEM.
    pub fn ca_pem(&self) -> &str {
        &self.ca_pem
    }

    /// [`ca_pem`](Self::ca_pem) in base64, as `clientConfig.caBundle` takes it in JSON or YAML.
    pub fn ca_bundle(&self) -> String {
        STANDARD.encode(&self.ca_pem)
    }
}

/// A certificate and its key, as PEM.
pub(crate) struct Identity {
    pub(crate) certificate: String,
    pub(crate) key: String,
}

/// A throw-away certificate authority.
pub(crate) struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub(crate) fn new() -> Result<Self> {
        let mut params = subject("workload-testkit-ca", &[])?;
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let issuer = CertifiedIssuer::self_signed(params, new_key()?).map_err(failed)?;
        Ok(Self(issuer))
    }

    pub(crate) fn pem(&self) -> String {
        self.0.pem()
    }

    pub(crate) fn der(&self) -> Vec<u8> {
        self.0.der().to_vec()
    }

    /// The API server reads the user from the common name, and groups from the organization.
    pub(crate) fn client(&self, user: &str, group: Option<&str>) -> Result<Identity> {
        let mut params = subject(user, &[])?;
        if let Some(group) = group {
            params
                .distinguished_name
                .push(DnType::OrganizationName, group);
        }
        self.sign(params, ExtendedKeyUsagePurpose::ClientAuth)
    }

    pub(crate) fn server(&self, dir: PathBuf) -> Result<ServingCertificate> {
        let params = subject("localhost", &["127.0.0.1", "localhost"])?;
        let identity = self.sign(params, ExtendedKeyUsagePurpose::ServerAuth)?;
        let ca_pem = self.pem();
        write_file(&dir.join("tls.crt"), identity.certificate)?;
        write_file(&dir.join("tls.key"), identity.key)?;
        write_file(&dir.join("ca.crt"), &ca_pem)?;
        Ok(ServingCertificate { dir, ca_pem })
    }

    fn sign(
        &self,
        mut params: CertificateParams,
        usage: ExtendedKeyUsagePurpose,
    ) -> Result<Identity> {
        params.extended_key_usages.push(usage);
        let key = new_key()?;
        Ok(Identity {
            certificate: params.signed_by(&key, &self.0).map_err(failed)?.pem(),
            key: key.serialize_pem(),
        })
    }
}

pub(crate) fn new_key() -> Result<KeyPair> {
    KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).map_err(failed)
}

fn subject(common_name: &str, hosts: &[&str]) -> Result<CertificateParams> {
    let hosts: Vec<String> = hosts.iter().map(|&host| host.to_owned()).collect();
    let mut params = CertificateParams::new(hosts).map_err(failed)?;
    params.distinguished_name = DistinguishedName::new();
    params
        .distinguished_name
        .push(DnType::CommonName, common_name);
    Ok(params)
}

fn failed(error: rcgen::Error) -> Error {
    Error::Certificate(error.into())
}

/// Makes sure that rustls has its process-wide provider, without choosing one for the user.
///
/// Building a kube client settles on whichever provider the application's features select. rustls
/// offers no way to ask first whether there is one, only a panic.
pub(crate) fn settle_provider() -> Result<()> {
    if CryptoProvider::get_default().is_none() {
        let _ = catch_unwind(|| {
            let mut config = kube::Config::new(http::Uri::default());
            config.root_cert = Some(Vec::new());
            drop(kube::client::ClientBuilder::try_from(config));
        });
    }
    CryptoProvider::get_default()
        .map(|_| ())
        .ok_or(Error::TlsProvider)
}
