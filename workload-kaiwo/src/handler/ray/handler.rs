//! Building the AppWrapper of a Ray service, and finding its RayService.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value, json};
use workload_appwrapper::v1beta2::{AppWrapper, PodSet};
use workload_core::kueue::keys;
use workload_core::object::{ApiResource, Gvk, MetaExt};
use workload_core::reconcile::{Observed, Reader};
use workload_core::resources::Quantity;

use super::pod_sets;
use super::spec::{self, FIELD, HEAD, RAY_SERVICE, Spec, WORKERS};
use super::status::judge;
use crate::api::{CommonStatus, KaiwoConfigSpec, KaiwoService, KaiwoWorkload, WorkloadStatus};
use crate::error::{InvalidSpec, decode};
use crate::handler::objects::{bare, embedded_spec};
use crate::handler::{Child, Observation, ObserveError, WorkloadHandler};
use crate::pod_builder::Role;
use crate::{ClusterContext, PodBuilder};

/// Runs a [`KaiwoService`] as a RayService. The child is an AppWrapper around it, so that Kueue
/// admits the head and all workers at once.
///
/// An edit replaces the AppWrapper. Given the edit, KubeRay would start a second Ray cluster beside
/// the first, for which no quota is reserved.
#[derive(Clone, Debug)]
pub struct RayServiceHandler {
    service: Arc<KaiwoService>,
}

impl RayServiceHandler {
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

    /// The RayService spec to start from when a service embeds none: a head and one group of
    /// workers. Unless `dangerous`, its pods run as user 1000.
    #[doc(alias = "GetDefaultRayServiceSpec")]
    pub fn default_spec(config: &KaiwoConfigSpec, dangerous: bool) -> Value {
        let template = |container, gibibytes: i64| {
            let shm = Quantity::from_bytes(gibibytes << 30);
            PodBuilder::default_template(config, container, shm, dangerous)
        };
        json!({"rayClusterConfig": {
            "enableInTreeAutoscaling": false,
            "headGroupSpec": {
                "rayStartParams": {"dashboard-host": "0.0.0.0"},
                "template": template("ray-head", 1),
            },
            "workerGroupSpecs": [{
                "groupName": "default-worker-group",
                "replicas": 1,
                "minReplicas": 1,
                "maxReplicas": 1,
                "rayStartParams": {},
                "template": template("ray-worker", 200),
            }],
        }})
    }

    /// The RayService, and the pods that it makes.
    fn ray_service(
        &self,
        config: &KaiwoConfigSpec,
        pods: &PodBuilder<'_>,
    ) -> Result<(Value, Vec<PodSet>), InvalidSpec> {
        let spec = &self.service.spec;
        let start = match &spec.ray_service {
            Some(embedded) => embedded_spec(embedded, "spec.rayService")?,
            None => Self::default_spec(config, spec.common.dangerous),
        };
        let mut built: Spec = decode(&start, FIELD)?;
        built.check()?;
        if !spec.serve_config_v2.is_empty() {
            built.serve_config_v2.clone_from(&spec.serve_config_v2);
        }

        let complete = |template: &Value, group: &str, role| {
            let mut template =
                pods.complete(template, &format!("{FIELD}.{group}.template"), role)?;
            // KubeRay hands labels down, and Kueue would queue whatever has this one a second time.
            template.metadata.labels.remove(keys::QUEUE_NAME);
            Ok::<_, InvalidSpec>(template.with_unique_variables())
        };
        let cluster = &mut built.ray_cluster_config;
        let role = Role::Head(head_memory(config)?);
        let head = complete(&cluster.head_group_spec.template, HEAD, role)?;
        cluster.check_head(&head)?;
        cluster.head_group_spec.template = json!(head);
        for (index, group) in cluster.worker_group_specs.iter_mut().enumerate() {
            let path = format!("{WORKERS}[{index}]");
            group.template = json!(complete(&group.template, &path, Role::Replica)?);
            group.resize(pods.shape().replicas, &format!("{FIELD}.{path}"))?;
        }

        let mut object = bare(&RAY_SERVICE, self.workload());
        let content = json!({"metadata": {"labels": head.metadata.labels}, "spec": built});
        json_patch::merge(&mut object, &content);
        let pod_sets = pod_sets::declare(&mut object)?;
        Ok((object, pod_sets))
    }
}

#[async_trait]
impl WorkloadHandler for RayServiceHandler {
    fn workload(&self) -> &dyn KaiwoWorkload {
        &*self.service
    }

    fn child_resource(&self) -> ApiResource {
        AppWrapper::RESOURCE
    }

    fn required_kinds(&self) -> Vec<Gvk> {
        vec![RAY_SERVICE.gvk().clone()]
    }

    fn build_desired(
        &self,
        config: &KaiwoConfigSpec,
        cluster: &ClusterContext,
    ) -> Result<Value, InvalidSpec> {
        let owner = &self.service.metadata;
        let name = owner.name.as_deref().unwrap_or_default();
        spec::check_service_name(name)?;
        let pods = PodBuilder::new(&*self.service, config, cluster)?;
        let (ray_service, pod_sets) = self.ray_service(config, &pods)?;

        let mut wrapper = AppWrapper::builder(name)
            .queue(self.common_spec().queue(config))
            .component_with_pod_sets(&ray_service, pod_sets);
        if let Some(namespace) = &owner.namespace {
            wrapper = wrapper.namespace(namespace);
        }
        for (key, value) in pods.child_labels() {
            wrapper = wrapper.label(key, value);
        }
        let field = self
            .service
            .spec
            .ray_service
            .as_ref()
            .map_or("spec", |_| FIELD);
        let wrapper = wrapper
            .build()
            .map_err(|error| InvalidSpec::caused_by(field, error))?;
        Ok(json!(wrapper))
    }

    async fn observe_status(
        &self,
        cluster: &Reader<'_>,
        child: &Observed<Child>,
        _: &WorkloadStatus,
    ) -> Result<Observation, ObserveError> {
        let ray = cluster.get(&Child::watch(&RAY_SERVICE), child.namespace(), child.name())?;
        // One that an earlier AppWrapper left behind says nothing about this one.
        let ray =
            ray.filter(|ray| !ray.is_deleting() && ray.metadata.is_controlled_by(child.uid()));
        Ok(judge(child, ray.as_deref().map(|ray| &**ray)))
    }
}

fn head_memory(config: &KaiwoConfigSpec) -> Result<Option<Quantity>, InvalidSpec> {
    let text = Some(&config.ray.head_pod_memory).filter(|text| !text.is_empty());
    let memory = text.map(|text| text.parse::<Quantity>()).transpose();
    let field = || KaiwoConfigSpec::field("ray.headPodMemory");
    let memory = memory.map_err(|error| InvalidSpec::caused_by(field(), error))?;
    Ok(memory.filter(|memory| memory.is_positive()))
}
