//! The commands and their flags.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, Parser, Subcommand};
use workload_core::kueue::Workload;
use workload_core::object::{Gvk, ObjectRef};
use workload_core::path::FieldPath;
use workload_core::session::{
    Error, GenericRuntime, Inject, Key, Keys, OnChange, Session, Sidecar, Submission, WorkloadType,
};
use workload_kube::SessionClient;

use crate::show::note;

/// Runs a workload: applies it, says why it waits, follows it to its end, and deletes it.
///
/// With no command, shows all that on a throw-away local control plane. All commands but `render`
/// use the cluster that KUBECONFIG names.
#[derive(Parser)]
#[command(name = "session")]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Option<Command>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Applies every object, prints the job's logs, and exits with its code. Ctrl-C detaches
    Run(Manifest),
    /// Follows a job that exists, as `run` does
    Attach(Named),
    /// Prints why an object waits
    Why(Named),
    /// Prints the prepared object as JSON, without a cluster
    Render(Manifest),
    /// Applies the workload, waits for its pods and prints the chosen one as JSON
    Up(Manifest),
    /// Deletes what the session created from the manifest, last object first
    Down {
        #[command(flatten)]
        manifest: Manifest,
        /// Also deletes persistent volumes and their claims
        #[arg(long)]
        delete_claims: bool,
    },
}

#[derive(Args)]
pub(crate) struct Manifest {
    /// A YAML or JSON manifest
    pub(crate) file: PathBuf,
    /// The session that the workload belongs to
    #[arg(long, value_name = "NAME", default_value = "demo", value_parser = non_blank)]
    pub(crate) session: String,
    /// The namespace [default: the manifest's, else default]
    #[arg(long, value_name = "NS")]
    pub(crate) namespace: Option<String>,
    /// pod, job, pytorchjob or generic [default: by the manifest's kind]
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<WorkloadType>,
    /// A pod template to prepare, such as spec.template; repeatable [default: by the kind]
    #[arg(long, value_name = "PATH")]
    inject: Vec<FieldPath>,
    /// Adds okdev's privileged sidecar, running this image
    #[arg(long, value_name = "IMAGE")]
    sidecar_image: Option<String>,
    /// How long to wait for the pods, and for an old object to go [default: 600, but `run` waits
    /// for its first pod without end]
    #[arg(long, value_name = "SECONDS")]
    pub(crate) timeout: Option<u64>,
    /// Runs a job anew if it has ended, or if its pods cannot follow a change to the manifest
    #[arg(long)]
    replace: bool,
}

#[derive(Args)]
pub(crate) struct Named {
    /// Such as job/train, appwrapper/tune or podgroup/mpi
    #[arg(value_name = "KIND/NAME", value_parser = kind_and_name)]
    object: (String, String),
    /// Its namespace
    #[arg(long, value_name = "NS", default_value = "default")]
    namespace: String,
}

fn non_blank(text: &str) -> Result<String> {
    Some(text.trim().to_owned())
        .filter(|name| !name.is_empty())
        .context("it is blank")
}

fn kind_and_name(text: &str) -> Result<(String, String)> {
    let (kind, name) = text.split_once('/').context("it has no slash")?;
    Ok((non_blank(kind)?, non_blank(name)?))
}

async fn connect() -> Result<SessionClient> {
    let client = kube::Client::try_default().await;
    Ok(SessionClient::new(client.context("cannot find a cluster")?))
}

impl Named {
    pub(crate) async fn find(&self) -> Result<(SessionClient, ObjectRef)> {
        let (client, (kind, name)) = (connect().await?, &self.object);
        let gvk = match kind.to_ascii_lowercase().as_str() {
            "podgroup" | "pod-group" => Gvk::of::<Workload>(),
            _ => client.find_kind(kind).await?,
        };
        Ok((client, ObjectRef::namespaced(gvk, &self.namespace, name)))
    }
}

impl Manifest {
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

    pub(crate) fn patience(&self) -> Duration {
        Duration::from_secs(self.timeout.unwrap_or(600))
    }

    pub(crate) fn runtime(&self) -> Result<GenericRuntime, Error> {
        let mut runtime = GenericRuntime::from_file(self.session(), &self.file);
        if let Some(kind) = self.kind {
            runtime = runtime.workload_type(kind);
        }
        for path in &self.inject {
            runtime = runtime.inject(Inject::new(path.clone()));
        }
        runtime.infer()
    }

    pub(crate) fn namespace(&self, runtime: &GenericRuntime) -> Result<String> {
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

    pub(crate) fn submission(&self) -> Submission {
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

    pub(crate) async fn client(&self) -> Result<SessionClient> {
        let on_change = if self.replace {
            OnChange::Replace
        } else {
            OnChange::Refuse
        };
        let per_request = (self.patience()).clamp(Duration::from_secs(10), Duration::from_mins(1));
        let client = connect().await?.on_change(on_change);
        Ok(client
            .deletion_timeout(self.patience())
            .request_timeout(per_request))
    }
}
