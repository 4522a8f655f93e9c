//! What tells a controller to stop an object's pods.

use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::path::{FieldPath, PathError};

/// The value of a stop annotation that we have set.
const OURS: &str = "kueue";

/// It is read and written in the form of a description's `suspend`.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub(crate) enum Switch {
    Flag(FieldPath),
    /// An absent field counts as `running`.
    Value {
        field: FieldPath,
        suspended: Value,
        running: Value,
    },
    /// The object is stopped while it has this annotation, with any value.
    Annotation {
        annotation: String,
    },
}

impl Switch {
    pub(crate) fn path(&self) -> FieldPath {
        match self {
            Self::Flag(field) | Self::Value { field, .. } => field.clone(),
            Self::Annotation { annotation } => annotations().key(annotation),
        }
    }

    /// Fails for an object in which [`set`](Self::set) would.
    pub(crate) fn check(&self, object: &Value) -> Result<(), PathError> {
        let path = self.path();
        match (self, path.find(object)?) {
            (Self::Flag(_), Some(found)) if !found.is_boolean() => Err(PathError::WrongType {
                path,
                expected: "true or false",
            }),
            _ => Ok(()),
        }
    }

    pub(crate) fn is_on(&self, object: &Value) -> bool {
        let holds = |field: &FieldPath, on: &Value| field.get(object).is_ok_and(|it| it == on);
        match self {
            Self::Flag(field) => holds(field, &Value::Bool(true)),
            Self::Value {
                field, suspended, ..
            } => holds(field, suspended),
            Self::Annotation { .. } => self.path().get(object).is_ok(),
        }
    }

    /// Only an annotation shows who has set it.
    pub(crate) fn was_set_by_another(&self, object: &Value) -> bool {
        matches!(self, Self::Annotation { .. })
            && self.path().get(object).is_ok_and(|value| value != OURS)
    }

    pub(crate) fn set(&self, object: &mut Value, on: bool) -> Result<(), PathError> {
        let value = match self {
            Self::Flag(_) => on.into(),
            Self::Value { suspended, .. } if on => suspended.clone(),
            Self::Value { running, .. } => running.clone(),
            Self::Annotation { .. } if on == self.is_on(object) => return Ok(()),
            Self::Annotation { .. } if on => OURS.into(),
            Self::Annotation { annotation } => {
                if let Value::Object(all) = annotations().get_mut(object)? {
                    all.remove(annotation);
                }
                return Ok(());
            }
        };
        *self.path().entry(object)? = value;
        Ok(())
    }
}

fn annotations() -> FieldPath {
    FieldPath::default().key("metadata").key("annotations")
}

impl<'de> Deserialize<'de> for Switch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Forms)
    }
}

const FORMS: &str = "a path, {field, suspended, running} or {annotation}";

struct Forms;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    field: Option<FieldPath>,
    suspended: Option<Value>,
    running: Option<Value>,
    annotation: Option<String>,
}

impl<'de> Visitor<'de> for Forms {
    type Value = Switch;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(FORMS)
    }

    fn visit_str<E: de::Error>(self, path: &str) -> Result<Switch, E> {
        path.parse().map(Switch::Flag).map_err(E::custom)
    }

    fn visit_map<A: MapAccess<'de>>(self, keys: A) -> Result<Switch, A::Error> {
        let keys = Keys::deserialize(MapAccessDeserializer::new(keys))?;
        match (keys.field, keys.suspended, keys.running, keys.annotation) {
            (None, None, None, Some(annotation)) => Ok(Switch::Annotation { annotation }),
            (Some(field), Some(suspended), Some(running), None) => Ok(Switch::Value {
                field,
                suspended,
                running,
            }),
            _ => Err(de::Error::custom(format_args!("write {FORMS}"))),
        }
    }
}
