use std::{
    fmt, io,
    path::{Path, PathBuf},
    time::Duration,
};

use crate::quota::Breach;

/// The result of a call to the local control plane.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why the local control plane could not do what was asked.
///
/// `Debug` prints the message and its causes, so that `unwrap` and `?` in a test read well.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file, folder or program of this machine could not be used.
    #[error("cannot {action} {}", path.display())]
    Io {
        /// What was tried.
        action: &'static str,
        /// What it was tried on.
        path: PathBuf,
        /// The system's answer.
        source: io::Error,
    },
    /// A program or file that the kit needs is not there.
    #[error("{what} is missing: {fix}")]
    Missing {
        /// What was looked for.
        what: String,
        /// How to provide it.
        fix: &'static str,
    },
    /// A package could not be downloaded or unpacked.
    #[error("cannot download {url}; without a network, set KUBEBUILDER_ASSETS")]
    Download {
        /// Where the package was expected.
        url: String,
        /// The cause.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// A downloaded package is not the pinned one. Nothing of it was kept.
    #[error("{url} has SHA-256 {found}, not the pinned {expected}")]
    Checksum {
        /// Where the package came from.
        url: String,
        /// The pinned digest.
        expected: String,
        /// The digest of what arrived.
        found: String,
    },
    /// A program failed, or did not become ready.
    #[error("{program} {problem}; its log ends:\n{log}")]
    Process {
        /// The program's name.
        program: String,
        /// What went wrong.
        problem: String,
        /// The last lines that it wrote.
        log: String,
    },
    /// No port could be reserved on the loopback interface.
    #[error("cannot reserve a loopback port")]
    NoPort(#[source] io::Error),
    /// rustls has no provider, or two and no choice between them.
    #[error(
        "rustls cannot choose a crypto provider: enable exactly one of kube's features `ring` and \
         `aws-lc-rs`, or call `CryptoProvider::install_default` first"
    )]
    TlsProvider,
    /// A key or certificate could not be made.
    #[error("cannot make a certificate")]
    Certificate(#[source] Box<dyn std::error::Error + Send + Sync>),
    /// The API server refused a request, or could not be reached.
    #[error("{request} failed{}", self.status().map(|status| format!(": {} ({})", status.message, status.code)).unwrap_or_default())]
    Request {
        /// The method and path.
        request: String,
        /// kube's account of it.
        source: Box<kube::Error>,
    },
    /// The API server does not serve this kind.
    #[error("the API server does not serve {kind} in {api_version}: install its CRD first")]
    UnknownKind {
        /// The group and version asked for.
        api_version: String,
        /// The kind asked for.
        kind: String,
    },
    /// An argument or a file has the wrong shape.
    #[error("{what} is invalid: {problem}")]
    Invalid {
        /// The argument, field or file.
        what: String,
        /// What is wrong with it.
        problem: String,
    },
    /// An operator under test did not start, or did not end cleanly.
    #[error("the operator failed")]
    Operator(#[source] Box<dyn std::error::Error + Send + Sync>),
    /// The [quota audit](crate::quota) has found a breach.
    #[error(transparent)]
    Quota(#[from] Breach),
    /// A condition did not come true in time.
    #[error("gave up after {waited:?} waiting for {what}; last seen: {last_seen}")]
    Timeout {
        /// The condition.
        what: String,
        /// The deadline that passed.
        waited: Duration,
        /// The last value or error of the probe.
        last_seen: String,
    },
}

impl Error {
    /// The API server's answer, if this is a refused request.
    pub fn status(&self) -> Option<&kube::core::Status> {
        match self {
            Self::Request { source, .. } => match source.as_ref() {
                kube::Error::Api(status) => Some(status),
                _ => None,
            },
            _ => None,
        }
    }

    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self + use<> {
        let path = path.to_owned();
        move |source| Self::Io {
            action,
            path,
            source,
        }
    }

    pub(crate) fn invalid(what: impl fmt::Display, problem: impl fmt::Display) -> Self {
        Self::Invalid {
            what: what.to_string(),
            problem: problem.to_string(),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")?;
        if self.status().is_some() {
            return Ok(());
        }
        std::iter::successors(std::error::Error::source(self), |cause| cause.source())
            .try_for_each(|cause| write!(f, ": {cause}"))
    }
}
