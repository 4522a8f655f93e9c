use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PodSchedulingGate, Toleration};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::PodSet;
use super::template::field;
use crate::kueue::{JobError, keys};
use crate::object::{merge_patch, null_as_default};

/// Where and with how many pods one pod set runs.
///
/// On a start it holds what the admission adds to the template; on a stop, what the template had
/// before. Templates are `PodTemplateSpec`s, their JSON, or any type of that shape.
///
/// A controller that computes its pods keeps the infos in its custom resource instead. With the
/// feature `schema`, this type implements `JsonSchema` for that.
///
/// ```
/// use serde_json::json;
/// use workload_core::kueue::{PodSet, PodSetInfo};
///
/// let mut template = json!({"metadata": {}, "spec": {"containers": []}});
/// let original = PodSetInfo::of(&PodSet::new("main", 1, &template)?)?;
///
/// let mut granted = PodSetInfo::default();
/// granted.node_selector.insert("pool".into(), "gpu".into());
/// granted.merge_into(&mut template)?;
/// assert_eq!(template["spec"]["nodeSelector"]["pool"], "gpu");
///
/// assert!(original.restore(&mut template)?);
/// assert_eq!(template, json!({"metadata": {}, "spec": {"containers": []}}));
/// # Ok::<(), workload_core::kueue::JobError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct PodSetInfo {
    /// The pod set.
    pub name: String,
    /// The number of pods.
    pub count: i32,
    /// Pod annotations.
    #[serde(deserialize_with = "null_as_default")]
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// Pod labels.
    #[serde(deserialize_with = "null_as_default")]
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Node labels to select.
    #[serde(deserialize_with = "null_as_default")]
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub node_selector: BTreeMap<String, String>,
    /// Tolerations.
    #[serde(deserialize_with = "null_as_default")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Toleration>,
    /// Scheduling gates.
    #[serde(deserialize_with = "null_as_default")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scheduling_gates: Vec<PodSchedulingGate>,
}

impl PodSetInfo {
    /// What a pod set's template has, for restoring it later.
    ///
    /// # Errors
    ///
    /// If one of the five fields has the wrong type.
    #[doc(alias = "FromPodSet")]
    pub fn of(pod_set: &PodSet) -> Result<Self, JobError> {
        Ok(Self {
            name: pod_set.name.clone(),
            count: pod_set.count,
            ..Self::read(&pod_set.template)?
        })
    }

    /// The infos as an array, for a job with a fixed number of pod sets:
    /// `let [main] = PodSetInfo::exactly(infos)?`.
    ///
    /// # Errors
    ///
    /// If there are not exactly `N`.
    pub fn exactly<const N: usize>(infos: &[Self]) -> Result<&[Self; N], JobError> {
        infos.try_into().map_err(|_| JobError::InfoCount {
            expected: N,
            found: infos.len(),
        })
    }

    /// Adds the entries of `other`. Tolerations and gates that are already here are not repeated, and
    /// the keys that only an admission writes, such as [`keys::WORKLOAD`], are overwritten.
    ///
    /// # Errors
    ///
    /// If any other key has two different values. Nothing has changed then.
    pub fn merge(&mut self, other: &Self) -> Result<(), JobError> {
        let maps = [
            ("annotations", &mut self.annotations, &other.annotations),
            ("labels", &mut self.labels, &other.labels),
            (
                "nodeSelector",
                &mut self.node_selector,
                &other.node_selector,
            ),
        ];
        for (field, ours, theirs) in &maps {
            for (key, wanted) in *theirs {
                if let Some(present) = ours.get(key).filter(|present| *present != wanted)
                    && !keys::OF_ADMISSION.contains(&key.as_str())
                {
                    return Err(JobError::Conflict {
                        field,
                        key: key.clone(),
                        present: present.clone(),
                        wanted: wanted.clone(),
                    });
                }
            }
        }
        for (_, ours, theirs) in maps {
            ours.extend(theirs.clone());
        }
        self.add_tolerations(&other.tolerations);
        for gate in &other.scheduling_gates {
            if !self.scheduling_gates.contains(gate) {
                self.scheduling_gates.push(gate.clone());
            }
        }
        Ok(())
    }

