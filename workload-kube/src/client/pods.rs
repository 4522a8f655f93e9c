use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod;
use kube::core::params::ListParams;
use workload_core::object::{Gvk, ObjectRef};
use workload_core::session::{Error, PodSummary, TargetClient};

use super::SessionClient;
use super::follow::Page;
use super::request::{Located, within};
use crate::discovery::Endpoint;

#[async_trait]
impl TargetClient for SessionClient {
    async fn get_pod(&self, namespace: &str, name: &str) -> Result<PodSummary, Error> {
        let pod = ObjectRef::namespaced(Gvk::of::<Pod>(), namespace, name);
        let at = Located::new(Endpoint::pods(), &pod)?;
        self.insist(|| at.get())
            .await
            .map_err(|failure| self.error_of("read", &at, failure))
    }

    async fn list_pods<'a>(
        &self,
        namespace: Option<&'a str>,
        selector: &str,
    ) -> Result<Vec<PodSummary>, Error> {
        let pods = match namespace {
            Some(namespace) => within(&Endpoint::pods(), namespace)?,
            None => Endpoint::pods().everywhere(),
        };
        match self
            .insist::<Page<PodSummary>>(|| pods.list(&ListParams::default().labels(selector)))
            .await
        {
            Ok(page) => Ok(page.items.unwrap_or_default()),
            Err(failure) => Err(failure.into_error(format!("list the pods matching {selector:?}"))),
        }
    }
}
