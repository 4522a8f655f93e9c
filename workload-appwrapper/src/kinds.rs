//! Which kinds an operator may create for wrappers.

use std::collections::BTreeSet;

use workload_core::kinds::KnownKind;
use workload_core::object::{ApiResource, Gvk};

/// Kinds that are often wrapped and are not in the table of known kinds.
const COMPANIONS: [(&str, &str, &str); 6] = [
    ("v1", "ConfigMap", "configmaps"),
    ("v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
    ("v1", "Service", "services"),
    ("networking.k8s.io/v1", "Ingress", "ingresses"),
    ("scheduling.sigs.k8s.io/v1alpha1", "PodGroup", "podgroups"),
    ("scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups"),
];

/// The kinds that an operator creates for wrappers. It watches them where the cluster serves them,
/// and its generated role may read, create and delete them.
///
/// The default is Pod, Job, Deployment, StatefulSet, JobSet, PyTorchJob, TFJob, MPIJob, RayCluster,
/// RayJob, RayService, `LeaderWorkerSet`, `PodGroup`, Service, Ingress, ConfigMap and
/// `PersistentVolumeClaim`. Secret is left out, because watching some secrets takes permission to
/// read them all.
///
/// ```
/// use workload_appwrapper::ComponentKinds;
/// use workload_core::object::ApiResource;
///
/// let routes = ApiResource::from_static("route.openshift.io/v1", "Route", "routes");
/// let kinds = ComponentKinds::default().with(routes);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct ComponentKinds {
    listed: BTreeSet<ApiResource>,
    unlisted: bool,
}

impl ComponentKinds {
    /// Exactly these kinds.
    pub fn only(resources: impl IntoIterator<Item = ApiResource>) -> Self {
        Self {
            listed: resources.into_iter().collect(),
            unlisted: false,
        }
    }

    /// These kinds and one more.
    pub fn with(mut self, resource: ApiResource) -> Self {
        self.listed.insert(resource);
        self
    }

    /// Also creates any other kind, as far as the operator is given permission to get, create and
    /// delete it by other means than its generated role. Such objects are polled, not watched.
    pub fn with_unlisted(self) -> Self {
        Self {
            unlisted: true,
            ..self
        }
    }

    pub(crate) fn listed(&self) -> impl Iterator<Item = &ApiResource> {
        self.listed.iter()
    }

    /// Why objects of this kind may not be wrapped, if they may not.
    pub(crate) fn objection(&self, gvk: &Gvk) -> Option<String> {
        let allowed = self.unlisted || self.listed.iter().any(|listed| listed.gvk() == gvk);
        (!allowed).then(|| {
            format!("the operator is not configured to create {gvk}; add it to its component kinds")
        })
    }
}

impl Default for ComponentKinds {
    fn default() -> Self {
        let known = KnownKind::wrapped_by_default().cloned();
        let companions = COMPANIONS
            .map(|(api_version, kind, plural)| ApiResource::from_static(api_version, kind, plural));
        Self::only(known.chain(companions))
    }
}

/// Why a kind without namespaces is refused.
pub(crate) fn cluster_scoped(gvk: &Gvk) -> String {
    format!("{gvk} is cluster-scoped, and an AppWrapper holds only objects of its own namespace")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_known_kind_does_not_widen_the_generated_role() {
        let kinds = ComponentKinds::default();
        let mut plurals: Vec<_> = kinds.listed().map(ApiResource::plural).collect();
        plurals.sort_unstable();
        assert_eq!(
            plurals.join(" "),
            "configmaps deployments ingresses jobs jobsets leaderworkersets mpijobs \
             persistentvolumeclaims podgroups podgroups pods pytorchjobs rayclusters rayjobs \
             rayservices services statefulsets tfjobs"
        );
    }
}
