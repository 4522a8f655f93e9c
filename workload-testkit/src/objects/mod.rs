//! Objects of any kind as JSON, for arranging and checking a test in a line each.

mod crd;
mod namespace;
mod rest;

use serde_json::Value;

pub use crd::stand_in_crd;
pub(crate) use crd::{install_crd, wait_until_served};
pub use namespace::Namespace;
pub(crate) use namespace::reference;
pub(crate) use rest::{Rest, absent_if_not_found};

use crate::{Error, Result};

/// The string at a JSON pointer.
pub(crate) fn text_at<'a>(object: &'a Value, pointer: &str) -> Result<&'a str> {
    let text = object.pointer(pointer).and_then(Value::as_str);
    text.ok_or_else(|| Error::invalid("the object", format!("it has no string at {pointer}")))
}

/// The list at a JSON pointer; an absent one is empty.
pub(crate) fn items_at<'a>(object: &'a Value, pointer: &str) -> &'a [Value] {
    let items = object.pointer(pointer).and_then(Value::as_array);
    items.map_or(&[], Vec::as_slice)
}
