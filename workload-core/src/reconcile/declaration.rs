use std::fmt;
use std::time::Duration;

use super::store::{AnyObserved, Source, Stream, downcast};
use super::{Cache, Index, Key, Observed, Permission, Verb, View, Watch};
use crate::object::ApiResource;
use crate::path::ExpectedField;

/// What a reconciler or a webhook watches and needs.
///
/// Permission to list and watch follows from the watches, and an operator adds permission to record
/// events. All others, those of live reads included, are declared with [`permit`](Self::permit).
#[must_use]
pub struct Declaration {
    pub(super) name: String,
    pub(super) sources: Vec<Source>,
    pub(super) triggers: Vec<Trigger>,
    permissions: Vec<Permission>,
    oldest_minor: Option<u32>,
    expected_fields: Vec<(ApiResource, Vec<ExpectedField>)>,
}

type KeysOf =
    dyn Fn(Option<&dyn AnyObserved>, Option<&dyn AnyObserved>, &Cache) -> Vec<Key> + Send + Sync;

pub(super) struct Trigger {
    pub(super) stream: Stream,
    pub(super) delay: Duration,
    pub(super) keys: Box<KeysOf>,
}

/// An object before and after an event.
#[derive(Debug)]
#[non_exhaustive]
pub struct Change<'a, T> {
    /// What the cache held; `None` if the object is new to it.
    pub old: Option<&'a Observed<T>>,
    /// What it holds now; `None` if the object is gone.
    pub new: Option<&'a Observed<T>>,
}

impl<'a, T> Change<'a, T> {
    /// The old object, then the new one, where they exist.
    pub fn both(&self) -> impl Iterator<Item = &'a Observed<T>> + use<'a, T> {
        self.old.into_iter().chain(self.new)
    }
}

impl Declaration {
    /// An empty declaration. The name appears in logs, metrics and events.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            sources: Vec::new(),
            triggers: Vec::new(),
            permissions: Vec::new(),
            oldest_minor: None,
            expected_fields: Vec::new(),
        }
    }

    /// Caches `watch` for reading. Its events trigger nothing.
    pub fn read<T: View>(mut self, watch: &Watch<T>) -> Self {
        self.sources.push(Source::new(watch));
        self
    }

    /// Caches `watch` and keeps `index` over it.
    pub fn index<T: View>(mut self, watch: &Watch<T>, index: &Index<T>) -> Self {
        self.sources.push(Source::new(watch).indexed(index));
        self
    }

    /// Caches `watch`, and on each event reconciles the `keys` of both the old and the new object.
    pub fn watch<T: View>(
        self,
        watch: &Watch<T>,
        keys: impl Fn(&Observed<T>) -> Vec<Key> + Send + Sync + 'static,
    ) -> Self {
        self.watch_changes(watch, move |change, _| {
            change.both().flat_map(&keys).collect()
        })
    }

    /// Like [`watch`](Self::watch), for a mapping that compares old with new or reads other caches.
    pub fn watch_changes<T: View>(
        mut self,
        watch: &Watch<T>,
        keys: impl Fn(Change<'_, T>, &Cache) -> Vec<Key> + Send + Sync + 'static,
    ) -> Self {
        self.triggers.push(Trigger {
            stream: Stream::of(watch),
            delay: watch.delay,
            keys: Box::new(move |old, new, cache| {
                keys(
                    Change {
                        old: old.and_then(downcast),
                        new: new.and_then(downcast),
                    },
                    cache,
                )
            }),
        });
        self.read(watch)
    }

    /// Declares a permission.
    pub fn permit(mut self, permission: Permission) -> Self {
        self.permissions.push(permission);
        self
    }

    /// Refuses to start on a cluster older than Kubernetes 1.`minor`.
    pub fn require_kubernetes(mut self, minor: u32) -> Self {
        self.oldest_minor = self.oldest_minor.max(Some(minor));
        self
    }

    /// Refuses to start unless the served schema of `resource`, a custom one, has these fields.
    #[doc(hidden)]
    pub fn expect_fields(mut self, resource: &ApiResource, fields: Vec<ExpectedField>) -> Self {
        if !fields.is_empty() {
            self.expected_fields.push((resource.clone(), fields));
        }
        self
    }

    /// What was given to [`expect_fields`](Self::expect_fields).
    #[doc(hidden)]
    pub fn expected_fields(&self) -> &[(ApiResource, Vec<ExpectedField>)] {
        &self.expected_fields
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The permissions needed, those of the watches included. A resource may appear more than once.
    pub fn permissions(&self) -> Vec<Permission> {
        let watched = self
            .sources
            .iter()
            .map(|source| Permission::new(source.stream.resource(), [Verb::List, Verb::Watch]));
        watched.chain(self.permissions.iter().cloned()).collect()
    }

    /// The oldest minor version of Kubernetes 1 that will do, if there is a limit.
    #[doc(hidden)]
    pub fn oldest_kubernetes(&self) -> Option<u32> {
        self.oldest_minor
    }
}

impl fmt::Debug for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Declaration")
            .field("name", &self.name)
            .field("permissions", &self.permissions())
            .finish_non_exhaustive()
    }
}
