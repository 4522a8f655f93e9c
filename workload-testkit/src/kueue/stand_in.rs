//! What a test needs to play Kueue itself.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use workload_core::kueue::keys::condition::{ADMITTED, QUOTA_RESERVED};
use workload_core::object::{Condition, Conditions};

use super::API_VERSION;
use crate::objects::items_at;
use crate::{Namespace, Result, Scope, stand_in_crd};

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
        let sets = items_at(workload, "/spec/podSets").iter();
        let assignments: Vec<_> = sets
            .map(|set| json!({"name": set["name"], "count": set["count"]}))
            .collect();
        let mut conditions = Conditions::default();
        for type_ in [QUOTA_RESERVED, ADMITTED] {
            conditions.set(Condition::new(type_, true, type_, ""), Timestamp::now());
        }
        let admission = json!({"clusterQueue": "default", "podSetAssignments": assignments});
        let status = json!({"admission": admission, "conditions": conditions});
        self.apply_status(workload, "kueue-admission", &status)
            .await
    }
}
