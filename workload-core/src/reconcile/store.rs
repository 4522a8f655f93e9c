//! The objects of one stream, with their indexes.

use std::any::{Any, TypeId};
use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::watch::Keeper;
use super::{Index, Observed, Pinned, ReadError, Selector, SharedError, View, Watch};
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
type Decode = fn(&Observed<()>, &str, &[Keeper]) -> Result<Entry, ReadError>;
type IndexValues = Arc<dyn Fn(&dyn AnyObserved) -> Vec<String> + Send + Sync>;

/// A stream with what it takes to fill its store.
#[derive(Clone)]
pub(super) struct Source {
    pub(super) stream: Stream,
    pub(super) optional: bool,
    decode: Decode,
    keepers: Vec<Keeper>,
    pub(super) indexes: BTreeMap<&'static str, IndexValues>,
}

impl Source {
    pub(super) fn new<T: View>(watch: &Watch<T>) -> Self {
        Self {
            stream: Stream::of(watch),
            optional: watch.optional,
            decode: |identity, json, keepers| {
                Ok(Arc::new(identity.decoded_as(|| {
                    let mut view: T = serde_json::from_str(json)?;
                    (keepers.iter()).try_for_each(|Keeper(keep)| keep(&mut view, json))?;
                    Ok(view)
                })?))
            },
            keepers: watch.keepers.clone(),
            indexes: BTreeMap::new(),
        }
    }

    /// Takes on what another declaration of the same stream needs.
    pub(super) fn merge(&mut self, other: &Self) {
        self.optional &= other.optional;
        self.indexes.extend(other.indexes.clone());
        for keeper in &other.keepers {
            if !self.keepers.contains(keeper) {
                self.keepers.push(keeper.clone());
            }
        }
    }

    /// The entry for an object. One that does not decode gets an entry that says so.
    pub(super) fn entry(&self, identity: &Observed<()>, json: &str) -> Entry {
        let decoded = catch_panic(|| (self.decode)(identity, json, &self.keepers));
        let decoded = decoded.unwrap_or_else(|| {
            Err(ReadError::Undecodable {
                object: identity.pinned.object.clone(),
                cause: SharedError::new("its view panicked"),
            })
        });
        decoded.unwrap_or_else(|view| {
            Arc::new(Observed {
                pinned: identity.pinned.clone(),
                deleting: identity.deleting,
                view,
            })
        })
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
        let prefix = prefix_of(namespace);
        let from = self
            .0
            .range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded));
        from.take_while(move |(address, _)| address.starts_with(&prefix))
            .map(|(_, entry)| entry)
    }
}

/// What the addresses in a namespace begin with; nothing for all namespaces.
fn prefix_of(namespace: &str) -> String {
    if namespace.is_empty() {
        String::new()
    } else {
        address(namespace, "")
    }
}

/// An index: entries by value, and then by address. Most values have one object, for which a map
/// of their own would cost more than the object's stub does.
#[derive(Default)]
pub(super) struct Filed(BTreeMap<(Box<str>, Arc<str>), Entry>);

impl Filed {
    /// The entries under `value` of a namespace, or of all if it is empty.
    pub(super) fn under(&self, value: &str, namespace: &str) -> impl Iterator<Item = &Entry> {
        let first: (Box<str>, Arc<str>) = (value.into(), prefix_of(namespace).into());
        (self.0.range((Bound::Included(&first), Bound::Unbounded)))
            .take_while(move |((value, address), _)| {
                *value == first.0 && address.starts_with(&*first.1)
            })
            .map(|(_, entry)| entry)
    }
}

#[derive(Default)]
pub(super) struct Store {
    pub(super) objects: Objects,
    pub(super) indexes: HashMap<&'static str, Filed>,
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
        let address = address_of(object);
        // The indexes share the text of the address.
        let known = self.objects.0.get_key_value(address.as_str());
        let address = known.map_or_else(|| address.into(), |(known, _)| known.clone());
        let old = match &new {
            Some(new) => self.objects.0.insert(address.clone(), new.clone()),
            None => self.objects.0.remove(&address),
        };
        for (name, values) in &source.indexes {
            let Filed(index) = self.indexes.entry(name).or_default();
            for value in old.iter().flat_map(|old| values(&**old)) {
                index.remove(&(value.into(), address.clone()));
            }
            let Some(new) = &new else { continue };
            for value in values(&**new) {
                index.insert((value.into(), address.clone()), new.clone());
            }
        }
        (old, new)
    }

    /// Adds an object to the listing if it is cached in this version, and returns whether it is.
    /// That keeps a second copy of the cache from being built beside the first.
    pub(super) fn list_unchanged(&mut self, object: &Pinned) -> bool {
        let cached = self.objects.0.get_key_value(address_of(object).as_str());
        let unchanged = cached.filter(|(_, entry)| entry.pinned() == object);
        (self.listing.0).extend(unchanged.map(|(address, entry)| (address.clone(), entry.clone())));
        unchanged.is_some()
    }

    /// Adds an object to the listing.
    pub(super) fn list(&mut self, entry: Entry) {
        (self.listing.0).insert(address_of(entry.pinned()).into(), entry);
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