    /// Adds these entries to a template, as [`merge`](Self::merge) does.
    ///
    /// # Errors
    ///
    /// On a conflict, or if the template is malformed. Nothing has changed then.
    pub fn merge_into<T: Serialize + DeserializeOwned>(
        &self,
        template: &mut T,
    ) -> Result<(), JobError> {
        let mut merged =
            Self::read(&serde_json::to_value(&*template).map_err(JobError::template)?)?;
        // Only Kueue removes this gate, and only for an admission that has it. A copied job may too.
        if merged.annotations.contains_key(keys::WORKLOAD)
            && self.annotations.contains_key(keys::WORKLOAD)
        {
            let gates = &mut merged.scheduling_gates;
            gates.retain(|gate| {
                gate.name != keys::TOPOLOGY_GATE || self.scheduling_gates.contains(gate)
            });
            // Its pods would count against the elastic job that it was copied from.
            merged.annotations.remove(keys::WORKLOAD_SLICE_NAME);
        }
        merged.merge(self)?;
        merged.restore(template).map(|_| ())
    }

    /// Gives a template exactly these entries, and returns whether it had others.
    ///
    /// # Errors
    ///
    /// If the template is malformed.
    #[doc(alias = "RestorePodSpec")]
    pub fn restore<T: Serialize + DeserializeOwned>(
        &self,
        template: &mut T,
    ) -> Result<bool, JobError> {
        let mut json = serde_json::to_value(&*template).map_err(JobError::template)?;
        let Some(patch) = self.patch_from(&Self::read(&json)?) else {
            return Ok(false);
        };
        json_patch::merge(&mut json, &patch);
        *template = serde_json::from_value(json).map_err(JobError::template)?;
        Ok(true)
    }

    /// The merge patch that gives a template or pod with the entries of `current` these instead.
    pub(in crate::kueue) fn patch_from(&self, current: &Self) -> Option<Value> {
        merge_patch(&current.to_template(), &self.to_template())
    }

    pub(in crate::kueue) fn read(template: &Value) -> Result<Self, JobError> {
        Ok(Self {
            annotations: field(template, "metadata", "annotations")?,
            labels: field(template, "metadata", "labels")?,
            node_selector: field(template, "spec", "nodeSelector")?,
            tolerations: field(template, "spec", "tolerations")?,
            scheduling_gates: field(template, "spec", "schedulingGates")?,
            ..Self::default()
        })
    }

    pub(in crate::kueue) fn add_tolerations(&mut self, tolerations: &[Toleration]) {
        for toleration in tolerations {
            if !self
                .tolerations
                .iter()
                .any(|present| same_toleration(present, toleration))
            {
                self.tolerations.push(toleration.clone());
            }
        }
    }

    fn to_template(&self) -> Value {
        let map =
            |entries: &BTreeMap<String, String>| (!entries.is_empty()).then(|| json!(entries));
        json!({
            "metadata": {"annotations": map(&self.annotations), "labels": map(&self.labels)},
            "spec": {
                "nodeSelector": map(&self.node_selector),
                "tolerations": (!self.tolerations.is_empty()).then_some(&self.tolerations),
                "schedulingGates": (!self.scheduling_gates.is_empty()).then_some(&self.scheduling_gates),
            },
        })
    }
}

/// Kubernetes tells tolerations apart by these four fields, and reads no operator as `Equal`.
pub(super) fn same_toleration(a: &Toleration, b: &Toleration) -> bool {
    fn identity(toleration: &Toleration) -> [&str; 4] {
        let Toleration {
            key,
            operator,
            value,
            effect,
            ..
        } = toleration;
        let [key, operator, value, effect] =
            [key, operator, value, effect].map(|part| part.as_deref().unwrap_or_default());
        [
            key,
            if operator.is_empty() {
                "Equal"
            } else {
                operator
            },
            value,
            effect,
        ]
    }
    identity(a) == identity(b)
}
