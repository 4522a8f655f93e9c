//! Hearing that a namespace is being deleted, while there is still time to act in it.

use k8s_openapi::api::core::v1::Namespace;

use super::{Cache, Declaration, Key, Observed, ReadError, View, Watch};
use crate::object::{ApiResource, MetadataOnly};

fn namespaces() -> Watch<MetadataOnly> {
    Watch::new(ApiResource::of::<Namespace>())
}

impl Declaration {
    /// Reconciles the `keys` of each of a namespace's `objects` when its deletion begins.
    ///
    /// Kubernetes starts to empty it five seconds later: its pods first, and then all else,
    /// a confined operator's Role included. Finalizers have to be gone by then.
    pub fn watch_namespace_deletion<T: View>(
        self,
        objects: &Watch<T>,
        keys: impl Fn(&Observed<T>) -> Vec<Key> + Send + Sync + 'static,
    ) -> Self {
        let objects = objects.clone();
        self.read(&objects)
            .watch_changes(&namespaces(), move |change, cache| {
                let deleted = change.new.filter(|namespace| namespace.is_deleting());
                let found =
                    deleted.and_then(|namespace| cache.list(&objects, namespace.name()).ok());
                found
                    .iter()
                    .flatten()
                    .flat_map(|object| keys(object))
                    .collect()
            })
    }
}

impl Cache {
    /// Whether a namespace is being deleted.
    ///
    /// # Errors
    ///
    /// If [`Declaration::watch_namespace_deletion`] was not declared.
    pub fn is_namespace_deleting(&self, name: &str) -> Result<bool, ReadError> {
        let namespace = self.get(&namespaces(), "", name)?;
        Ok(namespace.is_some_and(|namespace| namespace.is_deleting()))
    }
}
