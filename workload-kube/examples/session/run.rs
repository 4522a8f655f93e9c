//! `run` and `attach`: from a file to an exit code.

use std::io::{Write, stdout};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use futures_util::TryStreamExt;
use tokio::time::{Instant, timeout_at};
use workload_core::kinds::KnownKind;
use workload_core::object::ObjectRef;
use workload_core::session::{Desired, RunEvent, Submitted};
use workload_kube::SessionClient;

use crate::cli::Manifest;
use crate::show::note;

/// What a shell reports for a program that SIGINT ended.
const INTERRUPTED: i32 = 130;

pub(crate) async fn run(manifest: &Manifest) -> Result<ExitCode> {
    let (submission, file) = (manifest.submission(), manifest.file.display());
    let is_known = |object: &Desired| KnownKind::find(&object.reference().gvk).is_some();
    ensure!(
        submission.prepare()?.iter().any(is_known),
        "{file} has no job of a known kind, so its end could not be told; try `session up`"
    );
    let client = manifest.client().await?;
    let submitted = submission.submit(&client).await?;
    for (object, standing) in &submitted.objects {
        note(&format!("{object} {standing}"));
    }
    let namespace = manifest.namespace.as_ref();
    let namespace = namespace.map_or(String::new(), |it| format!(" --namespace {it}"));
    let file = file.to_string().replace('\'', r"'\''");
    let delete = format!(
        "session down '{file}' --session {}{namespace}",
        manifest.session
    );
    let limit = manifest.timeout.map(Duration::from_secs);
    follow(&client, &submitted, &delete, limit).await
}

pub(crate) async fn attach(client: &SessionClient, job: ObjectRef) -> Result<ExitCode> {
    let delete = format!("kubectl delete {}", arguments(&job));
    let mut submitted = Submitted::default();
    submitted.jobs.push(job);
    follow(client, &submitted, &delete, None).await
}

/// `limit` is the time that the first pod has to start.
async fn follow(
    client: &SessionClient,
    submitted: &Submitted,
    delete: &str,
    limit: Option<Duration>,
) -> Result<ExitCode> {
    let again = |job| format!("To attach again: session attach {}\n", arguments(job));
    let again: String = submitted.jobs.iter().map(again).collect();
    let advice = format!("The job is still there.\n{again}To delete it: {delete}");
    // A task of its own, since writing to a full pipe blocks this one.
    let detached = format!("Detached. {advice}");
    tokio::spawn(async move {
        if tokio::signal::ctrl_c().await.is_ok() {
            note(&detached);
            std::process::exit(INTERRUPTED);
        }
    });

    let mut deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
    let (mut events, mut code) = (submitted.follow(client), 0);
    loop {
        let next = match deadline {
            Some(deadline) => timeout_at(deadline, events.try_next()).await,
            None => Ok(events.try_next().await),
        };
        let Ok(next) = next else {
            bail!("no pod has started in time. {advice}");
        };
        let Some((job, event)) = next? else {
            return Ok(ExitCode::from(code));
        };
        match &event {
            RunEvent::Log(line) => {
                writeln!(stdout(), "{line}")?;
                continue;
            }
            RunEvent::Started { .. } => deadline = None,
            // A failure must not wrap around to 0.
            RunEvent::Finished { exit_code, .. } if code == 0 => {
                code = u8::try_from(*exit_code).unwrap_or(1);
            }
            _ => {}
        }
        note(&format!("{job}: {event}"));
    }
}

fn arguments(job: &ObjectRef) -> String {
    let kind = job.gvk.kind().to_lowercase();
    format!("{kind}/{} --namespace {}", job.name, job.namespace)
}
