//! The handler that runs a service as a Deployment.

use std::sync::Arc;

use async_trait::async_trait;
use k8s_openapi::api::apps::v1::Deployment;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use workload_core::kueue::Workload;
use workload_core::kueue::pod::keys::{MANAGED, SUSPENDING_PARENT};
use workload_core::object::{ApiResource, merge_patch};
use workload_core::reconcile::{Observed, ReadError, Reader};
use workload_core::resources::Quantity;

use super::objects::embedded_spec;
use super::{Child, Mutation, Observation, ObserveError, WorkloadHandler, admission};
use crate::api::{CommonStatus, KaiwoConfigSpec, KaiwoService, KaiwoWorkload, WorkloadStatus};
use crate::error::{InvalidSpec, decode, ensure, without_nulls};
use crate::labels::Labels;
use crate::pod::entrypoint;
use crate::pod_builder::Role;
use crate::{ClusterContext, PodBuilder};

const FIELD: &str = "spec.deployment.spec";

/// What `kubectl rollout restart` puts on a template.
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

/// Runs a [`KaiwoService`] as a Deployment, whose pods Kueue admits one by one.
///
/// Kueue needs its `deployment` and `pod` integrations.
#[derive(Clone, Debug)]
pub struct DeploymentHandler {
    service: Arc<KaiwoService>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Spec {
    replicas: i64,
    selector: Selector,
    strategy: Map<String, Value>,
    template: Value,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a label selector")]
struct Selector {
    match_labels: Labels,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    match_expressions: Vec<Requirement>,
}

#[derive(Serialize, Deserialize)]
struct Requirement {
    key: String,
    operator: Operator,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    values: Vec<String>,
}

#[derive(Serialize, Deserialize)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl DeploymentHandler {
    /// The handler of `service`.
    pub fn new(service: impl Into<Arc<KaiwoService>>) -> Self {
        Self {
            service: service.into(),
        }
    }

    /// The service.
    pub fn service(&self) -> &KaiwoService {
        &self.service
    }

    /// The status of this handler's copy of the service.
    pub fn common_status_mut(&mut self) -> &mut CommonStatus {
        &mut Arc::make_mut(&mut self.service).status
    }

    /// The Deployment spec to start from when a service embeds none. Unless `dangerous`, its pods
    /// run as user 1000.
    #[doc(alias = "GetDefaultDeploymentSpec")]
    pub fn default_spec(config: &KaiwoConfigSpec, dangerous: bool) -> Value {
        let shm = Quantity::from_bytes(1 << 30);
        json!({
            "replicas": 1,
            "selector": {"matchLabels": {}},
            "template": PodBuilder::default_template(config, "workload", shm, dangerous),
        })
    }
}

#[async_trait]
impl WorkloadHandler for DeploymentHandler {
    fn workload(&self) -> &dyn KaiwoWorkload {
        &*self.service
    }

    fn child_resource(&self) -> ApiResource {
        ApiResource::of::<Deployment>()
    }

    fn build_desired(
        &self,
        config: &KaiwoConfigSpec,
        cluster: &ClusterContext,
    ) -> Result<Value, InvalidSpec> {
        let KaiwoService { metadata, spec, .. } = &*self.service;
        let pods = PodBuilder::new(&*self.service, config, cluster)?;
        let start = match &spec.deployment {
            Some(embedded) => embedded_spec(embedded, "spec.deployment")?,
            None => Self::default_spec(config, spec.common.dangerous),
        };
        let mut built: Spec = decode(&start, FIELD)?;
        let mut template =
            pods.complete(&built.template, &format!("{FIELD}.template"), Role::Replica)?;
        template.spec.restart_policy = Some("Always".to_owned());
        let command = entrypoint::command(&spec.entrypoint)?;
        if let Some((container, command)) = template.spec.containers.first_mut().zip(command) {
            container.command = command;
        }

        let app = ("app".to_owned(), metadata.name.clone().unwrap_or_default());
        let labels = &mut template.metadata.labels;
        labels.extend(pods.queue_labels().chain([app.clone()]));
        built.selector.match_labels.extend([app]);
        built.selector.check(labels)?;

        built.replicas = pods.shape().replicas.into();
        built.template = json!(template);
        if built.strategy.is_empty() {
            built.strategy = default_strategy();
        }
        let mut deployment = self.initialized_object();
        let content = json!({"metadata": {"labels": template.metadata.labels}, "spec": built});
        json_patch::merge(&mut deployment, &content);
        Ok(deployment)
    }

