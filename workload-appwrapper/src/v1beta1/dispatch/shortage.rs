//! Why a wrapper stays in the queue.

use std::collections::BTreeMap;

use workload_core::resources::{Quantity, ResourceList};

/// The resources that there is too little of, each with the amounts requested and available.
#[derive(Default)]
pub(super) struct Shortage(BTreeMap<String, (Quantity, Quantity)>);

/// A condition's message, in the part that lasts and the part that moves as others start and end.
pub(super) struct Explanation {
    pub(super) cause: String,
    pub(super) available: String,
}

impl Shortage {
    pub(super) fn of(requested: &ResourceList, available: &ResourceList) -> Self {
        let mut shortage = Self::default();
        for resource in requested.exceeding(available) {
            let (requested, available) = (requested.amount(resource), available.amount(resource));
            shortage.add(resource.to_owned(), requested, available);
        }
        shortage
    }

    /// Of two for one resource, the one with less available is kept.
    pub(super) fn add(&mut self, resource: String, requested: Quantity, available: Quantity) {
        let amounts = (requested, available.max(Quantity::ZERO));
        let kept = self.0.entry(resource).or_insert(amounts);
        if amounts.1 < kept.1 {
            *kept = amounts;
        }
    }

    /// What `holder` is short of; `None` if nothing.
    pub(super) fn explain(&self, holder: &str) -> Option<Explanation> {
        if self.0.is_empty() {
            return None;
        }
        let resources = listed(self.0.keys());
        let requested = listed(self.0.values().map(|(requested, _)| requested));
        let available = listed(self.0.values().map(|(_, available)| available));
        Some(Explanation {
            cause: format!("{holder} has too little {resources}: {requested} requested"),
            available: format!("; {available} available"),
        })
    }
}

fn listed(items: impl Iterator<Item = impl ToString>) -> String {
    let items: Vec<_> = items.map(|item| item.to_string()).collect();
    items.join(" and ")
}
