//! Reads YAML and JSON manifests the way kubectl does.
//!
//! A manifest is a stream of objects. Empty documents are skipped, a `List` is replaced by its
//! items, and scalars follow YAML 1.1. Objects stay plain JSON, so no field is ever dropped.
//!
//! ```
//! use serde_json::json;
//! use workload_core::manifest;
//!
//! let objects = manifest::parse("inline", "mode: 0644\nstdin: yes\n---\ncpu: 0.5\n")?;
//! assert_eq!(objects, [json!({"mode": 420, "stdin": true}), json!({"cpu": 0.5})]);
//! # Ok::<(), manifest::Error>(())
//! ```

mod error;
mod limit;
pub(crate) mod nodes;
mod syntax;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use serde_json::{Map, Value};

pub use error::Error;
pub(crate) use limit::Extent;
pub use limit::{Limit, MAX_ALIASED_NODES, MAX_BYTES, MAX_DEPTH, MAX_NODES};

/// Reads the objects in a file.
///
/// # Errors
///
/// Fails if the file cannot be read, and as [`parse`] does.
pub fn read(path: impl AsRef<Path>) -> Result<Vec<Value>, Error> {
    let path = path.as_ref();
    parse(&path.display().to_string(), read_bytes(path)?)
}

/// Parses the objects in `input`, in order. Each is a JSON object; there may be none.
///
/// `name` says in errors where the input came from. The input is UTF-8, or UTF-16 with a byte
/// order mark.
///
/// # Errors
///
/// Fails if the input is not YAML or JSON, holds a document that is not a mapping, or is past a
/// [`Limit`].
pub fn parse(name: &str, input: impl AsRef<[u8]>) -> Result<Vec<Value>, Error> {
    let text = decode(name, input.as_ref())?;
    let documents = syntax::documents(name, &text)?;
    let (mut objects, mut extent) = (Vec::new(), Extent::default());
    for document in &documents {
        extent.add(document);
    }
    for (document, number) in documents.into_iter().zip(1..) {
        flatten(document, &mut objects, &mut extent).map_err(|fault| match fault {
            Fault::NotAnObject(field) => Error::NotAnObject {
                name: name.to_owned(),
                place: format!("document {number}{field}"),
            },
            Fault::Past(limit) => Error::past(name, limit),
        })?;
    }
    Ok(objects)
}

/// Reads just enough of a file for [`decode`] to refuse one that is too large.
pub(crate) fn read_bytes(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|source| Error::Read {
            name: path.display().to_string(),
            source,
        })?;
    Ok(bytes)
}

pub(crate) fn decode<'a>(name: &str, bytes: &'a [u8]) -> Result<Cow<'a, str>, Error> {
    if bytes.len() > MAX_BYTES {
        return Err(Error::past(name, Limit::Size));
    }
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed {
        let before = text
            .chars()
            .take_while(|c| *c != char::REPLACEMENT_CHARACTER);
        return Err(Error::Encoding {
            name: name.to_owned(),
            line: before.filter(|c| *c == '\n').count() + 1,
        });
    }
    Ok(text)
}

enum Fault {
    /// With the path to it.
    NotAnObject(String),
    Past(Limit),
}

/// Appends the document, or its items if it is a list.
fn flatten(document: Value, objects: &mut Vec<Value>, extent: &mut Extent) -> Result<(), Fault> {
    let Value::Object(mut object) = document else {
        return Err(Fault::NotAnObject(String::new()));
    };
    let Some(item_kind) = item_kind(&object) else {
        objects.push(Value::Object(object));
        return Ok(());
    };
    let items = match object.remove("items") {
        Some(Value::Array(items)) => items,
        None | Some(Value::Null) => Vec::new(),
        Some(_) => return Err(Fault::NotAnObject(", items[0]".to_owned())),
    };
    // The API server leaves the type off the items of a `PodList` and its like.
    let mut type_ = Vec::new();
    if !item_kind.is_empty() {
        type_.push(("kind", Value::from(item_kind)));
        type_.extend(object.remove("apiVersion").map(|it| ("apiVersion", it)));
    }
    for (index, mut item) in items.into_iter().enumerate() {
        for (key, value) in &type_ {
            if let Some(item) = item.as_object_mut().filter(|it| !it.contains_key(*key)) {
                extent.add_field(key, value);
                extent.check().map_err(Fault::Past)?;
                item.insert((*key).to_owned(), value.clone());
            }
        }
        flatten(item, objects, extent).map_err(|fault| match fault {
            Fault::NotAnObject(rest) => Fault::NotAnObject(format!(", items[{index}]{rest}")),
            past @ Fault::Past(_) => past,
        })?;
    }
    Ok(())
}

/// `Pod` for a `PodList`, empty for a `List`, and `None` for anything else, such as a custom
/// resource of kind `AllowList`.
fn item_kind(object: &Map<String, Value>) -> Option<String> {
    let kind = object.get("kind")?.as_str()?.strip_suffix("List")?;
    (kind.is_empty() || object.get("items").is_some_and(Value::is_array)).then(|| kind.to_owned())
}
