use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::workload_type::WorkloadType;
use crate::object::Gvk;
use crate::session::{
    Applied, ApplyClient, DeleteClient, DeleteOptions, Error, IfMissing, Key, OnProgress, Session,
    TargetClient, WaitClient,
};

/// Runs one workload. It keeps no state, so any step can be taken by another process.
#[async_trait]
pub trait Runtime: Send + Sync {
    /// The type of the workload.
    fn kind(&self) -> WorkloadType;

    /// The name of the workload's object.
    ///
    /// # Errors
    ///
    /// If the manifest cannot be loaded.
    fn workload_name(&self) -> Result<String, Error>;

    /// Prepares the object and applies it.
    async fn apply(&self, client: &dyn ApplyClient, namespace: &str) -> Result<Applied, Error>;

    /// Asks for the deletion of the object and its pods, unless it belongs to another session.
    async fn delete(
        &self,
        client: &dyn DeleteClient,
        namespace: &str,
        if_missing: IfMissing,
    ) -> Result<(), Error>;

    /// Waits until all the pods that the workload should have are ready.
    ///
    /// It ends early if they never will be. Otherwise [`Error::TimedOut`] says what is in the way.
    async fn wait_ready<'a>(
        &self,
        client: &dyn WaitClient,
        namespace: &str,
        timeout: Duration,
        on_progress: &OnProgress<'a>,
    ) -> Result<(), Error>;

    /// Picks the live pod, and its container, to attach to. The pod need not be ready.
    async fn select_target(
        &self,
        client: &dyn TargetClient,
        namespace: &str,
    ) -> Result<TargetRef, Error>;
}

/// Says which object a runtime makes.
#[cfg_attr(feature = "mock", mockall::automock)]
pub trait RefProvider: Send + Sync {
    /// The object's kind and name.
    ///
    /// # Errors
    ///
    /// If the manifest cannot be loaded.
    fn workload_ref(&self) -> Result<(Gvk, String), Error>;
}

/// The container to attach to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TargetRef {
    /// The name of the pod.
    pub pod_name: String,
    /// The name of the container.
    pub container: String,
    /// The pod's role, such as `Master`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
}

pub(in crate::session) fn delete_options(
    session: &Session,
    kind: WorkloadType,
    if_missing: IfMissing,
) -> Result<DeleteOptions, Error> {
    let labels = session.checked_labels(kind)?;
    let options = DeleteOptions::new(if_missing);
    Ok(match labels.get(&session.keys.get(Key::Session)) {
        Some(ours) => options.only_of_session(&session.keys, ours),
        None => options,
    })
}
