use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::Timestamp;

use super::catalog::Catalog;
use super::scope::queue_name;
use super::writes;
use crate::kueue::composable::{ComposableJob, Matching, SeenWorkload};
use crate::kueue::podset::equivalence;
use crate::kueue::{JobError, Options, PodSet, Workload, WorkloadName, WorkloadSpec, keys};
use crate::names::NameRule;
use crate::object::MetaExt;

/// What a [`ComposableJob`] may use while one pass is decided.
#[derive(Debug)]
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
    /// annotations that `job`'s metadata gives.
    pub fn new_workload(
        &self,
        job: &impl ComposableJob,
        name: String,
        pod_sets: Vec<PodSet>,
    ) -> Workload {
        let source = job.metadata();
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
                namespace: Some(job.pinned().object.namespace.clone()),
                labels: those(&source.labels, &|key| {
                    self.label_keys_to_copy().contains(key)
                }),
                annotations: those(&source.annotations, &|key| {
                    key.starts_with(keys::PROVISIONING_PREFIX)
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
    ///
    /// # Errors
    ///
    /// If the job has no pod sets to give.
    pub fn controlled_workload(&self, job: &impl ComposableJob) -> Result<Workload, JobError> {
        let owner = job.pinned();
        let name = WorkloadName::new(&owner.object.gvk, &owner.object.name, &owner.uid).to_string();
        let mut workload = self.new_workload(job, name, job.pod_sets()?);
        workload.metadata.owner_references = Some(vec![owner.controller_reference()]);
        if NameRule::LabelValue.accepts(&owner.uid) {
            workload
                .metadata
                .labels
                .get_or_insert_default()
                .insert(keys::JOB_UID.to_owned(), owner.uid.clone());
        }
        Ok(workload)
    }

    /// Whether `job` has the execution time, counts, containers and tolerations of `workload`, as
    /// stored or as admitted. A job whose pod sets cannot be read matches nothing.
    pub fn is_equivalent(&self, job: &impl ComposableJob, workload: &Workload) -> bool {
        // Tolerations are compared only between reservation and admission.
        let granted = (!workload.is_admitted())
            .then(|| self.catalog.granted(workload).ok())
            .flatten();
        workload.spec.maximum_execution_time_seconds == max_execution_time(job.metadata())
            && job.pod_sets().is_ok_and(|sets| {
                equivalence::matches(&sets, job.is_suspended(), workload, granted.as_deref())
            })
    }

    /// Matches a job that is one object with the first equivalent Workload that it controls.
    /// Those of an earlier job with its name only lose their finalizer.
    pub fn match_controlled(
        &self,
        job: &impl ComposableJob,
        workloads: &[SeenWorkload],
    ) -> Matching {
        let mut matching = Matching::default();
        for workload in workloads {
            if !workload.metadata.is_controlled_by(&job.pinned().uid) {
                matching.upkeep.extend(writes::remove_finalizer(workload));
            } else if matching.matched.is_none() && job.is_equivalent(workload, self) {
                matching.matched = Some(workload.clone());
            } else {
                matching.surplus.push(workload.clone());
            }
        }
        matching
    }
}

/// Anything but a positive number counts as no limit.
pub(in crate::kueue) fn max_execution_time(metadata: &ObjectMeta) -> Option<i32> {
    metadata
        .label(keys::MAX_EXECUTION_TIME)?
        .parse()
        .ok()
        .filter(|seconds| *seconds > 0)
}
