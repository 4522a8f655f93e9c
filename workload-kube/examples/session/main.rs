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
    GenericRuntime, IfMissing, Inject, Key, Keys, OnChange, Progress, Runtime, Session, Sidecar,
    WorkloadType,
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
    /// Deletes the workload
    Down(Workload),
}

#[derive(Args)]
struct Workload {
    /// A YAML or JSON manifest of one object
    file: PathBuf,
    /// The session that the workload belongs to
    #[arg(long, value_name = "NAME", default_value = "demo", value_parser = non_blank)]
    session: String,
    /// The namespace, whatever the manifest says
    #[arg(long, value_name = "NS", default_value = "default")]
    namespace: String,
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
    /// Deletes and recreates a running Pod, Job or PyTorchJob whose manifest has changed
    #[arg(long)]
    replace: bool,
}

fn non_blank(text: &str) -> Result<String> {
    Some(text.trim().to_owned())
        .filter(|name| !name.is_empty())
        .context("it is blank")
}

impl Workload {
    fn runtime(&self) -> Result<GenericRuntime> {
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
        let mut runtime = GenericRuntime::from_file(session, &self.file);
        if let Some(kind) = self.kind {
            runtime = runtime.workload_type(kind);
        }
        for path in &self.inject {
            runtime = runtime.inject(Inject::new(path.clone()));
        }
        Ok(runtime.infer()?)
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
        Some(Command::Render(args)) => Ok(writeln!(
            stdout(),
            "{:#}",
            args.runtime()?.prepare(&args.namespace)?
        )?),
        Some(Command::Up(args)) => {
            let timeout = Duration::from_secs(args.timeout);
            up(
                &args.runtime()?,
                &args.client().await?,
                &args.namespace,
                timeout,
            )
            .await
        }
        Some(Command::Down(args)) => {
            down(&args.runtime()?, &args.client().await?, &args.namespace).await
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
