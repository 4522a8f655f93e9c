//! The RBAC and webhook configurations that follow from an operator's declarations.

use std::collections::BTreeSet;

use k8s_openapi::ByteString;
use serde_json::{Value, json};
use workload_core::admission::{Phase, Route};
use workload_core::names::NameRule;

use super::rbac::Rule;
use super::{Operator, OperatorError};

const RBAC: &str = "rbac.authorization.k8s.io";

/// Where an operator runs, for [`Operator::manifests`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Installation {
    namespace: String,
    name: String,
    webhooks: Target,
    ca_bundle: Option<ByteString>,
}

#[derive(Clone, Debug)]
enum Target {
    Service { name: String, port: u16 },
    Url(String),
}

impl Installation {
    /// An operator in `namespace`. Every generated object is called `name`, and webhooks are
    /// reached through port 443 of the Service of that name.
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        let name = name.into();
        Self {
            namespace: namespace.into(),
            webhooks: Target::Service {
                name: name.clone(),
                port: 443,
            },
            name,
            ca_bundle: None,
        }
    }

    /// Reaches the webhooks through this Service of the operator's namespace.
    pub fn webhook_service(mut self, name: impl Into<String>, port: u16) -> Self {
        let name = name.into();
        self.webhooks = Target::Service { name, port };
        self
    }

    /// Reaches the webhooks under a URL such as `https://127.0.0.1:9443`.
    pub fn webhook_url(mut self, base: impl Into<String>) -> Self {
        self.webhooks = Target::Url(base.into());
        self
    }

    /// The authority, as PEM, that signed the serving certificate. Leave it out if something else,
    /// such as cert-manager, injects it.
    pub fn ca_bundle(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.ca_bundle = Some(ByteString(pem.into()));
        self
    }

    /// A role of this kind and its binding to the operator's account.
    fn grant(&self, kind: &str, metadata: &Value, rules: &[Rule]) -> [Value; 2] {
        let api_version = format!("{RBAC}/v1");
        let rules: Vec<_> = rules.iter().map(Rule::to_json).collect();
        let account =
            json!({"kind": "ServiceAccount", "namespace": self.namespace, "name": self.name});
        [
            json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "rules": rules}),
            json!({
                "apiVersion": api_version,
                "kind": format!("{kind}Binding"),
                "metadata": metadata,
                "roleRef": {"apiGroup": RBAC, "kind": kind, "name": self.name},
                "subjects": [account],
            }),
        ]
    }

    fn client_config(&self, path: &str) -> Value {
        let target = match &self.webhooks {
            Target::Url(base) => ("url", json!([base.trim_end_matches('/'), path].concat())),
            Target::Service { name, port } => (
                "service",
                json!({"namespace": self.namespace, "name": name, "port": port, "path": path}),
            ),
        };
        let bundle = self.ca_bundle.iter().map(|pem| ("caBundle", json!(pem)));
        bundle.chain([target]).collect()
    }
}

impl Operator {
    /// The operator's service account, its roles and their bindings, and its webhook configurations.
    /// It needs no cluster.
    ///
    /// The roles hold exactly what was declared, permission to record Events, and the Lease. The
    /// webhooks refuse requests while the operator is down, and so never apply to the operator's
    /// own namespace, to `kube-system` or to `kueue-system`.
    ///
    /// # Errors
    ///
    /// If a name or namespace is malformed.
    pub fn manifests(&self, installation: &Installation) -> Result<Vec<Value>, OperatorError> {
        let Installation {
            namespace, name, ..
        } = installation;
        self.check_settings()?;
        for (setting, text) in [("namespace", namespace), ("name", name)] {
            let invalid = OperatorError::invalid(format!("the {setting} of the installation"));
            NameRule::DnsLabel.check(text).map_err(invalid)?;
        }

        let metadata = json!({"namespace": namespace, "name": name});
        let mut objects =
            vec![json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})];
        objects.extend(installation.grant("ClusterRole", &json!({"name": name}), &self.rules()));
        if let Some(election) = &self.election {
            let metadata = json!({"namespace": election.namespace(), "name": name});
            objects.extend(installation.grant("Role", &metadata, &election.rules()));
        }
        for (phase, kind) in [
            (Phase::Mutating, "MutatingWebhookConfiguration"),
            (Phase::Validating, "ValidatingWebhookConfiguration"),
        ] {
            let routes = self.webhooks.iter().map(|hook| &hook.route);
            let webhooks: Vec<_> = (routes.filter(|route| route.phase == phase))
                .map(|route| self.registration(route, installation))
                .collect();
            if !webhooks.is_empty() {
                objects.push(json!({
                    "apiVersion": "admissionregistration.k8s.io/v1",
                    "kind": kind,
                    "metadata": {"name": name},
                    "webhooks": webhooks,
                }));
            }
        }
        Ok(objects)
    }

    fn registration(&self, route: &Route, installation: &Installation) -> Value {
        let clause = |operator: &str, values: BTreeSet<&str>| json!({"key": "kubernetes.io/metadata.name", "operator": operator, "values": values});
        let excluded = ["kube-system", "kueue-system", &installation.namespace];
        let excluded = clause("NotIn", excluded.into());
        let watched = self.namespace.as_deref().map(|n| clause("In", [n].into()));
        let clauses: Vec<_> = [excluded].into_iter().chain(watched).collect();
        let words = route.path.split(|c: char| !c.is_ascii_alphanumeric());
        let label = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
        let gvk = route.resource.gvk();
        let mut registration = json!({
            // The API server wants three segments.
            "name": format!("{}.{}.{}", label.trim_matches('-'), installation.name, installation.namespace),
            "clientConfig": installation.client_config(&route.path),
            "rules": [{
                "apiGroups": [gvk.group()],
                "apiVersions": [gvk.version()],
                "resources": [route.resource.plural()],
                "operations": route.operations,
            }],
            "namespaceSelector": {"matchExpressions": clauses},
            "failurePolicy": "Fail",
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        });
        if let Some((expression, fields)) =
            route.condition.as_ref().zip(registration.as_object_mut())
        {
            let conditions = json!([{"name": "concerned", "expression": expression}]);
            fields.insert("matchConditions".to_owned(), conditions);
        }
        registration
    }
}
