//! A run as text. Nothing is formatted until somebody asks.

use std::fmt;

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use workload_core::object::merge_patch;

use super::clock::START;
use super::{Change, Object};
use crate::json::items;

const LONGEST_DIFFERENCE: usize = 240;

/// Something that is not a change: after how many changes it happened, when, and what.
pub(super) type Note = (usize, Timestamp, String);

pub(super) struct Trace<'a>(pub(super) &'a [Change], pub(super) &'a [Note]);

impl fmt::Display for Trace<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = |time: Timestamp| time.duration_since(START).as_secs_f64();
        let mut notes = self.1.iter().peekable();
        let changes = self.0.iter().map(Some).chain([None]);
        for (position, change) in changes.enumerate() {
            while let Some((_, time, note)) = notes.next_if(|(before, ..)| *before <= position) {
                writeln!(f, "{:>9.3}s  ! {note}", seconds(*time))?;
            }
            if let Some(change) = change {
                write!(f, "{:>9.3}s  {} ", seconds(change.time), change.author)?;
                describe(change, f)?;
            }
        }
        Ok(())
    }
}

fn describe(change: &Change, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let (old, new) = match (change.before(), change.after()) {
        (None, _) => return writeln!(f, "creates {}", change.object),
        (_, None) => return writeln!(f, "removes {}", change.object),
        (Some(old), Some(new)) => (old, new),
    };
    let verb = if change.became(Object::is_deleting) {
        "deletes"
    } else {
        "changes"
    };
    write!(f, "{verb} {new}")?;
    let before = items(&old["status"]["conditions"]);
    for condition in items(&new["status"]["conditions"]) {
        if !before.contains(condition) {
            let text = |key| condition[key].as_str().unwrap_or_default();
            write!(
                f,
                " {}={}({})",
                text("type"),
                text("status"),
                text("reason")
            )?;
        }
    }
    if let Some(patch) = merge_patch(&without_noise(old), &without_noise(new)) {
        let text = patch.to_string();
        match text.split_at_checked(text.floor_char_boundary(LONGEST_DIFFERENCE)) {
            Some((start, rest)) if !rest.is_empty() => write!(f, " {start}…")?,
            _ => write!(f, " {text}")?,
        }
    }
    writeln!(f)
}

fn without_noise(object: &Object) -> Value {
    let noise = serde_json::json!({
        "metadata": {"resourceVersion": null, "generation": null, "deletionTimestamp": null},
        "status": {"conditions": null},
    });
    let mut json = Value::clone(object);
    json_patch::merge(&mut json, &noise);
    json
}
