//! The Flink operator's `FlinkDeployment` in application mode.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::kinds::assembly::{Assembly, Draft, Setting, amounts, write_in_place};
use crate::kinds::entry::{KnownKind, Outcome, Refusal};
use crate::kinds::fields::{last_write, path, text};
use crate::kinds::layout::{LayoutError, LocatedTemplate};
use crate::kinds::pods::ExpectedPods;
use crate::kinds::switch::Switch;
use crate::path::FieldPath;
use crate::resources::Quantity;

const MAIN_CONTAINER: &str = "flink-main-container";
const CONFIGURATION: &str = "spec.flinkConfiguration";

pub(in crate::kinds) fn deployment() -> KnownKind {
    let keep_for = path(CONFIGURATION).key("kubernetes.operator.jm-deployment.shutdown-ttl");
    KnownKind {
        assembly: Some(Assembly {
            switch: Switch::Value {
                field: path("spec.job.state"),
                suspended: "suspended".into(),
                running: "running".into(),
            },
            check: has_job,
            pods,
            read,
            write: write_in_place,
        }),
        // By default the JobManager of a job that has ended, or has stopped with a savepoint, stays for a day.
        clean_up: Some((keep_for, "0 s")),
        refusals,
        active: is_active,
        suspended_since: |flink| {
            last_write(flink, "status").filter(|_| lifecycle(flink) == "SUSPENDED")
        },
        ready: |flink| flink["status"]["jobStatus"]["state"] == "RUNNING",
        outcome: Some(outcome),
        ..KnownKind::new(
            "flink.apache.org/v1beta1",
            "FlinkDeployment",
            "flinkdeployments",
        )
    }
}

fn has_job(flink: &Value) -> Result<(), LayoutError> {
    let (path, why) = (
        path("spec.job"),
        "a session cluster cannot be suspended, so it cannot be queued",
    );
    path.find(flink)?
        .map(drop)
        .ok_or(LayoutError::Needed { path, why })
}

fn refusals(flink: &Value) -> Vec<Refusal> {
    let settings = Configuration::of(flink);
    let keys = [
        "job.autoscaler.enabled",
        "kubernetes.operator.job.autoscaler.enabled",
    ];
    let on = keys
        .iter()
        .filter_map(|key| settings.get(key))
        .filter(Setting::is_true);
    on.map(|setting| Refusal::Autoscaling(setting.path))
        .collect()
}

fn lifecycle(flink: &Value) -> &str {
    text(&flink["status"]["lifecycleState"])
}

fn is_active(flink: &Value) -> bool {
    !matches!(
        text(&flink["status"]["jobManagerDeploymentStatus"]),
        "" | "MISSING"
    ) || matches!(lifecycle(flink), "UPGRADING" | "ROLLING_BACK")
}

/// A job that was stopped for a suspension or an upgrade is `FINISHED` too.
fn outcome(flink: &Value) -> Option<Outcome> {
    let status = &flink["status"];
    let restarts = || {
        let setting = Configuration::of(flink).get("kubernetes.operator.job.restart.failed");
        setting.is_some_and(|it| it.is_true())
    };
    let succeeded = match (text(&status["jobStatus"]["state"]), lifecycle(flink)) {
        ("FINISHED", "DEPLOYED" | "STABLE" | "ROLLED_BACK") => true,
        ("FAILED", "FAILED") if !restarts() => false,
        _ => return None,
    };
    Some(Outcome::new(
        succeeded,
        &json!({"message": status["error"]}),
    ))
}

/// Flink's settings by their dotted keys, which may also be written as nested mappings.
struct Configuration<'a>(HashMap<String, Setting<'a>>);

impl<'a> Configuration<'a> {
    fn of(flink: &'a Value) -> Self {
        let mut settings = HashMap::new();
        let mut mappings = vec![(
            String::new(),
            path(CONFIGURATION),
            &flink["spec"]["flinkConfiguration"],
        )];
        while let Some((prefix, at, mapping)) = mappings.pop() {
            for (key, value) in mapping.as_object().into_iter().flatten() {
                let path = at.key(key);
                if value.is_object() {
                    mappings.push((format!("{prefix}{key}."), path, value));
                } else if !value.is_null() {
                    settings.insert(format!("{prefix}{key}"), Setting { path, value });
                }
            }
        }
        Self(settings)
    }

    fn get(&self, key: &str) -> Option<Setting<'a>> {
        self.0.get(key).cloned()
    }

    fn count(&self, key: &str) -> Result<i32, LayoutError> {
        Ok(self.get(key).map_or(Ok(1), |it| it.count())?.max(1))
    }
}

fn read(flink: &Value, located: &LocatedTemplate) -> Value {
    located
        .path
        .get(flink)
        .cloned()
        .unwrap_or_else(|_| json!({}))
}

