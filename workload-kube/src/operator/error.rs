use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use workload_core::names::InvalidName;
use workload_core::object::ApiResource;
use workload_core::path::SchemaMismatch;
use workload_core::reconcile::ApiError;

/// Why an [`Operator`](super::Operator) did not start, or had to end. It retries whatever else fails.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OperatorError {
    /// The API server did not answer the checks made at the start.
    #[error("cannot reach the API server")]
    Unreachable(#[from] ApiError),
    /// Kinds that are watched, and not optional, are not served.
    #[error("the cluster does not serve {}; install the CRD of each", kinds(.0))]
    MissingKinds(Vec<ApiResource>),
    /// The served schema of a kind does not have fields that a job description or a reconciler names.
    #[error("the schema of {resource} does not match: {}", listed(mismatches))]
    #[non_exhaustive]
    SchemaMismatch {
        /// The kind.
        resource: ApiResource,
        /// Each field that is missing or of another type.
        mismatches: Vec<SchemaMismatch>,
    },
    /// A kind whose fields are to be checked is missing from the API server's OpenAPI document.
    #[error("the API server publishes no OpenAPI v3 schema of {0}, so its paths cannot be checked")]
    NoSchema(ApiResource),
    /// The operator's account lacks permissions, each written like `patch jobs.batch/status`.
    #[error("the operator may not {}; apply the RBAC of its generated manifests", .0.join(", "))]
    MissingPermissions(Vec<String>),
    /// The cluster is older than a reconciler or a webhook allows.
    #[error("{name} needs Kubernetes 1.{needed} or later, but the cluster runs {found}")]
    #[non_exhaustive]
    KubernetesTooOld {
        /// The name in the declaration.
        name: String,
        /// The oldest minor version that will do.
        needed: u32,
        /// The cluster's version.
        found: String,
    },
    /// A name in the settings, or a label in a watch's selector, is malformed.
    #[error("{setting} is invalid")]
    #[non_exhaustive]
    InvalidSetting {
        /// Where the name was given.
        setting: String,
        /// What is wrong with it.
        source: InvalidName,
    },
    /// An [`Installation`](super::Installation) has an image, but the operator is not set up to run
    /// in a Deployment.
    #[error("cannot generate a Deployment: {0}")]
    NotDeployable(&'static str),
    /// The manifests are to serve MultiKueue, which can dispatch none of the kinds that are queued.
    #[error(
        "MultiKueue can dispatch none of the queued kinds; that takes spec.managedBy, and the name \
         of the kind's controller as `controllerName` or `GenericJob::controller_name`"
    )]
    NothingToDispatch,
    /// An address could not be listened on.
    #[error("cannot listen on {address}")]
    #[non_exhaustive]
    Listen {
        /// The address.
        address: SocketAddr,
        /// The system's answer.
        source: io::Error,
    },
    /// The webhook server's key pair is missing, malformed or mismatched.
    #[error("cannot load the serving certificate from {}", path.display())]
    #[non_exhaustive]
    Certificate {
        /// The file, or the folder if the two files do not belong together.
        path: PathBuf,
        /// The cause.
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    /// A task of the running operator has panicked.
    #[error("the operator has shut down, since its {task} died")]
    #[non_exhaustive]
    TaskDied {
        /// What the task was for.
        task: &'static str,
        /// How it ended.
        source: tokio::task::JoinError,
    },
    /// rustls has no crypto provider.
    #[error(
        "no TLS provider: enable the feature `ring` or `aws-lc-rs` of workload-kube, or call \
         `CryptoProvider::install_default`"
    )]
    NoTlsProvider,
}

impl OperatorError {
    pub(super) fn invalid(setting: impl Into<String>) -> impl FnOnce(InvalidName) -> Self {
        |source| Self::InvalidSetting {
            setting: setting.into(),
            source,
        }
    }
}

fn kinds(resources: &[ApiResource]) -> String {
    let named = resources
        .iter()
        .map(|resource| format!("{resource} ({})", resource.gvk()));
    named.collect::<Vec<_>>().join(", ")
}

fn listed(mismatches: &[SchemaMismatch]) -> String {
    let each = mismatches.iter().map(ToString::to_string);
    each.collect::<Vec<_>>().join("; ")
}
