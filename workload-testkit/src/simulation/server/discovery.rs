use workload_core::kinds::KnownKind;
use workload_core::object::{ApiResource, Gvk};
use workload_core::reconcile::{ApiError, ApiErrorKind, Scope, ServedKind};

const CLUSTER_SCOPED: [&str; 13] = [
    "AdmissionCheck",
    "ClusterQueue",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
    "ResourceFlavor",
    "RuntimeClass",
    "StorageClass",
    "WorkloadPriorityClass",
];

/// The exceptions to "every kind is served, under the obvious plural".
#[derive(Clone, Default)]
pub(in crate::simulation) struct Discovery {
    pub(in crate::simulation) served: Vec<ServedKind>,
    pub(in crate::simulation) unserved: Vec<Gvk>,
}

impl Discovery {
    pub(in crate::simulation) fn check(&self, gvk: &Gvk) -> Result<(), ApiError> {
        if self.unserved.contains(gvk) {
            let message = format!("the cluster does not serve {gvk}");
            return Err(ApiError::new(ApiErrorKind::KindNotServed, message));
        }
        Ok(())
    }

    pub(in crate::simulation) fn find(&self, gvk: &Gvk) -> Result<ServedKind, ApiError> {
        self.check(gvk)?;
        if let Some(kind) = self.served.iter().find(|kind| kind.resource.gvk() == gvk) {
            return Ok(kind.clone());
        }
        let resource = KnownKind::find(gvk).map_or_else(
            || ApiResource::new(gvk.clone(), plural(gvk.kind())),
            |known| known.resource().clone(),
        );
        let scope = if CLUSTER_SCOPED.contains(&gvk.kind()) {
            Scope::Cluster
        } else {
            Scope::Namespaced
        };
        Ok(ServedKind::new(resource, scope))
    }
}

fn plural(kind: &str) -> String {
    let singular = kind.to_lowercase();
    match singular.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o']) => format!("{stem}ies"),
        _ if singular.ends_with('s') => format!("{singular}es"),
        _ => format!("{singular}s"),
    }
}
