//! What has been read so far.
//!
//! The rules ask for what they need as they go. A lookup that has no answer yet ends the attempt,
//! which is made again once it has one. So nothing is read that the explanation does not rest on.

use k8s_openapi::api::core::v1::Event;
use serde_json::Value;

use super::lookup::{Answer, Lookup, Target};
use crate::kueue::KueueVersion;
use crate::names::NameRule;
use crate::object::{ApiResource, Gvk, ObjectRef};
use crate::session::prepare::{items, text};

const MOST_REQUESTS: usize = 8;

/// A result, or the lookup that it takes.
pub(super) type Deduced<T> = Result<T, Box<Lookup>>;

#[derive(Clone, Debug, Default)]
pub(super) struct Facts(Vec<(Lookup, Answer)>);

/// An object, with the kind that the items of a list lack.
#[derive(Clone)]
pub(super) struct Subject<'a> {
    pub(super) gvk: Gvk,
    pub(super) object: &'a Value,
}

impl<'a> Subject<'a> {
    pub(super) fn meta(&self, field: &str) -> &'a str {
        self.object["metadata"][field].as_str().unwrap_or_default()
    }

    pub(super) fn beside(&self, gvk: Gvk, name: &str) -> ObjectRef {
        ObjectRef::namespaced(gvk, self.meta("namespace"), name)
    }
}

impl Facts {
    pub(super) fn record(&mut self, lookup: Lookup, answer: Answer) {
        self.0.push((lookup, answer));
    }

    /// `None` once the requests are used up.
    pub(super) fn answer(&self, lookup: Lookup) -> Deduced<Option<&Answer>> {
        if let Some((_, answer)) = self.0.iter().find(|(asked, _)| *asked == lookup) {
            return Ok(Some(answer));
        }
        let spent: usize = self.0.iter().map(|(asked, _)| asked.cost()).sum();
        if spent + lookup.cost() > MOST_REQUESTS {
            return Ok(None);
        }
        Err(Box::new(lookup))
    }

    /// `None` if nothing is known of these objects, not even that they are absent.
    pub(super) fn read(&self, lookup: Lookup) -> Deduced<Option<&[Value]>> {
        Ok(match self.answer(lookup)? {
            Some(Answer::Found(objects)) => Some(objects),
            _ => None,
        })
    }

    pub(super) fn get(&self, object: &ObjectRef) -> Deduced<Option<Subject<'_>>> {
        let found = self.read(Lookup::of(object))?.and_then(<[Value]>::first);
        let gvk = object.gvk.clone();
        Ok(found.map(|object| Subject { gvk, object }))
    }

    /// Reads one of Kueue's kinds, in the version that is served.
    pub(super) fn of_kueue(
        &self,
        (kind, plural): (&'static str, &'static str),
        namespace: &str,
        target: &Target,
    ) -> Deduced<Option<&[Value]>> {
        let lookup = |version: KueueVersion| {
            let resource = ApiResource::from_static(version.api_version(), kind, plural);
            Lookup::new(&resource, namespace, target.clone())
        };
        let is_served = |version: &KueueVersion| {
            !self.0.iter().any(|(asked, answer)| {
                *answer == Answer::Unserved && asked.gvk.api_version() == version.api_version()
            })
        };
        let mut versions = [KueueVersion::V1Beta2, KueueVersion::V1Beta1].into_iter();
        (versions.find(is_served)).map_or(Ok(None), |version| self.read(lookup(version)))
    }

    /// The Events that have this value in a field, oldest first.
    pub(super) fn events(&self, namespace: &str, field: &str, value: &str) -> Deduced<Vec<&Value>> {
        if !NameRule::LabelValue.accepts(value) {
            return Ok(Vec::new());
        }
        let target = Target::Fields(format!("{field}={value}"));
        let found = self.read(Lookup::new(&ApiResource::of::<Event>(), namespace, target))?;
        let mut events = Vec::from_iter(found.unwrap_or_default());
        events.sort_by_key(|event| last_seen(event));
        Ok(events)
    }

    pub(super) fn events_of(&self, subject: &Subject<'_>) -> Deduced<Vec<&Value>> {
        let (namespace, uid) = (subject.meta("namespace"), subject.meta("uid"));
        self.events(namespace, "involvedObject.uid", uid)
    }

    /// The message of the latest Warning; empty if there is none.
    pub(super) fn last_warning(&self, subject: &Subject<'_>) -> Deduced<String> {
        let mut events = self.events_of(subject)?.into_iter();
        let warning = events.rfind(|event| event["type"] == "Warning");
        Ok(warning.map(message).unwrap_or_default())
    }

    /// The kinds that could not be read in any way.
    pub(super) fn unread(&self) -> Vec<String> {
        let kinds = |found: bool| {
            let those = self.0.iter();
            let those = those.filter(move |(_, it)| matches!(it, Answer::Found(_)) == found);
            those.map(|(asked, _)| asked.gvk.kind())
        };
        let mut unread = kinds(false).map(str::to_owned).collect::<Vec<_>>();
        unread.retain(|kind| !kinds(true).any(|read| read == kind));
        unread.sort();
        unread.dedup();
        unread
    }
}

/// To the second, in a form that sorts. Each of the two Event APIs fills in other fields.
pub(super) fn last_seen(event: &Value) -> &str {
    let fields = [
        "/series/lastObservedTime",
        "/lastTimestamp",
        "/eventTime",
        "/metadata/creationTimestamp",
    ];
    let seconds = |field| text(event, field).get(.."2006-01-02T15:04:05".len());
    fields.into_iter().find_map(seconds).unwrap_or_default()
}

pub(super) fn message(of: &Value) -> String {
    text(of, "/message").to_owned()
}

pub(super) fn condition<'a>(object: &'a Value, type_: &str, status: &str) -> Option<&'a Value> {
    let mut conditions = items(&object["status"]["conditions"]).iter();
    conditions.rfind(|found| found["type"] == type_ && found["status"] == status)
}

/// The object that controls this one, or else its first owner.
pub(super) fn owner(object: &Value) -> Option<ObjectRef> {
    let owners = items(&object["metadata"]["ownerReferences"]);
    let owner = (owners.iter().find(|it| it["controller"] == true)).or(owners.first())?;
    let gvk = Gvk::new(text(owner, "/apiVersion"), text(owner, "/kind"));
    let namespace = text(object, "/metadata/namespace");
    Some(ObjectRef::namespaced(gvk, namespace, text(owner, "/name")))
}

pub(super) fn is_owned_by(object: &Value, uid: &str) -> bool {
    let owners = items(&object["metadata"]["ownerReferences"]);
    owners.iter().any(|owner| owner["uid"] == uid)
}
