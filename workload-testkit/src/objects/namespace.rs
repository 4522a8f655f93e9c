use std::fmt;

use http::Method;
use kube::core::Status;
use serde_json::{Value, json};
use workload_core::{
    object::{Gvk, ObjectRef},
    session::{ExplainClient, Explanation},
};
use workload_kube::SessionClient;

use super::{
    Auditor, Rest,
    rest::{Location, absent_if_not_found},
    text_at,
};
use crate::{Behavior, Error, Kubelets, Pods, Result, eventually};

const MANAGER: &str = "workload-testkit";
const APPLY: &str = "application/apply-patch+yaml";

/// Reads and writes objects of any kind as JSON, in one namespace.
///
/// Cluster-scoped kinds work too, and an object that names another namespace goes there. Methods
/// that take an `object` read only its `apiVersion`, `kind`, name and namespace, so a manifest
/// serves as well as the stored object.
///
/// Like a client, a handle belongs to the tokio runtime that made it. Dropping it deletes nothing.
///
/// # Errors
///
/// Every request can fail with [`Error::Request`], whose [`status`](Error::status) is the API
/// server's answer, or with [`Error::UnknownKind`]. The waits fail with [`Error::Timeout`] after two
/// minutes, showing what they last saw, and with [`Error::Quota`] if the [quota audit](crate::quota)
/// has seen pods run uncharged in this namespace.
#[derive(Clone)]
pub struct Namespace {
    name: String,
    pub(crate) rest: Rest,
    pub(crate) kubelets: Kubelets,
    auditor: Auditor,
}

#[expect(clippy::missing_errors_doc, reason = "stated once, on the type")]
impl Namespace {
    pub(crate) fn new(name: &str, rest: Rest, kubelets: Kubelets, auditor: Auditor) -> Self {
        Self {
            name: name.to_owned(),
            rest,
            kubelets,
            auditor,
        }
    }

    pub(crate) fn sibling(&self, name: &str) -> Self {
        Self::new(
            name,
            self.rest.clone(),
            self.kubelets.clone(),
            self.auditor.clone(),
        )
    }

    /// The namespace's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Creates an object, and returns it as stored.
    pub async fn create(&self, object: &Value) -> Result<Value> {
        self.post(self.collection_of(object).await?, object).await
    }

    /// What [`create`](Self::create) would store, after defaults and webhooks, without storing it.
    pub async fn dry_run(&self, object: &Value) -> Result<Value> {
        let location = self.collection_of(object).await?.query("dryRun", "All");
        self.post(location, object).await
    }

    /// Creates or updates an object by forced server-side apply.
    pub async fn apply(&self, object: &Value) -> Result<Value> {
        let send = || async {
            let location = self.location_of(object).await?.query("force", "true");
            self.send_patch(location, MANAGER, APPLY, object).await
        };
        match send().await {
            // Of two first applies that race, the loser is told that the object exists.
            Err(error) if error.status().is_some_and(Status::is_already_exists) => send().await,
            outcome => outcome,
        }
    }

    /// Changes an object by a JSON merge patch.
    pub async fn patch(&self, object: &Value, patch: &Value) -> Result<Value> {
        self.merge(self.location_of(object).await?, patch).await
    }

    /// Merges `status` into an object's status, through the subresource.
    pub async fn patch_status(&self, object: &Value, status: &Value) -> Result<Value> {
        let location = self.location_of(object).await?.join("status")?;
        self.merge(location, &json!({"status": status})).await
    }

    /// Asks for an object to be deleted, with its dependents in the background, as kubectl does.
    pub async fn delete(&self, object: &Value) -> Result<()> {
        let path = self.location_of(object).await?.path();
        let options = json!({"propagationPolicy": "Background"});
        let answer = self.rest.send(Method::DELETE, &path, Some(&options));
        answer.await.map(drop)
    }

    /// Reads an object that must exist.
    pub async fn get(&self, api_version: &str, kind: &str, name: &str) -> Result<Value> {
        self.refresh(&reference(api_version, kind, name)).await
    }

    /// Reads an object that may not exist.
    pub async fn find(&self, api_version: &str, kind: &str, name: &str) -> Result<Option<Value>> {
        absent_if_not_found(self.get(api_version, kind, name).await)
    }

    /// Reads the present state of an object.
    pub async fn refresh(&self, object: &Value) -> Result<Value> {
        let path = self.location_of(object).await?.path();
        self.rest.send(Method::GET, &path, None).await
    }

    /// The objects of a kind that match a label selector; `""` matches all.
    pub async fn list(&self, api_version: &str, kind: &str, selector: &str) -> Result<Vec<Value>> {
        let collection = self.rest.collection(api_version, kind, &self.name).await?;
        let path = collection.query("labelSelector", selector).path();
        let mut list = self.rest.send(Method::GET, &path, None).await?;
        let Some(Value::Array(mut items)) = list.get_mut("items").map(Value::take) else {
            return Ok(Vec::new());
        };
        // Lists of built-in kinds leave these out of their items.
        for item in items.iter_mut().filter_map(Value::as_object_mut) {
            item.insert("apiVersion".to_owned(), api_version.into());
            item.insert("kind".to_owned(), kind.into());
        }
        Ok(items)
    }

