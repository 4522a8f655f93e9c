//! Creating the objects that are missing, once every item has been checked.

use k8s_openapi::jiff::Timestamp;
use workload_core::admission::FieldError;
use workload_core::reconcile::{ApiErrorKind, Event, FailedWrite, Observed, Plan, Verb, Write};

use super::failure::{Severity, fail, startup_deadline};
use super::hand_over::is_left_over;
use super::objects::ItemObjects;
use crate::components::{Presence, is_permanent};
use crate::template::{Template, check_wrapper_name};
use crate::v1beta1::items::template_field;
use crate::v1beta1::keys::{NAME_LABEL, NAMESPACE_LABEL};
use crate::v1beta1::wrapper::{StatusChange, Wrapper};
use crate::v1beta1::{State, Step};

/// `failed` is the write that ended the last pass, if one did.
pub(super) fn create(
    wrapper: &Observed<Wrapper>,
    items: &ItemObjects,
    failed: Option<&FailedWrite>,
    now: Timestamp,
) -> Plan {
    let creations = match creations(wrapper, items) {
        Ok(creations) => creations,
        Err(error) => return fail(wrapper, Severity::Fatal, &error.to_string(), now),
    };
    let mut missing = items
        .found
        .iter()
        .filter(|it| matches!(it.object.presence, Presence::Absent));
    if let Some(failed) = failed.filter(|failed| failed.verb == Verb::Create)
        && let Some(item) = missing.find(|item| item.object.address == failed.object)
        && let Some(severity) = severity(failed.error.kind, now < startup_deadline(wrapper))
    {
        let reason = format!("{}: {failed}", template_field(item.position));
        return fail(wrapper, severity, &reason, now);
    }
    creations.then(StatusChange::by_runner(wrapper, now).to(State::Running, Step::Created))
}

fn creations(wrapper: &Observed<Wrapper>, items: &ItemObjects) -> Result<Plan, FieldError> {
    let (name, namespace) = (wrapper.name(), wrapper.namespace());
    check_wrapper_name(name)?;
    if let Some(error) = wrapper.demand.as_ref().err().or(items.obstacle.as_ref()) {
        return Err(error.clone());
    }
    let labels = [(NAME_LABEL, name), (NAMESPACE_LABEL, namespace)];
    let mut plan = Plan::new();
    for item in &items.found {
        let (field, address) = (template_field(item.position), &item.object.address);
        match &item.object.presence {
            Presence::Owned(_) => {}
            Presence::Foreign(other) if !item.object.makes_pods && is_left_over(other, wrapper) => {
                let message = format!(
                    "{address} has no owner and no label, so it is used as it is and will not be deleted"
                );
                plan.push(Event::warning(wrapper.pinned(), "Reused", message));
            }
            Presence::Foreign(_) => {
                let problem = format!(
                    "{address} exists and is not this AppWrapper's; delete it or use another name"
                );
                return Err(FieldError::forbidden(field, problem));
            }
            Presence::Absent => {
                let template = Template::parse(&item.template, &field, namespace)?;
                let object = template.instantiate(wrapper.pinned(), item.position, &labels);
                plan.push(Write::create(object));
            }
        }
    }
    Ok(plan)
}

/// What a refused creation costs; `None` if it is only to be repeated.
fn severity(refusal: ApiErrorKind, has_time: bool) -> Option<Severity> {
    match refusal {
        _ if is_permanent(refusal) => Some(Severity::Fatal),
        // A brief outage of the API server should not cost a restart.
        ApiErrorKind::Unavailable | ApiErrorKind::Conflict | ApiErrorKind::AlreadyExists
            if has_time =>
        {
            None
        }
        _ => Some(Severity::Transient),
    }
}
