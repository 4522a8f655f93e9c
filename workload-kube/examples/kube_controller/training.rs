//! The custom resource, and the pods that it stands for.

use k8s_openapi::api::core::v1::{
    Container, EnvVar, PodSpec, PodTemplateSpec, ResourceRequirements,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use workload_core::kueue::PodSetInfo;

/// A launcher and its workers. It ends when the launcher does.
#[derive(Clone, Debug, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Training")]
#[kube(namespaced, status = "Status")]
#[serde(rename_all = "camelCase")]
pub(crate) struct TrainingSpec {
    /// What every pod runs.
    pub(crate) image: String,
    /// The number of workers.
    #[schemars(range(min = 1, max = 1000))]
    pub(crate) workers: i32,
    /// What each worker requests.
    pub(crate) cpu: String,
    /// Holds the pods back. Create a Training with it set, and Kueue's admission clears it.
    #[serde(default)]
    pub(crate) suspend: bool,
    /// Where Kueue's admission has placed each role.
    #[serde(default)]
    pub(crate) placement: Vec<PodSetInfo>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Status {
    /// Pods that have not ended, or are about to be created.
    pub(crate) active: i32,
    /// Pods that run.
    pub(crate) running: i32,
    /// Whether it ended well, once it has ended.
    pub(crate) succeeded: Option<bool>,
}

impl Training {
    /// Each role's name, number of pods and template.
    pub(crate) fn roles(&self) -> [(&'static str, i32, PodTemplateSpec); 2] {
        let roles = [
            ("launcher", 1, "100m"),
            ("worker", self.spec.workers, &self.spec.cpu),
        ];
        roles.map(|(role, count, cpu)| (role, count, self.template(role, cpu)))
    }

    fn template(&self, role: &str, cpu: &str) -> PodTemplateSpec {
        let variable = |name: &str, value: String| EnvVar {
            name: name.to_owned(),
            value: Some(value),
            ..EnvVar::default()
        };
        let container = Container {
            name: role.to_owned(),
            image: Some(self.spec.image.clone()),
            env: Some(vec![
                variable("ROLE", role.to_owned()),
                variable("WORKERS", self.spec.workers.to_string()),
            ]),
            resources: Some(ResourceRequirements {
                requests: Some([("cpu".to_owned(), Quantity(cpu.to_owned()))].into()),
                ..ResourceRequirements::default()
            }),
            ..Container::default()
        };
        PodTemplateSpec {
            metadata: None,
            spec: Some(PodSpec {
                restart_policy: Some("Never".to_owned()),
                containers: vec![container],
                ..PodSpec::default()
            }),
        }
    }
}