    /// Waits until an object exists and `accept` likes it.
    pub async fn wait_for(
        &self,
        api_version: &str,
        kind: &str,
        name: &str,
        mut accept: impl FnMut(&Value) -> bool,
    ) -> Result<Value> {
        let what = format!("a condition on {kind} {}/{name}", self.name);
        let probe = || async { self.get(api_version, kind, name).await.map(Shown) };
        let seen = eventually(&what, probe, |seen| accept(&seen.0)).await;
        Ok(self.audited(seen).await?.0)
    }

    /// Waits until `accept` likes the result of [`list`](Self::list).
    pub async fn wait_for_list(
        &self,
        api_version: &str,
        kind: &str,
        selector: &str,
        mut accept: impl FnMut(&[Value]) -> bool,
    ) -> Result<Vec<Value>> {
        let what = format!("a condition on each {kind} {selector:?} in {}", self.name);
        let probe = || async { self.list(api_version, kind, selector).await.map(Shown) };
        let seen = eventually(&what, probe, |seen| accept(&seen.0)).await;
        Ok(self.audited(seen).await?.0)
    }

    /// Waits until `accept` likes what [`ExplainClient::explain`] says of an object.
    pub async fn wait_for_explanation(
        &self,
        api_version: &str,
        kind: &str,
        name: &str,
        accept: impl FnMut(&Explanation) -> bool,
    ) -> Result<Explanation> {
        let object = ObjectRef::namespaced(Gvk::new(api_version, kind), &self.name, name);
        let client = SessionClient::new(self.rest.client.clone());
        let what = format!("a reason for {object} to wait");
        self.audited(eventually(&what, || client.explain(&object), accept).await)
            .await
    }

    /// Waits until no object has this name.
    pub async fn wait_until_gone(&self, api_version: &str, kind: &str, name: &str) -> Result<()> {
        let what = format!("{kind} {}/{name} to be gone", self.name);
        let probe = || async { self.find(api_version, kind, name).await.map(Shown) };
        let seen = eventually(&what, probe, |seen| seen.0.is_none()).await;
        self.audited(seen).await.map(drop)
    }

    /// Waits until this namespace meets every rule of the [quota audit](crate::quota), those for a
    /// quiet cluster included. [`RunningOperator::stop`](crate::RunningOperator::stop) does so too.
    pub async fn audit_quota(&self) -> Result<()> {
        self.auditor.settle(Some(&self.name)).await
    }

    /// Leaves this namespace out of the quota audit, for a test that breaks its rules on purpose.
    pub fn skip_quota_audit(&self) {
        self.auditor.skip(&self.name);
    }

    /// A breach comes before a timeout, which it may well have caused.
    async fn audited<T>(&self, outcome: Result<T>) -> Result<T> {
        self.auditor.check(Some(&self.name)).await?;
        outcome
    }

    /// Tells the kubelets what to do with the pod that has this name now, but not with a later
    /// one of the same name. The pod's status follows a moment later.
    pub async fn set_pod(&self, name: &str, behavior: Behavior) -> Result<()> {
        let pod = self.get("v1", "Pod", name).await?;
        let pods = Pods::all().with_uid(text_at(&pod, "/metadata/uid")?);
        self.kubelets.run(pods, behavior);
        Ok(())
    }

    async fn post(&self, collection: Location, object: &Value) -> Result<Value> {
        let path = collection.query("fieldManager", MANAGER).path();
        self.rest.send(Method::POST, &path, Some(object)).await
    }

    async fn merge(&self, location: Location, patch: &Value) -> Result<Value> {
        self.send_patch(location, MANAGER, "application/merge-patch+json", patch)
            .await
    }

    pub(crate) async fn apply_status(
        &self,
        object: &Value,
        manager: &str,
        status: &Value,
    ) -> Result<Value> {
        let location = self.location_of(object).await?.join("status")?;
        let body =
            json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "status": status});
        self.send_patch(location.query("force", "true"), manager, APPLY, &body)
            .await
    }

    async fn send_patch(
        &self,
        location: Location,
        manager: &str,
        format: &str,
        body: &Value,
    ) -> Result<Value> {
        let path = location.query("fieldManager", manager).path();
        self.rest
            .send_as(Method::PATCH, &path, format, Some(body))
            .await
    }

    async fn collection_of(&self, object: &Value) -> Result<Location, Error> {
        let (api_version, kind) = (text_at(object, "/apiVersion")?, text_at(object, "/kind")?);
        let namespace = text_at(object, "/metadata/namespace").unwrap_or(&self.name);
        self.rest.collection(api_version, kind, namespace).await
    }

    async fn location_of(&self, object: &Value) -> Result<Location> {
        let name = text_at(object, "/metadata/name")?;
        self.collection_of(object).await?.join(name)
    }
}

impl fmt::Debug for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Namespace").field(&self.name).finish()
    }
}

/// Just enough of an object to find it.
pub(crate) fn reference(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

/// Appears in a timeout as JSON, without the `managedFields` that would bury the rest.
struct Shown<T>(T);

impl<T: serde::Serialize> fmt::Debug for Shown<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut value = serde_json::to_value(&self.0).map_err(|_| fmt::Error)?;
        let objects = match &mut value {
            Value::Array(items) => items.as_mut_slice(),
            object => std::slice::from_mut(object),
        };
        for object in objects {
            if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
                metadata.remove("managedFields");
            }
        }
        write!(f, "{value}")
    }
}
