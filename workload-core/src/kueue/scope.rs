//! Which objects are ours to queue: by namespace, by label and by owner.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::Options;
use crate::admission::{Request, Response};
use crate::object::{ApiResource, Gvk, MetaExt, MetadataOnly, ObjectRef};
use crate::reconcile::{Declaration, Permission, Pinned, ReadError, Reader, Verb, Watch};

const MOST_ANCESTORS: usize = 10;

#[derive(Debug)]
pub(super) struct Scope {
    pub(super) options: Options,
    namespaces: Watch<MetadataOnly>,
}

/// What was found among the controllers of an object.
#[derive(Debug, Default)]
pub(super) struct Ancestry {
    /// The highest queued job, on whose quota the object runs.
    pub(super) queued: Option<Pinned>,
    /// Whether its own controller exists, and is of a known kind.
    pub(super) has_known_controller: bool,
    /// Whether one of them is being deleted.
    pub(super) is_deleting: bool,
}

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum AncestryError {
    #[error("its owner, {0}, does not exist")]
    Missing(ObjectRef),
    /// A cycle ends here too.
    #[error("its chain of owners is circular or longer than {MOST_ANCESTORS}")]
    TooDeep,
}

impl Scope {
    pub(super) fn new(options: Options, jobs: &ApiResource) -> Self {
        Self {
            options: options.queued_owner(jobs.clone()),
            namespaces: Watch::new(ApiResource::of::<Namespace>()),
        }
    }

    pub(super) fn declare(&self, declaration: Declaration) -> Declaration {
        (self.options.known_owners())
            .map(|resource| Permission::new(resource, [Verb::Get]))
            .fold(self.declare_namespaces(declaration), Declaration::permit)
    }

    pub(super) fn declare_namespaces(&self, declaration: Declaration) -> Declaration {
        let read_live = Permission::new(self.namespaces.resource(), [Verb::Get]);
        declaration.read(&self.namespaces).permit(read_live)
    }

    /// A validating webhook's verdict, which does not count in a namespace that is not managed.
    pub(super) async fn if_managed(
        &self,
        verdict: Response,
        request: &Request,
        cluster: &Reader<'_>,
    ) -> Result<Response, ReadError> {
        let counts = verdict == Response::allowed()
            || self.manages_namespace(&request.namespace, cluster).await?;
        Ok(if counts { verdict } else { Response::allowed() })
    }

    pub(super) async fn manages_namespace(
        &self,
        name: &str,
        cluster: &Reader<'_>,
    ) -> Result<bool, ReadError> {
        let selected = |namespace: &MetadataOnly| {
            let labels = namespace.metadata.labels.as_ref();
            (self.options).manages_namespace(labels.unwrap_or(&BTreeMap::new()))
        };
        if let Some(namespace) = cluster.get(&self.namespaces, "", name)? {
            return Ok(selected(&namespace));
        }
        // The cache may not yet have a namespace that was created together with the job.
        let address = ObjectRef::cluster_scoped(Gvk::of::<Namespace>(), name);
        Ok(cluster
            .get_live::<MetadataOnly>(&address)
            .await?
            .is_some_and(|namespace| selected(&namespace)))
    }

    /// Follows the controllers of an object upward. An owner of an unknown kind ends the search
    /// unread, since we may have no permission to read it. So does one that only has the owner's name.
    pub(super) async fn ancestry(
        &self,
        metadata: &ObjectMeta,
        namespace: &str,
        cluster: &Reader<'_>,
    ) -> Result<Result<Ancestry, AncestryError>, ReadError> {
        let (mut next, mut found) = (metadata.controller().cloned(), Ancestry::default());
        for _ in 0..=MOST_ANCESTORS {
            let known = next.filter(|owner| {
                self.options
                    .known_owners()
                    .any(|resource| resource.gvk().is_kind_of(owner))
            });
            let Some(owner) = known else {
                return Ok(Ok(found));
            };
            let address = ObjectRef::namespaced(Gvk::of_owner(&owner), namespace, &owner.name);
            let Some(parent) = cluster.get_live::<MetadataOnly>(&address).await? else {
                return Ok(Err(AncestryError::Missing(address)));
            };
            if parent.uid() != owner.uid {
                return Ok(Ok(found));
            }
            found.has_known_controller = true;
            found.is_deleting |= parent.is_deleting();
            if self.options.is_queued(&owner) && self.options.wants_queueing(&parent.metadata) {
                found.queued = Some(parent.pinned().clone());
            }
            next = parent.metadata.controller().cloned();
        }
        Ok(Err(AncestryError::TooDeep))
    }
}
