//! AppWrappers as jobs that Kueue can queue.

mod image;
mod reduced;
#[cfg(test)]
mod tests;

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use workload_core::admission::FieldError;
use workload_core::kinds::PodIndexing;
use workload_core::kueue::{self, Completion, GenericJob, JobError, JobKind, JobReconciler};

use super::pod_sets::{checked_count, within};
use super::{AppWrapper, ConditionType, Phase, PodSet, PodSetInfo, keys};
use crate::cluster::after;
use crate::template::name_or_prefix;
use crate::v1beta2::validation::refusals;

/// A little more than the default ceiling on the time after which deletion is forced.
const LONGEST_DELETION: Duration = Duration::from_hours(25);

/// Makes a Workload for each AppWrapper, and suspends and resumes the wrapper as Kueue decides.
/// Run it only where Kueue's own AppWrapper integration is off.
///
/// ```
/// use workload_appwrapper::v1beta2::WorkloadReconciler;
/// use workload_core::kueue::{JobKind, Options};
///
/// let reconciler = WorkloadReconciler::new(JobKind::of(), Options::new());
/// ```
pub type WorkloadReconciler = JobReconciler<JobKind<AppWrapper>>;

/// Pod sets are named `<wrapper>-<n>`, counting over all components. Running a wrapper records each
/// info beside its component and leaves the templates alone.
impl GenericJob for AppWrapper {
    fn is_suspended(&self) -> bool {
        self.spec.suspend
    }

    fn suspend(&mut self) {
        self.spec.suspend = true;
    }

    fn pod_sets(&self) -> Result<Vec<kueue::PodSet>, JobError> {
        let pod_sets = self.component_pod_sets().map_err(invalid)?;
        // Before it is stored, a wrapper may have only the start of its name.
        let stem = name_or_prefix(&self.metadata, "metadata.name").map_err(invalid)?;
        let stem = stem.trim_end_matches('-');
        let mut all = Vec::new();
        for (position, (component, pod_sets)) in
            self.spec.components.iter().zip(pod_sets).enumerate()
        {
            let located = |error| invalid(within(position)(error));
            for (index, pod_set) in pod_sets.iter().enumerate() {
                let template = component
                    .charged_template(pod_set, index)
                    .map_err(located)?;
                let count = checked_count(pod_set, index).map_err(located)?;
                let name = format!("{stem}-{}", all.len()).to_lowercase();
                let queued = kueue::PodSet::new(name, count, &reduced::template(&template))
                    .map_err(|error| located(FieldError::invalid(&pod_set.path, error)))?;
                all.push(queued.with_indexing(&indexing(pod_set)));
            }
        }
        Ok(all)
    }

    fn run(&mut self, infos: &[kueue::PodSetInfo]) -> Result<(), JobError> {
        let pod_sets = self.component_pod_sets().map_err(invalid)?;
        let shares: Vec<usize> = pod_sets.iter().map(|sets| sets.len()).collect();
        let (expected, found) = (shares.iter().sum(), infos.len());
        if expected != found {
            return Err(JobError::InfoCount { expected, found });
        }
        let mut infos = infos.iter().cloned().map(|info| PodSetInfo {
            annotations: info.annotations,
            labels: info.labels,
            node_selector: info.node_selector,
            tolerations: info.tolerations,
            scheduling_gates: info.scheduling_gates,
            ..PodSetInfo::default()
        });
        for (component, share) in self.spec.components.iter_mut().zip(shares) {
            component.pod_set_infos = infos.by_ref().take(share).collect();
        }
        self.spec.suspend = false;
        Ok(())
    }

    fn restore(&mut self, _: &[kueue::PodSetInfo]) -> Result<bool, JobError> {
        let mut changed = false;
        for component in &mut self.spec.components {
            changed |= !std::mem::take(&mut component.pod_set_infos).is_empty();
        }
        Ok(changed)
    }

    fn finished(&self) -> Option<Completion> {
        match self.status.phase {
            Phase::Succeeded => Some(Completion::Succeeded(
                "AppWrapper finished successfully".into(),
            )),
            // Its pods use their quota until they are gone.
            Phase::Failed if !self.status.is(ConditionType::ResourcesDeployed) => {
                Some(Completion::Failed("AppWrapper failed".into()))
            }
            _ => None,
        }
    }

    fn is_active(&self) -> bool {
        self.status.is(ConditionType::QuotaReserved)
    }

    fn pods_ready(&self) -> bool {
        self.status.is(ConditionType::PodsReady)
    }

    /// A deleted wrapper uses its quota until the lifecycle reconciler has removed its pods.
    fn terminating_until(&self) -> Option<Timestamp> {
        let deleted = self.metadata.deletion_timestamp.as_ref()?;
        self.is_active().then(|| after(deleted.0, LONGEST_DELETION))
    }

    fn controller_name() -> Option<&'static str> {
        Some(keys::CONTROLLER_NAME)
    }

    fn validate(&self, old: Option<&Self>) -> Vec<FieldError> {
        old.map_or_else(|| refusals(self), |_| Vec::new())
    }
}

fn indexing(pod_set: &PodSet) -> PodIndexing {
    let hint = |key| pod_set.annotations.get(key).cloned();
    let mut indexing = PodIndexing::default();
    indexing.pod_index_label = hint(keys::POD_INDEX_LABEL);
    indexing.sub_group_index_label = hint(keys::SUB_GROUP_INDEX_LABEL);
    indexing.sub_group_count = hint(keys::SUB_GROUP_COUNT).and_then(|count| count.parse().ok());
    indexing
}

fn invalid(error: FieldError) -> JobError {
    JobError::other(error)
}
