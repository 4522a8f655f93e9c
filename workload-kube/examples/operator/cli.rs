use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};

use crate::integrations::Integration;

/// Runs reconcilers on the cluster that KUBECONFIG names, until SIGTERM.
#[derive(Parser)]
#[command(name = "operator", version)]
pub(crate) struct Cli {
    /// What to run, separated by commas
    #[arg(
        long,
        value_name = "LIST",
        value_delimiter = ',',
        required_unless_present = "declare"
    )]
    pub(crate) integrations: Vec<Integration>,
    /// Also queue the job kind that this file describes (repeatable)
    #[arg(long, value_name = "FILE")]
    pub(crate) declare: Vec<PathBuf>,
    /// Require the permissions on pods that elastic jobs take, and print them with the manifests.
    /// Without this, such jobs are served if the operator has those permissions anyway
    #[arg(long)]
    pub(crate) elastic: bool,
    /// Agree with Kueue's Configuration, or its ConfigMap, in this file
    #[arg(long, value_name = "FILE")]
    pub(crate) kueue_config: Option<PathBuf>,
    /// The part that this cluster plays in MultiKueue
    #[arg(long, value_name = "ROLE")]
    pub(crate) multikueue: Option<Role>,
    /// Serve this namespace instead of all
    #[arg(long, value_name = "NS")]
    pub(crate) namespace: Option<String>,
    /// Serve the admission webhooks on this address
    #[arg(long, value_name = "ADDR", requires = "cert_dir")]
    pub(crate) webhook_addr: Option<SocketAddr>,
    /// The folder that holds tls.crt and tls.key
    #[arg(long, value_name = "DIR", requires = "webhook_addr")]
    pub(crate) cert_dir: Option<PathBuf>,
    /// Serve /healthz, /readyz and /metrics on this address
    #[arg(long, value_name = "ADDR")]
    pub(crate) http_addr: Option<SocketAddr>,
    /// Reconcile only while holding this Lease
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = lease)]
    pub(crate) leader_elect: Option<(String, String)>,
    /// How long a dead leader keeps the other replicas waiting
    #[arg(
        long,
        value_name = "SECONDS",
        default_value_t = 15,
        requires = "leader_elect"
    )]
    pub(crate) lease_seconds: u16,
    /// Print the objects that install an operator with these flags, and exit
    #[arg(long)]
    pub(crate) print_manifests: bool,
    /// Also print a Deployment of this image, and what goes with it
    #[arg(long, value_name = "IMAGE", requires = "print_manifests")]
    pub(crate) image: Option<String>,
    /// Print one part only; they are listed in the order to apply them
    #[arg(long, value_name = "PART", requires = "print_manifests")]
    pub(crate) only: Option<Only>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Role {
    /// Leave the jobs of dispatching queues to MultiKueue, and let Kueue report on them
    Manager,
    /// Also print the account with which a manager runs jobs here
    Worker,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Only {
    /// The service account and its roles
    Rbac,
    /// cert-manager's objects for the webhooks
    Certificate,
    /// The Deployment, its Service and its disruption budget
    Workload,
    /// The webhook configurations
    Webhooks,
}

fn lease(text: &str) -> Result<(String, String)> {
    let (namespace, name) = text.split_once('/').context("write NAMESPACE/NAME")?;
    Ok((namespace.to_owned(), name.to_owned()))
}
