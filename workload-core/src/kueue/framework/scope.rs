//! Which objects are ours to queue: by namespace, by label and by owner.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};

use crate::kueue::{Options, keys};
use crate::object::{ApiResource, Gvk, MetaExt, MetadataOnly, ObjectRef};
use crate::reconcile::{Declaration, Permission, Pinned, ReadError, Reader, Verb, Watch};

const MOST_ANCESTORS: usize = 10;

#[derive(Debug)]
pub(in crate::kueue) struct Scope {
    pub(in crate::kueue) options: Options,
    namespaces: Watch<MetadataOnly>,
}

/// The queued job on whose quota another object runs.
#[derive(Debug)]
pub(in crate::kueue) struct Ancestor(pub(in crate::kueue) Pinned);

#[derive(Clone, Debug, thiserror::Error)]
pub(in crate::kueue) enum AncestryError {
    #[error("its owner, {0}, does not exist")]
    Missing(ObjectRef),
    /// A cycle ends here too.
    #[error("its chain of owners is circular or longer than {MOST_ANCESTORS}")]
    TooDeep,
}

impl Scope {
    pub(in crate::kueue) fn new(options: Options, jobs: &ApiResource) -> Self {
        Self {
            options: options.queued_owner(jobs.clone()),
            namespaces: Watch::new(ApiResource::of::<Namespace>()),
        }
    }

    pub(in crate::kueue) fn declare(&self, declaration: Declaration) -> Declaration {
        let read_live = self
            .options
            .known_owners()
            .chain([self.namespaces.resource()]);
        read_live
            .map(|resource| Permission::new(resource, [Verb::Get]))
            .fold(declaration.read(&self.namespaces), Declaration::permit)
    }

    pub(in crate::kueue) fn wants_queueing(&self, metadata: &ObjectMeta) -> bool {
        self.options.manage_jobs_without_queue_name || !queue_name(metadata).is_empty()
    }

    pub(in crate::kueue) async fn manages_namespace(
        &self,
        name: &str,
        cluster: &Reader<'_>,
    ) -> Result<bool, ReadError> {
        let selected = |namespace: &MetadataOnly| {
            selects(
                &self.options.namespaces,
                namespace
                    .metadata
                    .labels
                    .as_ref()
                    .unwrap_or(&BTreeMap::new()),
            )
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

    /// The highest queued job among the controllers of an object. An owner of an unknown kind ends
    /// the search unread, since we may have no right to read it.
    pub(in crate::kueue) async fn queued_ancestor(
        &self,
        metadata: &ObjectMeta,
        namespace: &str,
        cluster: &Reader<'_>,
    ) -> Result<Result<Option<Ancestor>, AncestryError>, ReadError> {
        let (mut next, mut ancestor) = (metadata.controller().cloned(), None);
        for _ in 0..=MOST_ANCESTORS {
            let known = next.filter(|owner| {
                self.options
                    .known_owners()
                    .any(|resource| resource.gvk().is_kind_of(owner))
            });
            let Some(owner) = known else {
                return Ok(Ok(ancestor));
            };
            let address = ObjectRef::namespaced(Gvk::of_owner(&owner), namespace, &owner.name);
            let Some(parent) = cluster
                .get_live::<MetadataOnly>(&address)
                .await?
                .filter(|parent| parent.uid() == owner.uid)
            else {
                return Ok(Err(AncestryError::Missing(address)));
            };
            if self.options.is_queued(&owner) && self.wants_queueing(&parent.metadata) {
                ancestor = Some(Ancestor(parent.pinned().clone()));
            }
            next = parent.metadata.controller().cloned();
        }
        Ok(Err(AncestryError::TooDeep))
    }
}

/// The LocalQueue that an object names; empty if none.
pub(in crate::kueue) fn queue_name(metadata: &ObjectMeta) -> &str {
    metadata.label(keys::QUEUE_NAME).unwrap_or_default()
}

fn selects(selector: &LabelSelector, labels: &BTreeMap<String, String>) -> bool {
    let mut equalities = selector.match_labels.iter().flatten();
    let mut expressions = selector.match_expressions.iter().flatten();
    equalities.all(|(key, value)| labels.get(key) == Some(value))
        && expressions.all(|expression| {
            let value = labels.get(&expression.key);
            let listed = expression
                .values
                .iter()
                .flatten()
                .any(|candidate| Some(candidate) == value);
            match expression.operator.as_str() {
                "In" => listed,
                "NotIn" => !listed,
                "Exists" => value.is_some(),
                "DoesNotExist" => value.is_none(),
                _ => false,
            }
        })
}
