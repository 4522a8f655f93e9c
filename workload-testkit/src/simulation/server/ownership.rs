//! Who owns which field of an object or its status, as server-side apply needs to know.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

/// The lists that are merged item by item, and the field that identifies an item. A real server
/// learns this from schemas. Every other list is replaced as a whole.
const KEYED_LISTS: [(&str, &str); 7] = [
    ("ownerReferences", "uid"),
    ("conditions", "type"),
    ("admissionChecks", "name"),
    ("podSetAssignments", "name"),
    ("preemptionGates", "name"),
    ("reclaimablePods", "name"),
    ("resourceRequests", "name"),
];

/// Stands for everyone who writes by patch instead of by apply.
const PATCHERS: &str = "";

/// A field, as the FNV-1a hash of its path: cheap enough to compute for every write.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Field(u64);

impl Field {
    const ROOT: Self = Self(0xcbf2_9ce4_8422_2325);

    fn child(self, name: &str) -> Self {
        const PRIME: u64 = 0x0100_0000_01b3;
        let mut hash = (self.0 ^ 0xff).wrapping_mul(PRIME);
        for byte in name.as_bytes() {
            hash = (hash ^ u64::from(*byte)).wrapping_mul(PRIME);
        }
        Self(hash)
    }
}

/// The fields of one object or status, by manager.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Owners(BTreeMap<String, BTreeSet<Field>>);

/// An apply without force would change a field of another manager.
pub(super) struct Contested;

impl Owners {
    /// Merges `applied` into `status`, and removes what `manager` alone owned and now leaves out.
    pub(super) fn apply(
        &mut self,
        manager: &str,
        force: bool,
        status: &mut Value,
        applied: &Value,
    ) -> Result<(), Contested> {
        let mut touched = Touched::default();
        merge(status, applied, Field::ROOT, None, &mut touched);
        let mut dropped = self.0.remove(manager).unwrap_or_default();
        for owned in self.0.values_mut() {
            for field in &touched.changed {
                if owned.remove(field) && !force {
                    return Err(Contested);
                }
            }
        }
        self.0.insert(manager.to_owned(), touched.named);
        dropped.retain(|field| !self.0.values().any(|owned| owned.contains(field)));
        if !dropped.is_empty() {
            prune(status, Field::ROOT, None, &dropped);
        }
        Ok(())
    }

    /// Hands the fields that a patch changed to the patchers.
    pub(super) fn patched(&mut self, before: &Value, after: &Value) {
        let mut touched = Touched::default();
        compare(Some(before), after, Field::ROOT, None, &mut touched);
        for owned in self.0.values_mut() {
            for field in &touched.changed {
                owned.remove(field);
            }
        }
        let patchers = self.0.entry(PATCHERS.to_owned()).or_default();
        patchers.extend(touched.named);
    }
}

#[derive(Default)]
struct Touched {
    /// The fields that the writer now owns, with the objects and lists around them.
    named: BTreeSet<Field>,
    /// The single values that it changed.
    changed: Vec<Field>,
}

fn item_key(list: &str) -> Option<&'static str> {
    let known = KEYED_LISTS.iter().find(|(name, _)| *name == list);
    known.map(|(_, key)| *key)
}

fn id<'a>(item: &'a Value, key: &str) -> &'a str {
    item.get(key).and_then(Value::as_str).unwrap_or_default()
}

/// `key` identifies the items of `applied`, if that is a keyed list.
fn merge(live: &mut Value, applied: &Value, at: Field, key: Option<&str>, touched: &mut Touched) {
    touched.named.insert(at);
    match (applied, key) {
        (Value::Object(fields), _) => {
            if !live.is_object() {
                *live = Value::Object(Map::new());
            }
            let Value::Object(live) = live else { return };
            for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
                let slot = live.entry(name).or_insert(Value::Null);
                merge(slot, value, at.child(name), item_key(name), touched);
            }
        }
        (Value::Array(items), Some(key)) => {
            if !live.is_array() {
                *live = Value::Array(Vec::new());
            }
            let Value::Array(live) = live else { return };
            for item in items {
                let name = id(item, key);
                if !live.iter().any(|old| id(old, key) == name) {
                    live.push(Value::Null);
                }
                let is_slot = |old: &&mut Value| old.is_null() || id(old, key) == name;
                if let Some(slot) = live.iter_mut().find(is_slot) {
                    merge(slot, item, at.child(name), None, touched);
                }
            }
        }
        _ if live == applied => {}
        _ => {
            if !live.is_null() {
                touched.changed.push(at);
            }
            live.clone_from(applied);
        }
    }
}

fn prune(live: &mut Value, at: Field, key: Option<&str>, dropped: &BTreeSet<Field>) {
    match (live, key) {
        (Value::Object(fields), _) => fields.retain(|name, value| {
            let field = at.child(name);
            prune(value, field, item_key(name), dropped);
            !dropped.contains(&field)
        }),
        (Value::Array(items), Some(key)) => items.retain_mut(|item| {
            let field = at.child(id(item, key));
            prune(item, field, None, dropped);
            // An item is nothing without its key, whoever owns the rest of it.
            !dropped.contains(&field) && item.get(key).is_some()
        }),
        _ => {}
    }
}

fn compare(old: Option<&Value>, new: &Value, at: Field, key: Option<&str>, touched: &mut Touched) {
    if old == Some(new) {
        return;
    }
    touched.named.insert(at);
    match (new, key) {
        (Value::Object(fields), _) => {
            for (name, value) in fields {
                let old = old.and_then(|old| old.get(name));
                compare(old, value, at.child(name), item_key(name), touched);
            }
        }
        (Value::Array(items), Some(key)) => {
            for item in items {
                let name = id(item, key);
                let mut old = old.and_then(Value::as_array).into_iter().flatten();
                let old = old.find(|old| id(old, key) == name);
                compare(old, item, at.child(name), None, touched);
            }
        }
        _ => touched.changed.push(at),
    }
}
