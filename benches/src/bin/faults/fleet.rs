//! The operator's replicas, and the faults that befall them.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::time::sleep;
use workload_benches::operator::{Deployment, HOME, Replica, client, get};
use workload_testkit::{ControlPlane, eventually, free_address};

use crate::service::Service;
use crate::undecodable;

const REPLICAS: usize = 2;
/// Longer than a replica goes without reading its key pair.
const HALF_WRITTEN: Duration = Duration::from_millis(2500);

pub(crate) struct Fleet {
    deployment: Deployment,
    service: Service,
    replicas: Vec<Replica>,
    _description: tempfile::NamedTempFile,
}

impl Fleet {
    pub(crate) async fn start(
        plane: &ControlPlane,
        program: PathBuf,
        lease_seconds: u16,
    ) -> Result<Self> {
        let description = tempfile::NamedTempFile::new()?;
        fs::write(&description, undecodable::DESCRIPTION)?;
        let flags = vec![
            "--integrations=job,pod".into(),
            format!("--leader-elect={HOME}/operator").into(),
            format!("--lease-seconds={lease_seconds}").into(),
            "--declare".into(),
            description.path().into(),
        ];
        let mut fleet = Self {
            deployment: Deployment::new(plane, program, flags)?,
            service: Service::start().await?,
            replicas: Vec::new(),
            _description: description,
        };
        fleet.deployment.install(fleet.service.address).await?;
        for _ in 0..REPLICAS {
            let replica = fleet.deployment.start(free_address()?).await?;
            fleet.replicas.push(replica);
        }
        fleet.route();
        Ok(fleet)
    }

    /// Lets the leader work for `term`, kills it and starts another replica. Returns how long there
    /// was no leader.
    pub(crate) async fn replace_leader(&mut self, term: Duration) -> Result<Duration> {
        self.leader().await?;
        sleep(term).await;
        let leader = self.leader().await?;
        self.replicas.remove(leader).kill().await?;
        let killed = Instant::now();
        self.route();
        let takeover = async { self.leader().await.map(|_| killed.elapsed()) };
        let replacement = self.deployment.start(free_address()?);
        let (takeover, replacement) = tokio::try_join!(takeover, replacement)?;
        self.replicas.push(replacement);
        self.route();
        Ok(takeover)
    }

    /// Moves to a certificate from a new authority, without a restart, and stops trusting the old.
    pub(crate) async fn rotate_certificate(&self, plane: &ControlPlane) -> Result<()> {
        let (old, new) = (self.deployment.certificate(), plane.serving_certificate()?);
        let trust = async |authorities: &[&str]| {
            fs::write(old.dir().join("ca.crt"), authorities.concat())?;
            self.deployment.install(self.service.address).await
        };
        let replace = |file| fs::copy(new.dir().join(file), old.dir().join(file));

        trust(&[old.ca_pem(), new.ca_pem()]).await?;
        replace("tls.key")?;
        sleep(HALF_WRITTEN).await;
        replace("tls.crt")?;
        let authority = CertificateDer::from_pem_slice(new.ca_pem().as_bytes())?;
        for replica in &self.replicas {
            let url = format!("https://{}", replica.webhooks());
            let client = client(&url, vec![authority.to_vec()])?;
            // No webhook has this path, but any answer shows a handshake.
            let handshake = || async {
                match get(&client, "/").await {
                    Ok(_) | Err(kube::Error::Api(_)) => Ok(()),
                    Err(error) => Err(error),
                }
            };
            eventually("the new certificate", handshake, |()| true).await?;
        }
        trust(&[new.ca_pem()]).await
    }

    /// Fails if a replica has ended by itself.
    pub(crate) async fn stop(self) -> Result<()> {
        for replica in self.replicas {
            replica.kill().await?;
        }
        Ok(())
    }

    async fn leader(&self) -> Result<usize> {
        let find = || async {
            for (position, replica) in self.replicas.iter().enumerate() {
                if replica.metric("leader_election_master_status").await? > 0.0 {
                    return Ok(position);
                }
            }
            anyhow::bail!("no replica leads")
        };
        Ok(eventually("a leader", find, |_| true).await?)
    }

    fn route(&self) {
        let ready = self.replicas.iter().map(Replica::webhooks);
        self.service.route_to(ready.collect());
    }
}
