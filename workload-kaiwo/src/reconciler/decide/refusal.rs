//! Reporting a write that the API server or a webhook refuses.

use k8s_openapi::jiff::Timestamp;
use workload_core::object::Condition;
use workload_core::reconcile::{ApiErrorKind, Effect, FailedWrite, Plan};

use super::status::report;
use crate::api::WorkloadStatus;
use crate::handler::Observation;
use crate::reconciler::conditions::{REFUSED, SPEC_ACCEPTED};
use crate::reconciler::subject::Subject;

/// Why one of the writes of `work` was refused, if one was.
pub(super) fn find(subject: &Subject, failed: Option<&FailedWrite>, work: &Plan) -> Option<String> {
    use ApiErrorKind::{Forbidden, Invalid, KindNotServed};
    // The status precedes the work, so with an older one the failure was of an older spec.
    let accepted = subject
        .current(SPEC_ACCEPTED)
        .filter(|_| !work.is_empty())?;
    // The stored message outlasts a restart, and a retry that fails for another reason. Storing each
    // new wording would trigger the next try at once, and so defeat the back-off.
    if accepted.reason == REFUSED {
        return Some(accepted.message.clone());
    }
    let FailedWrite {
        verb,
        object,
        error,
        ..
    } = failed?;
    let is_refused = matches!(error.kind, Invalid | Forbidden | KindNotServed)
        && work.writes().any(|write| write.object() == *object);
    is_refused.then(|| format!("Cannot {} {object}: {}", verb.as_str(), error.message))
}

/// Stores the refusal. Once that is done, tries the refused write again.
///
/// The writes before it have succeeded, so it is the first of `work`. `verdict` is stored right after
/// it, which makes room for the refusal of a later write.
pub(super) fn retry(
    subject: &Subject,
    message: String,
    verdict: Observation,
    mut work: Plan,
    now: Timestamp,
) -> Plan {
    let mut refused = verdict.clone();
    refused.status = WorkloadStatus::Error;
    refused.conditions.retain(|it| it.type_ != SPEC_ACCEPTED);
    let refused = refused.with_condition(Condition::new(SPEC_ACCEPTED, false, REFUSED, &message));
    let refused = report(subject, refused.because(message), now);
    if !refused.is_empty() {
        return refused;
    }
    let is_event = |effect: &&Effect| matches!(effect, Effect::Event(_));
    let announcements = work.effects.iter().skip(1).take_while(is_event).count();
    let first: Plan = work.effects.drain(..=announcements).collect();
    first.and(report(subject, verdict, now)).and(work)
}
