//! Kubernetes' `batch/v1` Job.

use std::sync::LazyLock;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::kinds::entry::{KnownKind, Outcome, OwnerRole};
use crate::kinds::fields::{grace_seconds, holds, holds_since, items, number, path, text};
use crate::kinds::layout::{CountFactor, TemplateLayout};
use crate::object::Gvk;

pub(super) const JOB_GVK: Gvk = Gvk::from_static("batch/v1", "Job");
pub(crate) const INDEX_LABEL: &str = "batch.kubernetes.io/job-completion-index";

/// The entry, for code that is about Jobs alone.
pub(crate) static JOB: LazyLock<KnownKind> = LazyLock::new(job);

pub(in crate::kinds) fn job() -> KnownKind {
    KnownKind {
        owner_role: OwnerRole::Queued,
        wrapped_by_default: true,
        layouts: vec![job_layout("spec").required()],
        suspend: Some(path("spec.suspend")),
        time_to_live: Some(path("spec.ttlSecondsAfterFinished")),
        active: is_active,
        ready: is_ready,
        outcome: Some(|job| Outcome::of_conditions(job, "Complete")),
        ..KnownKind::new("batch/v1", "Job", "jobs")
    }
}

pub(super) fn job_layout(spec: &str) -> TemplateLayout {
    TemplateLayout {
        template: path(&format!("{spec}.template")),
        count: vec![CountFactor {
            path: path(&format!("{spec}.parallelism")),
            at_most: Some(path(&format!("{spec}.completions"))),
        }],
        pod_index_label: Some(INDEX_LABEL.to_owned()),
        ..TemplateLayout::default()
    }
}

fn parallelism(job: &Value) -> i128 {
    job["spec"]["parallelism"].as_i64().unwrap_or(1).into()
}

fn completions(job: &Value) -> Option<i128> {
    job["spec"]["completions"].as_i64().map(i128::from)
}

/// The most pods that it runs at once.
fn width(job: &Value) -> i128 {
    parallelism(job).min(completions(job).unwrap_or(i128::MAX))
}

fn terminating(job: &Value) -> i128 {
    number(&job["status"]["terminating"])
}

fn is_active(job: &Value) -> bool {
    // Until the controller confirms a suspension, nothing says since when its pods terminate.
    number(&job["status"]["active"]) != 0 || (terminating(job) > 0 && !holds(job, "Suspended"))
}

fn is_ready(job: &Value) -> bool {
    let status = &job["status"];
    let uncounted = items(&status["uncountedTerminatedPods"]["succeeded"]).len() as i128;
    number(&status["ready"]) + done(job) + uncounted >= width(job)
}

/// When the pods that a suspended Job still reports as terminating are taken to have ended. As for a
/// plain pod, twice their grace period is allowed.
pub(crate) fn terminating_until(job: &Value) -> Option<Timestamp> {
    let since = holds_since(job, "Suspended").filter(|_| terminating(job) > 0)?;
    let grace = grace_seconds(&job["spec"]["template"]);
    let allowed = SignedDuration::from_secs(grace.saturating_mul(2));
    Some(since.checked_add(allowed).unwrap_or(Timestamp::MAX))
}

/// How many of the pods that it may run at once it will never need again.
pub(crate) fn reclaimable(job: &Value) -> i32 {
    let remaining = completions(job).unwrap_or(parallelism(job)) - done(job);
    // A deleted pod may outlive the one that did its work in its place.
    let present = match terminating(job) {
        0 => 0,
        pods => pods + number(&job["status"]["active"]),
    };
    i32::try_from((width(job) - remaining.max(present)).max(0)).unwrap_or(i32::MAX)
}

/// The completions that need no pod any more: those that succeeded, and indexes that failed for good.
fn done(job: &Value) -> i128 {
    let status = &job["status"];
    let lists = [&status["completedIndexes"], &status["failedIndexes"]].map(text);
    let indexes = count_indexes(lists, completions(job).unwrap_or(0));
    // The count of successes may still have indexes from before the Job was shrunk.
    if status["completedIndexes"].is_string() {
        indexes
    } else {
        indexes + number(&status["succeeded"])
    }
}

/// How many indexes below `end` are in either list, each written like `1,3-5`.
fn count_indexes(lists: [&str; 2], end: i128) -> i128 {
    let index = |text: &str| text.parse::<u32>().ok().map(i128::from);
    let mut ranges: Vec<_> = (lists.into_iter().flat_map(|list| list.split(',')))
        .filter_map(|range| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            index(first).zip(index(last))
        })
        .collect();
    ranges.sort_unstable();
    let (mut count, mut next) = (0, 0);
    for (first, last) in ranges {
        let (from, to) = (first.max(next), (last + 1).min(end));
        if from < to {
            (count, next) = (count + to - from, to);
        }
    }
    count
}
