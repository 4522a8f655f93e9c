use serde_json::Value;

use super::batch::{JOB_GVK, job_layout};
use crate::kinds::entry::{KnownKind, Outcome, OwnerRole, TemplateChange};
use crate::kinds::fields::{condition, holds_since, items, name, number, path, text};
use crate::kinds::layout::{CountFactor, LocatedTemplate};

pub(in crate::kinds) fn job_set() -> KnownKind {
    let replicas = path("spec.replicatedJobs[*].replicas");
    let mut layout = job_layout("spec.replicatedJobs[*].template.spec");
    layout.count.push(CountFactor::new(replicas.clone()));
    layout.name_from = Some(path("spec.replicatedJobs[*].name"));
    layout.sub_group_index_label = Some("jobset.sigs.k8s.io/job-index".to_owned());
    layout.sub_group_count = Some(replicas);
    KnownKind {
        owner_role: OwnerRole::Queued,
        wrapped_by_default: true,
        layouts: vec![layout],
        template_change: TemplateChange::IgnoredByChildren,
        pod_owners: vec![JOB_GVK],
        pod_labels: |it| vec![("jobset.sigs.k8s.io/jobset-name", name(it))],
        suspend: Some(path("spec.suspend")),
        controller_name: Some("jobset.sigs.k8s.io/jobset-controller"),
        time_to_live: Some(path("spec.ttlSecondsAfterFinished")),
        active: is_active,
        suspended_since: |object| holds_since(object, "Suspended"),
        ready: is_ready,
        reclaimable,
        outcome: Some(outcome),
        ..KnownKind::new("jobset.x-k8s.io/v1alpha2", "JobSet", "jobsets")
    }
}

fn outcome(set: &Value) -> Option<Outcome> {
    Outcome::of_conditions(set, "Completed")
}

/// The pods of the Jobs that have succeeded, unless a restart could make those again. Kueue does not
/// let a Workload take reclaimed quota back.
fn reclaimable(set: &Value, pods: &LocatedTemplate) -> i32 {
    let policy = &set["spec"]["failurePolicy"];
    let is_unlimited = |rule: &Value| text(&rule["action"]).ends_with("IgnoreMaxRestarts");
    if number(&policy["maxRestarts"]) > 0 || items(&policy["rules"]).iter().any(is_unlimited) {
        return 0;
    }
    let mut statuses = items(&set["status"]["replicatedJobsStatus"]).iter();
    let own = statuses.find(|status| text(&status["name"]).eq_ignore_ascii_case(&pods.name));
    let succeeded = own.map_or(0, |status| number(&status["succeeded"]));
    let each = pods
        .count
        .checked_div(pods.indexing.sub_group_count.unwrap_or(1));
    i32::try_from(succeeded * i128::from(each.unwrap_or(0))).unwrap_or(0)
}

fn jobs(set: &Value, state: &str) -> i128 {
    let statuses = items(&set["status"]["replicatedJobsStatus"]).iter();
    statuses.map(|status| number(&status[state])).sum()
}

/// The counts lag behind the pods of a set that has just been resumed or restarted.
fn is_active(set: &Value) -> bool {
    let resumed = condition(set, "Suspended").is_some_and(|found| found["status"] == "False");
    jobs(set, "active") != 0 || (resumed && outcome(set).is_none())
}

fn is_ready(set: &Value) -> bool {
    let replicas = |job: &Value| i128::from(job["replicas"].as_i64().unwrap_or(1));
    let wanted: i128 = items(&set["spec"]["replicatedJobs"])
        .iter()
        .map(replicas)
        .sum();
    jobs(set, "ready") + jobs(set, "succeeded") >= wanted.max(1)
}
