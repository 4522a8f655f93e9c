use async_trait::async_trait;
use kube::core::params::{DeleteParams, Preconditions};
use serde_json::Value;
use workload_core::object::ObjectRef;
use workload_core::session::{DeleteClient, DeleteOptions, Error, IfMissing};

use super::SessionClient;
use super::request::{Located, Retries, meta};

#[async_trait]
impl DeleteClient for SessionClient {
    async fn delete_by_ref(
        &self,
        object: &ObjectRef,
        options: &DeleteOptions,
    ) -> Result<(), Error> {
        let at = self.locate(object).await?;
        let outcome = if options.is_conditional() {
            self.delete_if_permitted(&at, options).await
        } else {
            self.send_delete(&at, None, DeleteParams::background())
                .await
        };
        match outcome {
            Err(Error::NotFound(_)) if options.if_missing() == IfMissing::Ignore => Ok(()),
            outcome => outcome,
        }
    }
}

impl SessionClient {
    async fn delete_if_permitted(
        &self,
        at: &Located,
        options: &DeleteOptions,
    ) -> Result<(), Error> {
        let live = self
            .find(at)
            .await?
            .ok_or_else(|| Error::NotFound(at.object.clone()))?;
        options.permit(&at.object, &live)?;
        self.send_delete(at, Some(meta(&live, "uid")), DeleteParams::background())
            .await
    }

    /// `params` needs a propagation policy, or the server would orphan a Job's pods.
    pub(super) async fn send_delete(
        &self,
        at: &Located,
        uid: Option<&str>,
        mut params: DeleteParams,
    ) -> Result<(), Error> {
        params.preconditions = uid.map(|uid| Preconditions {
            uid: Some(uid.to_owned()),
            resource_version: None,
        });
        let mut retries = Retries::default();
        let send = || self.send::<Value>(at.collection.delete(&at.object.name, &params));
        let answer = retries.run(send).await;
        match answer.map_err(|failure| self.error_of("delete", at, failure)) {
            Err(Error::NotFound(_)) if retries.leave_doubt() => Ok(()),
            answer => answer.map(drop),
        }
    }
}
