use std::marker::PhantomData;
use std::time::Duration;

use super::{Observed, Selector, View};
use crate::object::ApiResource;

/// The objects of one kind, cached as `T`. It is a description, and the handle for reading them.
///
/// Watches with the same resource, selector and view share one stream and one cache.
#[derive(Debug)]
pub struct Watch<T> {
    pub(super) resource: ApiResource,
    pub(super) selector: Selector,
    pub(super) optional: bool,
    pub(super) delay: Duration,
    view: PhantomData<fn() -> T>,
}

impl<T> Clone for Watch<T> {
    fn clone(&self) -> Self {
        Self {
            resource: self.resource.clone(),
            selector: self.selector.clone(),
            ..*self
        }
    }
}

impl<T: View> Watch<T> {
    /// Every object of a resource.
    pub fn new(resource: ApiResource) -> Self {
        Self {
            resource,
            selector: Selector::all(),
            optional: false,
            delay: Duration::ZERO,
            view: PhantomData,
        }
    }

    /// Every object of an API type, such as one that derives kube's `CustomResource`.
    pub fn of() -> Self
    where
        T: kube_core::Resource<DynamicType = ()>,
    {
        Self::new(ApiResource::of_kube::<T>())
    }

    /// Only the objects that `selector` matches.
    #[must_use]
    pub fn selecting(self, selector: Selector) -> Self {
        Self { selector, ..self }
    }

    /// Reads as empty while the cluster does not serve the kind, instead of stopping the operator.
    #[must_use]
    pub fn optional(self) -> Self {
        Self {
            optional: true,
            ..self
        }
    }

    /// Holds back the passes that this watch triggers by up to `window`, so that a burst of events
    /// costs one pass.
    #[must_use]
    pub fn coalescing(self, window: Duration) -> Self {
        Self {
            delay: window,
            ..self
        }
    }

    /// What is watched.
    pub fn resource(&self) -> &ApiResource {
        &self.resource
    }
}

/// Finds cached objects by something other than their name.
#[derive(Debug)]
pub struct Index<T> {
    pub(super) name: &'static str,
    pub(super) values: fn(&Observed<T>) -> Vec<String>,
}

impl<T> Index<T> {
    /// An index that files each object under its `values`. Indexes of one view with the same name
    /// are taken to be the same.
    pub const fn new(name: &'static str, values: fn(&Observed<T>) -> Vec<String>) -> Self {
        Self { name, values }
    }

    /// The name.
    #[doc(hidden)]
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What `object` is filed under.
    pub fn values(&self, object: &Observed<T>) -> Vec<String> {
        (self.values)(object)
    }
}