fn pods(flink: &Value) -> Result<Vec<ExpectedPods>, LayoutError> {
    let settings = Configuration::of(flink);
    let count = |field| {
        Setting::at(path(field), flink)?
            .map(|it| it.count())
            .transpose()
    };
    let slots = settings.count("taskmanager.numberOfTaskSlots")?;
    let job_managers = match count("spec.jobManager.replicas")? {
        Some(replicas) if replicas > 0 => replicas,
        _ => settings.count("kubernetes.jobmanager.replicas")?,
    };
    let mut parallelism = match count("spec.taskManager.replicas")? {
        Some(replicas) => replicas.saturating_mul(slots),
        None => count("spec.job.parallelism")?.unwrap_or(1).max(1),
    };
    // Written as `VERTEX:4,VERTEX:8`.
    if let Some(overrides) = settings.get("pipeline.jobvertex-parallelism-overrides") {
        let list = overrides.text();
        let widths = list
            .split(',')
            .filter_map(|it| it.split_once(':')?.1.trim().parse().ok());
        parallelism = widths.fold(parallelism, i32::max);
    }
    let task_managers = parallelism / slots + i32::from(parallelism % slots != 0);

    let mut pods = Vec::new();
    for (role, count, cpus) in [
        ("jobManager", job_managers, 1),
        ("taskManager", task_managers, slots),
    ] {
        let (name, at) = (role.to_lowercase(), path("spec").key(role));
        let template = at.key("podTemplate");
        let mut merged = path("spec.podTemplate")
            .find(flink)?
            .cloned()
            .unwrap_or_default();
        let by_name = settings.get("kubernetes.operator.pod-template.merge-arrays-by-name");
        if let Some(own) = template.find(flink)? {
            overlay(&mut merged, own, by_name.is_some_and(|it| it.is_true()));
        }
        let mut draft = Draft::new(merged, &template, MAIN_CONTAINER)?;
        draft.request("cpu", Quantity::from_units(cpus.into()));
        size(&mut draft, &at, &name, flink, &settings)?;
        if role == "taskManager" {
            request_devices(&mut draft, &settings)?;
        }
        pods.push(draft.into_pods(&name, template, count));
    }
    Ok(pods)
}

/// The configuration gives way to the role's `resources`, or if that is empty to its `resource`.
fn size(
    draft: &mut Draft,
    role: &FieldPath,
    name: &str,
    flink: &Value,
    settings: &Configuration<'_>,
) -> Result<(), LayoutError> {
    let mut written = amounts(&role.key("resources"), flink)?;
    if written.is_empty() {
        for (field, resource) in [
            ("cpu", "cpu"),
            ("memory", "memory"),
            ("ephemeralStorage", "ephemeral-storage"),
        ] {
            let amount = Setting::at(role.key("resource").key(field), flink)?;
            written.extend(amount.map(|amount| (resource.to_owned(), amount)));
        }
    }
    let configured = [
        ("cpu", format!("kubernetes.{name}.cpu")),
        ("cpu", format!("kubernetes.{name}.cpu.amount")),
        ("memory", format!("{name}.memory.process.size")),
    ];
    let configured = configured
        .into_iter()
        .filter_map(|(resource, key)| Some((resource.to_owned(), settings.get(&key)?)));
    let all: Vec<_> = configured.chain(written).collect();
    if all.iter().all(|(resource, _)| resource != "memory") {
        let (path, why) = (
            role.key("resource").key("memory"),
            "it is what the pods are charged",
        );
        return Err(LayoutError::Needed { path, why });
    }
    for (resource, amount) in all {
        // Flink's own notation comes first, in which `2G` is 2Gi.
        let bytes = amount.size(1).ok().filter(|_| resource == "memory");
        draft.request(
            &resource,
            bytes.map_or_else(|| amount.quantity(), |it| Ok(Quantity::from_bytes(it)))?,
        );
    }
    Ok(())
}

fn request_devices(draft: &mut Draft, settings: &Configuration<'_>) -> Result<(), LayoutError> {
    let listed = settings
        .get("external-resources")
        .map(|it| it.text())
        .unwrap_or_default();
    for name in listed.split([';', ',', '[', ']', '"', ' ']) {
        let setting = |key| settings.get(&format!("external-resource.{name}.{key}"));
        if let (Some(resource), Some(amount)) =
            (setting("kubernetes.config-key"), setting("amount"))
        {
            draft.request(&resource.text(), amount.quantity()?);
        }
    }
    Ok(())
}

/// Lays a role's template over the common one. Items of lists are paired by position, or by name
/// where that is asked for and all have one.
fn overlay(common: &mut Value, own: &Value, by_name: bool) {
    match (common, own) {
        (_, Value::Null) => {}
        (Value::Object(common), Value::Object(own)) => {
            for (key, value) in own {
                overlay(common.entry(key).or_insert(Value::Null), value, by_name);
            }
        }
        (Value::Array(common), Value::Array(own)) => {
            let are_named = by_name
                && common
                    .iter()
                    .chain(own)
                    .all(|item| item["name"].is_string());
            let positions: HashMap<_, _> = (common.iter().enumerate())
                .map(|(position, item)| (text(&item["name"]).to_owned(), position))
                .collect();
            for (index, item) in own.iter().enumerate() {
                let partner = if are_named {
                    positions.get(text(&item["name"])).copied()
                } else {
                    Some(index)
                };
                match partner.and_then(|position| common.get_mut(position)) {
                    Some(partner) => overlay(partner, item, by_name),
                    None => common.push(item.clone()),
                }
            }
        }
        (common, own) => common.clone_from(own),
    }
}
