//! Cutting JSON down to the fields that are read, before any tree is built of it.

use std::collections::BTreeMap;

use serde_json::value::{RawValue, to_raw_value};

/// Which parts of a value to keep. For a list, it speaks of each item.
pub(crate) enum Keep {
    All,
    Only(&'static [(&'static str, Keep)]),
}

impl Keep {
    /// A value of an unexpected type is kept, for its reader to refuse.
    pub(super) fn of(&self, json: &RawValue) -> serde_json::Result<Box<RawValue>> {
        if matches!(self, Self::Only(_)) && json.get().starts_with('[') {
            let items: Vec<&RawValue> = serde_json::from_str(json.get())?;
            let kept = items.into_iter().map(|item| self.of_mapping(item));
            return to_raw_value(&kept.collect::<Result<Vec<_>, _>>()?);
        }
        self.of_mapping(json)
    }

    fn of_mapping(&self, json: &RawValue) -> serde_json::Result<Box<RawValue>> {
        let (Self::Only(wanted), true) = (self, json.get().starts_with('{')) else {
            return Ok(json.to_owned());
        };
        let fields: BTreeMap<String, &RawValue> = serde_json::from_str(json.get())?;
        let mut kept = BTreeMap::new();
        for (key, keep) in *wanted {
            if let Some(field) = fields.get(*key) {
                kept.insert(key, keep.of(field)?);
            }
        }
        to_raw_value(&kept)
    }
}
