//! What pods request.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value;
use workload_core::resources::Quantity;

use crate::json::items;

const PODS: &str = "pods";
const UNIT: i64 = 1000;

/// Thousandths of each resource. Every pod also takes one of `pods`, so that none is free.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Amounts(BTreeMap<String, i128>);

impl Amounts {
    /// An amount that cannot be read counts as more than any cluster has.
    fn of_list(list: &Value) -> Self {
        let read = |(resource, amount): (&String, &Value)| {
            let amount = Quantity::from_json(amount).ok();
            let millis = amount.and_then(Quantity::to_millis).unwrap_or(i64::MAX);
            (resource.clone(), i128::from(millis))
        };
        Self(list.as_object().into_iter().flatten().map(read).collect())
    }

    fn of_container(container: &Value) -> Self {
        let resources = &container["resources"];
        let mut amounts = Self::of_list(&resources["limits"]);
        amounts.0.extend(Self::of_list(&resources["requests"]).0);
        amounts
    }

    /// What the scheduler sets aside for one pod with this spec.
    pub(super) fn of_pod(spec: &Value) -> Self {
        let (mut steady, mut peak) = (Self::default(), Self::default());
        for container in items(&spec["initContainers"]) {
            let mut own = Self::of_container(container);
            if container["restartPolicy"] == "Always" {
                steady.add(&own);
            } else {
                own.add(&steady);
                peak.raise_to(own);
            }
        }
        for container in items(&spec["containers"]) {
            steady.add(&Self::of_container(container));
        }
        steady.raise_to(peak);
        for (resource, limit) in Self::of_list(&spec["resources"]["limits"]).0 {
            steady.0.entry(resource).or_insert(limit);
        }
        let whole_pod = Self::of_list(&spec["resources"]["requests"]);
        steady.0.extend(whole_pod.0);
        steady.add(&Self::of_list(&spec["overhead"]));
        steady.0.insert(PODS.to_owned(), UNIT.into());
        steady
    }

    /// One pod's share of the `resourceUsage` of `count` pods.
    pub(super) fn share_of(usage: &Value, count: i64) -> Self {
        let mut share = Self::of_list(usage);
        for amount in share.0.values_mut() {
            *amount /= i128::from(count.max(1));
        }
        share.0.insert(PODS.to_owned(), UNIT.into());
        share
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.add_times(other, 1);
    }

    pub(super) fn add_times(&mut self, other: &Self, count: i64) {
        for (resource, amount) in &other.0 {
            let sum = self.0.entry(resource.clone()).or_default();
            *sum = sum.saturating_add(amount.saturating_mul(count.into()));
        }
    }

    fn raise_to(&mut self, other: Self) {
        for (resource, amount) in other.0 {
            let highest = self.0.entry(resource).or_default();
            *highest = amount.max(*highest);
        }
    }

    /// These amounts, but of each resource no more than `limit`.
    pub(super) fn within(&self, limit: &Self) -> Self {
        let least = |(resource, amount): (&String, &i128)| {
            let most = limit.0.get(resource).unwrap_or(&0);
            (resource.clone(), *amount.min(most))
        };
        Self(self.0.iter().map(least).collect())
    }

    pub(super) fn exceeds(&self, limit: &Self) -> bool {
        let mut amounts = self.0.iter();
        amounts.any(|(resource, amount)| amount > limit.0.get(resource).unwrap_or(&0))
    }

    pub(super) fn pods(&self) -> i64 {
        let millis = self.0.get(PODS).copied().unwrap_or(0);
        i64::try_from(millis).unwrap_or(i64::MAX) / UNIT
    }
}

impl fmt::Display for Amounts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return f.write_str("nothing");
        }
        for (position, (resource, millis)) in self.0.iter().enumerate() {
            let amount = Quantity::from_millis(i64::try_from(*millis).unwrap_or(i64::MAX));
            let space = if position == 0 { "" } else { " " };
            write!(f, "{space}{resource}={amount}")?;
        }
        Ok(())
    }
}
