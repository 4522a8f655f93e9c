//! The parts of a pod template that are changed or checked. All others are kept as they are.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::env;
use crate::api::{EnvVar, Resources, SecretName};
use crate::labels::Labels;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, expecting = "a pod template")]
pub(crate) struct Template {
    pub(crate) metadata: Metadata,
    pub(crate) spec: PodSpec,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl Template {
    /// For a custom resource, whose schema refuses two variables with one name.
    pub(crate) fn with_unique_variables(mut self) -> Self {
        for container in self.spec.all_containers() {
            env::remove_repeats(&mut container.env);
        }
        self
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, expecting = "metadata")]
pub(crate) struct Metadata {
    pub(crate) labels: Labels,
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub(crate) annotations: Labels,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a pod spec")]
pub(crate) struct PodSpec {
    pub(crate) containers: Vec<Container>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) init_containers: Vec<Container>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) volumes: Vec<Volume>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) image_pull_secrets: Vec<SecretName>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) tolerations: Vec<Value>,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub(crate) affinity: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) restart_policy: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) resources: Option<Resources>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

impl PodSpec {
    pub(crate) fn all_containers(&mut self) -> impl Iterator<Item = &mut Container> {
        self.init_containers.iter_mut().chain(&mut self.containers)
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a container")]
pub(crate) struct Container {
    pub(crate) name: String,
    pub(crate) image: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) command: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) env: Vec<EnvVar>,
    pub(crate) resources: Resources,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) volume_mounts: Vec<Mount>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, expecting = "a volume")]
pub(crate) struct Volume {
    pub(crate) name: String,
    #[serde(flatten)]
    source: Map<String, Value>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a volume mount")]
pub(crate) struct Mount {
    pub(crate) name: String,
    #[serde(rename = "mountPath")]
    pub(crate) path: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(crate) sub_path: String,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

/// A volume with its mount, and the field that asked for it.
#[derive(Clone, Debug)]
pub(crate) struct Attachment {
    pub(crate) field: String,
    pub(crate) volume: Volume,
    pub(crate) mount: Mount,
}

impl Attachment {
    /// The volume `name`, whose field `kind` is `source`.
    pub(crate) fn new(field: &str, name: &str, (kind, source): (&str, Value), path: &str) -> Self {
        Self {
            field: field.to_owned(),
            volume: Volume {
                name: name.to_owned(),
                source: Map::from_iter([(kind.to_owned(), source)]),
            },
            mount: Mount {
                name: name.to_owned(),
                path: path.to_owned(),
                ..Mount::default()
            },
        }
    }
}

/// Runs a pod as a user who is not root.
pub(crate) fn security_context() -> Value {
    json!({"runAsUser": 1000, "runAsGroup": 1000, "fsGroup": 1000})
}
