use std::{net::SocketAddr, path::Path, time::Duration};

use serde_json::{Value, json};
use workload_core::object::Gvk;

use super::{names::NAMESPACE, release::Release};

/// Kueue reads an empty list as `batch/job`. A kind whose CRD is absent keeps it idle instead.
const IDLE_FRAMEWORK: &str = "kubeflow.org/paddlejob";
/// A MultiKueue worker would have to serve that kind. This one has no adapter.
const IDLE_WITHOUT_ADAPTER: &str = "sparkoperator.k8s.io/sparkapplication";

/// A kind that Kueue itself can queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Integration {
    /// `batch/v1` Jobs.
    Job,
    /// Plain pods and pod groups.
    Pod,
    /// Deployments, through their pods. Implies [`Pod`](Self::Pod).
    Deployment,
    /// StatefulSet objects, through their pods. Implies [`Pod`](Self::Pod).
    StatefulSet,
    /// LeaderWorkerSet objects, through their pods. Implies [`Pod`](Self::Pod). Install their CRD first.
    LeaderWorkerSet,
    /// AppWrappers. Install their CRD first.
    AppWrapper,
}

impl Integration {
    fn framework(self) -> &'static str {
        match self {
            Self::Job => "batch/job",
            Self::Pod => "pod",
            Self::Deployment => "deployment",
            Self::StatefulSet => "statefulset",
            Self::LeaderWorkerSet => "leaderworkerset.x-k8s.io/leaderworkerset",
            Self::AppWrapper => "workload.codeflare.dev/appwrapper",
        }
    }

    /// The API group and resource that its webhooks intercept.
    pub(super) fn resource(self) -> (&'static str, &'static str) {
        match self {
            Self::Job => ("batch", "jobs"),
            Self::Pod => ("", "pods"),
            Self::Deployment => ("apps", "deployments"),
            Self::StatefulSet => ("apps", "statefulsets"),
            Self::LeaderWorkerSet => ("leaderworkerset.x-k8s.io", "leaderworkersets"),
            Self::AppWrapper => ("workload.codeflare.dev", "appwrappers"),
        }
    }
}

/// The options of a [`Kueue`](super::Kueue) manager.
///
/// By default it admits Workloads and has no [`Integration`] on, which leaves every job to the
/// operator under test.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct KueueBuilder {
    pub(super) integrations: Vec<Integration>,
    pub(super) release: Option<Release>,
    pub(super) v1beta1: bool,
    pub(super) dispatches: bool,
    external_frameworks: Vec<String>,
    overrides: Vec<Value>,
}

impl KueueBuilder {
    /// Runs this release, whatever the environment says.
    pub fn release(mut self, release: Release) -> Self {
        self.release = Some(release);
        self
    }

    /// Sets the kinds that Kueue queues itself. Their webhooks are registered with them.
    pub fn integrations(mut self, integrations: impl IntoIterator<Item = Integration>) -> Self {
        self.integrations = integrations.into_iter().collect();
        // Left implicit, Kueue would gate a plain pod and then never look at it again.
        let needs_pods = |i: &Integration| {
            matches!(
                i,
                Integration::Deployment | Integration::StatefulSet | Integration::LeaderWorkerSet
            )
        };
        if self.integrations.iter().any(needs_pods)
            && !self.integrations.contains(&Integration::Pod)
        {
            self.integrations.push(Integration::Pod);
        }
        self
    }

    /// Declares a kind that another controller queues, as `Kind.version.group`.
    pub fn external_framework(mut self, kind: &str) -> Self {
        self.external_frameworks.push(kind.to_owned());
        self
    }

    /// Evicts a Workload that is not `PodsReady` this long after its admission.
    pub fn wait_for_pods_ready(self, timeout: Duration) -> Self {
        let timeout = format!("{}ms", timeout.as_millis());
        self.configure(json!({"waitForPodsReady": {"timeout": timeout}}))
    }

    /// Lifts the manager's limit on its own requests, otherwise 500 a second.
    pub fn without_rate_limit(self) -> Self {
        self.configure(json!({"clientConnection": {"qps": -1}}))
    }

    /// Also serves `v1beta1`, through the manager's conversion webhook. Without this, the API
    /// server serves only `v1beta2`.
    pub fn serve_v1beta1(mut self) -> Self {
        self.v1beta1 = true;
        self
    }

    /// Changes the manager's `Configuration` by a JSON merge patch, for any other setting.
    pub fn configure(mut self, patch: Value) -> Self {
        self.overrides.push(patch);
        self
    }

    /// Makes it a MultiKueue manager, with the generic adapter for these kinds.
    pub(super) fn dispatching<'a>(mut self, kinds: impl Iterator<Item = &'a Gvk>) -> Self {
        let name = |it: &Gvk| format!("{}.{}.{}", it.kind(), it.version(), it.group());
        let adapters: Value = kinds.map(|kind| json!({"name": name(kind)})).collect();
        self.dispatches = true;
        self.configure(json!({
            "featureGates": {"MultiKueue": true, "SparkApplicationIntegration": true},
            "integrations": {"frameworks": [IDLE_WITHOUT_ADAPTER]},
            "multiKueue": {"externalFrameworks": adapters},
        }))
    }

    pub(super) fn configuration(
        &self,
        health: SocketAddr,
        webhook: SocketAddr,
        certificates: &Path,
    ) -> Value {
        let mut frameworks: Vec<_> = self.integrations.iter().map(|i| i.framework()).collect();
        if frameworks.is_empty() {
            frameworks.push(IDLE_FRAMEWORK);
        }
        // Internal certificate management stays on: without it the manager insists on files in /etc.
        let mut configuration = json!({
            "apiVersion": "config.kueue.x-k8s.io/v1beta2",
            "kind": "Configuration",
            "namespace": NAMESPACE,
            "leaderElection": {"leaderElect": false},
            "health": {"healthProbeBindAddress": health},
            "metrics": {"bindAddress": "0"},
            "webhook": {
                "host": webhook.ip(),
                "port": webhook.port(),
                "certDir": certificates.to_string_lossy(),
            },
            "clientConnection": {"qps": 500, "burst": 1000},
            "featureGates": {"VisibilityOnDemand": false, "MultiKueue": false},
            "integrations": {
                "frameworks": frameworks,
                "externalFrameworks": self.external_frameworks,
            },
        });
        for patch in &self.overrides {
            json_patch::merge(&mut configuration, patch);
        }
        configuration
    }
}
