use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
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
    pub(super) keepers: Vec<Keeper>,
    view: PhantomData<fn() -> T>,
}

impl<T> Clone for Watch<T> {
    fn clone(&self) -> Self {
        Self {
            resource: self.resource.clone(),
            selector: self.selector.clone(),
            keepers: self.keepers.clone(),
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
            keepers: Vec::new(),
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

    /// Has `keep` complete each view from its object's JSON, before it is cached. So a view can
    /// decode as a stub, and hold more only of the objects that are the reconciler's own.
    ///
    /// Watches that share a stream all have their say, so `keep` should add to a view and take
    /// nothing away. An error makes the object one that does not decode. Live reads skip `keep`.
    ///
    /// ```
    /// use serde::Deserialize;
    /// use workload_core::object::ApiResource;
    /// use workload_core::reconcile::Watch;
    ///
    /// #[derive(Deserialize)]
    /// struct Claim { spec: Spec, #[serde(skip)] json: Option<Box<str>> }
    /// #[derive(Deserialize)]
    /// struct Spec { class: String }
    ///
    /// let (claims, ours) = (ApiResource::from_static("example.com/v1", "Claim", "claims"), "fast");
    /// let watch = Watch::new(claims).keeping(move |claim: &mut Claim, json| {
    ///     if claim.spec.class == ours {
    ///         claim.json = Some(json.into());
    ///     }
    ///     Ok(())
    /// });
    /// ```
    #[must_use]
    pub fn keeping(
        mut self,
        keep: impl Fn(&mut T, &str) -> serde_json::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.keepers.push(Keeper(Arc::new(move |view, json| {
            view.downcast_mut().map_or(Ok(()), |view| keep(view, json))
        })));
        self
    }

    /// What is watched.
    pub fn resource(&self) -> &ApiResource {
        &self.resource
    }
}

/// What was given to [`Watch::keeping`], for a view of any type.
#[derive(Clone)]
pub(super) struct Keeper(pub(super) Arc<Keep>);

type Keep = dyn Fn(&mut dyn Any, &str) -> serde_json::Result<()> + Send + Sync;

impl PartialEq for Keeper {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Keeper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keeper").finish_non_exhaustive()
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
