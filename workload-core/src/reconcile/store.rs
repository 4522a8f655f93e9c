//! The objects of one stream, with their indexes.

use std::any::{Any, TypeId};
use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::{Index, Observed, Pinned, ReadError, Selector, View, Watch};
use crate::object::ApiResource;

/// One list-and-watch that an operator keeps open.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stream {
    resource: ApiResource,
    selector: Selector,
    view: TypeId,
}

impl Stream {
    pub(super) fn of<T: View>(watch: &Watch<T>) -> Self {
        Self {
            resource: watch.resource.clone(),
            selector: watch.selector.clone(),
            view: TypeId::of::<T>(),
        }
    }

    pub(super) fn serves<T: View>(&self, watch: &Watch<T>) -> bool {
        self.view == TypeId::of::<T>()
            && self.resource == watch.resource
            && self.selector == watch.selector
    }

    /// What is watched.
    pub fn resource(&self) -> &ApiResource {
        &self.resource
    }

    /// Which objects are watched.
    pub fn selector(&self) -> &Selector {
        &self.selector
    }
}

/// An [`Observed`] of any view. One that did not decode has a [`ReadError`] for its view.
pub(super) trait AnyObserved: Any + Send + Sync {
    fn pinned(&self) -> &Pinned;
    fn is_deleting(&self) -> bool;
}

impl<T: Send + Sync + 'static> AnyObserved for Observed<T> {
    fn pinned(&self) -> &Pinned {
        &self.pinned
    }

    fn is_deleting(&self) -> bool {
        self.deleting
    }
}

pub(super) fn downcast<T: 'static>(entry: &dyn AnyObserved) -> Option<&Observed<T>> {
    (entry as &dyn Any).downcast_ref()
}

pub(super) type Entry = Arc<dyn AnyObserved>;
type IndexValues = Arc<dyn Fn(&dyn AnyObserved) -> Vec<String> + Send + Sync>;

/// A stream with what it takes to fill its store.
#[derive(Clone)]
pub(super) struct Source {
    pub(super) stream: Stream,
    pub(super) optional: bool,
    pub(super) decode: fn(&Observed<()>, &str) -> Result<Entry, ReadError>,
    pub(super) indexes: BTreeMap<&'static str, IndexValues>,
}

impl Source {
    pub(super) fn new<T: View>(watch: &Watch<T>) -> Self {
        Self {
            stream: Stream::of(watch),
            optional: watch.optional,
            decode: |identity, json| Ok(Arc::new(identity.with_view::<T>(json)?)),
            indexes: BTreeMap::new(),
        }
    }

    pub(super) fn indexed<T: View>(mut self, index: &Index<T>) -> Self {
        let values = index.values;
        self.indexes.insert(
            index.name,
            Arc::new(move |entry| {
                catch_panic(|| downcast(entry).map(values))
                    .flatten()
                    .unwrap_or_default()
            }),
        );
        self
    }
}

/// Entries by `namespace/name`, so that a namespace is a range.
#[derive(Default)]
pub(super) struct Objects(BTreeMap<Arc<str>, Entry>);

pub(super) fn address(namespace: &str, name: &str) -> String {
    [namespace, "/", name].concat()
}

fn address_of(pinned: &Pinned) -> String {
    address(&pinned.object.namespace, &pinned.object.name)
}

impl Objects {
    pub(super) fn get(&self, address: &str) -> Option<&Entry> {
        self.0.get(address)
    }

    /// The entries of a namespace, or of all if it is empty.
    pub(super) fn within(&self, namespace: &str) -> impl Iterator<Item = &Entry> {
        let prefix = if namespace.is_empty() {
            String::new()
        } else {
            address(namespace, "")
        };
        let from = self
            .0
            .range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded));
        from.take_while(move |(address, _)| address.starts_with(&prefix))
            .map(|(_, entry)| entry)
    }

    pub(super) fn insert(&mut self, entry: Entry) {
        self.0.insert(address_of(entry.pinned()).into(), entry);
    }
}

#[derive(Default)]
pub(super) struct Store {
    pub(super) objects: Objects,
    pub(super) indexes: HashMap<&'static str, HashMap<String, Objects>>,
    /// The highest resourceVersion that the stream has delivered.
    pub(super) version: u64,
    /// A listing in progress. Readers see the old objects until it is whole.
    pub(super) listing: Objects,
    pub(super) synced: bool,
}

/// An entry before and after an event.
pub(super) type Transition = (Option<Entry>, Option<Entry>);

impl Store {
    /// Puts `new` in the place of `object`; `None` removes it.
    pub(super) fn replace(
        &mut self,
        source: &Source,
        object: &Pinned,
        new: Option<Entry>,
    ) -> Transition {
        self.version = self.version.max(version_of(object).unwrap_or(0));
        let address: Arc<str> = address_of(object).into();
        let old = match &new {
            Some(new) => self.objects.0.insert(address.clone(), new.clone()),
            None => self.objects.0.remove(&address),
        };
        for (name, values) in &source.indexes {
            let index = self.indexes.entry(name).or_default();
            for value in old.iter().flat_map(|old| values(&**old)) {
                if index
                    .get_mut(&value)
                    .is_some_and(|filed| filed.0.remove(&address).is_some() && filed.0.is_empty())
                {
                    index.remove(&value);
                }
            }
            let Some(new) = &new else { continue };
            for value in values(&**new) {
                index
                    .entry(value)
                    .or_default()
                    .0
                    .insert(address.clone(), new.clone());
            }
        }
        (old, new)
    }

    /// Makes the finished listing the store's contents, and returns what that changed.
    pub(super) fn commit_listing(&mut self, source: &Source) -> Vec<Transition> {
        let listing = std::mem::take(&mut self.listing).0;
        let gone = self
            .objects
            .0
            .iter()
            .filter(|(address, _)| !listing.contains_key(*address));
        let gone: Vec<Entry> = gone.map(|(_, entry)| entry.clone()).collect();
        let mut changes: Vec<_> = gone
            .iter()
            .map(|entry| self.replace(source, entry.pinned(), None))
            .collect();
        for (address, entry) in listing {
            if self
                .objects
                .get(&address)
                .is_none_or(|old| old.pinned() != entry.pinned())
            {
                changes.push(self.replace(source, entry.pinned(), Some(entry.clone())));
            }
        }
        self.synced = true;
        changes
    }
}

/// The API server's versions are increasing numbers within one resource.
pub(super) fn version_of(pinned: &Pinned) -> Option<u64> {
    pinned.resource_version.as_ref()?.parse().ok()
}

/// Runs a user's code on one object, so that a panic there costs that object and not its stream.
/// The panic hook has already reported it.
pub(super) fn catch_panic<T>(code: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(code)).ok()
}
