//! Creating a wrapper's objects, in order and so that a crash at any point loses none.

use std::time::Duration;

use serde_json::Value;
use workload_core::admission::FieldError;
use workload_core::kueue::keys::QUEUE_NAME;
use workload_core::object::{Condition, ConditionStatus};
use workload_core::reconcile::{FailedWrite, Plan, Write};

use super::placement::place;
use super::progress::{Progress, Retry};
use super::snapshot::{address, is_attempted, is_created};
use crate::cluster::after;
use crate::components::{Presence, is_permanent};
use crate::template::Template;
use crate::v1beta2::ConditionType::ResourcesDeployed;
use crate::v1beta2::pod_sets::within;
use crate::v1beta2::validation::component_errors;
use crate::v1beta2::{Component, Phase, PodSet, keys};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_mins(5);
const ERRORED: &str = "ComponentCreationErrored";

impl Progress<'_> {
    pub(super) fn create_components(&mut self) {
        let missing = match self.missing_objects() {
            Ok(missing) => missing,
            Err(error) => return self.fail(Retry::Never, "CreateFailed", &error.to_string()),
        };
        if let Some(failed) = &self.seen.failed_creation
            && let Some((position, _)) = missing
                .iter()
                .find(|(_, write)| write.object() == failed.object)
        {
            return self.creation_failed(*position, failed);
        }

        let namespace = self.seen.wrapper.namespace();
        for (position, write) in &missing {
            let object = write.object();
            if let Some(status) = self.status.component_status.get_mut(*position)
                && !(is_attempted(status) && address(status, namespace) == object)
            {
                object.gvk.api_version().clone_into(&mut status.api_version);
                object.gvk.kind().clone_into(&mut status.kind);
                status.name = object.name;
                self.mark(
                    *position,
                    ConditionStatus::Unknown,
                    "ComponentCreationInitiated",
                    "",
                );
            }
        }
        let (positions, writes): (Vec<_>, Vec<_>) = missing.into_iter().unzip();
        if !writes.is_empty() {
            self.then(Plan::from_iter(writes));
        }
        for position in positions {
            self.mark_created(position);
        }
        self.status.phase = Phase::Running;
    }

    /// The creations still to be made, by position. Objects that turn out to exist are marked so.
    fn missing_objects(&mut self) -> Result<Vec<(usize, Write)>, FieldError> {
        let wrapper = &self.seen.wrapper;
        let (components, recorded) = (&wrapper.spec.components, &wrapper.status.component_status);
        if components.len() != recorded.len() {
            return Err(FieldError::forbidden(
                "spec.components",
                "changed while the AppWrapper ran",
            ));
        }
        // There may be no webhook.
        component_errors(wrapper)
            .0
            .into_iter()
            .next()
            .map_or(Ok(()), Err)?;

        let mut missing = Vec::new();
        for (position, (component, status)) in components.iter().zip(recorded).enumerate() {
            match self.seen.components.get(position).map(|it| &it.presence) {
                _ if is_created(status) => {}
                Some(Presence::Owned(_)) => self.mark_created(position),
                Some(Presence::Foreign(_)) => {
                    let problem = format!(
                        "{} {} exists and is not this AppWrapper's",
                        status.kind, status.name
                    );
                    return Err(within(position)(FieldError::forbidden(
                        "template.metadata.name",
                        problem,
                    )));
                }
                Some(Presence::Absent) | None => {
                    let object = self
                        .object_for(position, component, &status.pod_sets)
                        .map_err(within(position))?;
                    missing.push((position, Write::create(object)));
                }
            }
        }
        Ok(missing)
    }

    fn object_for(
        &mut self,
        position: usize,
        component: &Component,
        pod_sets: &[PodSet],
    ) -> Result<Value, FieldError> {
        let (wrapper, config) = (&self.seen.wrapper, self.config);
        let template = Template::parse(&component.template, "template", wrapper.namespace())?;
        if let Some(Some(obstacle)) = self.seen.obstacles.get(position) {
            self.mark(position, false, ERRORED, obstacle);
            return Err(FieldError::forbidden("template", obstacle));
        }

        let mut labels = vec![(keys::OWNER_LABEL, wrapper.name())];
        if config.labels_children && !pod_sets.is_empty() {
            labels.push((QUEUE_NAME, keys::ADMITTED_QUEUE));
        }
        let mut object = template.instantiate(wrapper.pinned(), position, &labels);
        for (index, pod_set) in pod_sets.iter().enumerate() {
            let (path, _) = component.resolve(pod_set, index)?;
            let info = component
                .pod_set_infos
                .get(index)
                .cloned()
                .unwrap_or_default();
            let invalid = |error: &dyn std::error::Error| FieldError::invalid(&pod_set.path, error);
            let template = path.get_mut(&mut object).map_err(|error| invalid(&error))?;
            place(template, info, wrapper.name(), config).map_err(|error| invalid(&error))?;
        }
        Ok(object)
    }

    fn creation_failed(&mut self, position: usize, failed: &FailedWrite) {
        let message = format!("spec.components[{position}]: {failed}");
        // Only the first message is stored: a write would trigger the next try at once.
        let status = self.status.component_status.get(position);
        let condition = status.and_then(|status| status.conditions.get(ResourcesDeployed.as_str()));
        let refused = condition.filter(|condition| condition.reason == ERRORED);
        let first_refusal = refused.and_then(Condition::since);
        if refused.is_none() {
            self.mark(position, false, ERRORED, &failed.error.message);
        }
        let allowance = self.settings.tolerance.admission_grace_period;
        if is_permanent(failed.error.kind) {
            self.fail(Retry::Never, "CreateFailed", &message);
        } else if self.has_passed(allowance, self.since(ResourcesDeployed)) {
            self.fail(Retry::Counted, "CreateFailed", &message);
        } else {
            // Waiting as long again as it has been refused doubles the pause each time.
            let refused_for = self.now.duration_since(first_refusal.unwrap_or(self.now));
            let pause = Duration::try_from(refused_for).unwrap_or_default();
            self.wake_at(after(self.now, pause.clamp(FIRST_RETRY, LONGEST_RETRY)));
        }
    }

    fn mark_created(&mut self, position: usize) {
        self.mark(position, true, "ComponentCreatedSuccessfully", "");
    }

    fn mark(
        &mut self,
        position: usize,
        exists: impl Into<ConditionStatus>,
        reason: &str,
        message: &str,
    ) {
        if let Some(status) = self.status.component_status.get_mut(position) {
            let condition = Condition::new(ResourcesDeployed.as_str(), exists, reason, message);
            status.conditions.set(condition, self.now);
        }
    }
}
