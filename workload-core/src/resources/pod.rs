use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use super::{OverflowError, ResourceList};

/// The parts of a pod spec that decide what the pod requests.
///
/// It deserializes from a whole `PodSpec` and ignores the other fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a pod spec")]
pub struct PodResources {
    containers: Option<Vec<Container>>,
    init_containers: Option<Vec<Container>>,
    overhead: ResourceList,
    resources: Option<Requirements>,
    runtime_class_name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a container")]
struct Container {
    resources: Option<Requirements>,
    restart_policy: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, expecting = "an object with requests and limits")]
struct Requirements {
    requests: ResourceList,
    limits: ResourceList,
}

#[derive(Deserialize)]
#[serde(expecting = "a LimitRange")]
struct LimitRange {
    spec: Option<LimitRangeSpec>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with limits")]
struct LimitRangeSpec {
    limits: Option<Vec<LimitRangeItem>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a limit")]
struct LimitRangeItem {
    r#type: String,
    default: ResourceList,
    default_request: ResourceList,
}

#[derive(Deserialize)]
#[serde(expecting = "a RuntimeClass")]
struct RuntimeClass {
    overhead: Option<Overhead>,
}

#[derive(Default, Deserialize)]
#[serde(
    default,
    rename_all = "camelCase",
    expecting = "an object with podFixed"
)]
struct Overhead {
    pod_fixed: ResourceList,
}

/// Why a pod's requests cannot be worked out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RequestsError {
    /// A field has the wrong type or is not a quantity.
    #[error("{field}: {problem}")]
    #[non_exhaustive]
    Invalid {
        /// The path from the value that was passed in, such as `containers[0].resources.limits.cpu`.
        field: String,
        /// What is wrong with it.
        problem: String,
    },
    /// The requests add up to too much.
    #[error(transparent)]
    Overflow(#[from] OverflowError),
}

impl PodResources {
    /// Reads the `spec` of a pod or pod template.
    ///
    /// # Errors
    ///
    /// If a field that matters here is malformed.
    pub fn from_spec(spec: &Value) -> Result<Self, RequestsError> {
        decode(spec)
    }

    /// The RuntimeClass to pass to [`with_runtime_class`](Self::with_runtime_class), if any.
    #[doc(hidden)]
    pub fn runtime_class_name(&self) -> Option<&str> {
        self.runtime_class_name.as_deref()
    }

    /// Takes the overhead from a RuntimeClass object, unless the pod has its own.
    ///
    /// # Errors
    ///
    /// If the object's overhead is malformed.
    pub fn with_runtime_class(mut self, runtime_class: &Value) -> Result<Self, RequestsError> {
        let RuntimeClass { overhead } = decode(runtime_class)?;
        if self.overhead.is_empty() {
            self.overhead = overhead.unwrap_or_default().pod_fixed;
        }
        Ok(self)
    }

    /// Fills the containers' missing requests and limits from the defaults of a LimitRange
    /// object. Of several, the first that has a default for a resource wins.
    ///
    /// # Errors
    ///
    /// If the object's limits are malformed.
    pub fn with_limit_range(mut self, limit_range: &Value) -> Result<Self, RequestsError> {
        let LimitRange { spec } = decode(limit_range)?;
        let items = spec.and_then(|spec| spec.limits).unwrap_or_default();
        for item in items.iter().filter(|item| item.r#type == "Container") {
            let lists = self.containers.iter_mut().chain(&mut self.init_containers);
            for container in lists.flatten() {
                let resources = container.resources.get_or_insert_default();
                resources.limits.fill_from(&item.default);
                resources.requests.fill_from(&item.default_request);
            }
        }
        Ok(self)
    }

    /// What the pod needs of each resource, exactly; [`ResourceList::round_up`] gives what it is
    /// charged.
    ///
    /// That is the most that its containers need at any one time: either all regular containers
    /// and sidecars, or one init container and the sidecars started before it. A container's limit
    /// stands in for a missing request. Pod-level requests replace the result for `cpu`, `memory`
    /// and huge pages, and the overhead comes on top.
    ///
    /// # Errors
    ///
    /// If a total is out of range.
    #[doc(alias = "PodRequests")]
    pub fn requests(&self) -> Result<ResourceList, OverflowError> {
        let pod_level = self.resources.as_ref().map(|pod| &pod.requests);
        self.total(Container::requests, pod_level)?
            .checked_add(&self.overhead)
    }

    /// The pod's limits as a ResourceQuota counts them: added up like [`requests`](Self::requests),
    /// with the overhead only on resources that have a limit.
    ///
    /// # Errors
    ///
    /// If a total is out of range.
    #[doc(alias = "PodLimits")]
    pub fn limits(&self) -> Result<ResourceList, OverflowError> {
        let pod_level = self.resources.as_ref().map(|pod| &pod.limits);
        let total = self.total(Container::limits, pod_level)?;
        let mut overhead = self.overhead.clone();
        overhead.retain(|resource, _| !total.amount(resource).is_zero());
        total.checked_add(&overhead)
    }

