//! Finds where the API server serves a kind.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use kube::core::Request;
use workload_core::kueue::{KueueVersion, Workload};
use workload_core::names::{InvalidName, NameRule};
use workload_core::object::Gvk;

use crate::lock::lock;

/// The collection that holds the objects of one kind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Endpoint {
    /// `/api/v1` or `/apis/<group>/<version>`.
    root: String,
    pub(crate) plural: String,
    pub(crate) namespaced: bool,
}

impl Endpoint {
    /// Pods, which every cluster serves.
    pub(crate) fn pods() -> Self {
        Self {
            root: "/api/v1".to_owned(),
            plural: "pods".to_owned(),
            namespaced: true,
        }
    }

    /// Where a kind is if it is served at all; `None` for text that cannot name one.
    pub(crate) fn presumed(gvk: &Gvk, plural: &str, namespaced: bool) -> Option<Self> {
        Some(Self {
            root: root(gvk).filter(|_| NameRule::DnsLabel.accepts(plural))?,
            plural: plural.to_owned(),
            namespaced,
        })
    }

    /// Builds requests within `namespace`, which a cluster-scoped kind ignores.
    ///
    /// The builder itself refuses object names that are empty or would leave the collection.
    pub(crate) fn within(&self, namespace: &str) -> Result<Request, InvalidName> {
        if !self.namespaced {
            return Ok(self.everywhere());
        }
        NameRule::DnsLabel.check(namespace)?;
        Ok(Request::new(format!(
            "{}/namespaces/{namespace}/{}",
            self.root, self.plural
        )))
    }

    /// Builds requests across all namespaces.
    pub(crate) fn everywhere(&self) -> Request {
        Request::new(format!("{}/{}", self.root, self.plural))
    }
}

/// A cache of API discovery. Clones share it.
#[derive(Clone)]
pub(crate) struct Discovery {
    client: kube::Client,
    known: Arc<Mutex<HashMap<Gvk, Endpoint>>>,
}

impl Discovery {
    pub(crate) fn new(client: kube::Client) -> Self {
        Self {
            client,
            known: Arc::default(),
        }
    }

    /// Where `gvk` is served, or `None` if it is not.
    ///
    /// Only hits are cached, so a new CRD is found as soon as the server lists it. A miss costs one
    /// request, for that group version alone: a broken aggregated API elsewhere does not matter.
    pub(crate) async fn resolve(&self, gvk: &Gvk) -> Result<Option<Endpoint>, kube::Error> {
        if let Some(endpoint) = lock(&self.known).get(gvk) {
            return Ok(Some(endpoint.clone()));
        }
        let Some(root) = root(gvk) else {
            return Ok(None);
        };
        let listed = match gvk.group() {
            "" => self.client.list_core_api_resources(gvk.version()).await,
            _ => {
                self.client
                    .list_api_group_resources(gvk.api_version())
                    .await
            }
        };
        let resources = match listed {
            Ok(list) => list.resources,
            Err(kube::Error::Api(status)) if status.code == 404 => return Ok(None),
            Err(error) => return Err(error),
        };
        let mut known = lock(&self.known);
        // Subresources, such as `jobs/status`, repeat their parent's kind.
        for resource in resources
            .into_iter()
            .filter(|resource| !resource.name.contains('/'))
        {
            let endpoint = Endpoint {
                root: root.clone(),
                plural: resource.name,
                namespaced: resource.namespaced,
            };
            known.insert(Gvk::new(gvk.api_version(), resource.kind), endpoint);
        }
        Ok(known.get(gvk).cloned())
    }

    /// The newest version of Kueue's API in which Workloads are served, and where.
    pub(crate) async fn workloads(&self) -> Result<Option<(KueueVersion, Endpoint)>, kube::Error> {
        for version in [KueueVersion::V1Beta2, KueueVersion::V1Beta1] {
            if let Some(endpoint) = self.resolve(version.resource::<Workload>().gvk()).await? {
                return Ok(Some((version, endpoint)));
            }
        }
        Ok(None)
    }

    /// Drops what is known of `gvk`, after a 404 has shown that its CRD is gone.
    pub(crate) fn forget(&self, gvk: &Gvk) {
        lock(&self.known).remove(gvk);
    }
}

/// The path of a group version; `None` for text that cannot name one, which keeps it out of URLs.
fn root(gvk: &Gvk) -> Option<String> {
    let prefix = match gvk.api_version().split_once('/') {
        None => "api",
        Some((group, _)) if NameRule::DnsSubdomain.accepts(group) => "apis",
        Some(_) => return None,
    };
    NameRule::DnsLabel
        .accepts(gvk.version())
        .then(|| format!("/{prefix}/{}", gvk.api_version()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_well_formed_api_version_becomes_a_path() {
        let path = |api_version| root(&Gvk::new(api_version, "K"));
        assert_eq!(path("v1").unwrap(), "/api/v1");
        assert_eq!(path("ray.io/v1").unwrap(), "/apis/ray.io/v1");
        for bad in [
            "",
            "/v1",
            "apps/",
            "../v1",
            "v1/namespaces/x",
            "v1?watch=1",
            "a b/v1",
        ] {
            assert_eq!(path(bad), None, "{bad}");
        }
    }

    #[test]
    fn only_a_well_formed_namespace_becomes_a_path() {
        let pods = Endpoint::pods();
        assert_eq!(
            pods.within("a").unwrap().url_path,
            "/api/v1/namespaces/a/pods"
        );
        for bad in ["", "..", "a/b", "a?b"] {
            assert!(pods.within(bad).is_err(), "{bad}");
        }
    }
}
