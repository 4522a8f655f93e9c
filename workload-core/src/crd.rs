//! CustomResourceDefinitions generated from Rust types. Needs the `schema` feature.
//!
//! ```
//! use workload_core::{crd::Crd, object::ApiResource, reconcile::Scope};
//!
//! #[derive(schemars::JsonSchema)]
//! struct Render { spec: Spec, status: Option<Status> }
//! #[derive(schemars::JsonSchema)]
//! struct Spec {
//!     frames: i32,
//!     #[schemars(with = "workload_core::crd::AnyObject")]
//!     template: k8s_openapi::api::core::v1::PodTemplateSpec,
//! }
//! #[derive(schemars::JsonSchema)]
//! struct Status { done: i32 }
//!
//! let resource = ApiResource::from_static("example.com/v1", "Render", "renders");
//! let crd = Crd::new::<Render>(resource, Scope::Namespaced).column("Done", "integer", ".status.done").to_json();
//! assert_eq!(crd["metadata"]["name"], "renders.example.com");
//! ```

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use crate::object::ApiResource;
use crate::reconcile::Scope;

/// A CustomResourceDefinition with one version.
#[derive(Clone, Debug)]
#[must_use]
pub struct Crd {
    resource: ApiResource,
    scope: Scope,
    schema: Value,
    short_names: Vec<String>,
    columns: Vec<Value>,
}

impl Crd {
    /// The definition of objects shaped like `T`. If `T` has a `status`, that is a subresource.
    pub fn new<T: JsonSchema>(resource: ApiResource, scope: Scope) -> Self {
        let settings = SchemaSettings::openapi3()
            .with(|settings| {
                settings.inline_subschemas = true;
                settings.meta_schema = None;
            })
            .with_transform(RecursiveTransform(make_structural));
        let mut schema = settings
            .into_generator()
            .into_root_schema_for::<T>()
            .to_value();
        // The API server owns these three, and refuses a schema that says more about them.
        let standard = json!({"apiVersion": {"type": "string"}, "kind": {"type": "string"}, "metadata": {"type": "object"}});
        json_patch::merge(&mut schema, &json!({"properties": {"metadata": null}}));
        json_patch::merge(&mut schema, &json!({"properties": standard}));
        Self {
            resource,
            scope,
            schema,
            short_names: Vec::new(),
            columns: Vec::new(),
        }
    }

    /// Adds a short name for kubectl.
    pub fn short_name(mut self, name: &str) -> Self {
        self.short_names.push(name.to_owned());
        self
    }

    /// Adds a column to `kubectl get`. `type_` is an OpenAPI type, or `date`.
    pub fn column(mut self, name: &str, type_: &str, json_path: &str) -> Self {
        self.columns
            .push(json!({"name": name, "type": type_, "jsonPath": json_path}));
        self
    }

    /// The manifest.
    pub fn to_json(&self) -> Value {
        let gvk = self.resource.gvk();
        let has_status = self.schema.pointer("/properties/status").is_some();
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": self.resource.to_string()},
            "spec": {
                "group": gvk.group(),
                "scope": match self.scope {
                    Scope::Namespaced => "Namespaced",
                    Scope::Cluster => "Cluster",
                },
                "names": {"kind": gvk.kind(), "plural": self.resource.plural(), "shortNames": self.short_names},
                "versions": [{
                    "name": gvk.version(),
                    "served": true,
                    "storage": true,
                    "schema": {"openAPIV3Schema": self.schema},
                    "subresources": if has_status { json!({"status": {}}) } else { json!({}) },
                    "additionalPrinterColumns": self.columns,
                }],
            },
        })
    }
}

/// Rewrites what schemars produces and Kubernetes' structural schemas do not allow.
fn make_structural(schema: &mut Schema) {
    let Some(fields) = schema.as_object_mut() else {
        return;
    };
    // A flattened map of unknown fields.
    if fields.contains_key("properties")
        && fields
            .remove("additionalProperties")
            .is_some_and(|extra| extra != false)
    {
        fields.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
    }
    // An optional enum is a choice between the enum and null.
    if let Some([inner, null]) = fields
        .get("anyOf")
        .and_then(Value::as_array)
        .map(Vec::as_slice)
        && null.get("enum") == Some(&json!([null]))
    {
        let inner = inner.as_object().cloned().unwrap_or_default();
        fields.remove("anyOf");
        fields.extend(inner);
    }
    // An enum with documented variants is a choice among constants.
    let variants = fields.get("oneOf").and_then(Value::as_array);
    let values = variants.and_then(|variants| {
        variants
            .iter()
            .map(|v| v.get("enum")?.as_array())
            .collect::<Option<Vec<_>>>()
    });
    if let Some(values) =
        values.map(|values| values.into_iter().flatten().cloned().collect::<Value>())
    {
        fields.remove("oneOf");
        fields.extend([("type".into(), "string".into()), ("enum".into(), values)]);
    }
    // No enum of the API server matches null. Where null is not allowed, it is dropped instead.
    if let Some(Value::Array(values)) = fields.get_mut("enum") {
        values.retain(|value| !value.is_null());
        fields.remove("nullable");
    }
    match fields.get_mut("default") {
        Some(Value::Null) => drop(fields.remove("default")),
        Some(default) => drop_nulls(default),
        None => {}
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// For `#[schemars(with)]`: an object whose fields are all kept and none checked.
#[derive(Debug)]
pub enum AnyObject {}

impl JsonSchema for AnyObject {
    fn schema_name() -> Cow<'static, str> {
        "AnyObject".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}

/// For `#[schemars(with)]`: a time in RFC 3339 form.
#[derive(Debug)]
pub enum DateTime {}

impl JsonSchema for DateTime {
    fn schema_name() -> Cow<'static, str> {
        "DateTime".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date-time"})
    }
}
