//! Prints v1beta2 AppWrappers for the MCAD v1beta1 ones in a file. It needs no cluster.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::Parser;
use serde_json::Value;
use workload_appwrapper::migrate::{GeneralChange, Migration, Options, migrate};
use workload_appwrapper::v1beta1;
use workload_core::admission::FieldError;
use workload_core::manifest;
use workload_core::object::ObjectRef;

/// Prints v1beta2 AppWrappers as YAML for the v1beta1 ones in FILE, and what changes on stderr.
///
/// If any of them cannot be migrated, it prints no YAML and fails.
#[derive(Parser)]
struct Args {
    /// A manifest, such as the output of `kubectl get appwrappers -A -o yaml`
    file: PathBuf,
    /// The Kueue LocalQueue to submit them to
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    /// The WorkloadPriorityClass for an MCAD priority, as in 10=urgent; repeatable
    #[arg(long, value_name = "PRIORITY=NAME", value_parser = priority_class, allow_hyphen_values = true)]
    priority_class: Vec<(i32, String)>,
}

fn priority_class(text: &str) -> anyhow::Result<(i32, String)> {
    let (priority, name) = text.split_once('=').context("write it like 10=urgent")?;
    Ok((priority.parse()?, name.to_owned()))
}

fn main() -> ExitCode {
    match run(Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(args: Args) -> anyhow::Result<()> {
    let mut options = args.queue.into_iter().fold(Options::new(), Options::queue);
    for (priority, name) in args.priority_class {
        options = options.priority_class(priority, name);
    }

    let (mut wrappers, mut refused) = (Vec::new(), 0);
    for (object, number) in manifest::read(&args.file)?.iter().zip(1..) {
        let name =
            ObjectRef::of_json(object).map_or(format!("object {number}"), |it| it.to_string());
        if !is_meant_as_wrapper(object) {
            eprintln!("warning: {name} is not a v1beta1 AppWrapper, and is left out");
            continue;
        }
        match convert(object, &options) {
            Ok(migration) => {
                for warning in &migration.warnings {
                    eprintln!("warning: {name}: {warning}");
                }
                wrappers.push(migration.wrapper);
            }
            Err(reasons) => {
                for reason in reasons {
                    eprintln!("error: {name}: {reason}");
                }
                refused += 1;
            }
        }
    }
    let (file, total) = (args.file.display(), wrappers.len() + refused);
    ensure!(total > 0, "{file} holds no v1beta1 AppWrapper");
    ensure!(
        refused == 0,
        "{refused} of {total} AppWrappers in {file} cannot be migrated"
    );

    for change in GeneralChange::ALL {
        eprintln!("note: {change}");
    }
    let yaml = serde_saphyr::to_string_multiple(&wrappers)?;
    Ok(std::io::stdout().write_all(yaml.as_bytes())?)
}

/// One with a misspelt kind is refused rather than left out, since the originals are deleted next.
fn is_meant_as_wrapper(object: &Value) -> bool {
    object["apiVersion"] == v1beta1::AppWrapper::GVK.api_version()
        && object["kind"] != v1beta1::ClusterInfo::GVK.kind()
}

fn convert(object: &Value, options: &Options) -> Result<Migration, Vec<FieldError>> {
    let old = v1beta1::AppWrapper::from_json(object).map_err(|error| vec![error])?;
    migrate(&old, options).map_err(|error| error.errors)
}
