//! Suspending, running and restoring.

use k8s_openapi::api::core::v1::{PodSchedulingGate, Toleration};
use workload_core::kueue::{GenericJob, PodSet, PodSetInfo, StopReason};

use super::ensure;
use super::stored::Stored;

/// Enough for a hash map of two entries to show both orders, but for one time in 2^31.
const READINGS: usize = 32;

/// What starts every key that the check injects, so that it can be found wherever the job keeps it.
const MARK: &str = "conformance.example.com/";
const FIELDS: [&str; 5] = ["annotation", "label", "node-selector", "toleration", "gate"];

fn mark(field: &str, position: usize) -> String {
    format!("{MARK}{field}-{position}-only")
}

/// An info for each pod set that is like no other.
fn grants(sets: &[PodSet], count: fn(&PodSet) -> i32) -> Vec<PodSetInfo> {
    let grant = |(position, set): (usize, &PodSet)| {
        let [annotation, label, selector, toleration, gate] =
            FIELDS.map(|field| mark(field, position));
        let mut info = PodSetInfo::default();
        info.name.clone_from(&set.name);
        info.count = count(set);
        info.annotations.insert(annotation, "yes".into());
        info.labels.insert(label, "yes".into());
        info.node_selector.insert(selector, "yes".into());
        info.tolerations.push(Toleration {
            key: Some(toleration),
            operator: Some("Exists".into()),
            ..Toleration::default()
        });
        info.scheduling_gates.push(PodSchedulingGate { name: gate });
        info
    };
    sets.iter().enumerate().map(grant).collect()
}

fn infos_of(sets: &[PodSet]) -> Result<Vec<PodSetInfo>, String> {
    let infos: Result<_, _> = sets.iter().map(PodSetInfo::of).collect();
    infos.map_err(|error| error.to_string())
}

fn names(sets: &[PodSet]) -> Vec<&str> {
    sets.iter().map(|set| set.name.as_str()).collect()
}

pub(super) fn stable_pod_sets<J: GenericJob>(sample: &Stored<'_, J>) -> Result<(), String> {
    let first = sample.pod_sets()?;
    for _ in 0..READINGS {
        let again = sample.reread()?.pod_sets()?;
        let (before, after) = (names(&first), names(&again));
        ensure(
            before == after,
            format_args!("they are {before:?}, then {after:?}"),
        )?;
        ensure(
            first == again,
            "their templates or counts differ between readings",
        )?;
    }
    Ok(())
}

/// Returns the suspended job.
pub(super) fn suspend<'a, J: GenericJob>(sample: &Stored<'a, J>) -> Result<Stored<'a, J>, String> {
    let waiting = sample.suspended()?;
    ensure(
        waiting.job.is_suspended(),
        "is_suspended is false once the suspended job has been stored and read back",
    )?;
    ensure(
        waiting.suspended()?.json == waiting.json,
        "a second suspend changes the job",
    )?;
    ensure(
        waiting.pod_sets()? == sample.pod_sets()?,
        "suspend changes the pod sets, so the job would no longer match its Workload",
    )?;
    Ok(waiting)
}

/// The suspended job, run with all of its pods.
pub(super) fn started_in_full<'a, J: GenericJob>(
    waiting: &Stored<'a, J>,
) -> Result<Stored<'a, J>, String> {
    let grants = grants(&waiting.pod_sets()?, |set| set.count);
    waiting.after("run", |job| job.run(&grants))
}