    fn total(
        &self,
        amounts: fn(&Container) -> ResourceList,
        pod_level: Option<&ResourceList>,
    ) -> Result<ResourceList, OverflowError> {
        let mut sidecars = ResourceList::new();
        let mut while_starting = ResourceList::new();
        let mut running = ResourceList::new();
        for container in self.containers.iter().flatten() {
            running = running.checked_add(&amounts(container))?;
        }
        for container in self.init_containers.iter().flatten() {
            let own = amounts(container);
            if container.restart_policy.as_deref() == Some("Always") {
                running = running.checked_add(&own)?;
                sidecars = sidecars.checked_add(&own)?;
            } else {
                while_starting = while_starting.max(&own.checked_add(&sidecars)?);
            }
        }
        let mut total = running.max(&while_starting);
        for (resource, &amount) in pod_level.into_iter().flatten() {
            if resource == "cpu" || resource == "memory" || resource.starts_with("hugepages-") {
                total.insert(resource.clone(), amount);
            }
        }
        Ok(total)
    }
}

impl Container {
    fn limits(&self) -> ResourceList {
        let resources = self.resources.as_ref();
        resources.map(|own| own.limits.clone()).unwrap_or_default()
    }

    fn requests(&self) -> ResourceList {
        let Some(resources) = &self.resources else {
            return ResourceList::new();
        };
        let mut requests = resources.requests.clone();
        requests.fill_from(&resources.limits);
        requests
    }
}

/// The result of [`PodResources::requests`] alone, deserialized from a whole `PodSpec`.
///
/// Use it as the `spec` field of a cached view of pods, so that the cache holds no containers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodRequests(pub ResourceList);

impl PodRequests {
    /// What a pod with this `spec` requests.
    ///
    /// # Errors
    ///
    /// If a field that matters here is malformed, or a total is out of range.
    pub fn from_spec(spec: &Value) -> Result<Self, RequestsError> {
        Ok(Self(PodResources::from_spec(spec)?.requests()?))
    }
}

impl<'de> Deserialize<'de> for PodRequests {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let requests = PodResources::deserialize(deserializer)?.requests();
        requests.map(Self).map_err(de::Error::custom)
    }
}

fn decode<'a, T: Deserialize<'a>>(value: &'a Value) -> Result<T, RequestsError> {
    serde_path_to_error::deserialize(value).map_err(|error| RequestsError::Invalid {
        field: error.path().to_string(),
        problem: error.into_inner().to_string(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn cpu(amount: u32) -> Value {
        json!({"resources": {"requests": {"cpu": amount}}})
    }

    fn sidecar(amount: u32) -> Value {
        json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": amount}}})
    }

    fn requests(spec: &Value) -> Value {
        let requests = PodRequests::from_spec(spec).unwrap();
        assert_eq!(PodRequests::deserialize(spec).unwrap(), requests);
        json!(requests.0)
    }

    #[test]
    fn an_init_container_runs_beside_earlier_sidecars_only() {
        for (init, expected) in [
            (json!(null), "3"),
            (json!([cpu(2), cpu(5)]), "5"),
            (json!([sidecar(1)]), "4"),
            (json!([sidecar(1), cpu(5)]), "6"),
            (json!([cpu(5), sidecar(1)]), "5"),
        ] {
            let spec = json!({"containers": [cpu(1), cpu(2)], "initContainers": init});
            assert_eq!(requests(&spec), json!({"cpu": expected}), "{init}");
        }
    }

    #[test]
    fn pod_level_requests_replace_cpu_memory_and_huge_pages_before_overhead() {
        let spec = json!({
            "containers": [{"resources": {"requests": {"cpu": 1}, "limits": {"cpu": 9, "gpu": 1}}}],
            "resources": {"requests": {"cpu": 4, "hugepages-2Mi": "4Mi", "gpu": 7}},
            "overhead": {"cpu": "100m"},
        });
        let expected = json!({"cpu": "4100m", "gpu": "1", "hugepages-2Mi": "4Mi"});
        assert_eq!(requests(&spec), expected);
    }

    #[test]
    fn overhead_counts_only_towards_limits_that_exist() {
        let limited =
            |cpu| json!({"resources": {"requests": {"memory": 1}, "limits": {"cpu": cpu}}});
        let spec =
            json!({"containers": [limited(1), limited(2)], "overhead": {"cpu": 1, "memory": 1}});
        let limits = PodResources::from_spec(&spec).unwrap().limits().unwrap();
        assert_eq!(json!(limits), json!({"cpu": "4"}));
    }

    #[test]
    fn defaults_fill_gaps_and_overwrite_nothing() {
        let range = |kind, cpu| {
            let item =
                json!({"type": kind, "default": {"memory": "1Gi"}, "defaultRequest": {"cpu": cpu}});
            json!({"spec": {"limits": [item]}})
        };
        let class = |cpu| json!({"overhead": {"podFixed": {"cpu": cpu}}});
        let pod = PodResources::from_spec(&json!({"containers": [cpu(1), {"resources": null}]}))
            .and_then(|pod| pod.with_limit_range(&range("Pod", 50)))
            .and_then(|pod| pod.with_limit_range(&range("Container", 2)))
            .and_then(|pod| pod.with_limit_range(&range("Container", 70)))
            .and_then(|pod| pod.with_runtime_class(&class(10)))
            .and_then(|pod| pod.with_runtime_class(&class(90)))
            .unwrap();
        let expected = json!({"cpu": "13", "memory": "2Gi"});
        assert_eq!(json!(pod.requests().unwrap()), expected);
    }

    #[test]
    fn an_error_names_the_field() {
        let spec = json!({"containers": [{}, {"resources": {"limits": {"memory": "2GB"}}}]});
        let message = PodResources::from_spec(&spec).unwrap_err().to_string();
        let expected = r#"containers[1].resources.limits.memory: "2GB" is not a quantity"#;
        assert!(message.starts_with(expected), "{message}");
    }
}
