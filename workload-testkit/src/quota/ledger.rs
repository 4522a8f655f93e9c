//! The objects of one namespace, and which pods belong to which Workloads.

use std::collections::BTreeMap;
use std::iter::successors;

use super::amounts::Amounts;
use super::records::{Gating, JobId, Metadata, Owner, Pod, Status, Workload};

/// Owner references can form a circle.
const MOST_ANCESTORS: usize = 16;
const SHOWN_PODS: usize = 8;

/// Each map is by UID.
#[derive(Debug, Default)]
pub(super) struct Ledger {
    pub(super) pods: BTreeMap<String, Pod>,
    pub(super) workloads: BTreeMap<String, Workload>,
    pub(super) owners: BTreeMap<String, Owner>,
    /// Whether a Workload or Kueue's gate has been seen. Until then a queue label may mean nothing.
    pub(super) is_managed: bool,
    pub(super) is_deleting: bool,
}

impl Ledger {
    /// The controllers of an object, from the nearest to the highest.
    pub(super) fn ancestors(&self, of: &Metadata) -> impl Iterator<Item = &Owner> {
        let above = |object: &Metadata| self.owners.get(object.controller.as_ref()?);
        successors(above(of), move |owner| above(&owner.metadata)).take(MOST_ANCESTORS)
    }

    pub(super) fn workloads_of(&self, job: &JobId) -> impl Iterator<Item = &Workload> {
        self.workloads.values().filter(move |workload| {
            match (&workload.job, job) {
                (Some(own), _) => own == job,
                // A prebuilt one that its group has yet to adopt.
                (None, JobId::Group(name)) => workload.metadata.name == *name,
                (None, JobId::Object(_)) => false,
            }
        })
    }

    /// The highest of a pod and its controllers that has a Workload, or else that names a queue.
    pub(super) fn job_of(&self, pod: &Pod) -> Option<JobId> {
        let own = match &pod.group {
            Some(name) => JobId::Group(name.clone()),
            None => JobId::Object(pod.metadata.uid.clone()),
        };
        if pod.gating != Gating::Never {
            return Some(own);
        }
        let mut chain = vec![(own, pod.metadata.names_queue)];
        chain.extend(self.ancestors(&pod.metadata).map(|owner| {
            let Metadata {
                uid, names_queue, ..
            } = &owner.metadata;
            (JobId::Object(uid.clone()), *names_queue)
        }));
        // A pod that names no queue is not queued by a label that it shares with a finished group.
        let has_workload = |(job, names_queue): &&(JobId, bool)| {
            let is_stray = matches!(job, JobId::Group(_)) && !names_queue;
            (self.workloads_of(job))
                .any(|workload| !is_stray || workload.status != Status::Finished)
        };
        let highest = (chain.iter().rev())
            .find(has_workload)
            .or_else(|| chain.iter().rfind(|(_, names_queue)| *names_queue));
        highest.map(|(job, _)| job.clone())
    }

    pub(super) fn metadata_of(&self, uid: &str) -> Option<&Metadata> {
        let owner = self.owners.get(uid).map(|owner| &owner.metadata);
        owner.or_else(|| Some(&self.pods.get(uid)?.metadata))
    }

    /// Whether a later slice has taken over its quota. Kueue is then about to finish it.
    pub(super) fn is_replaced(&self, slice: &Workload) -> bool {
        let replaces = |other: &Workload| {
            other.holds_quota() && other.predecessor.as_ref() == Some(&slice.metadata.name)
        };
        slice.is_slice && self.workloads.values().any(replaces)
    }

    /// Says so if these pods of `job` request more than it has been admitted with.
    pub(super) fn overdraft(&self, job: &JobId, pods: &[&Pod]) -> Option<String> {
        let (mut requested, mut allowed) = (Amounts::default(), Amounts::default());
        for pod in pods {
            requested.add(&pod.requests);
        }
        let counted = self.workloads_of(job).filter(|it| !self.is_replaced(it));
        for allowance in counted.filter_map(Workload::allowance) {
            allowed.add(allowance);
        }
        if !requested.exceeds(&allowed) {
            return None;
        }
        let job = match job {
            JobId::Group(name) => format!("the pod group {name}"),
            JobId::Object(uid) => (self.metadata_of(uid))
                .map_or_else(|| format!("the deleted job {uid}"), ToString::to_string),
        };
        let names = pods.iter().take(SHOWN_PODS).map(|pod| {
            let deleting = pod.metadata.is_deleting();
            let note = if deleting { " (terminating)" } else { "" };
            format!("{}{note}", pod.metadata.name)
        });
        let names = names.collect::<Vec<_>>().join(", ");
        Some(format!(
            "{job} is charged {allowed}, but runs {requested}, in {names}"
        ))
    }
}
