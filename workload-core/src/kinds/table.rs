use std::sync::LazyLock;

use super::entry::{KnownKind, OwnerRole};
use super::projects::{
    appwrapper, batch, flink, jobset, kubeflow, kubernetes, leader_worker_set, notebook, ray, spark,
};
use crate::object::{ApiResource, Gvk};

static KINDS: LazyLock<Vec<KnownKind>> = LazyLock::new(|| {
    vec![
        kubernetes::pod(),
        batch::job(),
        kubernetes::deployment(),
        kubernetes::stateful_set(),
        jobset::job_set(),
        kubeflow::pytorch_job(),
        kubeflow::tf_job(),
        kubeflow::mpi_job(),
        ray::cluster(),
        ray::job(),
        ray::service(),
        ray::cluster_v1alpha1(),
        kubernetes::replica_set(),
        appwrapper::app_wrapper(),
        kubeflow::jax_job(),
        kubeflow::paddle_job(),
        kubeflow::xgboost_job(),
        kubeflow::train_job(),
        leader_worker_set::leader_worker_set(),
    ]
});

/// Kinds without layouts, which only queueing can use. To sessions and wrappers they stay unknown.
static ASSEMBLED: LazyLock<[KnownKind; 3]> = LazyLock::new(|| {
    [
        flink::deployment(),
        notebook::notebook(),
        spark::application(),
    ]
});

impl KnownKind {
    /// The whole table. Derive no permissions from this: they come from
    /// [`owners`](Self::owners) and [`wrapped_by_default`](Self::wrapped_by_default).
    pub fn all() -> &'static [Self] {
        &KINDS
    }

    /// The row with exactly this group, version and kind.
    pub fn find(gvk: &Gvk) -> Option<&'static Self> {
        KINDS.iter().find(|kind| kind.resource.gvk() == gvk)
    }

    /// As [`find`](Self::find), and among the kinds that only queueing knows.
    pub(crate) fn find_for_queueing(gvk: &Gvk) -> Option<&'static Self> {
        Self::find(gvk).or_else(|| ASSEMBLED.iter().find(|kind| kind.resource.gvk() == gvk))
    }

    /// The kinds that have this role.
    #[doc(hidden)]
    pub fn owners(role: OwnerRole) -> impl Iterator<Item = &'static ApiResource> {
        let kinds = KINDS.iter().filter(move |kind| kind.owner_role == role);
        kinds.map(Self::resource)
    }

    /// The kinds that an AppWrapper may hold without being configured to.
    #[doc(hidden)]
    pub fn wrapped_by_default() -> impl Iterator<Item = &'static ApiResource> {
        let kinds = KINDS.iter().filter(|kind| kind.wrapped_by_default);
        kinds.map(Self::resource)
    }
}
