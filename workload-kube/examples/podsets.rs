//! Shows what Kueue would charge for a workload.

use std::collections::BTreeSet;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use serde_json::{Value, json};
use workload_appwrapper::migrate::{Options, Warning, migrate};
use workload_appwrapper::v1beta2::FaultTolerance;
use workload_appwrapper::{v1beta1, v1beta2};
use workload_core::kinds::{ExpectedPods, KnownKind};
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

fn main() -> ExitCode {
    match run(&Cli::parse().file) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(path: &Path) -> Result<()> {
    let objects = manifest::read(path)?;
    let sets = objects.iter().find_map(pod_sets).with_context(|| {
        let known = KnownKind::all()
            .iter()
            .filter(|kind| !kind.layouts().is_empty());
        let kinds: BTreeSet<_> = known.map(|kind| kind.resource().gvk().kind()).collect();
        format!(
            "{} has no workload; the kinds known are AppWrapper, {}",
            path.display(),
            Vec::from_iter(kinds).join(", ")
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
    if gvk == v1beta2::AppWrapper::GVK {
        return Some(of_wrapper(object));
    }
    if gvk == v1beta1::AppWrapper::GVK {
        return Some(of_mcad_wrapper(object));
    }
    let description = JobDescription::shipped()
        .into_iter()
        .find(|description| *description.resource().gvk() == gvk);
    let sets = if let Some(description) = description {
        JobKind::declared(description)
            .decode(object)
            .and_then(|job| job.pod_sets())
    } else {
        let pods = KnownKind::find(&gvk)?.pods(object).map_err(JobError::from);
        let pod_set =
            |it: &ExpectedPods| PodSet::new(&it.located.name, it.located.count, &it.template);
        pods.and_then(|pods| pods.iter().map(pod_set).collect())
    };
    Some(sets.with_context(|| gvk.kind().to_owned()))
}

fn of_wrapper(object: &Value) -> Result<Vec<PodSet>> {
    let wrapper = v1beta2::AppWrapper::from_json(object)?;
    wrapper.validate()?;
    for warning in wrapper.warnings(&FaultTolerance::default()) {
        eprintln!("warning: {warning}");
    }
    Ok(wrapper.pod_sets()?)
}

/// Kueue does not queue these, so this is what it would charge after a migration.
fn of_mcad_wrapper(object: &Value) -> Result<Vec<PodSet>> {
    let migration = migrate(&v1beta1::AppWrapper::from_json(object)?, &Options::new())?;
    for warning in &migration.warnings {
        if let Warning::PodCountGuessed { .. } | Warning::RequestsChanged { .. } = warning {
            eprintln!("warning: {warning}");
        }
    }
    Ok(migration.wrapper.pod_sets()?)
}

fn row(set: &PodSet) -> Result<Value> {
    let requests = set
        .requests_per_pod()
        .with_context(|| format!("pod set {}", set.name))?;
    Ok(json!({"name": set.name, "count": set.count, "requests": requests}))
}
