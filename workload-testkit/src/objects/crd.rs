use serde_json::{Value, json};
use workload_core::reconcile::Scope;

use super::{items_at, text_at};
use crate::{Namespace, Result, eventually};

const AGGREGATED_DISCOVERY: &str =
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// A `CustomResourceDefinition` that accepts any fields and has a status subresource, to stand in
/// for another project's kind. Pass it to [`install_crd`](crate::ControlPlane::install_crd).
///
/// `api_version` is `group/version`, as in `stand_in_crd("ray.io/v1", "RayJob", Scope::Namespaced)`.
/// The plural is the one that kube guesses for the kind. Kueue's Workload keeps its conditions apart
/// by type, as the real one does, since several managers apply them.
pub fn stand_in_crd(api_version: &str, kind: &str, scope: Scope) -> Value {
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let gvk = kube::core::GroupVersionKind::gvk(group, version, kind);
    let plural = kube::core::ApiResource::from_gvk(&gvk).plural;
    let mut schema = open_object(&Value::Null);
    if (group, kind) == ("kueue.x-k8s.io", "Workload") {
        let mut condition = open_object(&json!({"type": {"type": "string"}}));
        condition["required"] = json!(["type"]);
        let conditions = json!({
            "type": "array",
            "items": condition,
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["type"],
        });
        schema = open_object(&json!({"status": open_object(&json!({"conditions": conditions}))}));
    }
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": format!("{plural}.{group}"),
            // Groups under k8s.io and kubernetes.io are refused without it.
            "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in for tests"},
        },
        "spec": {
            "group": group,
            "names": {"kind": kind, "plural": plural},
            "scope": match scope {
                Scope::Namespaced => "Namespaced",
                Scope::Cluster => "Cluster",
            },
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}

/// The schema of an object that has these properties, if any, and keeps all others.
fn open_object(properties: &Value) -> Value {
    let mut schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json_patch::merge(&mut schema, &json!({"properties": properties}));
    schema
}

pub(crate) async fn install_crd(api: &Namespace, crd: &Value) -> Result<()> {
    api.apply(crd).await?;
    wait_until_served(api, crd, |_| true).await
}

/// Waits for each served version whose name is `wanted`.
pub(crate) async fn wait_until_served(
    api: &Namespace,
    crd: &Value,
    wanted: impl Fn(&str) -> bool,
) -> Result<()> {
    let group = text_at(crd, "/spec/group")?;
    let kind = text_at(crd, "/spec/names/kind")?;
    for version in items_at(crd, "/spec/versions") {
        let name = text_at(version, "/name")?;
        if version["served"] == true && wanted(name) {
            let api_version = format!("{group}/{name}");
            let what = format!("{kind} to be served in {api_version}");
            let nothing = || api.list(&api_version, kind, "workload-testkit/absent");
            eventually(&what, nothing, |_| true).await?;
            let listed = || is_listed(api, group, name, kind);
            eventually(&what, listed, |&listed| listed).await?;
        }
    }
    Ok(())
}

/// Whether both forms of the index of all groups, which lag behind a group's own page, have it.
async fn is_listed(api: &Namespace, group: &str, version: &str, kind: &str) -> Result<bool> {
    let legacy = api.rest.get_as("/apis", "application/json").await?;
    let aggregated = api.rest.get_as("/apis", AGGREGATED_DISCOVERY).await?;
    let entry_in = |index, list, name| {
        let mut groups = items_at(index, list).iter();
        let ours = groups.find(|entry| text_at(entry, name).is_ok_and(|name| name == group));
        let mut versions = ours
            .into_iter()
            .flat_map(|entry| items_at(entry, "/versions"));
        versions.find(|entry| entry["version"] == version)
    };
    let has_kind = |version| {
        let mut resources = items_at(version, "/resources").iter();
        resources.any(|resource| resource["responseKind"]["kind"] == kind)
    };
    Ok(entry_in(&legacy, "/groups", "/name").is_some()
        && entry_in(&aggregated, "/items", "/metadata/name").is_some_and(has_kind))
}
