//! A [`GenericJob`] as the reconciler sees it: changes in memory become patches.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{Completion, GenericJob, JobKind};
use crate::kueue::composable::{ComposableJob, Start, Stop};
use crate::kueue::{JobError, PodSet, ReclaimablePods, Workload};
use crate::object::{Condition, Lossless, MetadataOnly, carry_over, merge_patch};
use crate::reconcile::{Event, Observed, Pinned, Plan, Write};

pub(super) type Stored = Lossless<MetadataOnly>;

#[derive(Clone, Debug)]
pub struct SingleJob<J> {
    stored: Arc<Observed<Stored>>,
    json: Arc<Value>,
    job: J,
}

impl<J: GenericJob> SingleJob<J> {
    pub(super) fn new(stored: Arc<Observed<Stored>>, kind: &JobKind<J>) -> Result<Self, JobError> {
        let json = stored
            .to_json()
            .map_err(|error| JobError::Invalid(error.to_string()))?;
        Ok(Self {
            job: kind.decode(&json)?,
            json: Arc::new(json),
            stored,
        })
    }

    pub(super) fn is_skipped(&self) -> bool {
        self.job.skip()
    }

    /// The patches that take the stored job through `steps`.
    fn store(&self, steps: &[J]) -> Result<Plan, JobError> {
        let typed = |job: &J| {
            serde_json::to_value(job).map_err(|error| JobError::Invalid(error.to_string()))
        };
        let (before, mut current) = (typed(&self.job)?, Value::clone(&self.json));
        let mut plan = Plan::new();
        for step in steps {
            let mut next = carry_over(&self.json, &before, &typed(step)?);
            // The API server stores no empty list or map here, so adding one would be sent in every pass.
            if let Some(Value::Object(metadata)) = next.get_mut("metadata") {
                metadata.retain(|key, field| {
                    !current["metadata"][key].is_null() || ![json!([]), json!({})].contains(field)
                });
            }
            if let Some(Value::Object(mut patch)) = merge_patch(&current, &next) {
                let status = patch.remove("status");
                plan.extend((!patch.is_empty()).then(|| Write::patch(self.pinned(), patch.into())));
                plan.extend(status.map(|status| Write::patch_status(self.pinned(), status)));
            }
            current = next;
        }
        Ok(plan)
    }

    fn change(&self, edit: impl FnOnce(&mut J)) -> Result<Plan, JobError> {
        let mut edited = self.job.clone();
        edit(&mut edited);
        self.store(&[edited])
    }

    fn announce(&self, plan: Plan, reason: &str, message: &str) -> Plan {
        if plan.is_empty() {
            plan
        } else {
            plan.then(Event::normal(self.pinned(), reason, message))
        }
    }
}

impl<J: GenericJob> ComposableJob for SingleJob<J> {
    fn pinned(&self) -> &Pinned {
        self.stored.pinned()
    }

    fn metadata(&self) -> &ObjectMeta {
        &self.stored.metadata
    }

    fn pod_sets(&self) -> Result<Vec<PodSet>, JobError> {
        self.job.pod_sets()
    }

    fn is_suspended(&self) -> bool {
        self.job.is_suspended() && !self.job.is_stopping()
    }

    /// A job that has yet to be suspended may have pods that its status does not show.
    fn is_active(&self, _now: Timestamp) -> bool {
        self.job.is_active() || !self.is_suspended()
    }

    fn pods_ready(&self) -> bool {
        self.job.pods_ready()
    }

    fn finished(&self) -> Option<Completion> {
        self.job.finished()
    }

    fn start(&self, start: &Start<'_>) -> Result<Plan, JobError> {
        let mut running = self.job.clone();
        running.run(start.infos)?;
        Ok(self.announce(self.store(&[running])?, "Started", start.message))
    }

    fn stop(&self, stop: &Stop<'_>) -> Result<Plan, JobError> {
        if self.is_suspended() {
            return Ok(Plan::new());
        }
        Ok(self.announce(
            self.store(&self.job.stop_steps(stop.original, stop.reason))?,
            "Stopped",
            stop.message,
        ))
    }

    fn is_stopping(&self) -> bool {
        self.job.is_stopping()
    }

    fn finalize(&self) -> Result<Plan, JobError> {
        self.change(J::finalize)
    }

    fn is_top_level(&self) -> bool {
        self.job.is_top_level()
    }

    fn suspend_as_child(&self) -> Result<Plan, JobError> {
        Ok(self.announce(
            self.change(J::suspend)?,
            "Suspended",
            "The job that owns this one is not admitted",
        ))
    }

    fn reclaimable_pods(&self) -> Vec<ReclaimablePods> {
        self.job.reclaimable_pods()
    }

    fn priority_class(&self) -> Option<String> {
        self.job.priority_class()
    }

    fn workload_conditions(&self, workload: &Workload) -> Vec<Condition> {
        self.job.workload_conditions(workload)
    }

    fn workload_active(&self) -> Option<bool> {
        self.job.workload_active()
    }
}
