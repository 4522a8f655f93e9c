use workload_core::kueue::KueueVersion;

use super::OperatorError;
use super::cluster::{DEFAULT_TIMEOUT, call_within, retry};
use crate::discovery::Discovery;

/// The newest version of Kueue's API in which the cluster serves Workloads; `None` if it serves
/// none that we speak. Any account may ask.
///
/// ```no_run
/// use workload_core::kueue::Options;
/// use workload_kube::operator::{OperatorError, served_kueue_version};
///
/// async fn options(client: &kube::Client) -> Result<Options, OperatorError> {
///     // With no version served, `Operator::run` names the CRD that is missing.
///     let version = served_kueue_version(client).await?.unwrap_or_default();
///     Ok(Options::new().kueue_version(version))
/// }
/// ```
///
/// # Errors
///
/// If discovery fails, or gives no answer within 30 seconds.
pub async fn served_kueue_version(
    client: &kube::Client,
) -> Result<Option<KueueVersion>, OperatorError> {
    let discovery = Discovery::new(retry::client(client));
    let served = call_within(DEFAULT_TIMEOUT, discovery.workloads()).await?;
    Ok(served.map(|(version, _)| version))
}
