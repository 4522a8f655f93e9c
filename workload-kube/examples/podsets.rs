//! Shows what Kueue would charge for a workload.

use std::collections::BTreeSet;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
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
    /// Reads the workload as the descriptions in this file say
    #[arg(long, value_name = "DESCRIPTION")]
    declare: Option<PathBuf>,
    /// A YAML or JSON manifest
    file: PathBuf,
}

fn main() -> ExitCode {
    match run(&Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(cli: &Cli) -> Result<()> {
    let path = cli.file.display();
    let descriptions = cli.declare.as_deref().map(descriptions).transpose()?;
    let objects = manifest::read(&cli.file)?;
    let sets = if let Some(descriptions) = descriptions {
        let described = |object| {
            let gvk = Gvk::of_json(object)?;
            let own = descriptions.iter().find(|it| *it.resource().gvk() == gvk)?;
            Some(of_declared(own, object))
        };
        objects.iter().find_map(described).with_context(|| {
            let kinds = descriptions.iter().map(|it| it.resource().gvk());
            let kinds = kinds.map(|gvk| format!("{} of {}", gvk.kind(), gvk.api_version()));
            format!("{path} has no {}", kinds.collect::<Vec<_>>().join(" or "))
        })?
    } else {
        objects.iter().find_map(pod_sets).with_context(|| {
            let known = KnownKind::all()
                .iter()
                .filter(|kind| !kind.layouts().is_empty());
            let mut kinds: BTreeSet<_> = known.map(|kind| kind.resource().gvk().kind()).collect();
            kinds.extend([
                "AppWrapper",
                "FlinkDeployment",
                "Notebook",
                "SparkApplication",
            ]);
            let kinds = Vec::from_iter(kinds).join(", ");
            format!(
                "{path} has no workload; the kinds known are {kinds}. For another, use --declare"
            )
        })?
    };
    let rows = sets.and_then(|sets| sets.iter().map(row).collect::<Result<Value>>());
    Ok(writeln!(
        stdout(),
        "{:#}",
        rows.with_context(|| path.to_string())?
    )?)
}

fn descriptions(path: &Path) -> Result<Vec<JobDescription>> {
    let documents = manifest::read(path)?;
    ensure!(
        !documents.is_empty(),
        "{} has no description",
        path.display()
    );
    let all: Result<_, _> = documents.iter().map(JobDescription::from_json).collect();
    all.with_context(|| format!("{} is not a job description", path.display()))
}

/// Warns of what is most likely a mistake in the description or in the job.
fn of_declared(description: &JobDescription, object: &Value) -> Result<Vec<PodSet>> {
    for path in description.absent_from(object) {
        eprintln!("warning: the job has no {path}");
    }
    let job = JobKind::declared(description.clone()).decode(object)?;
    let sets = job.pod_sets()?;
    ensure!(
        !sets.is_empty(),
        "the description finds no pod template in it"
    );
    for set in &sets {
        if set.requests_per_pod().is_ok_and(|it| it.is_empty()) {
            eprintln!(
                "warning: the pods of {:?} request nothing, so they are charged nothing",
                set.name
            );
        }
    }
    for refusal in job.validate(None) {
        eprintln!("warning: the webhook would refuse it: {}", refusal.message);
    }
    if job.skip() {
        eprintln!("warning: the description skips this job, so it would not be queued");
    }
    Ok(sets)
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
    let sets = if let Some(description) = JobDescription::known(&gvk) {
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
