//! A job that can scale, as an elastic one.

use serde_json::{Value, json};
use workload_core::kueue::{GenericJob, JobKind, JobWebhook, Options, PodSet, Scaling, keys};
use workload_core::object::merge_patch;
use workload_core::path::FieldPath;

use super::ensure;
use super::queueing::{SCHEDULES, queued, runs, runs_in, simulation_with};
use super::stored::Stored;
use crate::json::items;
use crate::simulation::{Cluster, Kueue, Object, Script};

pub(super) fn check<J: GenericJob>(
    kind: &JobKind<J>,
    waiting: &Stored<'_, J>,
    growths: &[(FieldPath, i32)],
) -> Result<(), String> {
    let is_rigid = |set: &PodSet| {
        let topology = set.topology_request.as_ref();
        set.min_count.is_some()
            || topology.is_some_and(|it| it.required.is_some() || it.preferred.is_some())
    };
    let marked = json!({"metadata": {"annotations": {keys::ELASTIC_JOB: "true"}}});
    let sample = Stored::new(kind, queued(&waiting.patched(&marked)?)?)?;
    if waiting.job.scaling() == Scaling::Fixed
        || waiting.pod_sets()?.iter().any(is_rigid)
        || sample.accepts(None).is_err()
    {
        let problem =
            "it has a grown count, but its scaling is Fixed or the sample cannot be elastic";
        return ensure(growths.is_empty(), problem);
    }

    let (own, small) = (kind.clone(), counts(&sample)?);
    let mut script = Script::new()
        .create(sample.json.clone())
        .until("the job to start", move |cluster| runs_in(&own, cluster));
    for (field, count) in growths {
        let before = field.get(&sample.json).map_err(|error| error.to_string())?;
        let grown = Stored::new(kind, with(&sample.json, field, &json!(count)))?;
        let large = counts(&grown)?;
        ensure(large > small, format_args!("{field}: {count} adds no pods"))?;
        for (value, expected) in [(json!(count), large), (before.clone(), small.clone())] {
            let (gvk, field) = (kind.resource().gvk().clone(), field.clone());
            script = script
                .then("scale", move |cluster| {
                    cluster.list(&gvk).iter().try_for_each(|job| {
                        let patch = merge_patch(job, &with(job, &field, &value));
                        cluster
                            .patch(job, patch.unwrap_or_else(|| json!({})))
                            .map(drop)
                    })
                })
                .until("a slice of its size", move |it| {
                    is_admitted_with(it, &expected)
                });
        }
    }

    let (options, watched, judged) = (Options::new().elastic_jobs(), kind.clone(), kind.clone());
    let outcome = simulation_with(kind, waiting, options.clone())?
        .webhook(JobWebhook::defaulting(kind.clone(), options.clone()))
        .webhook(JobWebhook::validating(kind.clone(), options))
        .invariant("it keeps running", move |_, change| {
            ensure(!change.ceased(|job| runs(&watched, job)), "it is stopped")
        })
        .finally("its pods would be gated and found", move |cluster| {
            let jobs = cluster.list(judged.resource().gvk());
            (jobs.iter()).try_for_each(|job| is_marked(&Stored::new(&judged, Value::clone(job))?))
        })
        .actor(script)
        .explore_seeds(0..SCHEDULES);
    outcome.map(drop).map_err(|failure| failure.to_string())
}

/// `job` with `value` at `field`, or as it is if that path leads nowhere.
fn with(job: &Value, field: &FieldPath, value: &Value) -> Value {
    let mut job = job.clone();
    if let Ok(slot) = field.entry(&mut job) {
        slot.clone_from(value);
    }
    job
}

fn counts<J: GenericJob>(job: &Stored<'_, J>) -> Result<Vec<i32>, String> {
    Ok(job.pod_sets()?.iter().map(|set| set.count).collect())
}

fn is_admitted_with(cluster: &Cluster, expected: &[i32]) -> bool {
    let mut open = cluster.list(&Kueue::WORKLOAD);
    open.retain(|slice| !slice.is_true("Finished"));
    let fits = |slice: &Object| {
        let sets = items(&slice["spec"]["podSets"]).iter();
        slice.is_true("Admitted") && sets.map(|set| &set["count"]).eq(expected.iter().copied())
    };
    matches!(&*open, [slice] if fits(slice))
}

fn is_marked<J: GenericJob>(job: &Stored<'_, J>) -> Result<(), String> {
    job.pod_sets()?.iter().try_for_each(|set| {
        let (name, template) = (&set.name, &set.template);
        let mut gates = items(&template["spec"]["schedulingGates"]).iter();
        ensure(
            gates.any(|gate| gate["name"] == keys::ELASTIC_GATE)
                && template["metadata"]["annotations"][keys::WORKLOAD_SLICE_NAME].is_string(),
            format_args!("the template of pod set {name} does not show what run has added"),
        )
    })
}
