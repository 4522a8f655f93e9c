use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::PodSpec;
use serde_json::{Value, json};

use super::traits::{RefProvider, Runtime, TargetRef, delete_options};
use super::workload_type::WorkloadType;
use crate::object::Gvk;
use crate::session::pod::POD;
use crate::session::prepare::{Node, Stamp, Treatment, prepare_pod, target_container, to_json};
use crate::session::wait::check_live;
use crate::session::{
    Applied, ApplyClient, DeleteClient, Desired, Error, IfMissing, OnProgress, Session,
    TargetClient, Wait, WaitClient,
};

/// Runs one pod, built from a pod spec and found by its name.
#[derive(Clone, Debug)]
pub struct PodRuntime {
    session: Session,
    spec: PodSpec,
}

impl PodRuntime {
    /// A runtime for a pod with this spec.
    #[doc(alias = "NewPodRuntime")]
    pub fn new(session: Session, spec: PodSpec) -> Self {
        Self { session, spec }
    }

    /// The Pod that [`apply`](Runtime::apply) hands to its client.
    ///
    /// # Errors
    ///
    /// If a label or setting is invalid, or the spec clashes with what the session adds.
    pub fn prepare(&self, namespace: &str) -> Result<Value, Error> {
        let session = &self.session;
        let name = session.effective_workload_name();
        let mut pod = json!({
            "apiVersion": POD.api_version(),
            "kind": POD.kind(),
            "metadata": {"name": name, "namespace": namespace},
            "spec": to_json("pod spec", &self.spec)?,
        });
        let source = format!("pod {name}");
        let mut root = Node::root(&source, &mut pod)?;
        Stamp::new(session, self.kind(), &POD, &name)?
            .for_workload(session)
            .write(&mut root)?;
        let treatment = Treatment {
            sidecar: true,
            attachable: true,
        };
        prepare_pod(&mut root.mapping("spec")?, session, treatment)?;
        Ok(pod)
    }
}

impl RefProvider for PodRuntime {
    fn workload_ref(&self) -> Result<(Gvk, String), Error> {
        Ok((POD, self.workload_name()?))
    }
}

#[async_trait]
impl Runtime for PodRuntime {
    fn kind(&self) -> WorkloadType {
        WorkloadType::Pod
    }

    fn workload_name(&self) -> Result<String, Error> {
        Ok(self.session.effective_workload_name())
    }

    async fn apply(&self, client: &dyn ApplyClient, namespace: &str) -> Result<Applied, Error> {
        client
            .apply(&Desired::new(
                self.prepare(namespace)?,
                namespace,
                &self.session.keys,
            )?)
            .await
    }

    async fn delete(
        &self,
        client: &dyn DeleteClient,
        namespace: &str,
        if_missing: IfMissing,
    ) -> Result<(), Error> {
        let options = delete_options(&self.session, self.kind(), if_missing)?;
        client
            .delete(namespace, "pod", &self.workload_name()?, &options)
            .await
    }

    async fn wait_ready<'a>(
        &self,
        client: &dyn WaitClient,
        namespace: &str,
        timeout: Duration,
        on_progress: &OnProgress<'a>,
    ) -> Result<(), Error> {
        self.session.checked_labels(self.kind())?;
        let name = self.workload_name()?;
        client
            .wait(&mut Wait::for_pod(namespace, &name, timeout, on_progress))
            .await
    }

    async fn select_target(
        &self,
        client: &dyn TargetClient,
        namespace: &str,
    ) -> Result<TargetRef, Error> {
        let container = target_container(&self.prepare(namespace)?["spec"], &self.session);
        let pod = client.get_pod(namespace, &self.workload_name()?).await?;
        check_live(&pod)?;
        Ok(TargetRef {
            pod_name: pod.name,
            container,
            role: None,
        })
    }
}
