//! Whether to serve elastic jobs.

use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use kube::api::{Api, PostParams};
use serde_json::json;

use crate::cli::Cli;
use crate::integrations::Integration;

const TIMEOUT: Duration = Duration::from_secs(30);

/// They take permissions on pods, which a role that was printed without `--elastic` lacks.
pub(crate) async fn is_served(client: &kube::Client, cli: &Cli) -> Result<bool> {
    let queues_jobs = cli.integrations.contains(&Integration::Job) || !cli.declare.is_empty();
    if cli.elastic || !queues_jobs {
        return Ok(cli.elastic);
    }
    let (reviews, options) = (Api::all(client.clone()), PostParams::default());
    for verb in ["list", "watch", "patch"] {
        let asked = json!({"namespace": cli.namespace, "verb": verb, "resource": "pods"});
        let review: SelfSubjectAccessReview =
            serde_json::from_value(json!({"spec": {"resourceAttributes": asked}}))?;
        let failure = || format!("cannot ask for the permission to {verb} pods");
        let answer = tokio::time::timeout(TIMEOUT, reviews.create(&options, &review)).await;
        let status = answer.with_context(failure)?.with_context(failure)?.status;
        if !status.is_some_and(|status| status.allowed) {
            return Ok(false);
        }
    }
    Ok(true)
}
