//! What a wrapper declares that it needs, and the arithmetic of handing that out.

use workload_core::admission::FieldError;
use workload_core::resources::{Quantity, ResourceList};

use super::items::{ITEMS, pod_templates};
use super::scope::{PodClass, Scopes};
use super::{AppWrapperSpec, CustomPodResource, GenericItem};

impl AppWrapperSpec {
    /// The sum of `replicas` times `requests` over the `custompodresources` of all items.
    ///
    /// # Errors
    ///
    /// If a count or an amount is negative, or the sum is out of range.
    pub fn total_requests(&self) -> Result<ResourceList, FieldError> {
        total(self.resources.generic_items.iter().enumerate(), REQUESTS)
    }

    /// The same sum of their `limits`.
    ///
    /// # Errors
    ///
    /// As [`total_requests`](Self::total_requests).
    pub fn total_limits(&self) -> Result<ResourceList, FieldError> {
        total(self.resources.generic_items.iter().enumerate(), LIMITS)
    }
}

/// The key of one side of a `custompodresources` entry, and how to read it.
type Side = (&'static str, fn(&CustomPodResource) -> &ResourceList);
const REQUESTS: Side = ("requests", |pods| &pods.requests);
const LIMITS: Side = ("limits", |pods| &pods.limits);

fn total<'a>(
    items: impl IntoIterator<Item = (usize, &'a GenericItem)>,
    (key, amounts): Side,
) -> Result<ResourceList, FieldError> {
    let mut total = ResourceList::new();
    for (i, item) in items {
        for (j, pods) in item.custom_pod_resources.iter().enumerate() {
            let field = |key: &str| format!("{ITEMS}[{i}].custompodresources[{j}].{key}");
            let negative = |key: &str| FieldError::invalid(field(key), "must not be negative");
            if pods.replicas < 0 {
                return Err(negative("replicas"));
            }
            if let Some((resource, _)) = amounts(pods).iter().find(|(_, it)| it.is_negative()) {
                return Err(negative(&format!("{key}[{resource}]")));
            }
            total = amounts(pods)
                .clone()
                .checked_mul(pods.replicas.into())
                .and_then(|all| total.checked_add(&all))
                .map_err(|error| FieldError::invalid(field(key), error))?;
        }
    }
    Ok(total)
}

/// Requests and limits: of items, or of the room under a quota.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Amounts {
    pub(super) requests: ResourceList,
    pub(super) limits: ResourceList,
}

/// What a wrapper declares.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Demand {
    pub(super) requests: ResourceList,
    /// The part of each item that declares any, with the classes of its pods if those are known.
    items: Vec<(Amounts, Vec<PodClass>)>,
}

impl Demand {
    pub(super) fn of(spec: &AppWrapperSpec) -> Result<Self, FieldError> {
        let requests = spec.total_requests()?;
        spec.total_limits()?;
        let all = spec.resources.generic_items.iter().enumerate();
        let mut items = Vec::new();
        for (position, item) in all.filter(|(_, item)| !item.custom_pod_resources.is_empty()) {
            let amounts = Amounts {
                requests: total([(position, item)], REQUESTS)?,
                limits: total([(position, item)], LIMITS)?,
            };
            let classes: Option<Vec<_>> = pod_templates(&item.generic_template)
                .iter()
                .map(|template| PodClass::of(&template["spec"]))
                .collect();
            items.push((amounts, classes.unwrap_or_default()));
        }
        Ok(Self { requests, items })
    }

    /// The part that a quota with these scopes may count. Nothing says which of an item's entries
    /// is for which of its pod templates, so an item counts whole.
    pub(super) fn within(&self, scopes: &Scopes) -> Amounts {
        let mut counted = Amounts::default();
        for (amounts, _) in self
            .items
            .iter()
            .filter(|(_, classes)| scopes.cover(classes))
        {
            add(&mut counted.requests, &amounts.requests);
            add(&mut counted.limits, &amounts.limits);
        }
        counted
    }
}

/// Adds `amounts` to `total`. A sum out of range stays at its larger part, which no cluster has.
pub(super) fn add<'a>(
    total: &mut ResourceList,
    amounts: impl IntoIterator<Item = (&'a String, &'a Quantity)>,
) {
    for (resource, &amount) in amounts {
        let own = total.entry(resource.clone()).or_insert(Quantity::ZERO);
        *own = own.checked_add(amount).unwrap_or(amount.max(*own));
    }
}

/// Takes `amounts` from the resources that `room` names. Only a room that is already negative can
/// go out of range, and then it stays as it is.
pub(super) fn deduct<'a>(
    room: &mut ResourceList,
    amounts: impl IntoIterator<Item = (&'a String, &'a Quantity)>,
) {
    for (resource, &amount) in amounts {
        if let Some(own) = room.get_mut(resource) {
            *own = own.checked_sub(amount).unwrap_or(*own);
        }
    }
}
