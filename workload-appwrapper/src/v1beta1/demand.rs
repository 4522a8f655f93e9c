//! What a wrapper declares that it needs, and the arithmetic of handing that out.

use workload_core::admission::FieldError;
use workload_core::resources::{Quantity, ResourceList};

use super::items::ITEMS;
use super::{AppWrapperSpec, CustomPodResource};

impl AppWrapperSpec {
    /// The sum of `replicas` times `requests` over the `custompodresources` of all items.
    ///
    /// # Errors
    ///
    /// If a count or an amount is negative, or the sum is out of range.
    pub fn total_requests(&self) -> Result<ResourceList, FieldError> {
        self.total("requests", |pods| &pods.requests)
    }

    /// The same sum of their `limits`.
    ///
    /// # Errors
    ///
    /// As [`total_requests`](Self::total_requests).
    pub fn total_limits(&self) -> Result<ResourceList, FieldError> {
        self.total("limits", |pods| &pods.limits)
    }

    fn total(
        &self,
        key: &str,
        amounts: fn(&CustomPodResource) -> &ResourceList,
    ) -> Result<ResourceList, FieldError> {
        let mut total = ResourceList::new();
        for (i, item) in self.resources.generic_items.iter().enumerate() {
            for (j, pods) in item.custom_pod_resources.iter().enumerate() {
                let field = |key: &str| format!("{ITEMS}[{i}].custompodresources[{j}].{key}");
                if pods.replicas < 0 {
                    return Err(FieldError::invalid(
                        field("replicas"),
                        "must not be negative",
                    ));
                }
                if let Some((resource, _)) = amounts(pods)
                    .iter()
                    .find(|(_, amount)| amount.is_negative())
                {
                    return Err(FieldError::invalid(
                        field(&format!("{key}[{resource}]")),
                        "must not be negative",
                    ));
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
}

/// Requests and limits: of a wrapper, of pods, or of the room under a quota.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Demand {
    pub(super) requests: ResourceList,
    pub(super) limits: ResourceList,
}

impl Demand {
    pub(super) fn of(spec: &AppWrapperSpec) -> Result<Self, FieldError> {
        Ok(Self {
            requests: spec.total_requests()?,
            limits: spec.total_limits()?,
        })
    }
}

/// Adds `amounts` to `total`. A sum out of range stays at its larger part, which no cluster has.
pub(super) fn add(total: &mut ResourceList, amounts: &ResourceList) {
    for (resource, &amount) in amounts {
        let own = total.entry(resource.clone()).or_insert(Quantity::ZERO);
        *own = own.checked_add(amount).unwrap_or(amount.max(*own));
    }
}

/// Takes `amounts` from the resources that `room` names. Only a room that is already negative can
/// go out of range, and then it stays as it is.
pub(super) fn deduct(room: &mut ResourceList, amounts: &ResourceList) {
    for (resource, &amount) in amounts {
        if let Some(own) = room.get_mut(resource) {
            *own = own.checked_sub(amount).unwrap_or(*own);
        }
    }
}
