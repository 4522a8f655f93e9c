//! The scopes of a ResourceQuota, and what they look at in a pod.

use serde::Deserialize;
use serde_json::Value;
use workload_core::object::null_as_default;
use workload_core::resources::{PodResources, ResourceList};

/// What decides which quotas count a pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct PodClass {
    has_deadline: bool,
    is_best_effort: bool,
    crosses_namespaces: bool,
    priority_class: Option<String>,
}

impl PodClass {
    /// `None` if the pod's resources cannot be read.
    pub(super) fn of(spec: &Value) -> Option<Self> {
        let resources = PodResources::deserialize(spec).ok()?;
        let is_sized = |amounts: ResourceList| {
            ["cpu", "memory"]
                .iter()
                .any(|it| amounts.amount(it).is_positive())
        };
        let priority_class = spec.get("priorityClassName").and_then(Value::as_str);
        Some(Self {
            has_deadline: spec
                .get("activeDeadlineSeconds")
                .is_some_and(Value::is_number),
            is_best_effort: !is_sized(resources.requests().ok()?)
                && !is_sized(resources.limits().ok()?),
            crosses_namespaces: spec.get("affinity").is_some_and(names_namespaces),
            priority_class: priority_class
                .filter(|it| !it.is_empty())
                .map(str::to_owned),
        })
    }
}

/// Whether a term of an affinity, at any depth, looks beyond the pod's namespace.
fn names_namespaces(affinity: &Value) -> bool {
    match affinity {
        Value::Array(terms) => terms.iter().any(names_namespaces),
        Value::Object(fields) => fields.iter().any(|(key, value)| match key.as_str() {
            "namespaces" => value.as_array().is_some_and(|names| !names.is_empty()),
            "namespaceSelector" => value.is_object(),
            _ => names_namespaces(value),
        }),
        _ => false,
    }
}

/// The `spec` of a ResourceQuota, as far as it says which pods are counted.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Scopes {
    #[serde(rename = "scopes", deserialize_with = "null_as_default")]
    names: Vec<String>,
    #[serde(deserialize_with = "null_as_default")]
    scope_selector: ScopeSelector,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScopeSelector {
    #[serde(deserialize_with = "null_as_default")]
    match_expressions: Vec<Requirement>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Requirement {
    scope_name: String,
    operator: String,
    #[serde(default, deserialize_with = "null_as_default")]
    values: Vec<String>,
}

impl Scopes {
    /// Whether the quota may count pods of one of these classes. With none given, it may count any.
    pub(super) fn cover(&self, classes: &[PodClass]) -> bool {
        let counts = |pod| {
            let mut requirements = self.scope_selector.match_expressions.iter();
            self.names
                .iter()
                .all(|name| is_in(pod, name, "Exists", &[]))
                && requirements.all(|it| is_in(pod, &it.scope_name, &it.operator, &it.values))
        };
        classes.is_empty() || classes.iter().any(counts)
    }
}

fn is_in(pod: &PodClass, scope: &str, operator: &str, values: &[String]) -> bool {
    let class = pod.priority_class.as_ref();
    let is_listed = class.is_some_and(|class| values.contains(class));
    match (scope, operator) {
        ("Terminating", _) => pod.has_deadline,
        ("NotTerminating", _) => !pod.has_deadline,
        ("BestEffort", _) => pod.is_best_effort,
        ("NotBestEffort", _) => !pod.is_best_effort,
        ("CrossNamespacePodAffinity", _) => pod.crosses_namespaces,
        ("PriorityClass", "In") => is_listed,
        ("PriorityClass", "NotIn") => !is_listed,
        ("PriorityClass", "Exists") => class.is_some(),
        ("PriorityClass", "DoesNotExist") => class.is_none(),
        // As in Kubernetes, the scopes of other objects take in no pod.
        _ => false,
    }
}
