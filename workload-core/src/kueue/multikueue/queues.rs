//! Which queues send their jobs to other clusters.

use serde_json::Value;

use crate::kueue::KueueVersion;
use crate::kueue::keys::MULTIKUEUE;
use crate::names::NameRule;
use crate::object::{ApiResource, Gvk, ObjectRef};
use crate::reconcile::{Declaration, Permission, ReadError, Reader, Verb};

/// Follows a LocalQueue to its admission checks. It reads live: a job gets one chance to be handed
/// over, and is often created together with its queue.
#[derive(Debug)]
pub(in crate::kueue) struct Dispatching {
    local_queues: ApiResource,
    cluster_queues: ApiResource,
    checks: ApiResource,
}

impl Dispatching {
    pub(in crate::kueue) fn new(version: KueueVersion) -> Self {
        let resource =
            |kind, plural| ApiResource::new(Gvk::new(version.api_version(), kind), plural);
        Self {
            local_queues: resource("LocalQueue", "localqueues"),
            cluster_queues: resource("ClusterQueue", "clusterqueues"),
            checks: resource("AdmissionCheck", "admissionchecks"),
        }
    }

    pub(in crate::kueue) fn declare(&self, declaration: Declaration) -> Declaration {
        let kinds = [&self.local_queues, &self.cluster_queues, &self.checks].into_iter();
        let reads = kinds.map(|kind| Permission::new(kind, [Verb::Get]));
        reads.fold(declaration, Declaration::permit)
    }

    /// Whether the LocalQueue leads to a ClusterQueue that has a MultiKueue check.
    pub(in crate::kueue) async fn includes(
        &self,
        namespace: &str,
        queue: &str,
        cluster: &Reader<'_>,
    ) -> Result<bool, ReadError> {
        let local = spec_of(&self.local_queues, namespace, queue, cluster).await?;
        let name = local["clusterQueue"].as_str().unwrap_or_default();
        let shared = spec_of(&self.cluster_queues, "", name, cluster).await?;
        for name in check_names(&shared) {
            if spec_of(&self.checks, "", name, cluster).await?["controllerName"] == MULTIKUEUE {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Null if there is no such object. A job's labels have not been validated yet.
async fn spec_of(
    kind: &ApiResource,
    namespace: &str,
    name: &str,
    cluster: &Reader<'_>,
) -> Result<Value, ReadError> {
    if !NameRule::DnsSubdomain.accepts(name) {
        return Ok(Value::Null);
    }
    let address = ObjectRef::namespaced(kind.gvk().clone(), namespace, name);
    let found = cluster.get_live::<Value>(&address).await?;
    Ok(found.map_or(Value::Null, |object| object["spec"].clone()))
}

/// The checks in a ClusterQueue's spec. v1beta1 has a plain list of names too.
fn check_names(spec: &Value) -> Vec<&str> {
    let lists = [spec, &spec["admissionChecksStrategy"]].into_iter();
    let checks = lists.filter_map(|holder| holder["admissionChecks"].as_array());
    let names = checks.flatten().map(|it| it.get("name").unwrap_or(it));
    names.filter_map(Value::as_str).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn checks_are_found_in_either_version() {
        let rules = json!([{"name": "a"}, {"name": "b", "onFlavors": ["spot"]}]);
        for (spec, expected) in [
            (json!(null), vec![]),
            (json!({"admissionChecksStrategy": {}}), vec![]),
            (json!({"admissionChecks": ["a"]}), vec!["a"]),
            (
                json!({"admissionChecksStrategy": {"admissionChecks": rules}}),
                vec!["a", "b"],
            ),
        ] {
            assert_eq!(check_names(&spec), expected, "{spec}");
        }
    }
}
