//! The few cluster-wide objects that Workloads refer to: flavors and priority classes.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::core::v1::PodSchedulingGate;
use k8s_openapi::api::scheduling::v1::PriorityClass;
use serde::Deserialize;

use crate::kueue::elastic::marks;
use crate::kueue::{
    JobError, KueueVersion, PodSet, PodSetAssignment, PodSetInfo, PriorityClassRef, ResourceFlavor,
    TopologyRequest, Workload, WorkloadPriorityClass, keys,
};
use crate::names::NameRule;
use crate::object::ApiResource;
use crate::reconcile::{Cache, Declaration, Observed, ReadError, SharedError, Watch};

/// Either sort of priority class.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::kueue) struct Class {
    value: i32,
    global_default: bool,
}

#[derive(Debug)]
pub(in crate::kueue) struct CatalogWatches {
    flavors: Watch<ResourceFlavor>,
    workload_classes: Watch<Class>,
    pod_classes: Watch<Class>,
}

impl CatalogWatches {
    pub(in crate::kueue) fn new(version: KueueVersion) -> Self {
        Self {
            flavors: Watch::new(version.resource::<ResourceFlavor>()).optional(),
            workload_classes: Watch::new(version.resource::<WorkloadPriorityClass>()).optional(),
            pod_classes: Watch::new(ApiResource::of::<PriorityClass>()),
        }
    }

    pub(in crate::kueue) fn declare(&self, declaration: Declaration) -> Declaration {
        declaration
            .read(&self.flavors)
            .read(&self.workload_classes)
            .read(&self.pod_classes)
    }

    pub(in crate::kueue) fn read(&self, cache: &Cache) -> Result<Catalog, ReadError> {
        Ok(Catalog {
            flavors: cache.list(&self.flavors, "")?,
            workload_classes: cache.list(&self.workload_classes, "")?,
            pod_classes: cache.list(&self.pod_classes, "")?,
        })
    }
}

#[derive(Debug, Default)]
pub(in crate::kueue) struct Catalog {
    flavors: Vec<Arc<Observed<ResourceFlavor>>>,
    workload_classes: Vec<Arc<Observed<Class>>>,
    pod_classes: Vec<Arc<Observed<Class>>>,
}

/// Something that may yet be created, so the pass is retried.
#[derive(Debug, thiserror::Error)]
#[error("{kind} {name:?} does not exist; create it or name another")]
pub(in crate::kueue) struct Missing {
    kind: &'static str,
    name: String,
}

#[derive(Debug)]
pub(in crate::kueue) enum GrantError {
    Missing(Missing),
    Unfit(JobError),
}

fn named<'a, T>(
    objects: &'a [Arc<Observed<T>>],
    kind: &'static str,
    name: &str,
) -> Result<&'a T, Missing> {
    let found = objects.iter().find(|object| object.name() == name);
    found.map(|object| &***object).ok_or_else(|| Missing {
        kind,
        name: name.to_owned(),
    })
}

impl Catalog {
    /// Sets the priority from the first that applies: the WorkloadPriorityClass, the pods' class as
    /// the job or else a template names it, and the cluster's default.
    pub(in crate::kueue) fn prioritize(
        &self,
        workload: &mut Workload,
        workload_class: &str,
        pod_class: Option<&str>,
    ) -> Result<(), Missing> {
        let mut in_templates = workload
            .spec
            .pod_sets
            .iter()
            .filter_map(|set| set.template.pointer("/spec/priorityClassName")?.as_str());
        let pod_class = pod_class
            .or_else(|| in_templates.find(|name| !name.is_empty()))
            .unwrap_or_default();
        let (class, value) = if !workload_class.is_empty() {
            let class = named(
                &self.workload_classes,
                "WorkloadPriorityClass",
                workload_class,
            )?;
            (
                Some(PriorityClassRef::Workload(workload_class.to_owned())),
                class.value,
            )
        } else if !pod_class.is_empty() {
            (
                Some(PriorityClassRef::Pod(pod_class.to_owned())),
                named(&self.pod_classes, "PriorityClass", pod_class)?.value,
            )
        } else {
            let default = self
                .pod_classes
                .iter()
                .filter(|class| class.global_default)
                .min_by_key(|class| class.value);
            default.map_or((None, 0), |class| {
                (
                    Some(PriorityClassRef::Pod(class.name().to_owned())),
                    class.value,
                )
            })
        };
        workload.set_priority(class, value);
        Ok(())
    }

