use k8s_openapi::api::authentication::v1::UserInfo;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::narrow::Keep;
use super::response::FieldError;
use crate::manifest::nodes;
use crate::object::{Gvk, ObjectRef};
use crate::reconcile::{ReadError, SharedError};

/// The most keys and values that a webhook builds a tree of. That many can take 17 MB.
const MOST_NODES: usize = 50_000;
/// What an update may add whatever the size, so that a stored object can always be started and stopped.
const ROOM_TO_GROW: usize = 1_000;

/// What a user is doing to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum Operation {
    /// Creating it.
    Create,
    /// Changing it.
    Update,
    /// Deleting it.
    Delete,
}

/// The `request` of an `AdmissionReview`. Its objects are decoded only on demand.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Request {
    /// The identifier that the response repeats.
    pub uid: String,
    /// What is being done.
    pub operation: Operation,
    /// The object's namespace, which the object itself may lack.
    #[serde(default)]
    pub namespace: String,
    /// The object's name; empty while the API server has yet to generate it.
    #[serde(default)]
    pub name: String,
    /// Who is doing it.
    #[serde(default)]
    pub user_info: UserInfo,
    #[serde(default)]
    kind: RequestKind,
    object: Option<Box<RawValue>>,
    old_object: Option<Box<RawValue>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct RequestKind {
    group: String,
    version: String,
    kind: String,
}

impl Request {
    /// A request to create `object`, for tests.
    pub fn create(object: &Value) -> Self {
        let text = |pointer| {
            object
                .pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or_default()
                .to_owned()
        };
        let gvk = Gvk::new(text("/apiVersion"), text("/kind"));
        Self {
            uid: String::new(),
            operation: Operation::Create,
            namespace: text("/metadata/namespace"),
            name: text("/metadata/name"),
            user_info: UserInfo::default(),
            kind: RequestKind {
                group: gvk.group().to_owned(),
                version: gvk.version().to_owned(),
                kind: text("/kind"),
            },
            object: to_raw_value(object).ok(),
            old_object: None,
        }
    }

    /// A request to change `old` into `new`, for tests.
    pub fn update(old: &Value, new: &Value) -> Self {
        Self {
            operation: Operation::Update,
            old_object: to_raw_value(old).ok(),
            ..Self::create(new)
        }
    }

    /// The object as it is to be stored.
    ///
    /// # Errors
    ///
    /// If it does not decode as `T`. A deletion has `null` for its object.
    pub fn object<T: DeserializeOwned>(&self) -> Result<T, ReadError> {
        self.decode(self.object.as_deref().unwrap_or(RawValue::NULL))
    }

    /// The object as it is stored now; `None` for a creation.
    ///
    /// # Errors
    ///
    /// If it does not decode as `T`.
    pub fn old_object<T: DeserializeOwned>(&self) -> Result<Option<T>, ReadError> {
        self.old_object
            .as_deref()
            .map(|json| self.decode(json))
            .transpose()
    }

    /// Refuses to let an object grow past what can safely be decoded whole. Only its text is read.
    ///
    /// # Errors
    ///
    /// If the object is past the limit, and is new or has grown by much.
    #[doc(hidden)]
    pub fn check_size(&self) -> Result<(), FieldError> {
        let count = |json: &RawValue| nodes::count(json.get());
        // Each key or value takes a byte at least.
        let long = self
            .object
            .as_deref()
            .filter(|it| it.get().len() > MOST_NODES);
        let size = long.map_or(0, count);
        let had = || self.old_object.as_deref().map_or(0, count);
        if size > MOST_NODES && size > had() + ROOM_TO_GROW {
            let problem = format!(
                "the object has {size} keys and values, but at most {MOST_NODES} are accepted; \
                 shorten its lists, or move their data into a ConfigMap"
            );
            return Err(FieldError::invalid("", problem));
        }
        Ok(())
    }

    /// As [`check_size`](Self::check_size), for an update of an object that was never checked.
    pub(crate) fn check_both_sizes(&self) -> Result<(), FieldError> {
        [&self.object, &self.old_object]
            .into_iter()
            .try_for_each(|json| self.about(json.clone(), None).check_size())
    }

    /// The request with only these parts of its objects.
    pub(crate) fn narrowed(&self, keep: &Keep) -> Result<Self, ReadError> {
        let narrow = |json: Option<&RawValue>| {
            let kept = json.map(|json| keep.of(json)).transpose();
            kept.map_err(|error| self.undecodable(error))
        };
        Ok(self.about(
            narrow(self.object.as_deref())?,
            narrow(self.old_object.as_deref())?,
        ))
    }

    fn about(&self, object: Option<Box<RawValue>>, old_object: Option<Box<RawValue>>) -> Self {
        Self {
            uid: self.uid.clone(),
            operation: self.operation,
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            user_info: self.user_info.clone(),
            kind: self.kind.clone(),
            object,
            old_object,
        }
    }

    fn decode<T: DeserializeOwned>(&self, json: &RawValue) -> Result<T, ReadError> {
        serde_json::from_str(json.get()).map_err(|error| self.undecodable(error))
    }

    fn undecodable(&self, error: serde_json::Error) -> ReadError {
        let RequestKind {
            group,
            version,
            kind,
        } = &self.kind;
        let gvk = Gvk::new(format!("{group}/{version}").trim_start_matches('/'), kind);
        ReadError::Undecodable {
            object: ObjectRef::namespaced(gvk, &self.namespace, &self.name),
            cause: SharedError::new(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_past_the_limit_is_not_let_in_but_can_still_be_edited() {
        let of = |nodes: usize| json!(vec![0; nodes - 1]);
        assert!(Request::create(&of(MOST_NODES)).check_size().is_ok());
        assert!(Request::create(&of(MOST_NODES + 1)).check_size().is_err());
        for (old, new, is_allowed) in [
            (10, 50_001, false),
            (60_000, 61_000, true),
            (60_000, 61_001, false),
        ] {
            let update = Request::update(&of(old), &of(new));
            assert_eq!(update.check_size().is_ok(), is_allowed, "{old} to {new}");
            assert!(update.check_both_sizes().is_err());
        }
    }
}