/// Returns the job, running with the fewest pods that it accepts.
pub(super) fn run<'a, J: GenericJob>(waiting: &Stored<'a, J>) -> Result<Stored<'a, J>, String> {
    let before = waiting.pod_sets()?;
    let grants = grants(&before, |set| set.min_count.unwrap_or(set.count));
    let running = waiting.after("run", |job| job.run(&grants))?;
    ensure(!running.job.is_suspended(), "the job is still suspended")?;
    running.accepts(Some(waiting))?;
    let after = running.pod_sets()?;
    ensure(
        names(&before) == names(&after),
        "it changes which pod sets there are",
    )?;

    let whole = running.json.to_string();
    for (position, ((old, new), grant)) in before.iter().zip(&after).zip(&grants).enumerate() {
        let (name, template) = (&old.name, new.template.to_string());
        // A job may keep its infos beside its templates, until it makes its pods.
        let place = if template.contains(MARK) {
            &template
        } else {
            &whole
        };
        for field in FIELDS {
            let problem = format_args!("pod set {name} does not get the {field} of its info");
            ensure(place.contains(&mark(field, position)), problem)?;
            let mut others = (0..before.len()).filter(|other| *other != position);
            let problem = format_args!("pod set {name} gets the {field} of another's info");
            ensure(
                !others.any(|other| template.contains(&mark(field, other))),
                problem,
            )?;
        }
        let (found, granted) = (new.count, grant.count);
        let problem =
            format_args!("pod set {name} has {found} pods after an admission for {granted}");
        ensure(found == granted, problem)?;
        ensure(
            keeps(old, new),
            format_args!("pod set {name} loses something that its template had"),
        )?;
    }

    let fewer = grants.iter().skip(1).cloned().collect();
    let more = grants.iter().chain(grants.first()).cloned().collect();
    for wrong in [fewer, more] {
        let wrong: Vec<PodSetInfo> = wrong;
        let problem = format!(
            "it accepts {} infos for {} pod sets",
            wrong.len(),
            grants.len()
        );
        ensure(waiting.job.clone().run(&wrong).is_err(), problem)?;
    }
    Ok(running)
}

/// Whether `new` has the containers of `old`, and all of its labels, selectors and the like.
fn keeps(old: &PodSet, new: &PodSet) -> bool {
    let (Ok(had), Ok(has)) = (PodSetInfo::of(old), PodSetInfo::of(new)) else {
        return false;
    };
    let mut united = has.clone();
    let same = |list| old.template["spec"][list] == new.template["spec"][list];
    united.merge(&had).is_ok() && united == has && same("containers") && same("initContainers")
}

pub(super) fn restore<J: GenericJob>(
    waiting: &Stored<'_, J>,
    running: &Stored<'_, J>,
) -> Result<(), String> {
    let original = infos_of(&waiting.pod_sets()?)?;
    let is_restored = |stored: &Stored<'_, J>, method: &str| {
        let problem = format_args!("{method} leaves behind something that run has added");
        ensure(!stored.json.to_string().contains(MARK), problem)?;
        let found = infos_of(&stored.pod_sets()?)?;
        let problem = format_args!("after {method} the pod sets have {found:?}, not {original:?}");
        ensure(found == original, problem)
    };
    let mut reported = false;
    let restored = running.after("restore", |job| {
        job.restore(&original).map(|it| reported = it)
    })?;
    is_restored(&restored, "restore")?;
    ensure(reported, "restore changes the job and returns false")?;

    let steps = stop(running, Some(&original))?;
    let interrupted = steps.split_last().map_or(&[][..], |(_, earlier)| earlier);
    for step in interrupted.iter().filter(|step| step.job.is_suspended()) {
        ensure(
            step.job.is_stopping() || is_restored(step, "").is_ok(),
            "a step of the stop is suspended, unrestored and not is_stopping, so a crash would end it",
        )?;
    }
    for from in [running].into_iter().chain(interrupted) {
        if let Some(stopped) = stop(from, Some(&original))?.last() {
            is_restored(stopped, "stop_steps")?;
        }
    }
    stop(running, None).map(drop)
}

/// The stored states of a whole stop.
fn stop<'a, J: GenericJob>(
    from: &Stored<'a, J>,
    original: Option<&[PodSetInfo]>,
) -> Result<Vec<Stored<'a, J>>, String> {
    let mut states: Vec<Stored<'a, J>> = Vec::new();
    for step in from.job.stop_steps(original, StopReason::WorkloadEvicted) {
        let next = from.storing(&step)?;
        next.accepts(Some(states.last().unwrap_or(from)))?;
        states.push(next);
    }
    let last = &states.last().unwrap_or(from).job;
    ensure(
        last.is_suspended() && !last.is_stopping(),
        "the last of the stop_steps is not suspended, or still is_stopping",
    )?;
    Ok(states)
}
