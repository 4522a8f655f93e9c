//! The operator's account, and what it and Kueue are granted.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use workload_core::kinds::KnownKind;
use workload_core::object::ApiResource;
use workload_core::reconcile::{Permission, Verb};

use super::Installation;
use crate::operator::Operator;
use crate::operator::rbac::{self, Rule};

const RBAC: &str = "rbac.authorization.k8s.io";

/// Common namespaced resources of Kubernetes and Kueue, by group.
const NAMESPACED: [(&str, &[&str]); 7] = [
    (
        "",
        &[
            "configmaps",
            "events",
            "limitranges",
            "persistentvolumeclaims",
            "pods",
            "resourcequotas",
            "secrets",
            "serviceaccounts",
            "services",
        ],
    ),
    (
        "apps",
        &["daemonsets", "deployments", "replicasets", "statefulsets"],
    ),
    ("batch", &["cronjobs", "jobs"]),
    ("events.k8s.io", &["events"]),
    ("kueue.x-k8s.io", &["localqueues", "workloads"]),
    ("networking.k8s.io", &["ingresses", "networkpolicies"]),
    ("policy", &["poddisruptionbudgets"]),
];

pub(super) fn objects(operator: &Operator, installation: &Installation) -> Vec<Value> {
    let Installation {
        namespace, name, ..
    } = installation;
    // By namespace. `None` is the whole cluster.
    let mut roles = BTreeMap::<_, Vec<_>>::new();
    for rule in operator.rules() {
        let confined = operator.namespace.as_deref();
        let place =
            confined.filter(|_| !operator.has_cluster_wide_roles && is_namespaced(operator, &rule));
        roles.entry(place).or_default().push(rule);
    }
    if let Some(election) = &operator.election {
        let role = roles.entry(Some(election.namespace())).or_default();
        role.extend(election.rules());
    }
    // Even an empty one, which takes back what an earlier installation granted.
    roles.entry(None).or_default();

    let mut objects = vec![account(namespace, name)];
    for (place, rules) in roles {
        objects.extend(grant(place, name, &rules, [namespace, name]));
    }
    objects.extend(for_kueue(operator, installation).into_iter().flatten());
    objects
}

/// No cluster can be asked, and only a cluster role works for a kind of either scope.
fn is_namespaced(operator: &Operator, rule: &Rule) -> bool {
    let is_it =
        |kind: &ApiResource| kind.gvk().group() == rule.group && kind.plural() == rule.plural;
    let is_listed = |(group, plurals): &(&str, &[&str])| {
        *group == rule.group && plurals.contains(&rule.plural.as_str())
    };
    NAMESPACED.iter().any(is_listed)
        || KnownKind::all().iter().map(KnownKind::resource).any(is_it)
        || operator.namespaced_kinds.iter().any(is_it)
        || (operator.queued_kinds())
            .any(|kind| is_it(&kind.resource) || kind.owners.iter().any(is_it))
}

/// Kueue looks up the owners of each Job and pod in a cache of the whole cluster.
fn for_kueue(operator: &Operator, installation: &Installation) -> Option<[Value; 2]> {
    let external = || operator.queued_kinds().filter(|kind| kind.is_external);
    let namespace = external().next()?.kueue_namespace.as_ref()?;
    let verbs = [Verb::Get, Verb::List, Verb::Watch];
    let rules = rbac::rules(external().map(|kind| Permission::new(&kind.resource, verbs)));
    let name = format!("{}-kueue", installation.name);
    let account = [namespace, &installation.kueue_account];
    Some(grant(None, &name, &rules, account))
}

pub(super) fn account(namespace: &str, name: &str) -> Value {
    let metadata = json!({"namespace": namespace, "name": name});
    json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})
}

/// A role in a namespace or for the cluster, and its binding to a service account.
pub(super) fn grant(
    place: Option<&str>,
    name: &str,
    rules: &[Rule],
    [home, account]: [&String; 2],
) -> [Value; 2] {
    let (kind, metadata) = match place {
        Some(namespace) => ("Role", json!({"namespace": namespace, "name": name})),
        None => ("ClusterRole", json!({"name": name})),
    };
    let api_version = format!("{RBAC}/v1");
    let rules: Vec<_> = rules.iter().map(Rule::to_json).collect();
    [
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "rules": rules}),
        json!({
            "apiVersion": api_version,
            "kind": format!("{kind}Binding"),
            "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "namespace": home, "name": account}],
        }),
    ]
}
