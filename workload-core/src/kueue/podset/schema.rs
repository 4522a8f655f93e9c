//! The schema of a stored [`PodSetInfo`]. Deriving it would need k8s-openapi's own schemas, which
//! take minutes to compile.

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::json;

use super::PodSetInfo;

impl JsonSchema for PodSetInfo {
    fn schema_name() -> Cow<'static, str> {
        "PodSetInfo".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let text = json!({"type": "string"});
        let map = json!({"type": "object", "additionalProperties": text});
        let toleration = json!({"type": "object", "properties": {
            "key": text,
            "operator": text,
            "value": text,
            "effect": text,
            "tolerationSeconds": {"type": "integer", "format": "int64"},
        }});
        let gate = json!({"type": "object", "required": ["name"], "properties": {"name": text}});
        json_schema!({
            "description": "Where and with how many pods one pod set runs.",
            "type": "object",
            "properties": {
                "name": text,
                "count": {"type": "integer", "format": "int32"},
                "annotations": map,
                "labels": map,
                "nodeSelector": map,
                "tolerations": {"type": "array", "items": toleration},
                "schedulingGates": {"type": "array", "items": gate},
            },
        })
    }
}
