//! The conformance check passes the example, and finds mistakes.

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use workload_core::kueue::checks::{
    AdmissionCheck, Answer, PodSetUpdate, Reservation, Reservations,
};
use workload_core::object::MetadataOnly;
use workload_core::reconcile::{Observed, Plan, Write};
use workload_testkit::conformance::CheckConformance;

use super::gpu_job;
use crate::budget::BudgetCheck;

#[test]
fn the_budget_conforms_whether_or_not_it_runs_out() {
    for hours in [0.0, 0.01, 100.0] {
        CheckConformance::new(|| BudgetCheck, gpu_job("train", 4))
            .parameters(json!({"spec": {"gpuHours": {"default": hours}}}))
            .check()
            .unwrap();
    }
}

#[test]
fn parameters_that_do_not_decode_are_found() {
    let failure = CheckConformance::new(|| BudgetCheck, gpu_job("train", 4))
        .parameters(json!({"spec": {"gpuHours": 5}}))
        .check();
    let cause = failure.unwrap_err().cause.to_string();
    assert!(
        cause.contains("Budget conformance does not decode"),
        "{cause}"
    );
}

#[derive(Clone, Copy, Debug)]
enum Mistake {
    None,
    AlwaysRetries,
    Silent,
    WrongPodSet,
    Invalid,
    Undeclared,
}

impl AdmissionCheck for Mistake {
    type Parameters = MetadataOnly;

    fn controller_name(&self) -> &'static str {
        "example.com/mistake"
    }

    fn answer(&self, _: &Reservation, _: &MetadataOnly, _: Timestamp) -> Answer {
        match self {
            Self::AlwaysRetries => Answer::retry("No nodes"),
            Self::Silent => Answer::pending(""),
            Self::WrongPodSet => Answer::ready_with([PodSetUpdate::new("workers")]),
            _ => Answer::ready_with([PodSetUpdate::new("main").label("a", "b")]),
        }
    }

    fn validate(&self, _: &MetadataOnly) -> Result<(), String> {
        match self {
            Self::Invalid => Err("it lacks a region".to_owned()),
            _ => Ok(()),
        }
    }

    fn account(&self, _: &Reservations, check: &Observed<MetadataOnly>, _: Timestamp) -> Plan {
        match self {
            Self::Undeclared => Plan::new().then(Write::delete(check.pinned())),
            _ => Plan::new(),
        }
    }
}

#[test]
fn mistakes_are_found() {
    let table = [
        (Mistake::None, None),
        (Mistake::AlwaysRetries, None),
        (Mistake::Silent, Some("no message")),
        (Mistake::WrongPodSet, Some("no such pod set")),
        (Mistake::Invalid, Some("it lacks a region")),
        (Mistake::Undeclared, Some("delete")),
    ];
    for (mistake, expected) in table {
        let outcome = CheckConformance::new(move || mistake, gpu_job("train", 1)).check();
        match (outcome, expected) {
            (outcome, None) => outcome.unwrap(),
            (outcome, Some(cause)) => {
                let failure = outcome.unwrap_err();
                assert!(
                    failure.cause.to_string().contains(cause),
                    "{mistake:?}: {failure}"
                );
            }
        }
    }
}
