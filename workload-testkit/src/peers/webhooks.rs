//! Points a project's webhook configurations, written for a Service in a cluster, at loopback.

use std::net::SocketAddr;

use serde_json::{Value, json};

use crate::{
    ControlPlane, Namespace, Result, ServingCertificate, eventually,
    host::Port,
    objects::{absent_if_not_found, items_at, reference, text_at},
};

const CANARY: &str = "canary.workload-testkit.test";

pub(crate) struct Webhooks {
    /// Not the name of the project's own configurations, into which it might put another CA.
    name: String,
    configurations: Vec<Value>,
    port: Port,
    pub(crate) certificate: ServingCertificate,
    api: Namespace,
}

impl Webhooks {
    pub(crate) fn new(
        plane: &ControlPlane,
        program: &str,
        configurations: Vec<Value>,
    ) -> Result<Self> {
        Ok(Self {
            name: format!("workload-testkit-{program}"),
            configurations,
            port: Port::reserve()?,
            certificate: plane.serving_certificate()?,
            api: plane.in_namespace("kube-system")?,
        })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("https://{}{path}", self.address())
    }

    /// Registers the webhooks whose API group and resource are `wanted`, and waits until the API
    /// server calls them.
    pub(crate) async fn register(&self, wanted: impl Fn(&str, &str) -> bool) -> Result<()> {
        for configuration in &self.configurations {
            let mut webhooks = vec![self.canary(configuration)?];
            for webhook in items_at(configuration, "/webhooks") {
                let group = text_at(webhook, "/rules/0/apiGroups/0")?;
                if wanted(group, text_at(webhook, "/rules/0/resources/0")?) {
                    webhooks.push(self.by_url(webhook)?);
                }
            }
            let mut ours = self.our_version_of(configuration)?;
            json_patch::merge(&mut ours, &json!({"webhooks": webhooks}));
            self.api.apply(&ours).await?;
        }
        self.wait_until_in_force(true).await
    }

    /// Removes the webhooks, and waits until the API server no longer calls them.
    pub(crate) async fn unregister(&self) -> Result<()> {
        for configuration in &self.configurations {
            absent_if_not_found(self.api.delete(&self.our_version_of(configuration)?).await)?;
        }
        self.wait_until_in_force(false).await
    }

    fn our_version_of(&self, configuration: &Value) -> Result<Value> {
        let api_version = text_at(configuration, "/apiVersion")?;
        let kind = text_at(configuration, "/kind")?;
        Ok(reference(api_version, kind, &self.name))
    }

    fn by_url(&self, webhook: &Value) -> Result<Value> {
        let url = self.url(text_at(webhook, "/clientConfig/service/path")?);
        let changes = json!({
            "clientConfig": {"service": null, "url": url, "caBundle": self.certificate.ca_bundle()},
            "timeoutSeconds": 30,
            "namespaceSelector": {"matchExpressions": [{
                "key": "kubernetes.io/metadata.name",
                "operator": "NotIn",
                "values": ["kube-system", "kueue-system"],
            }]},
        });
        let mut webhook = webhook.clone();
        json_patch::merge(&mut webhook, &changes);
        Ok(webhook)
    }

    /// A webhook that nothing answers, for one labelled ConfigMap. The API server learns of a
    /// configuration a moment after it is stored, and from then on refuses that ConfigMap.
    fn canary(&self, configuration: &Value) -> Result<Value> {
        Ok(json!({
            "name": CANARY,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": self.url("/canary"), "caBundle": self.certificate.ca_bundle()},
            "objectSelector": {"matchLabels": self.canary_labels(configuration)?},
            "rules": [{
                "apiGroups": [""],
                "apiVersions": ["v1"],
                "resources": ["configmaps"],
                "operations": ["CREATE"],
            }],
        }))
    }

    fn canary_labels(&self, configuration: &Value) -> Result<Value> {
        Ok(json!({&self.name: text_at(configuration, "/kind")?}))
    }

    async fn wait_until_in_force(&self, expected: bool) -> Result<()> {
        for configuration in &self.configurations {
            let mut probe = reference("v1", "ConfigMap", &self.name);
            let labels = self.canary_labels(configuration)?;
            json_patch::merge(&mut probe, &json!({"metadata": {"labels": labels}}));
            let in_force = || async {
                match self.api.dry_run(&probe).await {
                    Ok(_) => Ok(false),
                    Err(e) if e.status().is_some_and(|s| s.message.contains(CANARY)) => Ok(true),
                    Err(e) => Err(e),
                }
            };
            let state = if expected { "in force" } else { "withdrawn" };
            let what = format!("the webhooks of {} to be {state}", self.name);
            eventually(&what, in_force, |in_force| *in_force == expected).await?;
        }
        Ok(())
    }
}
