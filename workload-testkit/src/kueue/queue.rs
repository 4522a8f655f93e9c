use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::names::{API_VERSION, MULTIKUEUE};
use crate::{Namespace, Result, objects::items_at};

/// A ResourceFlavor, with the quota that a [`Queue`] has of it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Flavor {
    name: String,
    quota: BTreeMap<String, String>,
    node_labels: BTreeMap<String, String>,
    tolerations: Vec<Value>,
}

impl Flavor {
    /// A flavor with no quota yet. The object is named `NAMESPACE-name`.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            quota: BTreeMap::new(),
            node_labels: BTreeMap::new(),
            tolerations: Vec::new(),
        }
    }

    /// Sets the nominal quota of a resource. Kueue admits no pod that asks for a resource which
    /// no flavor of the queue names.
    pub fn quota(mut self, resource: &str, quantity: &str) -> Self {
        self.quota.insert(resource.to_owned(), quantity.to_owned());
        self
    }

    /// Adds a label to the node selector of admitted pods.
    pub fn node_label(mut self, key: &str, value: &str) -> Self {
        self.node_labels.insert(key.to_owned(), value.to_owned());
        self
    }

    /// Lets admitted pods tolerate a [`Node::taint`](crate::Node::taint).
    pub fn toleration(mut self, key: &str, value: &str) -> Self {
        self.tolerations
            .push(json!({"key": key, "operator": "Equal", "value": value, "effect": "NoSchedule"}));
        self
    }

    /// Creates or updates the ResourceFlavor, and returns its name.
    pub(super) async fn apply(&self, namespace: &Namespace) -> Result<String> {
        let name = format!("{}-{}", namespace.name(), self.name);
        let spec = json!({"nodeLabels": self.node_labels, "tolerations": self.tolerations});
        namespace
            .apply(&object("ResourceFlavor", &name, &spec))
            .await?;
        Ok(name)
    }
}

/// A LocalQueue with a ClusterQueue and flavors of its own.
///
/// The cluster-scoped objects carry the namespace's name as a prefix, so tests that share a
/// [`Kueue`](super::Kueue) never share quota.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Queue {
    name: String,
    flavors: Vec<Flavor>,
    overrides: Vec<Value>,
}

impl Queue {
    /// A queue that jobs name in their `kueue.x-k8s.io/queue-name` label. Its ClusterQueue is named
    /// `NAMESPACE-name`.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            flavors: Vec::new(),
            overrides: Vec::new(),
        }
    }

    /// Adds a flavor. Kueue tries them in this order.
    pub fn flavor(mut self, flavor: Flavor) -> Self {
        self.flavors.push(flavor);
        self
    }

    /// Lets a pending Workload preempt admitted ones of lower priority.
    pub fn preempt_lower_priority(self) -> Self {
        self.configure(json!({"preemption": {"withinClusterQueue": "LowerPriority"}}))
    }

    /// Sends its jobs to the worker, in the manager of a [`MultiKueue`](super::MultiKueue) pair.
    pub fn dispatching(self) -> Self {
        let checks = json!({"admissionChecks": [{"name": MULTIKUEUE}]});
        self.configure(json!({"admissionChecksStrategy": checks}))
    }

    /// Changes the ClusterQueue's `spec` by a JSON merge patch, for any other setting.
    pub fn configure(mut self, patch: Value) -> Self {
        self.overrides.push(patch);
        self
    }

    /// Creates or updates the objects, waits until both queues are active, and returns the
    /// ClusterQueue. Apply a changed queue to change its quota.
    ///
    /// # Errors
    ///
    /// If an object is refused, or a queue does not become active, as when no manager runs.
    pub async fn apply(&self, namespace: &Namespace) -> Result<Value> {
        let scoped = |name: &str| format!("{}-{name}", namespace.name());
        for flavor in &self.flavors {
            flavor.apply(namespace).await?;
        }
        let name = scoped(&self.name);
        let cluster_queue = object("ClusterQueue", &name, &self.spec(scoped));
        namespace.apply(&cluster_queue).await?;
        let cluster_queue = namespace
            .wait_for(API_VERSION, "ClusterQueue", &name, is_active)
            .await?;

        let local_queue = object("LocalQueue", &self.name, &json!({"clusterQueue": name}));
        namespace.apply(&local_queue).await?;
        namespace
            .wait_for(API_VERSION, "LocalQueue", &self.name, is_active)
            .await?;
        Ok(cluster_queue)
    }

    fn spec(&self, scoped: impl Fn(&str) -> String) -> Value {
        let covered: BTreeSet<_> = self.flavors.iter().flat_map(|f| f.quota.keys()).collect();
        // Every flavor of a group has to list every resource of the group.
        let quotas = |flavor: &Flavor| {
            let resources = covered.iter().map(|&resource| {
                let quota = flavor.quota.get(resource).map_or("0", String::as_str);
                json!({"name": resource, "nominalQuota": quota})
            });
            json!({"name": scoped(&flavor.name), "resources": resources.collect::<Vec<_>>()})
        };
        let flavors: Vec<_> = self.flavors.iter().map(quotas).collect();
        let group = json!({"coveredResources": covered, "flavors": flavors});
        let groups = Vec::from_iter((!covered.is_empty()).then_some(group));
        let mut spec = json!({"namespaceSelector": {}, "resourceGroups": groups});
        for patch in &self.overrides {
            json_patch::merge(&mut spec, patch);
        }
        spec
    }
}

pub(super) fn object(kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn is_active(queue: &Value) -> bool {
    let generation = queue.pointer("/metadata/generation");
    items_at(queue, "/status/conditions").iter().any(|c| {
        c["type"] == "Active" && c["status"] == "True" && c.get("observedGeneration") == generation
    })
}
