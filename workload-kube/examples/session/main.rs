//! Takes a workload from manifest to ready to chosen pod to deleted.

use std::io::{Write, stderr, stdout};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, Parser, Subcommand};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tracing_subscriber::EnvFilter;
use workload_core::path::FieldPath;
use workload_core::session::{
    Claims, Error, GenericRuntime, IfMissing, Inject, Key, Keys, OnChange, Progress, Runtime,
    Session, Sidecar, Submission, WorkloadType,
};
use workload_kube::SessionClient;
use workload_testkit::{Behavior, ControlPlane, Pods};

/// Applies a workload, waits for its pods, picks one and deletes it.
///
/// With no command, shows all that on a throw-away local control plane. `up` and `down` use the
/// cluster that KUBECONFIG names.
#[derive(Parser)]
#[command(name = "session")]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Prints the prepared object as JSON, without a cluster
    Render(Workload),
    /// Applies the workload, waits for its pods and prints the chosen one as JSON
    Up(Workload),
    /// Deletes what the session created from the manifest, last object first
    Down {
        #[command(flatten)]
        workload: Workload,
        /// Also deletes persistent volumes and their claims
        #[arg(long)]
        delete_claims: bool,
    },
}

#[derive(Args)]
struct Workload {
    /// A YAML or JSON manifest
    file: PathBuf,
    /// The session that the workload belongs to
    #[arg(long, value_name = "NAME", default_value = "demo", value_parser = non_blank)]
    session: String,
    /// The namespace [default: the manifest's, else default]
    #[arg(long, value_name = "NS")]
    namespace: Option<String>,
    /// pod, job, pytorchjob or generic [default: by the manifest's kind]
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<WorkloadType>,
    /// A pod template to prepare, such as spec.template; repeatable [default: by the kind]
    #[arg(long, value_name = "PATH")]
    inject: Vec<FieldPath>,
    /// Adds okdev's privileged sidecar, running this image
    #[arg(long, value_name = "IMAGE")]
    sidecar_image: Option<String>,
    /// How long to wait for the pods, and for an old object to go
    #[arg(long, value_name = "SECONDS", default_value_t = 600)]
    timeout: u64,
    /// Runs a job anew if it has ended, or if its pods cannot follow a change to the manifest
    #[arg(long)]
    replace: bool,
}

fn non_blank(text: &str) -> Result<String> {
    Some(text.trim().to_owned())
        .filter(|name| !name.is_empty())
        .context("it is blank")
}

impl Workload {
    fn session(&self) -> Session {
        // Manifests may use .ConfigName and .RunID. Both are fixed here, so that the same flags
        // always give the same object.
        let keys = Keys::default();
        let labels = [
            (keys.get(Key::Name), "session"),
            (keys.get(Key::RunId), "1a2b3c4d"),
        ];
        let mut session = Session::new(&self.session).discoverable().labels(labels);
        if let Some(image) = &self.sidecar_image {
            session = session.sidecar(Sidecar::new(image));
        }
        session
    }

    fn runtime(&self) -> Result<GenericRuntime, Error> {
        let mut runtime = GenericRuntime::from_file(self.session(), &self.file);
        if let Some(kind) = self.kind {
            runtime = runtime.workload_type(kind);
        }
        for path in &self.inject {
            runtime = runtime.inject(Inject::new(path.clone()));
        }
        runtime.infer()
    }

    fn namespace(&self, runtime: &GenericRuntime) -> Result<String> {
        let own = runtime.manifest_namespace()?;
        if let (Some(named), Some(own)) = (&self.namespace, &own)
            && named != own
        {
            note(&format!(
                "warning: using the namespace {named:?}, not the manifest's {own:?}"
            ));
        }
        Ok((self.namespace.clone().or(own)).unwrap_or_else(|| "default".to_owned()))
    }

    fn submission(&self) -> Submission {
        let mut submission = Submission::from_file(self.session(), &self.file);
        if let Some(namespace) = &self.namespace {
            submission = submission.namespace(namespace);
        }
        if let Some(kind) = self.kind {
            submission = submission.workload_type(kind);
        }
        let paths = self.inject.iter().cloned().map(Inject::new);
        paths.fold(submission, Submission::inject)
    }

