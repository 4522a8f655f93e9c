//! The one indexed cache.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use super::observed::identify;
use super::store::{Entry, Objects, Source, Store, Stream, Transition, address, downcast};
use super::{Index, Observed, ReadError, View, Watch};

/// What a stream delivers. Objects are JSON text.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum WatchEvent<'a> {
    /// A listing of all objects begins, at the start or after the watch was lost.
    ListStarted,
    /// An object of that listing.
    Listed(&'a str),
    /// The listing is whole, and replaces what was cached.
    ListFinished,
    /// An object was added or changed.
    Changed(&'a str),
    /// An object was deleted, or is no longer selected.
    Deleted(&'a str),
}

/// The watched objects, shared by all reconcilers and webhooks of an operator.
///
/// An object that does not decode affects only itself: [`get`](Self::get) reports it, and lists
/// leave it out. Lists are in a stable order, which within a namespace is by name.
#[derive(Default)]
pub struct Cache {
    pub(super) streams: Vec<(Source, RwLock<Store>)>,
}

impl Cache {
    /// One object. The namespace of a cluster-scoped kind is empty.
    ///
    /// # Errors
    ///
    /// If the object does not decode, or the watch was not declared.
    pub fn get<T: View>(
        &self,
        watch: &Watch<T>,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Arc<Observed<T>>>, ReadError> {
        let (_, store) = self.store_of(watch)?;
        let Some(entry) = store.objects.get(&address(namespace, name)) else {
            return Ok(None);
        };
        match downcast::<ReadError>(&**entry) {
            Some(error) => Err(error.view.clone()),
            None => Ok(typed(entry)),
        }
    }

    /// The objects of a namespace, or of all if it is empty.
    ///
    /// # Errors
    ///
    /// If the watch was not declared.
    pub fn list<T: View>(
        &self,
        watch: &Watch<T>,
        namespace: &str,
    ) -> Result<Vec<Arc<Observed<T>>>, ReadError> {
        let (_, store) = self.store_of(watch)?;
        Ok(store.objects.within(namespace).filter_map(typed).collect())
    }

    /// The objects of a namespace, or of all if it is empty, that `index` files under `value`.
    ///
    /// # Errors
    ///
    /// If the watch or the index was not declared.
    pub fn lookup<T: View>(
        &self,
        watch: &Watch<T>,
        index: &Index<T>,
        namespace: &str,
        value: &str,
    ) -> Result<Vec<Arc<Observed<T>>>, ReadError> {
        let (source, store) = self.store_of(watch)?;
        if !source.indexes.contains_key(index.name) {
            return Err(ReadError::Undeclared(watch.resource.clone()));
        }
        let filed = store.indexes.get(index.name).into_iter();
        let entries = filed.flat_map(|filed| filed.under(value, namespace));
        Ok(entries.filter_map(typed).collect())
    }

    fn store_of<T: View>(
        &self,
        watch: &Watch<T>,
    ) -> Result<(&Source, RwLockReadGuard<'_, Store>), ReadError> {
        let found = self
            .streams
            .iter()
            .find(|(source, _)| source.stream.serves(watch));
        let (source, store) = found.ok_or_else(|| ReadError::Undeclared(watch.resource.clone()))?;
        Ok((source, read(store)))
    }

    pub(super) fn position(&self, stream: &Stream) -> Option<usize> {
        self.streams
            .iter()
            .position(|(source, _)| source.stream == *stream)
    }

    /// Adds a stream, or merges it into its twin, and returns its position.
    pub(super) fn register(&mut self, source: &Source) -> usize {
        let position = self.position(&source.stream).unwrap_or(self.streams.len());
        match self.streams.get_mut(position) {
            Some((known, _)) => known.merge(source),
            None => self.streams.push((source.clone(), RwLock::default())),
        }
        position
    }

    /// Applies an event. An object that does not decode is stored as such, and also reported.
    pub(super) fn apply(
        &self,
        stream: usize,
        event: WatchEvent<'_>,
    ) -> (Vec<Transition>, Option<ReadError>) {
        let Some((source, store)) = self.streams.get(stream) else {
            return (Vec::new(), None);
        };
        let lock = || store.write().unwrap_or_else(PoisonError::into_inner);
        let json = match event {
            WatchEvent::ListStarted => {
                lock().listing = Objects::default();
                return (Vec::new(), None);
            }
            WatchEvent::ListFinished => return (lock().commit_listing(source), None),
            WatchEvent::Listed(json) | WatchEvent::Changed(json) | WatchEvent::Deleted(json) => {
                json
            }
        };
        let identity = match identify(source.stream.resource().gvk(), json) {
            Ok(identity) => identity,
            Err(error) => return (Vec::new(), Some(error)),
        };
        let object = &identity.pinned;
        match event {
            WatchEvent::Deleted(_) => return (vec![lock().replace(source, object, None)], None),
            WatchEvent::Listed(_) if lock().list_unchanged(object) => return (Vec::new(), None),
            _ => {}
        }
        let entry = source.entry(&identity, json);
        let error = downcast::<ReadError>(&*entry).map(|error| error.view.clone());
        if let WatchEvent::Listed(_) = event {
            lock().list(entry);
            return (Vec::new(), error);
        }
        (vec![lock().replace(source, object, Some(entry))], error)
    }
}

pub(super) fn read(store: &RwLock<Store>) -> RwLockReadGuard<'_, Store> {
    store.read().unwrap_or_else(PoisonError::into_inner)
}

fn typed<T: View>(entry: &Entry) -> Option<Arc<Observed<T>>> {
    (entry.clone() as Arc<dyn Any + Send + Sync>)
        .downcast()
        .ok()
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list()
            .entries(self.streams.iter().map(|(source, _)| &source.stream))
            .finish()
    }
}
