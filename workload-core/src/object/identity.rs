use std::borrow::Cow;
use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube_core::GroupVersionKind;
use serde_json::Value;

/// The group, version and kind of an object.
// Not kube-core's `GroupVersionKind`: its three `String`s cannot be a constant, and would be
// allocated again for each cached object. The same holds for its `ApiResource`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[doc(alias = "GroupVersionKind")]
pub struct Gvk {
    api_version: Cow<'static, str>,
    kind: Cow<'static, str>,
}

impl Gvk {
    /// The kind with this `apiVersion` and `kind`.
    pub fn new(api_version: impl Into<String>, kind: impl Into<String>) -> Self {
        Self {
            api_version: api_version.into().into(),
            kind: kind.into().into(),
        }
    }

    /// Like [`new`](Self::new), for constants.
    pub const fn from_static(api_version: &'static str, kind: &'static str) -> Self {
        Self {
            api_version: Cow::Borrowed(api_version),
            kind: Cow::Borrowed(kind),
        }
    }

    /// The kind of an API type.
    pub const fn of<K: k8s_openapi::Resource>() -> Self {
        Self::from_static(K::API_VERSION, K::KIND)
    }

    /// The kind that a manifest declares, if `apiVersion` and `kind` are both non-empty strings.
    pub fn of_json(object: &Value) -> Option<Self> {
        Some(Self::new(
            text(object, "/apiVersion")?,
            text(object, "/kind")?,
        ))
    }

    /// The kind that an owner reference points to.
    #[doc(hidden)]
    pub fn of_owner(owner: &OwnerReference) -> Self {
        Self::new(&owner.api_version, &owner.kind)
    }

    /// The `apiVersion`, such as `batch/v1` or `v1`.
    pub fn api_version(&self) -> &str {
        &self.api_version
    }

    /// The API group; empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version
            .split_once('/')
            .map_or("", |(group, _)| group)
    }

    /// The version without the group.
    pub fn version(&self) -> &str {
        self.api_version
            .split_once('/')
            .map_or(&self.api_version, |(_, version)| version)
    }

    /// The kind, such as `Job`.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// Whether an owner reference points to an object of this kind and version.
    #[doc(hidden)]
    pub fn is_kind_of(&self, owner: &OwnerReference) -> bool {
        owner.kind == self.kind && owner.api_version == self.api_version
    }
}

impl From<GroupVersionKind> for Gvk {
    fn from(gvk: GroupVersionKind) -> Self {
        Self::new(gvk.api_version(), gvk.kind)
    }
}

impl From<Gvk> for GroupVersionKind {
    fn from(gvk: Gvk) -> Self {
        Self::gvk(gvk.group(), gvk.version(), gvk.kind())
    }
}

impl fmt::Display for Gvk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.api_version, self.kind)
    }
}

/// A kind together with the plural under which the API server serves it, as RBAC needs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ApiResource {
    gvk: Gvk,
    plural: Cow<'static, str>,
}

impl ApiResource {
    /// The resource that serves `gvk` under `plural`.
    pub fn new(gvk: Gvk, plural: impl Into<String>) -> Self {
        Self {
            gvk,
            plural: plural.into().into(),
        }
    }

    /// Like [`new`](Self::new), for constants.
    pub const fn from_static(
        api_version: &'static str,
        kind: &'static str,
        plural: &'static str,
    ) -> Self {
        Self {
            gvk: Gvk::from_static(api_version, kind),
            plural: Cow::Borrowed(plural),
        }
    }

    /// The resource of an API type.
    pub const fn of<K: k8s_openapi::Resource>() -> Self {
        Self::from_static(K::API_VERSION, K::KIND, K::URL_PATH_SEGMENT)
    }

    /// The resource of a kube-rs type, such as one that derives `CustomResource`.
    #[doc(alias = "erase")]
    pub fn of_kube<K: kube_core::Resource<DynamicType = ()>>() -> Self {
        Self {
            gvk: Gvk {
                api_version: K::api_version(&()),
                kind: K::kind(&()),
            },
            plural: K::plural(&()),
        }
    }

    /// The kind of its objects.
    pub fn gvk(&self) -> &Gvk {
        &self.gvk
    }

    /// The plural, such as `jobs`.
    pub fn plural(&self) -> &str {
        &self.plural
    }
}

impl From<kube_core::ApiResource> for ApiResource {
    fn from(resource: kube_core::ApiResource) -> Self {
        let gvk = Gvk::new(resource.api_version, resource.kind);
        Self::new(gvk, resource.plural)
    }
}

impl From<ApiResource> for kube_core::ApiResource {
    fn from(resource: ApiResource) -> Self {
        Self::from_gvk_with_plural(&resource.gvk.into(), &resource.plural)
    }
}

/// Written as kubectl and CRD names do: `jobs.batch`, `pods`.
impl fmt::Display for ApiResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.gvk.group() {
            "" => f.write_str(&self.plural),
            group => write!(f, "{}.{group}", self.plural),
        }
    }
}

/// The address of one object. `workload_kube::ObjectRefExt` converts to and from kube-runtime's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectRef {
    /// Its kind.
    pub gvk: Gvk,
    /// Its namespace; empty for a cluster-scoped object.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

impl ObjectRef {
    /// An object in a namespace.
    pub fn namespaced(gvk: Gvk, namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self {
            gvk,
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// A cluster-scoped object.
    pub fn cluster_scoped(gvk: Gvk, name: impl Into<String>) -> Self {
        Self::namespaced(gvk, "", name)
    }

    /// The address that a manifest declares, if it has a kind and a name.
    pub fn of_json(object: &Value) -> Option<Self> {
        let namespace = text(object, "/metadata/namespace").unwrap_or_default();
        Some(Self::namespaced(
            Gvk::of_json(object)?,
            namespace,
            text(object, "/metadata/name")?,
        ))
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{} {}", self.gvk.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.gvk.kind, self.name),
        }
    }
}

fn text<'a>(object: &'a Value, pointer: &str) -> Option<&'a str> {
    object
        .pointer(pointer)?
        .as_str()
        .filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_core_group_is_empty() {
        let pod = Gvk::new("v1", "Pod");
        assert_eq!((pod.group(), pod.version()), ("", "v1"));
        assert_eq!(ApiResource::new(pod, "pods").to_string(), "pods");
    }

    #[test]
    fn a_resource_converts_to_and_from_kubes() {
        use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};
        let erased = kube_core::ApiResource::erase::<Pod>(&());
        assert_eq!(ApiResource::of_kube::<Pod>(), ApiResource::of::<Pod>());
        for (ours, theirs) in [
            (ApiResource::of::<Pod>(), erased),
            (
                ApiResource::of::<Job>(),
                kube_core::ApiResource::erase::<Job>(&()),
            ),
        ] {
            assert_eq!(kube_core::ApiResource::from(ours.clone()), theirs);
            assert_eq!(ApiResource::from(theirs), ours);
        }
    }

    #[test]
    fn a_manifest_without_a_name_has_no_address() {
        let mut manifest = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": ""}});
        assert_eq!(ObjectRef::of_json(&manifest), None);
        manifest["metadata"]["name"] = json!("n1");
        assert_eq!(
            ObjectRef::of_json(&manifest).unwrap().to_string(),
            "Node n1"
        );
    }
}