    async fn client(&self) -> Result<SessionClient> {
        let client = kube::Client::try_default()
            .await
            .context("cannot find a cluster")?;
        let on_change = if self.replace {
            OnChange::Replace
        } else {
            OnChange::Refuse
        };
        let client = SessionClient::new(client).on_change(on_change);
        Ok(client
            .deletion_timeout(Duration::from_secs(self.timeout))
            .request_timeout(Duration::from_secs(self.timeout.clamp(10, 60))))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("off"));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(stderr)
        .init();
    match run(Cli::parse().command).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            note(&format!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Option<Command>) -> Result<()> {
    match command {
        None => demo().await,
        Some(Command::Render(args)) => {
            let runtime = args.runtime()?;
            let object = runtime.prepare(&args.namespace(&runtime)?)?;
            Ok(writeln!(stdout(), "{object:#}")?)
        }
        Some(Command::Up(args)) => {
            let (runtime, timeout) = (args.runtime()?, Duration::from_secs(args.timeout));
            let namespace = args.namespace(&runtime)?;
            up(&runtime, &args.client().await?, &namespace, timeout).await
        }
        Some(Command::Down {
            workload,
            delete_claims,
        }) => {
            let client = workload.client().await?;
            // A lone workload is looked for where `up` puts it.
            if let Ok(runtime) = workload.runtime()
                && runtime.prepare("default").is_ok()
            {
                return down(&runtime, &client, &workload.namespace(&runtime)?).await;
            }
            let claims = if delete_claims {
                Claims::Delete
            } else {
                Claims::Keep
            };
            for (object, removal) in workload.submission().delete(&client, claims).await? {
                note(&format!("{object} {removal}"));
            }
            Ok(())
        }
    }
}

async fn demo() -> Result<()> {
    note("Starting etcd, an API server, controllers and a scheduler on loopback");
    let cluster = ControlPlane::start().await?;
    for (index, delay) in ["0", "1", "2", "3"].into_iter().zip(1..) {
        let pod = Pods::all().labeled("batch.kubernetes.io/job-completion-index", index);
        cluster.kubelets().run(
            pod,
            Behavior::ReadyAfter(Duration::from_millis(400) * delay),
        );
    }
    let client = SessionClient::new(cluster.client()?);
    let session = Session::new("demo").discoverable();
    let job = GenericRuntime::from_text(session, include_str!("demo.yaml")).infer()?;

    up(&job, &client, "default", Duration::from_mins(2)).await?;
    down(&job, &client, "default").await
}

async fn up(
    runtime: &dyn Runtime,
    client: &SessionClient,
    namespace: &str,
    timeout: Duration,
) -> Result<()> {
    let applied = runtime.apply(client, namespace).await?;
    note(&format!(
        "{applied:?} {namespace}/{}",
        runtime.workload_name()?
    ));

    let style = ProgressStyle::with_template("{spinner} {elapsed:>3} [{bar:24}] {msg}")?;
    let bar = ProgressBar::new(1)
        .with_style(style)
        .with_finish(ProgressFinish::Abandon);
    bar.enable_steady_tick(Duration::from_millis(100));
    runtime
        .wait_ready(client, namespace, timeout, &|now| show(&bar, now))
        .await?;
    drop(bar);

    let target = runtime.select_target(client, namespace).await?;
    Ok(writeln!(stdout(), "{}", serde_json::to_string(&target)?)?)
}

async fn down(runtime: &dyn Runtime, client: &SessionClient, namespace: &str) -> Result<()> {
    runtime.delete(client, namespace, IfMissing::Ignore).await?;
    note(&format!(
        "Deleted {namespace}/{}, if it existed",
        runtime.workload_name()?
    ));
    Ok(())
}

/// A moving bar on a terminal, and a line for each change anywhere else.
fn show(bar: &ProgressBar, now: &Progress) {
    if bar.is_hidden() {
        note(&now.to_string());
    }
    bar.set_length(now.count.total.into());
    bar.set_position(now.count.ready.into());
    bar.set_message(now.to_string());
}

/// Unlike `eprintln!`, this does not panic if nobody is reading.
fn note(line: &str) {
    let _ = writeln!(stderr(), "{line}");
}
