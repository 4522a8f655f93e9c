//! Finding the pods of an elastic job, and the job of a pod.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;

use super::census::Census;
use super::marks::{UNGATED_FOR, chain_of};
use super::view::CachedPod;
use crate::kinds::Scaling;
use crate::kueue::composable::{SeenWorkload, Workloads};
use crate::kueue::{Workload, keys};
use crate::object::{ApiResource, Gvk, MetaExt};
use crate::reconcile::{
    Declaration, Index, Observed, Permission, Pinned, ReadError, Reader, Selector, Verb, Watch,
};

/// Scheduling gates are on by default from this version.
const OLDEST_KUBERNETES: u32 = 27;

const BY_CHAIN: Index<CachedPod> = Index::new("workload-slice-name", |pod| {
    Vec::from_iter(pod.0.as_ref().map(|member| member.chain.clone()))
});

/// The pods of started jobs. A label of our own would be narrower, but the template of a Job that
/// Kueue has started cannot be given one.
fn pods() -> Watch<CachedPod> {
    Watch::new(ApiResource::of::<Pod>()).selecting(Selector::all().exists(keys::POD_SET))
}

pub(in crate::kueue) fn declare(declaration: Declaration, workloads: &Workloads) -> Declaration {
    let own = workloads.clone();
    workloads
        .declare_chains(declaration)
        .watch_changes(&pods(), move |change, cache| {
            let [old, new] = [change.old, change.new].map(|pod| pod?.0.as_ref());
            let jobs = |pod: &Observed<CachedPod>| {
                let member = pod.0.as_ref().filter(|_| old != new)?;
                own.job_of_chain(cache, pod.namespace(), &member.chain)
            };
            change.both().filter_map(jobs).collect()
        })
        .index(&pods(), &BY_CHAIN)
        .permit(Permission::new(pods().resource(), [Verb::Patch]))
        .require_kubernetes(OLDEST_KUBERNETES)
}

/// Counts the pods of `job`. To confirm a plan, its slices and the pods that we have ungated are
/// read live: only there can a stale cache show room that is not there.
pub(in crate::kueue) async fn observe(
    job: &Pinned,
    scaling: Scaling,
    slices: &mut Vec<SeenWorkload>,
    workloads: &Workloads,
    cluster: &Reader<'_>,
) -> Result<Census, ReadError> {
    let (namespace, mut ungated) = (&job.object.namespace, Vec::new());
    if cluster.is_confirming() {
        let labelled = |key| Selector::all().equals(key, &job.uid);
        let kind = workloads.watch().resource().gvk();
        let live: Vec<Observed<Workload>> =
            (cluster.list_live(kind, namespace, &labelled(keys::JOB_UID))).await?;
        slices.retain(|slice| slice.metadata.label(keys::JOB_UID) != Some(&job.uid));
        slices.extend(live.into_iter().map(Arc::new));
        ungated = (cluster.list_live(&Gvk::of::<Pod>(), namespace, &labelled(UNGATED_FOR))).await?;
    }
    let own = (slices.iter()).filter(|slice| slice.metadata.is_controlled_by(&job.uid));
    let chains: BTreeSet<_> = own.map(|slice| chain_of(slice)).collect();
    let mut found = Vec::new();
    for chain in chains {
        found.extend(cluster.lookup(&pods(), &BY_CHAIN, namespace, chain)?);
    }
    let by_name: BTreeMap<_, _> = (found.into_iter())
        .chain(ungated.into_iter().map(Arc::new))
        .map(|pod| (pod.name().to_owned(), pod))
        .collect();
    Ok(Census {
        scaling,
        pods: by_name.into_values().collect(),
    })
}
