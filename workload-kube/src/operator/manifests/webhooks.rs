//! The webhook configurations.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use workload_core::admission::{Phase, Route};

use super::installation::{Installation, NAME_LABEL, Target};
use crate::operator::Operator;

pub(super) fn objects(operator: &Operator, installation: &Installation) -> Vec<Value> {
    let Installation {
        namespace, name, ..
    } = installation;
    let mut metadata = json!({"name": name});
    if installation.uses_cert_manager() {
        let source = format!("{namespace}/{name}");
        metadata["annotations"] = json!({"cert-manager.io/inject-ca-from": source});
    }
    let configuration = |(phase, kind): (Phase, &str)| {
        let routes = operator.webhooks.iter().map(|hook| &hook.route);
        let webhooks: Vec<_> = (routes.filter(|route| route.phase == phase))
            .map(|route| registration(operator, installation, route))
            .collect();
        (!webhooks.is_empty()).then(|| {
            json!({
                "apiVersion": "admissionregistration.k8s.io/v1",
                "kind": kind,
                "metadata": metadata,
                "webhooks": webhooks,
            })
        })
    };
    let kinds = [
        (Phase::Mutating, "MutatingWebhookConfiguration"),
        (Phase::Validating, "ValidatingWebhookConfiguration"),
    ];
    kinds.into_iter().filter_map(configuration).collect()
}

fn registration(operator: &Operator, installation: &Installation, route: &Route) -> Value {
    let words = route.path.split(|c: char| !c.is_ascii_alphanumeric());
    let label = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    let gvk = route.resource.gvk();
    let mut registration = json!({
        // The API server wants three segments.
        "name": format!("{}.{}.{}", label.trim_matches('-'), installation.name, installation.namespace),
        "clientConfig": client_config(installation, &route.path),
        "rules": [{
            "apiGroups": [gvk.group()],
            "apiVersions": [gvk.version()],
            "resources": [route.resource.plural()],
            "operations": route.operations,
        }],
        "failurePolicy": "Fail",
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    });
    let condition = route.condition.iter().map(|expression| {
        let conditions = json!([{"name": "concerned", "expression": expression}]);
        ("matchConditions", conditions)
    });
    for (key, value) in condition.chain(selectors(operator, installation)) {
        registration[key] = value;
    }
    registration
}

/// What keeps the webhooks from blocking the start of Kubernetes, Kueue or the operator itself.
fn selectors(operator: &Operator, installation: &Installation) -> Vec<(&'static str, Value)> {
    let clause = |key: &str, operator: &str, values: BTreeSet<&str>| json!({"key": key, "operator": operator, "values": values});
    let named = |operator, values| clause("kubernetes.io/metadata.name", operator, values);
    let (home, watched) = (&*installation.namespace, operator.namespace.as_deref());
    let mut selectors = Vec::new();
    let mut excluded = BTreeSet::from(["kube-system", "kueue-system"]);
    excluded.extend((operator.queued_kinds()).filter_map(|kind| kind.kueue_namespace.as_deref()));
    if watched == Some(home) && installation.image.is_some() {
        // Excluding its namespace would leave nothing, and here its own objects have a known label.
        let others = clause(NAME_LABEL, "NotIn", [&*installation.name].into());
        selectors.push(("objectSelector", json!({"matchExpressions": [others]})));
    } else {
        excluded.insert(home);
    }
    let watched = watched.map(|name| named("In", [name].into()));
    let clauses: Vec<_> = [named("NotIn", excluded)]
        .into_iter()
        .chain(watched)
        .collect();
    selectors.push(("namespaceSelector", json!({"matchExpressions": clauses})));
    selectors
}

fn client_config(installation: &Installation, path: &str) -> Value {
    let target = if let Some(Target::Url(base)) = &installation.webhooks {
        ("url", json!([base.trim_end_matches('/'), path].concat()))
    } else {
        let (namespace, (name, port)) = (&installation.namespace, installation.service());
        let service = json!({"namespace": namespace, "name": name, "port": port, "path": path});
        ("service", service)
    };
    let bundle = installation.ca_bundle.iter();
    let bundle = bundle.map(|pem| ("caBundle", json!(pem)));
    bundle.chain([target]).collect()
}
