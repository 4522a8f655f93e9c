//! What has been observed for one key, and the decision that follows from it.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::answer::Answer;
use super::check::AdmissionCheck;
use super::views::{CheckObject, CheckedWorkload, Reservations};
use crate::kueue::KueueVersion;
use crate::object::Condition;
use crate::reconcile::{ApiErrorKind, Event, FailedWrite, Observed, Ownership, Plan, Write};

const ACTIVE: &str = "Active";
const UNUSABLE_ANSWER: &str = "UnusableAnswer";

/// What a [`CheckReconciler`](super::CheckReconciler) has observed for one key.
#[derive(Debug)]
pub struct CheckSnapshot<P>(pub(super) Option<Subject<P>>);

#[derive(Debug)]
pub(super) enum Subject<P> {
    Check(Configured<P>),
    Workload {
        workload: Arc<Observed<CheckedWorkload>>,
        /// Those of its checks that are ours.
        checks: Vec<Configured<P>>,
        failed_write: Option<FailedWrite>,
    },
    Account {
        parameters: Arc<Observed<P>>,
        workloads: Reservations,
    },
}

/// An `AdmissionCheck` object with its parameters.
#[derive(Debug)]
pub(super) struct Configured<P> {
    pub(super) object: Arc<Observed<CheckObject>>,
    pub(super) parameters: Result<Arc<Observed<P>>, Unusable>,
}

/// Why a check has no parameters to work with. The variants are Kueue's own reasons.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Unusable {
    #[error("{0}")]
    BadParametersRef(String),
    #[error("{0}")]
    BadConfig(String),
}

impl<P> Configured<P> {
    fn usable(&self, check: &impl AdmissionCheck<Parameters = P>) -> Result<&P, Unusable> {
        let parameters = self.parameters.as_ref().map_err(Clone::clone)?;
        check.validate(parameters).map_err(Unusable::BadConfig)?;
        Ok(parameters)
    }

    fn activate(&self, check: &impl AdmissionCheck<Parameters = P>, now: Timestamp) -> Plan {
        let condition = match self.usable(check) {
            Ok(_) => Condition::new(ACTIVE, true, ACTIVE, "The admission check is active"),
            Err(Unusable::BadParametersRef(why)) => {
                Condition::new(ACTIVE, false, "BadParametersRef", why)
            }
            Err(Unusable::BadConfig(why)) => Condition::new(ACTIVE, false, "BadConfig", why),
        };
        let mut conditions = self.object.status.conditions.clone();
        if !conditions.set(condition.observing(self.object.metadata.generation), now) {
            return Plan::new();
        }
        let status = json!({"conditions": [conditions.get(ACTIVE)]});
        Plan::new().then(apply(check, &self.object, status))
    }
}

impl<P> Subject<P> {
    pub(super) fn decide(
        &self,
        check: &impl AdmissionCheck<Parameters = P>,
        version: KueueVersion,
        now: Timestamp,
    ) -> Plan {
        match self {
            Self::Check(configured) => configured.activate(check, now),
            Self::Workload {
                workload,
                checks,
                failed_write,
            } => {
                let plan = answer(check, workload, checks, version, now);
                let refused = failed_write.iter().filter(|failed| {
                    use ApiErrorKind::{Forbidden, Invalid};
                    !plan.is_empty() && matches!(failed.error.kind, Invalid | Forbidden)
                });
                let warn = |failed: &FailedWrite| {
                    Event::warning(workload.pinned(), UNUSABLE_ANSWER, failed.to_string())
                };
                refused.map(warn).collect::<Plan>().and(plan)
            }
            Self::Account {
                parameters,
                workloads,
            } => match check.validate(parameters) {
                Ok(()) => check.account(workloads, parameters, now),
                // The condition `Active` reports it.
                Err(_) => Plan::new(),
            },
        }
    }
}

fn answer<C: AdmissionCheck>(
    check: &C,
    workload: &Observed<CheckedWorkload>,
    checks: &[Configured<C::Parameters>],
    version: KueueVersion,
    now: Timestamp,
) -> Plan {
    let Some(held) = workload.held.as_ref().filter(|held| held.takes_answers) else {
        return Plan::new();
    };
    let reservation = &held.reservation;
    let (mut entries, mut is_changed, mut afterwards) = (Vec::new(), false, Plan::new());
    for old in &held.entries {
        let Some(configured) = checks.iter().find(|it| it.object.name() == old.name) else {
            continue;
        };
        let mut entry = old.clone();
        if old.is_open() {
            let mut answer = match configured.usable(check) {
                Ok(parameters) => check.answer(reservation, parameters, now),
                Err(why) => Answer::pending(format!("The check is not active: {why}")),
            };
            if let Some(time) = answer.until.filter(|time| now < *time) {
                afterwards = afterwards.waking_at(time);
            }
            if old.takes(answer.state, reservation.admitted) {
                // Unlike a failed start, a rejection can be undone; unlike waiting, it frees the quota.
                if let Err(flaw) = answer.check_updates(reservation) {
                    let why = flaw.to_string();
                    afterwards.push(Event::warning(workload.pinned(), UNUSABLE_ANSWER, &why));
                    answer = Answer::reject(why);
                }
                if let Some(new) = old.saying(answer, reservation.admitted, now) {
                    (entry, is_changed) = (new, true);
                }
            }
        }
        // Kueue co-owns each field, so one that is left out keeps its value from an earlier round.
        // Releases that serve only v1beta1 do not know this one.
        let delay = entry.requeue_after_seconds.unwrap_or(0);
        entry.requeue_after_seconds = (version != KueueVersion::V1Beta1).then_some(delay);
        entries.push(entry);
    }
    let write = is_changed.then(|| apply(check, workload, json!({"admissionChecks": entries})));
    write.into_iter().collect::<Plan>().and(afterwards)
}

/// It names the version, or a late answer could approve a reservation that the check has not seen.
fn apply<T>(check: &impl AdmissionCheck, object: &Observed<T>, status: serde_json::Value) -> Write {
    let manager = check.controller_name();
    Write::apply_status(object.pinned(), manager, Ownership::Force, status)
}
