//! Points Kueue's own manifests, written for a Service in a cluster, at a manager on loopback.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{
    builder::Integration,
    names::{ACCOUNT, API_VERSION, GROUP, NAMESPACE},
};
use crate::{
    Error, Namespace, Result, eventually,
    objects::{reference, text_at, wait_until_served},
    peers::Webhooks,
};

const V1BETA1: &str = "v1beta1";
const SECRET: &str = "kueue-webhook-server-cert";
/// The manager does not become ready until these have a conversion webhook.
const CONVERTED: [&str; 4] = ["workloads", "clusterqueues", "localqueues", "cohorts"];
const CONVERTED_FOR_MULTIKUEUE: &str = "multikueueclusters";
/// The groups of Kubernetes and Kueue that the manager uses.
const OWN_GROUPS: [&str; 11] = [
    "",
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apps",
    "autoscaling.x-k8s.io",
    "batch",
    "events.k8s.io",
    GROUP,
    "node.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
];

pub(super) struct Wiring {
    pub(super) dispatches: bool,
    pub(super) crds: Vec<Value>,
    pub(super) webhooks: Webhooks,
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
            let plural = text_at(&crd, "/spec/names/plural")?;
            if CONVERTED.contains(&plural) || plural == CONVERTED_FOR_MULTIKUEUE {
                let webhook = json!({
                    "conversionReviewVersions": ["v1"],
                    "clientConfig": {"url": self.webhooks.url("/convert")},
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
        if !bundle.contains(self.webhooks.certificate.ca_pem()) {
            bundle.push_str(self.webhooks.certificate.ca_pem());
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
        let wanted = |group: &str, resource: &str| {
            group == GROUP || on.iter().any(|i| i.resource() == (group, resource))
        };
        self.webhooks.register(wanted).await?;
        webhooks_answer(system).await
    }

    /// All but those of the multi-cluster feature, unless that is on.
    fn crds(&self) -> impl Iterator<Item = &Value> {
        let is_needed = |crd: &&Value| {
            self.dispatches
                || text_at(crd, "/metadata/name").is_ok_and(|name| !name.starts_with("multikueue"))
        };
        self.crds.iter().filter(is_needed)
    }

    async fn served(&self, system: &Namespace, versions: fn(&str) -> bool) -> Result<()> {
        for crd in self.crds() {
            wait_until_served(system, crd, versions).await?;
        }
        Ok(())
    }
}

/// Stands in for the role that Kueue is installed with, less other projects' kinds: a MultiKueue
/// manager is to get those from the generated roles alone.
pub(super) fn own_role() -> [Value; 2] {
    let (rbac, metadata) = ("rbac.authorization.k8s.io", json!({"name": ACCOUNT}));
    let api_version = format!("{rbac}/v1");
    let rules = json!([{"apiGroups": OWN_GROUPS, "resources": ["*"], "verbs": ["*"]}]);
    let role = json!({"apiGroup": rbac, "kind": "ClusterRole", "name": ACCOUNT});
    let subjects = json!([{"kind": "ServiceAccount", "namespace": NAMESPACE, "name": ACCOUNT}]);
    [
        json!({"apiVersion": api_version, "kind": "ClusterRole", "metadata": metadata, "rules": rules}),
        json!({
            "apiVersion": api_version,
            "kind": "ClusterRoleBinding",
            "metadata": metadata,
            "roleRef": role,
            "subjects": subjects,
        }),
    ]
}

fn withdraw_v1beta1(crd: &mut Value) {
    if let Some(Value::Array(versions)) = crd.pointer_mut("/spec/versions") {
        versions.retain(|version| version["name"] != V1BETA1);
    }
}

/// The manager is ready a moment before it has set up its webhooks. A flavor tells: the mutating
/// webhook gives it a finalizer, and the validating one refuses a malformed label.
async fn webhooks_answer(system: &Namespace) -> Result<()> {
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
    let what = "Kueue's [mutating, validating] webhooks to answer";
    let answered = eventually(what, probe, |answered| *answered == [true; 2]);
    answered.await.map(drop)
}

fn decode(base64: &str) -> Result<String> {
    let bytes = STANDARD
        .decode(base64)
        .map_err(|e| Error::invalid(SECRET, e))?;
    String::from_utf8(bytes).map_err(|e| Error::invalid(SECRET, e))
}
