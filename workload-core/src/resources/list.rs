use std::collections::{BTreeMap, btree_map};
use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Deserializer, Serialize};

use super::Quantity;

/// An amount for each of several resources, by name.
///
/// It dereferences to its map. Arithmetic treats a missing resource as zero and keeps entries
/// that are or become zero. It deserializes from an object, or from null as the empty list.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(
    feature = "schema",
    schemars(description = "Amounts by resource name.")
)]
#[serde(transparent)]
pub struct ResourceList(BTreeMap<String, Quantity>);

/// The total of a resource is beyond the range of a [`Quantity`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the total of {resource:?} is too large: the limit is about 1.7e29")]
#[non_exhaustive]
pub struct OverflowError {
    /// The name of the resource.
    pub resource: String,
}

impl ResourceList {
    /// The empty list.
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    /// Whether it names no resource.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The amount of a resource; zero if the list does not name it.
    pub fn amount(&self, resource: &str) -> Quantity {
        self.0.get(resource).copied().unwrap_or_default()
    }

    /// The sum, resource by resource.
    ///
    /// # Errors
    ///
    /// If a result is out of range.
    pub fn checked_add(self, other: &Self) -> Result<Self, OverflowError> {
        self.combine(other, Quantity::checked_add)
    }

    /// The difference, resource by resource. Amounts may become negative.
    ///
    /// # Errors
    ///
    /// If a result is out of range.
    pub fn checked_sub(self, other: &Self) -> Result<Self, OverflowError> {
        self.combine(other, Quantity::checked_sub)
    }

    /// Every amount times `count`.
    ///
    /// # Errors
    ///
    /// If a result is out of range.
    pub fn checked_mul(mut self, count: i64) -> Result<Self, OverflowError> {
        for (resource, amount) in &mut self.0 {
            *amount = amount.checked_mul(count).ok_or_else(|| OverflowError {
                resource: resource.clone(),
            })?;
        }
        Ok(self)
    }

    /// The larger amount of each resource. One that only one list names keeps its amount.
    #[must_use]
    pub fn max(mut self, other: &Self) -> Self {
        for (resource, &amount) in other {
            if self.0.get(resource).is_none_or(|own| *own < amount) {
                self.set(resource, amount);
            }
        }
        self
    }

    /// Adds the resources of `defaults` that this list does not name.
    #[doc(hidden)]
    pub fn fill_from(&mut self, defaults: &Self) {
        for (resource, &amount) in defaults {
            if !self.0.contains_key(resource) {
                self.0.insert(resource.clone(), amount);
            }
        }
    }

    /// The resources of which this list asks for a positive amount that `available` lacks.
    pub fn exceeding<'a>(&'a self, available: &'a Self) -> impl Iterator<Item = &'a str> {
        self.iter()
            .filter(|(resource, amount)| {
                amount.is_positive() && **amount > available.amount(resource)
            })
            .map(|(resource, _)| resource.as_str())
    }

    /// The list with `change` applied to each amount, such as `Quantity::to_decimal`.
    #[must_use]
    #[doc(hidden)]
    pub fn map(mut self, mut change: impl FnMut(Quantity) -> Quantity) -> Self {
        for amount in self.0.values_mut() {
            *amount = change(*amount);
        }
        self
    }

    /// Rounds up to what quota is counted in: thousandths for `cpu`, whole units for the rest.
    #[must_use]
    pub fn round_up(mut self) -> Self {
        for (resource, amount) in &mut self.0 {
            *amount = match resource.as_str() {
                "cpu" => amount.round_up_to_millis(),
                _ => amount.round_up_to_units(),
            };
        }
        self
    }

    fn combine(
        mut self,
        other: &Self,
        operation: fn(Quantity, Quantity) -> Option<Quantity>,
    ) -> Result<Self, OverflowError> {
        for (resource, &amount) in other {
            let result = operation(self.amount(resource), amount).ok_or_else(|| OverflowError {
                resource: resource.clone(),
            })?;
            self.set(resource, result);
        }
        Ok(self)
    }

    /// Allocates only for a resource that is new to the list.
    fn set(&mut self, resource: &str, amount: Quantity) {
        if let Some(own) = self.0.get_mut(resource) {
            *own = amount;
        } else {
            self.0.insert(resource.to_owned(), amount);
        }
    }
}

impl Deref for ResourceList {
    type Target = BTreeMap<String, Quantity>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl DerefMut for ResourceList {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<N: Into<String>> FromIterator<(N, Quantity)> for ResourceList {
    fn from_iter<I: IntoIterator<Item = (N, Quantity)>>(entries: I) -> Self {
        let entries = entries.into_iter();
        Self(entries.map(|(name, q)| (name.into(), q)).collect())
    }
}

impl IntoIterator for ResourceList {
    type Item = (String, Quantity);
    type IntoIter = btree_map::IntoIter<String, Quantity>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a> IntoIterator for &'a ResourceList {
    type Item = (&'a String, &'a Quantity);
    type IntoIter = btree_map::Iter<'a, String, Quantity>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.iter()
    }
}

impl<'de> Deserialize<'de> for ResourceList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Option::deserialize(deserializer)?.unwrap_or_default()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn list(value: Value) -> ResourceList {
        serde_json::from_value(value).unwrap()
    }

    #[test]
    fn a_missing_resource_counts_as_zero_and_zeros_are_kept() {
        let own = list(json!({"cpu": 1, "memory": "1Gi"}));
        let other = list(json!({"cpu": "1000m", "gpu": 2}));
        assert_eq!(
            json!(own.clone().checked_add(&other).unwrap()),
            json!({"cpu": "2", "gpu": "2", "memory": "1Gi"})
        );
        assert_eq!(
            json!(own.clone().checked_sub(&other).unwrap()),
            json!({"cpu": "0", "gpu": "-2", "memory": "1Gi"})
        );
        assert_eq!(
            json!(own.clone().max(&list(json!({"cpu": 3, "memory": "1G"})))),
            json!({"cpu": "3", "memory": "1Gi"})
        );
        assert_eq!(other.exceeding(&own).collect::<Vec<_>>(), ["gpu"]);
        assert!(list(json!(null)).is_empty());
    }

    #[test]
    fn asking_for_nothing_fits_an_overdrawn_resource() {
        let (asked, available) = (list(json!({"cpu": 0})), list(json!({"cpu": -1})));
        assert_eq!(asked.exceeding(&available).count(), 0);
    }

    #[test]
    fn only_cpu_is_counted_in_thousandths() {
        let rounded = list(json!({"cpu": "1500u", "memory": "1500m"})).round_up();
        assert_eq!(json!(rounded), json!({"cpu": "2m", "memory": "2"}));
    }

    #[test]
    fn an_overflow_names_the_resource() {
        let huge = list(json!({"cpu": 1, "memory": "1e29"}));
        assert_eq!(huge.checked_mul(2).unwrap_err().resource, "memory");
    }
}
