use async_trait::async_trait;
use kube::core::params::ListParams;
use serde_json::Value;
use workload_core::object::{Gvk, ObjectRef};
use workload_core::session::{Error, ReadClient};

use super::SessionClient;
use super::follow::Page;

#[async_trait]
impl ReadClient for SessionClient {
    async fn get_object(&self, object: &ObjectRef) -> Result<Option<Value>, Error> {
        self.find(&self.locate(object).await?).await
    }

    async fn list_objects(
        &self,
        gvk: &Gvk,
        namespace: &str,
        selector: &str,
    ) -> Result<Vec<Value>, Error> {
        let any = ObjectRef::namespaced(gvk.clone(), namespace, "");
        let at = self.locate(&any).await?;
        let params = ListParams::default().labels(selector);
        let page: Result<Page<Value>, _> = self.insist(|| at.collection.list(&params)).await;
        let page = page.map_err(|failure| failure.into_error(format!("list {}", at.plural)))?;
        Ok(page.items.unwrap_or_default())
    }
}
