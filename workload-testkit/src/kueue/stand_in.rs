//! What a test needs to play Kueue itself.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Map, Value, json};
use workload_core::kueue::PodSet;
use workload_core::kueue::keys::condition::{ADMITTED, EVICTED, QUOTA_RESERVED};
use workload_core::object::{Condition, Conditions};

use super::{API_VERSION, Flavor};
use crate::objects::items_at;
use crate::{Error, Namespace, Result, Scope, stand_in_crd};

const MANAGER: &str = "kueue-admission";

/// [Stand-ins](stand_in_crd) for the kinds of Kueue that reconcilers read and write: Workload,
/// LocalQueue, ClusterQueue, ResourceFlavor and WorkloadPriorityClass.
pub fn stand_in_crds() -> Vec<Value> {
    let kinds = [
        ("Workload", Scope::Namespaced),
        ("LocalQueue", Scope::Namespaced),
        ("ClusterQueue", Scope::Cluster),
        ("ResourceFlavor", Scope::Cluster),
        ("WorkloadPriorityClass", Scope::Cluster),
    ];
    let crds = kinds.map(|(kind, scope)| stand_in_crd(API_VERSION, kind, scope));
    crds.into()
}

impl Namespace {
    /// Admits a whole Workload where no Kueue runs, to the ClusterQueue `default` and with no
    /// flavors. It writes as Kueue does, so that a reconciler can release the quota again.
    ///
    /// # Errors
    ///
    /// If the API server refuses the write.
    pub async fn admit(&self, workload: &Value) -> Result<Value> {
        self.admit_with(workload, None).await
    }

    /// Like [`admit`](Self::admit), with all pods on `flavor`, whose ResourceFlavor it creates. A
    /// started job gets its node labels and tolerations; its quota plays no part.
    ///
    /// # Errors
    ///
    /// If the API server refuses a write, or a pod set's requests are malformed.
    pub async fn admit_on(&self, workload: &Value, flavor: &Flavor) -> Result<Value> {
        let name = flavor.apply(self).await?;
        self.admit_with(workload, Some(&name)).await
    }

    /// Evicts a Workload as a preemption does. Its quota stays reserved until a reconciler has
    /// stopped the job and releases it.
    ///
    /// # Errors
    ///
    /// If the Workload is gone or has no quota reserved.
    pub async fn evict(&self, workload: &Value) -> Result<Value> {
        let now = self.refresh(workload).await?;
        if !now["status"]["admission"].is_object() {
            return Err(Error::invalid(
                "the Workload",
                "it has no quota to be evicted from",
            ));
        }
        let kept = [QUOTA_RESERVED, ADMITTED].map(|type_| crate::condition(&now, type_).clone());
        let mut evicted = Conditions::default();
        evicted.set(
            Condition::new(EVICTED, true, "Preempted", "Preempted by the test"),
            Timestamp::now(),
        );
        let mut conditions: Vec<_> = kept.into_iter().filter(Value::is_object).collect();
        conditions.extend_from_slice(items_at(&json!(evicted), ""));
        let status = json!({"admission": now["status"]["admission"], "conditions": conditions});
        self.apply_status(workload, MANAGER, &status).await
    }

    async fn admit_with(&self, workload: &Value, flavor: Option<&str>) -> Result<Value> {
        let sets = items_at(workload, "/spec/podSets").iter();
        let assignments = sets.map(|set| assignment(set, flavor));
        let assignments: Vec<_> = assignments.collect::<Result<_>>()?;
        let mut conditions = Conditions::default();
        for type_ in [QUOTA_RESERVED, ADMITTED] {
            conditions.set(Condition::new(type_, true, type_, ""), Timestamp::now());
        }
        let admission = json!({"clusterQueue": "default", "podSetAssignments": assignments});
        let status = json!({"admission": admission, "conditions": conditions});
        self.apply_status(workload, MANAGER, &status).await
    }
}

fn assignment(set: &Value, flavor: Option<&str>) -> Result<Value> {
    let mut assignment = json!({"name": set["name"], "count": set["count"]});
    if let Some(flavor) = flavor {
        let mut pods = PodSet::default();
        pods.template = set["template"].clone();
        let requests = pods.requests_per_pod();
        let requests = requests.map_err(|error| Error::invalid("a pod set", error))?;
        // A flavor is assigned to a resource, and pods that request none still count as `pods`.
        let resources = requests.keys().map(String::as_str);
        let resources = resources.chain(requests.is_empty().then_some("pods"));
        let flavors = resources.map(|resource| (resource.to_owned(), json!(flavor)));
        assignment["flavors"] = flavors.collect::<Map<_, _>>().into();
    }
    Ok(assignment)
}
