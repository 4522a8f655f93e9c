use std::{collections::BTreeMap, net::Ipv4Addr};

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use serde_json::{Value, json};

use crate::{Namespace, Result};

/// A simulated node.
///
/// Unless told otherwise it is big enough never to be in the way: 256 CPUs, 1 TiB of memory, 10 TiB
/// of ephemeral storage and room for 10,000 pods. It has no GPU.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Node {
    name: String,
    labels: BTreeMap<String, String>,
    capacity: BTreeMap<String, String>,
    taints: Vec<Value>,
}

impl Node {
    /// A node with the usual hostname, OS and architecture labels.
    pub fn new(name: &str) -> Self {
        let bare = Self {
            name: name.to_owned(),
            labels: BTreeMap::new(),
            capacity: BTreeMap::new(),
            taints: Vec::new(),
        };
        bare.label("kubernetes.io/hostname", name)
            .label("kubernetes.io/os", "linux")
            .label("kubernetes.io/arch", "amd64")
            .capacity("cpu", "256")
            .capacity("memory", "1Ti")
            .capacity("ephemeral-storage", "10Ti")
            .capacity("pods", "10000")
    }

    /// Sets a label.
    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.to_owned(), value.to_owned());
        self
    }

    /// Sets how much of a resource, such as `cpu` or `amd.com/gpu`, pods may take.
    pub fn capacity(mut self, resource: &str, quantity: &str) -> Self {
        self.capacity
            .insert(resource.to_owned(), quantity.to_owned());
        self
    }

    /// Sets the capacity of `nvidia.com/gpu`.
    pub fn gpus(self, count: u32) -> Self {
        self.capacity("nvidia.com/gpu", &count.to_string())
    }

    /// Adds a `NoSchedule` taint.
    pub fn taint(mut self, key: &str, value: &str) -> Self {
        self.taints
            .push(json!({"key": key, "value": value, "effect": "NoSchedule"}));
        self
    }

    pub(crate) async fn register(&self, api: &Namespace) -> Result<()> {
        let node = json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": self.name, "labels": self.labels},
            "spec": {"taints": self.taints},
        });
        let stored = api.apply(&node).await?;
        api.kubelets.serve(&self.name);

        // A merge patch removes a resource that the node no longer has by setting it to null.
        let before = stored
            .pointer("/status/capacity")
            .and_then(Value::as_object);
        let dropped = before.into_iter().flatten().map(|(name, _)| (name, None));
        let wanted = self.capacity.iter().map(|(name, size)| (name, Some(size)));
        let capacity: BTreeMap<_, _> = dropped.chain(wanted).collect();
        let now = Time(Timestamp::now());
        let status = json!({
            "capacity": capacity,
            "allocatable": capacity,
            "addresses": [{"type": "InternalIP", "address": Ipv4Addr::LOCALHOST}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": api.kubelets.port}},
            "conditions": [{
                "type": "Ready",
                "status": "True",
                "reason": "KubeletReady",
                "lastHeartbeatTime": now,
                "lastTransitionTime": now,
            }],
        });
        api.patch_status(&node, &status).await.map(drop)
    }
}