    /// What the admission of `workload` adds to each of its pod sets.
    pub(in crate::kueue) fn granted(
        &self,
        workload: &Workload,
    ) -> Result<Vec<PodSetInfo>, GrantError> {
        let Some(admission) = &workload.status.admission else {
            return Ok(Vec::new());
        };
        let (sets, assignments) = (&workload.spec.pod_sets, &admission.pod_set_assignments);
        if sets.len() != assignments.len() {
            return Err(GrantError::Unfit(JobError::InfoCount {
                expected: sets.len(),
                found: assignments.len(),
            }));
        }
        let grant = |(set, assignment): (&PodSet, &PodSetAssignment)| {
            let mut info = self
                .placement(set, assignment)
                .map_err(GrantError::Missing)?;
            // Being admitted again without the pods that are done is no partial admission.
            if info.count
                == set
                    .count
                    .saturating_sub(workload.status.reclaimed(&set.name))
            {
                info.count = set.count;
            }
            info.annotations.insert(
                keys::WORKLOAD.into(),
                workload.metadata.name.clone().unwrap_or_default(),
            );
            info.labels
                .insert(keys::POD_SET.into(), assignment.name.clone());
            // A queue's name may be longer than a label's value.
            if NameRule::LabelValue.accepts(&workload.spec.queue_name) {
                info.labels.insert(
                    keys::LOCAL_QUEUE_NAME.into(),
                    workload.spec.queue_name.clone(),
                );
            }
            if NameRule::DnsLabel.accepts(&admission.cluster_queue) {
                info.labels.insert(
                    keys::CLUSTER_QUEUE_NAME.into(),
                    admission.cluster_queue.clone(),
                );
            }
            if workload.is_copy() {
                (info.labels).insert(keys::MULTIKUEUE_WORKER_POD.into(), "true".into());
            }
            marks::add_start(&mut info, workload);
            add_check_updates(&mut info, workload).map_err(GrantError::Unfit)?;
            Ok(info)
        };
        sets.iter().zip(assignments).map(grant).collect()
    }

    fn placement(
        &self,
        set: &PodSet,
        assignment: &PodSetAssignment,
    ) -> Result<PodSetInfo, Missing> {
        let mut info = PodSetInfo {
            name: assignment.name.clone(),
            count: assignment.count.unwrap_or(set.count),
            ..PodSetInfo::default()
        };
        for name in assignment.flavors.values().collect::<BTreeSet<_>>() {
            let flavor = &named(&self.flavors, "ResourceFlavor", name)?.spec;
            info.node_selector.extend(flavor.node_labels.clone());
            info.add_tolerations(&flavor.tolerations);
        }
        if assignment.topology_assignment.is_some() {
            info.scheduling_gates.push(PodSchedulingGate {
                name: keys::TOPOLOGY_GATE.into(),
            });
            if !set
                .topology_request
                .as_ref()
                .is_some_and(TopologyRequest::is_explicit)
            {
                info.annotations
                    .insert(keys::UNCONSTRAINED_TOPOLOGY.into(), "true".into());
            }
        }
        Ok(info)
    }
}

fn add_check_updates(info: &mut PodSetInfo, workload: &Workload) -> Result<(), JobError> {
    for check in &workload.status.admission_checks {
        let ours = check
            .pod_set_updates
            .iter()
            .find(|update| update.get("name").is_some_and(|name| *name == info.name));
        let Some(update) = ours else { continue };
        let update = PodSetInfo::deserialize(update);
        info.merge(&update.map_err(|error| JobError::PodSetUpdate {
            check: check.name.clone(),
            source: SharedError::new(error),
        })?)?;
    }
    Ok(())
}
