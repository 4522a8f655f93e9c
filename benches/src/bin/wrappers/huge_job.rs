//! What one Job with a very long environment costs the webhook server in memory.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};
use workload_benches::{jobs, operator};
use workload_testkit::{ControlPlane, kueue};

use crate::site;

const VARIABLES: usize = 80_000;

/// The reviews go straight to the webhooks, so that no reconciler sees the Job.
pub(crate) async fn measure(program: &Path) -> Result<String> {
    let builder = ControlPlane::builder()
        .crds(kueue::stand_in_crds())
        .without_quota_audit();
    let plane = builder.api_server_only().start().await?;
    let namespace = plane.namespace().await?;
    let mut job = jobs::job("huge", 2);
    let env = (0..VARIABLES).map(|number| json!({"name": format!("V{number}")}));
    *job.pointer_mut("/spec/template/spec/containers/0")
        .context("no container")? =
        json!({"name": "worker", "image": "example.com/trainer:1", "env": env.collect::<Value>()});

    let size = job.to_string().len() / 1000;
    let mut table =
        format!("| A Job of {size} kB | Peak memory grows by (target 64 MB) |\n|---|--:|\n");
    for (operation, old, webhooks) in [
        ("CREATE", None, &["mutate", "validate"][..]),
        ("UPDATE", Some(&job), &["validate"]),
    ] {
        // A process's peak never falls, so each gets a new one.
        let (deployment, replica) = site::start_operator(&plane, program, "job").await?;
        let authority =
            CertificateDer::from_pem_slice(deployment.certificate().ca_pem().as_bytes())?;
        let url = format!("https://{}", replica.webhooks());
        let client = operator::client(&url, vec![authority.to_vec()])?;
        let request = json!({"uid": "u", "operation": operation, "namespace": namespace.name(), "object": job, "oldObject": old});
        let review = json!({"request": request}).to_string();

        let before = replica.megabytes("VmRSS")?;
        for webhook in webhooks {
            let post = http::Request::post(format!("/{webhook}-batch-v1-job"));
            let answer: Value = client
                .request(post.body(review.clone().into_bytes())?)
                .await?;
            let has = |pointer| answer.pointer(pointer).is_some_and(|it| *it != false);
            ensure!(has("/response/allowed"), "the Job is refused: {answer}");
            ensure!(
                has("/response/patch") || *webhook != "mutate",
                "the Job is not suspended"
            );
        }
        let growth = replica.megabytes("VmHWM")? - before;
        writeln!(table, "| {operation} | {growth:.0} MB |")?;
        replica.kill().await?;
    }
    Ok(table)
}
