//! The new wrapper's metadata, which also takes over from `priority` and `schedulingSpec`.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use workload_core::admission::FieldError;
use workload_core::kueue::keys::{PRIORITY_CLASS, QUEUE_NAME};
use workload_core::names::NameRule;
use workload_core::object::MetaExt;

use super::{Options, Warning};
use crate::template::{check_wrapper_name, name_or_prefix};
use crate::v1beta1::keys::{
    ASSIGNED_CLUSTER_LABEL, DISPATCHER_FINALIZER, LEGACY_FINALIZER, OWNED_ATTEMPT_ANNOTATION,
    RUNNER_FINALIZER, SERIALIZED_STATUS_ANNOTATION,
};
use crate::v1beta1::{AppWrapper, SchedulingSpec, State};
use crate::v1beta2::keys;

/// kubectl's copy of the v1beta1 manifest.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const CEILING: Duration = Duration::from_hours(24);
const CEILING_TEXT: &str = "24h";

pub(super) fn convert(
    old: &AppWrapper,
    options: &Options,
    warnings: &mut Vec<Warning>,
) -> Result<ObjectMeta, FieldError> {
    let meta = &old.metadata;
    let name = meta.name.as_deref().unwrap_or_default();
    name_or_prefix(meta, "metadata.name")?;
    check_wrapper_name(name)?;
    // It may be written into every pod template.
    if let Some(namespace) = meta.namespace.as_deref().filter(|it| !it.is_empty()) {
        let checked = NameRule::DnsLabel.check(namespace);
        checked.map_err(|error| FieldError::invalid("metadata.namespace", error))?;
    }
    if !matches!(old.status.state, State::Empty | State::Queued) {
        warnings.push(Warning::RunsAgain {
            state: old.status.state.clone(),
        });
    }

    let mcads = [DISPATCHER_FINALIZER, RUNNER_FINALIZER, LEGACY_FINALIZER];
    let finalizers = meta
        .finalizers()
        .iter()
        .filter(|finalizer| !mcads.contains(&finalizer.as_str()));
    let finalizers = finalizers.map(|finalizer| format!("metadata.finalizers[{finalizer}]"));
    let owners = meta
        .owners()
        .iter()
        .map(|owner| format!("metadata.ownerReferences[{}/{}]", owner.kind, owner.name));
    warnings.extend(
        finalizers
            .chain(owners)
            .map(|field| Warning::MetadataDropped { field }),
    );

    let labels = kueue_labels(old, options, warnings)?;
    let labels = rewrite(
        "labels",
        meta.labels.as_ref(),
        &[ASSIGNED_CLUSTER_LABEL],
        labels,
        warnings,
    );
    let annotations = fault_tolerance(&old.spec.scheduling, warnings);
    let dropped = [SERIALIZED_STATUS_ANNOTATION, LAST_APPLIED];
    let annotations = rewrite(
        "annotations",
        meta.annotations.as_ref(),
        &dropped,
        annotations,
        warnings,
    );
    Ok(ObjectMeta {
        name: meta.name.clone(),
        generate_name: meta.generate_name.clone(),
        namespace: meta.namespace.clone(),
        labels,
        annotations,
        ..ObjectMeta::default()
    })
}

type Entries = Vec<(&'static str, String)>;

fn kueue_labels(
    old: &AppWrapper,
    options: &Options,
    warnings: &mut Vec<Warning>,
) -> Result<Entries, FieldError> {
    let priority = old.spec.priority;
    let class = options.priority_classes.get(&priority);
    if options.queue.is_none() && old.metadata.label(QUEUE_NAME).is_none() {
        warnings.push(Warning::NoQueue);
    }
    if class.is_none() && priority != 0 {
        warnings.push(Warning::PriorityDropped { priority });
    }
    let mut labels = Vec::new();
    for (key, name) in [
        (QUEUE_NAME, options.queue.as_ref()),
        (PRIORITY_CLASS, class),
    ] {
        let Some(name) = name else { continue };
        NameRule::DnsSubdomain
            .check(name)
            .and(NameRule::LabelValue.check(name))
            .map_err(|error| FieldError::invalid(format!("metadata.labels[{key}]"), error))?;
        labels.push((key, name.clone()));
    }
    Ok(labels)
}

fn fault_tolerance(scheduling: &SchedulingSpec, warnings: &mut Vec<Warning>) -> Entries {
    let mut period = |field, time: Duration| {
        let seconds = time.as_secs();
        if time <= CEILING {
            return format!("{seconds}s");
        }
        warnings.push(Warning::PeriodClamped { field, seconds });
        CEILING_TEXT.to_owned()
    };
    let startup = period("timeInSeconds", scheduling.startup_time());
    let pause = period("pauseTimeInSeconds", scheduling.pause_time());
    let force = scheduling
        .force_deletion_time()
        .map(|time| period("forceDeletionTimeInSeconds", time));
    // Not `0s`, which forces at once.
    let force = force.unwrap_or_else(|| {
        warnings.push(Warning::DeletionNowForced);
        CEILING_TEXT.to_owned()
    });
    let mut annotations = vec![
        (keys::ADMISSION_GRACE_PERIOD, startup.clone()),
        (keys::WARMUP_GRACE_PERIOD, startup),
        (keys::RETRY_PAUSE_PERIOD, pause),
        (keys::FORCEFUL_DELETION_GRACE_PERIOD, force),
    ];
    let retries = match (scheduling.needed_pods(), scheduling.max_requeuings()) {
        (None, _) => {
            warnings.push(Warning::MonitoringNowOn);
            annotations.push((
                keys::DELETION_ON_FAILURE_GRACE_PERIOD,
                CEILING_TEXT.to_owned(),
            ));
            0
        }
        (Some(_), Some(limit)) => limit,
        (Some(_), None) => {
            warnings.push(Warning::UnlimitedRetries);
            i32::MAX
        }
    };
    annotations.push((keys::RETRY_LIMIT, retries.to_string()));
    annotations
}

/// The labels or annotations `old`, without the `dropped` keys and with the `added` entries.
fn rewrite(
    what: &str,
    old: Option<&BTreeMap<String, String>>,
    dropped: &[&str],
    added: Entries,
    warnings: &mut Vec<Warning>,
) -> Option<BTreeMap<String, String>> {
    let field = |key: &str| format!("metadata.{what}[{key}]");
    let mut map = old.cloned().unwrap_or_default();
    // The runner's own note is no loss to warn of.
    map.remove(OWNED_ATTEMPT_ANNOTATION);
    for key in dropped {
        warnings.extend(
            map.remove(*key)
                .map(|_| Warning::MetadataDropped { field: field(key) }),
        );
    }
    for (key, value) in added {
        let replaced = map
            .insert(key.to_owned(), value.clone())
            .filter(|old| *old != value);
        warnings.extend(replaced.map(|old| Warning::MetadataReplaced {
            field: field(key),
            old,
        }));
    }
    Some(map).filter(|map| !map.is_empty())
}
