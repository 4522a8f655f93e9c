//! Keeping pods off nodes whose devices a monitor has labelled as faulty.

use serde_json::{Value, json};
use workload_core::path::{FieldPath, PathError, Step};

/// What the values of one node label mean for pods that use one resource.
///
/// The default is Autopilot's `autopilot.ibm.com/gpuhealth` for `nvidia.com/gpu`: `WARN` is avoided,
/// `TESTING` excluded and `EVICT` evicted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias = "AutopilotConfig")]
#[non_exhaustive]
pub struct NodeHealth {
    /// The resource.
    pub resource: String,
    /// The key of the node label.
    pub label: String,
    /// The values of nodes that are used only if no other will do.
    pub avoided: Vec<String>,
    /// How strongly those are avoided, from 1 to 100. By default 50.
    pub weight: i32,
    /// The values of nodes that get no new pods.
    pub excluded: Vec<String>,
    /// The values of nodes that get no new pods, and whose wrappers start again elsewhere.
    pub evicted: Vec<String>,
}

impl Default for NodeHealth {
    fn default() -> Self {
        Self {
            resource: "nvidia.com/gpu".to_owned(),
            label: "autopilot.ibm.com/gpuhealth".to_owned(),
            avoided: vec!["WARN".to_owned()],
            weight: 50,
            excluded: vec!["TESTING".to_owned()],
            evicted: vec!["EVICT".to_owned()],
        }
    }
}

impl NodeHealth {
    /// Adds this rule to the node affinity of a pod spec.
    pub(super) fn steer(&self, spec: &mut Value) -> Result<(), PathError> {
        let not_in = |values: Vec<&String>| {
            (!values.is_empty())
                .then(|| json!({"key": self.label, "operator": "NotIn", "values": values}))
        };
        if let Some(requirement) = not_in(self.excluded.iter().chain(&self.evicted).collect()) {
            let required = "requiredDuringSchedulingIgnoredDuringExecution";
            let terms = list_at(
                spec,
                &["affinity", "nodeAffinity", required, "nodeSelectorTerms"],
            )?;
            if terms.is_empty() {
                terms.push(json!({}));
            }
            // A node need match only one term, so each has to rule it out.
            for term in terms {
                list_at(term, &["matchExpressions"])?.push(requirement.clone());
            }
        }
        if let Some(requirement) = not_in(self.avoided.iter().collect()) {
            let preferred = "preferredDuringSchedulingIgnoredDuringExecution";
            list_at(spec, &["affinity", "nodeAffinity", preferred])?.push(
                json!({"weight": self.weight, "preference": {"matchExpressions": [requirement]}}),
            );
        }
        Ok(())
    }
}

/// The list under these keys, made if it is absent.
fn list_at<'a>(root: &'a mut Value, keys: &[&str]) -> Result<&'a mut Vec<Value>, PathError> {
    let path: FieldPath = keys.iter().map(|&key| Step::Key(key.to_owned())).collect();
    let list = path.entry(root)?;
    if list.is_null() {
        *list = json!([]);
    }
    list.as_array_mut().ok_or(PathError::WrongType {
        path,
        expected: "a list",
    })
}
