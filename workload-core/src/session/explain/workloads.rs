//! Finding the Workload that an object waits on.

use serde::Deserialize;
use serde_json::Value;

use super::facts::{Deduced, Facts, Subject, owner};
use super::lookup::Target;
use crate::kinds::KnownKind;
use crate::kueue::pod::keys::GROUP_NAME;
use crate::kueue::{Workload, keys};
use crate::names::NameRule;
use crate::session::non_blank;
use crate::session::prepare::{items, text};

pub(super) const WORKLOADS: (&str, &str) = ("Workload", "workloads");

/// What leads from an object to its Workloads.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Link {
    /// The name of its only one.
    Name(String),
    /// A label selector.
    Labels(String),
}

/// The selector takes in the object's owners, whose quota it may run on.
pub(in crate::session) fn links(object: &Value) -> Link {
    let metadata = &object["metadata"];
    let places = [keys::PREBUILT_WORKLOAD, GROUP_NAME]
        .map(|key| ["annotations", "labels"].map(|map| metadata[map][key].as_str()));
    if let Some(name) = places.into_iter().flatten().flatten().find_map(non_blank) {
        return Link::Name(name.to_owned());
    }
    let holders = [metadata].into_iter();
    let holders = holders.chain(items(&metadata["ownerReferences"]));
    let uids = holders.map(|holder| text(holder, "/uid"));
    let uids = uids
        .filter(|uid| NameRule::LabelValue.accepts(uid))
        .collect::<Vec<_>>();
    Link::Labels(format!("{} in ({})", keys::JOB_UID, uids.join(",")))
}

pub(super) enum Found {
    Workload(Box<Workload>),
    None,
    Unread,
}

pub(super) fn find(facts: &Facts, subject: &Subject<'_>) -> Deduced<Found> {
    let target = match links(subject.object) {
        Link::Name(name) => Target::Name(name),
        Link::Labels(selector) => Target::Labels(selector),
    };
    let Some(found) = facts.of_kueue(WORKLOADS, subject.meta("namespace"), &target)? else {
        return Ok(Found::Unread);
    };
    Ok(telling(found).map_or(Found::None, |it| Found::Workload(Box::new(it))))
}

/// As [`find`], and then for each owner that Kueue might queue, upward.
pub(super) fn find_above(facts: &Facts, subject: &Subject<'_>) -> Deduced<Found> {
    let mut subject = subject.clone();
    // Owners may form a circle, which costs no requests.
    for _ in 0..4 {
        let found = find(facts, &subject)?;
        let above = owner(subject.object).filter(|it| KnownKind::find(&it.gvk).is_some());
        match (&found, above) {
            (Found::None, Some(above)) => match facts.get(&above)? {
                Some(above) if owner(above.object).is_some() => subject = above,
                _ => return Ok(found),
            },
            _ => return Ok(found),
        }
    }
    Ok(Found::None)
}

/// An elastic job or a LeaderWorkerSet has several. The newest that waits says why.
pub(super) fn telling(found: &[Value]) -> Option<Workload> {
    let workloads = found.iter().filter_map(|it| Workload::deserialize(it).ok());
    workloads.max_by_key(|it| {
        let created = it.metadata.creation_timestamp.as_ref().map(|time| time.0);
        let waits = !it.is_admitted() || it.eviction().is_some();
        (!it.is_finished(), waits, created)
    })
}
