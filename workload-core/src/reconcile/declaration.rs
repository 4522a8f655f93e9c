use std::fmt;
use std::time::Duration;

use super::store::{AnyObserved, Source, Stream, downcast};
use super::{Cache, Index, Key, Observed, Permission, QueuedKind, Verb, View, Watch};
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
    awaited: Vec<ApiResource>,
    queued: Option<(QueuedKind, Box<CountWaiting>)>,
}

type CountWaiting = dyn Fn(&Cache) -> usize + Send + Sync;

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
            awaited: Vec::new(),
            queued: None,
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

    /// Has an operator start without the CRD of `resource`, and wait for it.
    #[doc(hidden)]
    pub fn awaiting(mut self, resource: impl IntoIterator<Item = ApiResource>) -> Self {
        self.awaited.extend(resource);
        self
    }

    /// What was given to [`awaiting`](Self::awaiting).
    #[doc(hidden)]
    pub fn awaited(&self) -> &[ApiResource] {
        &self.awaited
    }

    pub(crate) fn queueing(
        mut self,
        kind: QueuedKind,
        waiting: impl Fn(&Cache) -> usize + Send + Sync + 'static,
    ) -> Self {
        self.queued = Some((kind, Box::new(waiting)));
        self
    }

    /// The kind that it has Kueue queue, if any.
    #[doc(hidden)]
    pub fn queued_kind(&self) -> Option<&QueuedKind> {
        self.queued.as_ref().map(|(kind, _)| kind)
    }

    /// How many jobs of that kind wait for admission.
    #[doc(hidden)]
    pub fn waiting_jobs(&self, cache: &Cache) -> Option<usize> {
        self.queued.as_ref().map(|(_, waiting)| waiting(cache))
    }

    /// Makes its name unlike those of `others`, by the group of its jobs or else by a number.
    pub(in crate::reconcile) fn distinguish_from<'a>(
        &mut self,
        others: impl Iterator<Item = &'a Self>,
    ) {
        let (taken, own): (Vec<_>, _) = (others.map(Self::name).collect(), &self.name);
        let group = self.queued_kind().map(|kind| kind.resource.gvk().group());
        let grouped = group
            .filter(|it| !it.is_empty())
            .map(|it| format!("{own}.{it}"));
        let numbered = (2..taken.len() + 2).map(|number| format!("{own}-{number}"));
        let mut names = [own.clone()].into_iter().chain(grouped).chain(numbered);
        if let Some(name) = names.find(|name| !taken.contains(&name.as_str())) {
            self.name = name;
        }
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
