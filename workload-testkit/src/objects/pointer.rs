use serde_json::Value;

use crate::{Error, Result, json::items};

/// The string at a JSON pointer.
pub(crate) fn text_at<'a>(object: &'a Value, pointer: &str) -> Result<&'a str> {
    let text = object.pointer(pointer).and_then(Value::as_str);
    text.ok_or_else(|| Error::invalid("the object", format!("it has no string at {pointer}")))
}

/// The list at a JSON pointer; an absent one is empty.
pub(crate) fn items_at<'a>(object: &'a Value, pointer: &str) -> &'a [Value] {
    object.pointer(pointer).map_or(&[], items)
}
