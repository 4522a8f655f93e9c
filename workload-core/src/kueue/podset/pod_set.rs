use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{TopologyRequest, template};
use crate::kinds::{LocatedTemplate, PodIndexing};
use crate::kueue::{JobError, keys};
use crate::object::MetaExt;
use crate::resources::{PodRequests, RequestsError, ResourceList};

/// Some pods made from one template: the unit that Kueue finds quota for.
///
/// ```
/// use serde_json::json;
/// use workload_core::kueue::PodSet;
///
/// let template = json!({"spec": {"containers": [{"name": "a", "resources": {"limits": {"cpu": 0.5}}}]}});
/// let workers = PodSet::new("workers", 8, &template)?.with_min_count(4);
/// assert_eq!(workers.requests_per_pod()?.amount("cpu").to_string(), "500m");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct PodSet {
    /// A DNS label that is unique within the job.
    pub name: String,
    /// The pod template, as JSON so that no field is lost.
    pub template: Value,
    /// The number of pods.
    pub count: i32,
    /// The fewest pods that the job can run with, if it accepts partial admission.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_count: Option<i32>,
    /// How close together the pods must be.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topology_request: Option<TopologyRequest>,
    /// All other fields.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

impl PodSet {
    /// `count` pods from `template`, which is a `PodTemplateSpec`, its JSON, or any type of that shape.
    ///
    /// The copy is put in the form that a Workload needs: an environment variable that is set twice
    /// is set once, and quantities are canonical. The topology request is read from its annotations.
    ///
    /// # Errors
    ///
    /// If the template, one of its quantities or a topology annotation is malformed.
    pub fn new(
        name: impl Into<String>,
        count: i32,
        template: &impl Serialize,
    ) -> Result<Self, JobError> {
        let template =
            template::for_workload(serde_json::to_value(template).map_err(JobError::template)?)?;
        let topology_request = TopologyRequest::from_annotations(&template::field(
            &template,
            "metadata",
            "annotations",
        )?)?;
        Ok(Self {
            name: name.into(),
            template,
            count,
            topology_request,
            ..Self::default()
        })
    }

    /// The pod set of a template that was found in `object`.
    ///
    /// # Errors
    ///
    /// As [`new`](Self::new).
    #[doc(hidden)]
    pub fn located(found: &LocatedTemplate, object: &Value) -> Result<Self, JobError> {
        Ok(
            Self::new(&found.name, found.count, found.path.get(object)?)?
                .with_indexing(&found.indexing),
        )
    }

    /// Accepts admission with as few as `min_count` pods. Only one pod set of a job may.
    #[must_use]
    pub fn with_min_count(self, min_count: i32) -> Self {
        Self {
            min_count: Some(min_count),
            ..self
        }
    }

    /// Tells topology-aware scheduling how the pods are ranked.
    #[must_use]
    pub fn with_indexing(mut self, indexing: &PodIndexing) -> Self {
        if *indexing != PodIndexing::default() {
            let request = self.topology_request.get_or_insert_default();
            request
                .pod_index_label
                .clone_from(&indexing.pod_index_label);
            request
                .sub_group_index_label
                .clone_from(&indexing.sub_group_index_label);
            request.sub_group_count = indexing.sub_group_count;
        }
        self
    }

    /// The Workload whose admission has been merged into the template, if one has.
    pub(in crate::kueue) fn started_by(&self) -> Option<&str> {
        self.template["metadata"]["annotations"][keys::WORKLOAD].as_str()
    }

    /// The first slice of the chain that it was started in, if it is an elastic job's.
    pub(in crate::kueue) fn started_in(&self) -> Option<&str> {
        self.template["metadata"]["annotations"][keys::WORKLOAD_SLICE_NAME].as_str()
    }

    /// Whether the template has the admission of this Workload, or of an earlier slice of its chain.
    pub(in crate::kueue) fn is_started_for(&self, workload: &ObjectMeta) -> bool {
        let is = |mark: Option<&str>, name| mark.is_some() && mark == name;
        is(self.started_by(), workload.name.as_deref())
            || is(
                self.started_in(),
                workload.annotation(keys::WORKLOAD_SLICE_NAME),
            )
    }

    /// Drops the labels and annotations that an earlier admission left on the template.
    pub(in crate::kueue) fn forget_admission(&mut self) {
        for map in ["/metadata/labels", "/metadata/annotations"] {
            if let Some(Value::Object(entries)) = self.template.pointer_mut(map) {
                entries.retain(|key, _| !keys::OF_ADMISSION.contains(&key.as_str()));
            }
        }
    }

    /// What Kueue charges for each pod, where no LimitRange or RuntimeClass adds to it.
    ///
    /// # Errors
    ///
    /// If a quantity is malformed or a sum overflows.
    pub fn requests_per_pod(&self) -> Result<ResourceList, RequestsError> {
        Ok(PodRequests::from_spec(self.template.get("spec").unwrap_or(&Value::Null))?.0)
    }
}
