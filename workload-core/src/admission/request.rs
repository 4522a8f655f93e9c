use k8s_openapi::api::authentication::v1::UserInfo;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::object::{Gvk, ObjectRef};
use crate::reconcile::{ReadError, SharedError};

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

    fn decode<T: DeserializeOwned>(&self, json: &RawValue) -> Result<T, ReadError> {
        serde_json::from_str(json.get()).map_err(|error| {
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
        })
    }
}