    /// Patches the labels and the spec. The selector stays, since it cannot be changed.
    fn mutate_actual(&self, desired: &Value, actual: &Child) -> Mutation {
        let at = |pointer| actual.spec.pointer(pointer);
        let label = |key: &str| at("/template/metadata/labels")?.get(key);
        let annotation = |key: &str| at("/template/metadata/annotations")?.get(key);
        let mut after = json!({"metadata": {"labels": desired.pointer("/metadata/labels")}, "spec": desired.get("spec")});
        let selected = at("/selector/matchLabels");
        let kept = [
            json!({"metadata": {"labels": selected}, "spec": {"template": {"metadata": {"labels": selected}}}}),
            json!({"spec": {"template": {"metadata": {
                "labels": {MANAGED: label(MANAGED)},
                "annotations": {SUSPENDING_PARENT: annotation(SUSPENDING_PARENT), RESTARTED_AT: annotation(RESTARTED_AT)},
            }}}}),
        ];
        for kept in kept {
            json_patch::merge(&mut after, &without_nulls(&kept));
        }
        if let Some((wanted, selector)) = after.pointer_mut("/spec/selector").zip(at("/selector")) {
            wanted.clone_from(selector);
        }

        // Labels that the template does not share were put on the Deployment by somebody else.
        let mut ours = actual.metadata.labels.clone().unwrap_or_default();
        ours.retain(|key, _| label(key).is_some());
        let before = json!({"metadata": {"labels": ours}, "spec": actual.spec});
        Mutation::Patch(merge_patch(&before, &after).unwrap_or_else(|| json!({})))
    }

    async fn observe_status(
        &self,
        _: &Reader<'_>,
        child: &Observed<Child>,
        _: &WorkloadStatus,
    ) -> Result<Observation, ObserveError> {
        Ok(judge(child))
    }

    /// Those of the service's pods: Kueue makes one for each.
    async fn kueue_workloads(
        &self,
        cluster: &Reader<'_>,
        child: &Observed<Child>,
    ) -> Result<Vec<Arc<Observed<Workload>>>, ObserveError> {
        let uid = self.service.metadata.uid.as_deref();
        let uid = uid.ok_or_else(|| ReadError::Malformed("the service has no UID".to_owned()))?;
        let pods = admission::live_pods(cluster, child.namespace(), uid)?;
        let workloads = pods
            .iter()
            .map(|pod| admission::workload_of(cluster, pod.pinned()));
        workloads.filter_map(Result::transpose).collect()
    }
}

/// One pod at a time. At full quota a surge pod would wait for ever, and the rollout with it.
pub(crate) fn default_strategy() -> Map<String, Value> {
    let one_by_one = json!({"maxSurge": 0, "maxUnavailable": 1});
    Map::from_iter([
        ("type".to_owned(), "RollingUpdate".into()),
        ("rollingUpdate".to_owned(), one_by_one),
    ])
}

fn judge(deployment: &Child) -> Observation {
    let wanted = deployment.spec.get("replicas").and_then(Value::as_i64);
    if deployment.condition("Progressing", "False") == Some("ProgressDeadlineExceeded") {
        Observation::new(WorkloadStatus::Error)
            .because("The Deployment has passed its progress deadline")
    } else if deployment.count("observedGeneration") < deployment.metadata.generation.unwrap_or(0)
        || deployment.count("availableReplicas") < wanted.unwrap_or(1)
    {
        Observation::new(WorkloadStatus::Starting)
    } else {
        Observation::new(WorkloadStatus::Running)
    }
}

impl Selector {
    fn check(&self, labels: &Labels) -> Result<(), InvalidSpec> {
        let problem = "the pods' labels do not satisfy it: change it or the label";
        for (key, value) in &self.match_labels {
            let field = format_args!("{FIELD}.selector.matchLabels[{key}]");
            ensure(labels.get(key) == Some(value), field, problem)?;
        }
        for (index, requirement) in self.match_expressions.iter().enumerate() {
            let value = labels.get(&requirement.key);
            let listed = value.is_some_and(|value| requirement.values.contains(value));
            let holds = match requirement.operator {
                Operator::In => listed,
                Operator::NotIn => !listed,
                Operator::Exists => value.is_some(),
                Operator::DoesNotExist => value.is_none(),
            };
            ensure(
                holds,
                format_args!("{FIELD}.selector.matchExpressions[{index}]"),
                problem,
            )?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deployment_runs_once_its_current_generation_is_available() {
        use WorkloadStatus::{Error, Running, Starting};
        let stuck = json!([{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]);
        for (replicas, status, expected) in [
            (
                json!(1),
                json!({"observedGeneration": 2, "availableReplicas": 1, "conditions": stuck}),
                Error,
            ),
            (
                json!(1),
                json!({"observedGeneration": 1, "availableReplicas": 1}),
                Starting,
            ),
            (
                json!(2),
                json!({"observedGeneration": 2, "availableReplicas": 1}),
                Starting,
            ),
            (json!(null), json!({"observedGeneration": 2}), Starting),
            (
                json!(2),
                json!({"observedGeneration": 2, "availableReplicas": 2}),
                Running,
            ),
        ] {
            let child = json!({"metadata": {"generation": 2}, "spec": {"replicas": replicas}, "status": status});
            assert_eq!(
                judge(&Child::deserialize(&child).unwrap()).status,
                expected,
                "{child}"
            );
        }
    }
}
