//! The reconcilers and webhooks behind each name of `--integrations`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use workload_core::kueue::{
    GenericJob, JobDescription, JobKind, JobReconciler, JobWebhook, Options,
};
use workload_core::manifest;
use workload_kube::operator::Operator;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(crate) enum Integration {
    /// Queue batch/v1 Jobs with Kueue
    Job,
}

pub(crate) fn operator(wanted: &[Integration], declared: &[PathBuf]) -> Result<Operator> {
    let wanted: BTreeSet<_> = wanted.iter().copied().collect();
    let descriptions = descriptions(declared)?;
    let mut resources: Vec<_> = descriptions.iter().map(|d| d.resource().clone()).collect();
    // What a queued job creates must not be queued again. The built-in kinds are known already.
    let options = (resources.iter().cloned()).fold(Options::new(), Options::queued_owner);
    if wanted.contains(&Integration::Job) {
        resources.push(JobKind::batch().resource().clone());
    }
    let mut names = BTreeSet::new();
    for name in resources.iter().map(ToString::to_string) {
        ensure!(names.insert(name.clone()), "{name} would be queued twice");
    }

    let mut operator = Operator::new();
    for description in descriptions {
        operator = queue(operator, JobKind::declared(description), &options);
    }
    for integration in wanted {
        operator = match integration {
            Integration::Job => queue(operator, JobKind::batch(), &options),
        };
    }
    Ok(operator)
}

fn queue<J: GenericJob>(operator: Operator, kind: JobKind<J>, options: &Options) -> Operator {
    operator
        .webhook(JobWebhook::defaulting(kind.clone(), options.clone()))
        .webhook(JobWebhook::validating(kind.clone(), options.clone()))
        .reconciler(JobReconciler::new(kind, options.clone()))
}

fn descriptions(files: &[PathBuf]) -> Result<Vec<JobDescription>> {
    let mut descriptions = Vec::new();
    for file in files {
        let documents = manifest::read(file)?;
        ensure!(!documents.is_empty(), "{} is empty", file.display());
        for document in documents {
            let description = JobDescription::from_json(&document);
            descriptions.push(description.with_context(|| file.display().to_string())?);
        }
    }
    Ok(descriptions)
}
