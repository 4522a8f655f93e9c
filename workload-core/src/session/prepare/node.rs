//! Editing JSON in place, with errors that name the field.

use serde::Serialize;
use serde_json::{Map, Value};

use crate::path::{FieldPath, PathError};
use crate::session::Error;

/// A mapping somewhere in a manifest.
pub(in crate::session) struct Node<'a> {
    manifest: &'a str,
    path: String,
    fields: &'a mut Map<String, Value>,
}

impl<'a> Node<'a> {
    pub(in crate::session) fn root(
        manifest: &'a str,
        object: &'a mut Value,
    ) -> Result<Self, Error> {
        Self::new(manifest, String::new(), object)
    }

    pub(in crate::session) fn at(
        manifest: &'a str,
        object: &'a mut Value,
        path: &FieldPath,
    ) -> Result<Self, Error> {
        let value = path
            .get_mut(object)
            .map_err(|error| path_error(manifest, path, &error))?;
        Self::new(manifest, path.to_string(), value)
    }

    fn new(manifest: &'a str, path: String, value: &'a mut Value) -> Result<Self, Error> {
        if value.is_null() {
            *value = Map::new().into();
        }
        match value {
            Value::Object(fields) => Ok(Self {
                manifest,
                path,
                fields,
            }),
            _ => Err(field_error(manifest, path, "must be a mapping")),
        }
    }

    /// The value of `key`; null if it is absent.
    pub(in crate::session) fn get(&self, key: &str) -> &Value {
        self.fields.get(key).unwrap_or(&Value::Null)
    }

    pub(in crate::session) fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.fields.insert(key.to_owned(), value.into());
    }

    pub(in crate::session) fn remove(&mut self, key: &str) {
        self.fields.remove(key);
    }

    /// The mapping at `key`, made if it is absent or null.
    pub(in crate::session) fn mapping(&mut self, key: &str) -> Result<Node<'_>, Error> {
        let path = join(&self.path, key);
        Node::new(
            self.manifest,
            path,
            self.fields.entry(key).or_insert(Value::Null),
        )
    }

    /// The list at `key`, made if it is absent or null.
    pub(super) fn list(&mut self, key: &str) -> Result<&mut Vec<Value>, Error> {
        let value = self.fields.entry(key).or_insert(Value::Null);
        if value.is_null() {
            *value = Value::Array(Vec::new());
        }
        let not_a_list = || field_error(self.manifest, join(&self.path, key), "must be a list");
        value.as_array_mut().ok_or_else(not_a_list)
    }

    /// The mapping at `index` in the list at `key`.
    pub(super) fn item(&mut self, key: &str, index: usize) -> Result<Node<'_>, Error> {
        let (manifest, path) = (self.manifest, format!("{}[{index}]", join(&self.path, key)));
        match self.list(key)?.get_mut(index) {
            Some(value) => Node::new(manifest, path, value),
            None => Err(field_error(manifest, path, "is missing")),
        }
    }

    pub(super) fn error(&self, key: &str, problem: impl Into<String>) -> Error {
        field_error(self.manifest, join(&self.path, key), problem)
    }
}

pub(super) fn join(path: &str, key: &str) -> String {
    if path.is_empty() {
        key.to_owned()
    } else {
        format!("{path}.{key}")
    }
}

pub(super) fn field_error(manifest: &str, field: String, problem: impl Into<String>) -> Error {
    Error::Field {
        manifest: manifest.to_owned(),
        field,
        problem: problem.into(),
    }
}

pub(super) fn path_error(manifest: &str, path: &FieldPath, error: &PathError) -> Error {
    field_error(
        manifest,
        path.to_string(),
        format!("is not a pod template: {error}"),
    )
}

/// The string at a JSON pointer; empty if there is none.
pub(in crate::session) fn text<'a>(value: &'a Value, pointer: &str) -> &'a str {
    value
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

/// The items of a list; none if it is anything else.
pub(in crate::session) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The index of the item called `name`.
pub(super) fn position(list: &[Value], name: &str) -> Option<usize> {
    list.iter().position(|item| item["name"] == name)
}

pub(in crate::session) fn to_json(
    setting: &'static str,
    value: &impl Serialize,
) -> Result<Value, Error> {
    serde_json::to_value(value).map_err(|error| Error::setting(setting, error.to_string()))
}
