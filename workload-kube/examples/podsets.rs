//! Shows what Kueue would charge for a workload.

use std::io::{Write, stdout};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Parser;
use serde_json::{Value, json};
use workload_core::kinds::KnownKind;
use workload_core::kueue::{GenericJob, JobDescription, JobError, JobKind, PodSet};
use workload_core::manifest;
use workload_core::object::Gvk;

/// Prints the pod sets of the first workload in a file as JSON, with the requests of one pod of each.
#[derive(Parser)]
#[command(name = "podsets")]
struct Cli {
    /// A YAML or JSON manifest
    file: PathBuf,
}

fn main() -> Result<()> {
    let path = Cli::parse().file;
    let objects = manifest::read(&path)?;
    let sets = objects.iter().find_map(pod_sets).with_context(|| {
        let kinds: Vec<_> = KnownKind::all()
            .iter()
            .map(|kind| kind.resource().gvk().kind())
            .collect();
        format!(
            "{} has no workload; the kinds known are AppWrapper, {}",
            path.display(),
            kinds.join(", ")
        )
    })?;
    let rows = sets.and_then(|sets| sets.iter().map(row).collect::<Result<Value>>());
    Ok(writeln!(
        stdout(),
        "{:#}",
        rows.with_context(|| path.display().to_string())?
    )?)
}

/// `None` if the object is not a workload.
fn pod_sets(object: &Value) -> Option<Result<Vec<PodSet>>> {
    let gvk = Gvk::of_json(object)?;
    let description = JobDescription::shipped()
        .into_iter()
        .find(|description| *description.resource().gvk() == gvk);
    let sets = if let Some(description) = description {
        JobKind::declared(description)
            .decode(object)
            .and_then(|job| job.pod_sets())
    } else {
        let templates = KnownKind::find(&gvk)?
            .locate(object)
            .map_err(JobError::from);
        templates.and_then(|templates| {
            templates
                .iter()
                .map(|template| PodSet::located(template, object))
                .collect()
        })
    };
    Some(sets.with_context(|| gvk.kind().to_owned()))
}

fn row(set: &PodSet) -> Result<Value> {
    let requests = set
        .requests_per_pod()
        .with_context(|| format!("pod set {}", set.name))?;
    Ok(json!({"name": set.name, "count": set.count, "requests": requests}))
}
