//! `--print-manifests`.

use std::io::{Write, stderr, stdout};
use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use workload_core::manifest;
use workload_kube::operator::{Installation, Operator, Part};

use crate::cli::{Cli, Only, Role};

const HOME: &str = "workload-system";
const NAME: &str = "workload-operator";

/// Fills in the flags that a Deployment cannot do without.
pub(crate) fn complete(cli: &mut Cli) {
    if cli.image.is_some() {
        let (lease, probes) = ((HOME.into(), NAME.into()), (Ipv4Addr::UNSPECIFIED, 8080));
        cli.leader_elect.get_or_insert(lease);
        cli.http_addr.get_or_insert(SocketAddr::from(probes));
    }
}

pub(crate) fn print(operator: &Operator, cli: &Cli) -> Result<()> {
    let home = cli.leader_elect.as_ref().map(|(namespace, _)| &**namespace);
    let installation = Installation::new(home.unwrap_or(HOME), NAME);
    let mut installation = match &cli.image {
        Some(image) => in_a_pod(installation.image(image), cli)?,
        None => on_this_machine(installation, cli)?,
    };
    if cli.multikueue == Some(Role::Worker) {
        installation = installation.multikueue_worker();
    }
    if let Some(only) = cli.only {
        let part = match only {
            Only::Rbac => Part::Rbac,
            Only::Certificate => Part::Certificate,
            Only::Workload => Part::Workload,
            Only::Webhooks => Part::Webhooks,
        };
        let needs_image = matches!(part, Part::Certificate | Part::Workload);
        ensure!(
            cli.image.is_some() || !needs_image,
            "that part needs --image"
        );
        installation = installation.only(part);
    }
    let objects = operator.manifests(&installation)?;
    if cli.webhook_addr.is_none() {
        let note = "note: without --webhook-addr there are no webhooks, so nothing holds back a new \
                    pod, or a job that is not created suspended";
        writeln!(stderr(), "{note}")?;
    }
    let yaml = serde_saphyr::to_string_multiple(&objects)?;
    Ok(stdout().write_all(yaml.as_bytes())?)
}

fn on_this_machine(mut installation: Installation, cli: &Cli) -> Result<Installation> {
    // No Service can reach a loopback address.
    if let Some(address) = cli.webhook_addr.filter(|at| at.ip().is_loopback()) {
        installation = installation.webhook_url(format!("https://{address}"));
    }
    let authority = cli.cert_dir.as_ref().map(|dir| dir.join("ca.crt"));
    if let Some(path) = authority.filter(|path| path.exists()) {
        let pem =
            std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        installation = installation.ca_bundle(pem);
    }
    Ok(installation)
}

/// Passes the flags on to the container, and the files that they name.
fn in_a_pod(installation: Installation, cli: &Cli) -> Result<Installation> {
    let names = (cli.integrations.iter()).filter_map(ValueEnum::to_possible_value);
    let names: Vec<_> = names.map(|it| it.get_name().to_owned()).collect();
    let lease = cli.leader_elect.as_ref();
    let role = cli.multikueue.and_then(|role| role.to_possible_value());
    let flags = [
        ("integrations", (!names.is_empty()).then(|| names.join(","))),
        ("namespace", cli.namespace.clone()),
        ("multikueue", role.map(|it| it.get_name().to_owned())),
        ("webhook-addr", cli.webhook_addr.map(|at| at.to_string())),
        (
            "cert-dir",
            cli.cert_dir.as_ref().map(|dir| dir.display().to_string()),
        ),
        ("http-addr", cli.http_addr.map(|at| at.to_string())),
        (
            "leader-elect",
            lease.map(|(namespace, name)| format!("{namespace}/{name}")),
        ),
        ("lease-seconds", Some(cli.lease_seconds.to_string())),
    ];
    let given = flags.into_iter();
    let mut installation =
        installation.args(given.filter_map(|(flag, value)| Some(format!("--{flag}={}", value?))));
    installation = installation.args(cli.elastic.then(|| "--elastic".to_owned()));
    let declared = cli.declare.iter().map(|file| ("--declare", file));
    for (flag, file) in declared.chain(cli.kueue_config.iter().map(|file| ("--kueue-config", file)))
    {
        let contents = serde_saphyr::to_string_multiple(&manifest::read(file)?)?;
        installation = installation.file_arg(flag, contents);
    }
    Ok(installation)
}
