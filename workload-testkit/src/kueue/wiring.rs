//! Points Kueue's own manifests, written for a Service in a cluster, at a manager on loopback.

use std::net::SocketAddr;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{API_VERSION, GROUP, Integration, NAMESPACE, distribution::Manifests};
use crate::{
    Error, Namespace, Result, ServingCertificate, eventually,
    objects::{absent_if_not_found, items_at, reference, text_at, wait_until_served},
};

/// Not the names of Kueue's own configurations, into which it would put a CA that is not ours.
const CONFIGURATION: &str = "workload-testkit-kueue";
const V1BETA1: &str = "v1beta1";
const SECRET: &str = "kueue-webhook-server-cert";
/// The manager does not become ready until these have a conversion webhook.
const CONVERTED: [&str; 4] = ["workloads", "clusterqueues", "localqueues", "cohorts"];

pub(super) struct Wiring {
    pub(super) manifests: Manifests,
    pub(super) address: SocketAddr,
    pub(super) certificate: ServingCertificate,
}

impl Wiring {
    /// Creates what the manager expects to find.
    pub(super) async fn prepare(&self, system: &Namespace, v1beta1: bool) -> Result<()> {
        system
            .apply(&reference("v1", "Namespace", NAMESPACE))
            .await?;
        system.apply(&reference("v1", "Secret", SECRET)).await?;
        for crd in self.crds() {
            let mut crd = crd.clone();
            if CONVERTED.contains(&text_at(&crd, "/spec/names/plural")?) {
                let webhook = json!({
                    "conversionReviewVersions": ["v1"],
                    "clientConfig": {"url": self.url("/convert")},
                });
                let conversion = json!({"strategy": "Webhook", "webhook": webhook});
                json_patch::merge(&mut crd, &json!({"spec": {"conversion": conversion}}));
            }
            if !v1beta1 {
                withdraw_v1beta1(&mut crd);
            }
            system.apply(&crd).await?;
        }
        // The older version cannot answer until the manager converts.
        self.served(system, |version| version != V1BETA1).await
    }

    /// The manager overwrites each conversion's `caBundle` with `ca.crt` from its Secret, but reads
    /// only the first certificate there. Appending ours makes the API server trust both.
    pub(super) async fn trust_for_conversion(&self, system: &Namespace) -> Result<()> {
        let secret = system.get("v1", "Secret", SECRET).await?;
        let mut bundle = decode(text_at(&secret, "/data/ca.crt")?)?;
        if !bundle.contains(self.certificate.ca_pem()) {
            bundle.push_str(self.certificate.ca_pem());
        }
        let bundle = STANDARD.encode(bundle);
        let data = json!({"data": {"ca.crt": bundle}});
        system.patch(&secret, &data).await?;
        for plural in CONVERTED {
            let name = format!("{plural}.{GROUP}");
            let injected = || async {
                let kind = "CustomResourceDefinition";
                let crd = system.get("apiextensions.k8s.io/v1", kind, &name).await?;
                text_at(&crd, "/spec/conversion/webhook/clientConfig/caBundle").map(str::to_owned)
            };
            eventually(&format!("the CA in {name}"), injected, |ca| *ca == bundle).await?;
        }
        self.served(system, |version| version == V1BETA1).await
    }

    pub(super) async fn register(&self, system: &Namespace, on: &[Integration]) -> Result<()> {
        for configuration in &self.manifests.webhooks {
            let webhooks: Result<Vec<_>> = items_at(configuration, "/webhooks")
                .iter()
                .filter(|webhook| is_wanted(webhook, on))
                .map(|webhook| self.by_url(webhook))
                .collect();
            let mut ours = our_version_of(configuration)?;
            json_patch::merge(&mut ours, &json!({"webhooks": webhooks?}));
            system.apply(&ours).await?;
        }
        webhooks_called(system, true).await
    }

    pub(super) async fn unregister(&self, system: &Namespace) -> Result<()> {
        for configuration in &self.manifests.webhooks {
            absent_if_not_found(system.delete(&our_version_of(configuration)?).await)?;
        }
        webhooks_called(system, false).await
    }

    /// All but those of the multi-cluster feature, which is off.
    fn crds(&self) -> impl Iterator<Item = &Value> {
        let is_needed = |crd: &&Value| {
            text_at(crd, "/metadata/name").is_ok_and(|name| !name.starts_with("multikueue"))
        };
        self.manifests.crds.iter().filter(is_needed)
    }

    async fn served(&self, system: &Namespace, versions: fn(&str) -> bool) -> Result<()> {
        for crd in self.crds() {
            wait_until_served(system, crd, versions).await?;
        }
        Ok(())
    }

    fn by_url(&self, webhook: &Value) -> Result<Value> {
        let url = self.url(text_at(webhook, "/clientConfig/service/path")?);
        let changes = json!({
            "clientConfig": {"service": null, "url": url, "caBundle": self.certificate.ca_bundle()},
            "timeoutSeconds": 30,
            "namespaceSelector": {"matchExpressions": [{
                "key": "kubernetes.io/metadata.name",
                "operator": "NotIn",
                "values": ["kube-system", NAMESPACE],
            }]},
        });
        let mut webhook = webhook.clone();
        json_patch::merge(&mut webhook, &changes);
        Ok(webhook)
    }

    fn url(&self, path: &str) -> String {
        format!("https://{}{path}", self.address)
    }
}

fn withdraw_v1beta1(crd: &mut Value) {
    if let Some(Value::Array(versions)) = crd.pointer_mut("/spec/versions") {
        versions.retain(|version| version["name"] != V1BETA1);
    }
}

fn our_version_of(configuration: &Value) -> Result<Value> {
    let api_version = text_at(configuration, "/apiVersion")?;
    let kind = text_at(configuration, "/kind")?;
    Ok(reference(api_version, kind, CONFIGURATION))
}

fn is_wanted(webhook: &Value, on: &[Integration]) -> bool {
    let group = text_at(webhook, "/rules/0/apiGroups/0").unwrap_or_default();
    let resource = text_at(webhook, "/rules/0/resources/0").unwrap_or_default();
    group == GROUP || on.iter().any(|i| i.resource() == (group, resource))
}

/// The API server learns of each configuration a moment after it is stored. A flavor tells: the
/// mutating webhook gives it a finalizer, and the validating one refuses a malformed label.
async fn webhooks_called(system: &Namespace, expected: bool) -> Result<()> {
    let sound = reference(API_VERSION, "ResourceFlavor", "workload-testkit-probe");
    let mut malformed = sound.clone();
    json_patch::merge(&mut malformed, &json!({"spec": {"nodeLabels": {"?": "?"}}}));
    let probe = || async {
        let stored = system.dry_run(&sound).await?;
        let mutated = stored.pointer("/metadata/finalizers").is_some();
        match system.dry_run(&malformed).await {
            Ok(_) => Ok([mutated, false]),
            Err(error) if error.status().is_some_and(|s| s.code < 500) => Ok([mutated, true]),
            Err(error) => Err(error),
        }
    };
    let what = format!("calls of Kueue's [mutating, validating] webhooks to be {expected}");
    let settled = eventually(&what, probe, |called| *called == [expected; 2]);
    settled.await.map(drop)
}

fn decode(base64: &str) -> Result<String> {
    let bytes = STANDARD
        .decode(base64)
        .map_err(|e| Error::invalid(SECRET, e))?;
    String::from_utf8(bytes).map_err(|e| Error::invalid(SECRET, e))
}
