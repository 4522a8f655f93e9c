//! The parts of a RayService's spec that are changed, and KubeRay's rules for it.
//!
//! KubeRay's controller makes most of these checks, so the API server would accept the object and
//! it would hold its quota without ever starting.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use workload_core::kueue::keys::QUEUE_NAME;
use workload_core::names::NameRule;
use workload_core::object::ApiResource;

use crate::error::{InvalidSpec, check_name, decode, ensure};
use crate::labels::{self, Labels};
use crate::pod::template::Template;

pub(crate) const RAY_SERVICE: ApiResource =
    ApiResource::from_static("ray.io/v1", "RayService", "rayservices");
pub(super) const FIELD: &str = "spec.rayService.spec";
pub(super) const HEAD: &str = "rayClusterConfig.headGroupSpec";
pub(super) const WORKERS: &str = "rayClusterConfig.workerGroupSpecs";
/// KubeRay adds suffixes to it, and the results name Services.
const LONGEST_NAME: usize = 47;
/// An AppWrapper holds 8 pod sets, and the head takes one.
const MOST_WORKER_GROUPS: usize = 7;
const NEEDS_AUTOSCALER: &str = "it needs the autoscaler: remove it";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Spec {
    pub(super) ray_cluster_config: Cluster,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(super) serve_config_v2: String,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a Ray cluster spec")]
pub(super) struct Cluster {
    pub(super) head_group_spec: Group,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) worker_group_specs: Vec<Group>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", expecting = "a group of Ray pods")]
pub(super) struct Group {
    pub(super) template: Value,
    /// Written even when empty: KubeRay's older CRDs require it.
    #[serde(default)]
    ray_start_params: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    num_of_hosts: Option<i32>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

pub(super) fn check_service_name(name: &str) -> Result<(), InvalidSpec> {
    ensure(
        name.len() <= LONGEST_NAME
            && NameRule::DnsLabel.accepts(name)
            && name.starts_with(|c: char| c.is_ascii_lowercase()),
        "metadata.name",
        format_args!(
            "KubeRay refuses {name:?}: use at most {LONGEST_NAME} of a-z, 0-9 and '-', starting with a letter"
        ),
    )
}

impl Spec {
    pub(super) fn check(&self) -> Result<(), InvalidSpec> {
        let upgrade = self.rest.get("upgradeStrategy").and_then(|s| s.get("type"));
        ensure(
            upgrade.is_none_or(|type_| type_ == "NewCluster" || type_ == "None"),
            format_args!("{FIELD}.upgradeStrategy.type"),
            "use NewCluster or None",
        )?;
        let delay = self.rest.get("rayClusterDeletionDelaySeconds");
        ensure(
            delay.is_none_or(Value::is_u64),
            format_args!("{FIELD}.rayClusterDeletionDelaySeconds"),
            "use a whole number of 0 or more",
        )?;
        self.ray_cluster_config.check()
    }
}

impl Cluster {
    fn check(&self) -> Result<(), InvalidSpec> {
        ensure(
            !is_on(&self.rest, "enableInTreeAutoscaling"),
            format_args!("{FIELD}.rayClusterConfig.enableInTreeAutoscaling"),
            "the groups have a fixed size, and Kueue would not count the autoscaler's container: turn it off",
        )?;
        let head = &self.head_group_spec;
        head.check(&format!("{FIELD}.{HEAD}"))?;
        let service = head.rest.get("headService");
        let service_name = service.and_then(|service| service.pointer("/metadata/name"));
        ensure(
            service_name.is_none_or(|name| name == ""),
            format_args!("{FIELD}.{HEAD}.headService.metadata.name"),
            "KubeRay names this Service itself: remove it",
        )?;

        ensure(
            self.worker_group_specs.len() <= MOST_WORKER_GROUPS,
            format_args!("{FIELD}.{WORKERS}"),
            format_args!("Kueue can count at most {MOST_WORKER_GROUPS} worker groups: merge some"),
        )?;
        let mut names = BTreeSet::new();
        for (index, group) in self.worker_group_specs.iter().enumerate() {
            let field = format!("{FIELD}.{WORKERS}[{index}]");
            group.check(&field)?;
            let name = group.rest.get("groupName").and_then(Value::as_str);
            let name = name.unwrap_or_default();
            // It goes, in lower case, into the names of pods.
            let name_field = format!("{field}.groupName");
            check_name(NameRule::DnsSubdomain, &name.to_lowercase(), &name_field)?;
            check_name(NameRule::LabelValue, name, &name_field)?;
            ensure(
                names.insert(name),
                &name_field,
                "give each group its own name",
            )?;
            ensure(
                !is_on(&group.rest, "suspend"),
                format_args!("{field}.suspend"),
                "a suspended group would hold quota for no pods: remove the group",
            )?;
            ensure(
                !group.rest.contains_key("idleTimeoutSeconds"),
                format_args!("{field}.idleTimeoutSeconds"),
                NEEDS_AUTOSCALER,
            )?;
        }
        Ok(())
    }

    /// Checks the settings of the finished head that KubeRay wants elsewhere, or not at all.
    pub(super) fn check_head(&self, head: &Template) -> Result<(), InvalidSpec> {
        let use_options = "KubeRay refuses it: use rayClusterConfig.gcsFaultToleranceOptions";
        let is_tolerant = self.rest.contains_key("gcsFaultToleranceOptions");
        for variable in head.spec.containers.iter().take(1).flat_map(|c| &c.env) {
            let problem = match (variable.name.as_str(), variable.value.as_deref()) {
                ("RAY_REDIS_ADDRESS" | "REDIS_USERNAME", _) => use_options,
                ("REDIS_PASSWORD", _) if is_tolerant => use_options,
                ("RAY_enable_autoscaler_v2", Some("1" | "true")) => NEEDS_AUTOSCALER,
                _ => continue,
            };
            let field = format_args!("env[{}] of the Ray head", variable.name);
            return Err(InvalidSpec::new(field, problem));
        }
        for (key, is_allowed) in [("redis-username", false), ("redis-password", !is_tolerant)] {
            ensure(
                is_allowed || !self.head_group_spec.has_param(key),
                format_args!("{FIELD}.{HEAD}.rayStartParams[{key}]"),
                use_options,
            )?;
        }
        Ok(())
    }
}

impl Group {
    fn has_param(&self, key: &str) -> bool {
        let value = self.ray_start_params.get(key);
        value.is_some_and(|value| !value.is_empty())
    }

    fn check(&self, field: &str) -> Result<(), InvalidSpec> {
        let map = |key: &str| match self.rest.get(key) {
            Some(value) => decode::<Labels>(value, &format!("{field}.{key}")),
            None => Ok(Labels::new()),
        };
        let pod_labels = map("labels")?;
        labels::check(&pod_labels, &format!("{field}.labels"))?;
        ensure(
            !pod_labels.contains_key(QUEUE_NAME),
            format_args!("{field}.labels[{QUEUE_NAME}]"),
            "Kueue would queue the pods a second time: use spec.clusterQueue",
        )?;
        ensure(
            !self.ray_start_params.contains_key("labels"),
            format_args!("{field}.rayStartParams[labels]"),
            "use the group's labels field",
        )?;
        let params = ["num-cpus", "num-gpus", "memory", "resources"];
        ensure(
            map("resources")?.is_empty() || !params.iter().any(|key| self.has_param(key)),
            format_args!("{field}.resources"),
            "state Ray's resources here or in rayStartParams, not in both",
        )
    }

    /// Fixes the group's size.
    pub(super) fn resize(&mut self, replicas: u32, field: &str) -> Result<(), InvalidSpec> {
        for key in ["replicas", "minReplicas", "maxReplicas"] {
            self.rest.insert(key.to_owned(), replicas.into());
        }
        let hosts = Some(self.num_of_hosts.unwrap_or(1)).filter(|hosts| *hosts > 0);
        let pods = hosts.and_then(|hosts| hosts.checked_mul(replicas.try_into().ok()?));
        ensure(
            pods.is_some(),
            format_args!("{field}.numOfHosts"),
            format_args!("use 1 or more, for at most {} pods in all", i32::MAX),
        )
    }
}

fn is_on(fields: &Map<String, Value>, key: &str) -> bool {
    fields.get(key).is_some_and(|value| value != false)
}
