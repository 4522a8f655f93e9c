use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::Timestamp;

use super::catalog::Catalog;
use crate::kueue::metadata::{admission_gates, max_execution_time, queue_name};
use crate::kueue::podset::equivalence;
use crate::kueue::{Options, PodSet, Workload, WorkloadName, WorkloadSpec, keys};
use crate::names::NameRule;
use crate::reconcile::Pinned;

/// What a [`ComposableJob`](super::ComposableJob) may use while one pass is decided.
#[derive(Debug)]
#[doc(hidden)]
pub struct JobContext<'a> {
    pub(in crate::kueue) options: &'a Options,
    pub(in crate::kueue) catalog: &'a Catalog,
    pub(in crate::kueue) now: Timestamp,
}

impl JobContext<'_> {
    /// The time of the pass.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// The keys of the labels that a Workload takes from its job.
    pub fn label_keys_to_copy(&self) -> &[String] {
        &self.options.label_keys_to_copy
    }

    /// A Workload without owners, with the finalizer and with the queue, execution time, labels and
    /// annotations that `source`, a job's metadata, gives.
    pub fn new_workload(
        &self,
        namespace: &str,
        name: String,
        source: &ObjectMeta,
        mut pod_sets: Vec<PodSet>,
    ) -> Workload {
        pod_sets.iter_mut().for_each(PodSet::forget_admission);
        let those = |entries: &Option<BTreeMap<String, String>>,
                     wanted: &dyn Fn(&String) -> bool| {
            let chosen = entries.iter().flatten().filter(|(key, _)| wanted(key));
            Some(
                chosen
                    .map(|(key, value)| (key.clone(), value.clone()))
                    .collect::<BTreeMap<_, _>>(),
            )
            .filter(|map| !map.is_empty())
        };
        Workload {
            api_version: self.options.version,
            metadata: ObjectMeta {
                name: Some(name),
                namespace: Some(namespace.to_owned()),
                labels: those(&source.labels, &|key| {
                    self.label_keys_to_copy().contains(key)
                }),
                annotations: those(&source.annotations, &|key| {
                    key.starts_with(keys::PROVISIONING_PREFIX)
                        || (key == keys::ADMISSION_GATED_BY && admission_gates(source).is_some())
                }),
                finalizers: Some(vec![keys::RESOURCE_IN_USE.to_owned()]),
                ..ObjectMeta::default()
            },
            spec: WorkloadSpec {
                pod_sets,
                queue_name: queue_name(source).to_owned(),
                maximum_execution_time_seconds: max_execution_time(source),
                ..WorkloadSpec::default()
            },
            ..Workload::default()
        }
    }

    /// The Workload of a job that is one object: named after it, and controlled by it.
    pub fn controlled_workload(
        &self,
        owner: &Pinned,
        metadata: &ObjectMeta,
        pod_sets: Vec<PodSet>,
    ) -> Workload {
        let name = WorkloadName::new(&owner.object.gvk, &owner.object.name, &owner.uid).to_string();
        let mut workload = self.new_workload(&owner.object.namespace, name, metadata, pod_sets);
        workload.metadata.owner_references = Some(vec![owner.controller_reference()]);
        if NameRule::LabelValue.accepts(&owner.uid) {
            workload
                .metadata
                .labels
                .get_or_insert_default()
                .insert(keys::JOB_UID.to_owned(), owner.uid.clone());
        }
        workload
    }

    /// Whether a job with this metadata and these pod sets has the execution time, counts,
    /// containers, requests and tolerations of `workload`, as stored or as admitted.
    pub fn is_equivalent(
        &self,
        metadata: &ObjectMeta,
        pod_sets: &[PodSet],
        suspended: bool,
        workload: &Workload,
    ) -> bool {
        // Tolerations are compared only until admission. A grant that cannot be worked out is
        // reported when the job is to start.
        let granted = (!workload.is_admitted())
            .then(|| self.catalog.granted(workload).ok())
            .flatten();
        workload.spec.maximum_execution_time_seconds == max_execution_time(metadata)
            && equivalence::matches(pod_sets, suspended, workload, granted.as_deref())
    }
}
