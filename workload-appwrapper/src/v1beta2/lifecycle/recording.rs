//! Recording a wrapper's pod sets in its status, from where Kueue takes what it charges.

use serde_json::{Map, json};
use workload_core::admission::FieldError;
use workload_core::reconcile::{Plan, Write};

use super::progress::{Progress, Retry};
use crate::v1beta2::{Component, ComponentStatus};

impl Progress<'_> {
    pub(super) fn has_pod_sets(&self) -> bool {
        self.status.component_status.len() == self.seen.wrapper.spec.components.len()
    }

    /// Gives each component its pod sets in the status, or fails the wrapper and returns false.
    pub(super) fn record_pod_sets(&mut self) -> bool {
        let recorded = self.try_to_record_pod_sets();
        if let Err(error) = &recorded {
            self.fail(Retry::Never, "CreateFailed", &error.to_string());
        }
        recorded.is_ok()
    }

    fn try_to_record_pod_sets(&mut self) -> Result<(), FieldError> {
        let wrapper = &self.seen.wrapper;
        let pod_sets = wrapper.fresh_pod_sets()?;
        let recorded = self.status.component_status.iter().map(|it| &it.pod_sets);
        if recorded.eq(&pod_sets) {
            return Ok(());
        }

        let mut spec = Map::new();
        let components = wrapper.of_each_component(|component| {
            Ok(Component {
                template: component.completed_template()?.into_owned(),
                ..component.clone()
            })
        })?;
        if components != wrapper.spec.components {
            spec.insert("components".to_owned(), json!(components));
        }
        // Kueue may have been quicker, and admitted fewer pods. It starts the wrapper again once it
        // has admitted these.
        let is_admitted = components.iter().any(|it| !it.pod_set_infos.is_empty());
        if is_admitted
            && !wrapper.spec.suspend
            && wrapper
                .of_each_component(Component::is_miscounted_by_go)?
                .contains(&true)
        {
            spec.insert("suspend".to_owned(), true.into());
        }
        if !spec.is_empty() {
            self.then(Plan::new().then(Write::patch(wrapper.pinned(), json!({"spec": spec}))));
        }

        let statuses = &mut self.status.component_status;
        statuses.resize_with(pod_sets.len(), ComponentStatus::default);
        for (status, pod_sets) in statuses.iter_mut().zip(pod_sets) {
            status.pod_sets = pod_sets;
        }
        Ok(())
    }
}
