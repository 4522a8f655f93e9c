//! Objects that are kept as JSON text, which takes a tenth of the memory that a tree does.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// The JSON of an object with its `managedFields` emptied, which are often its larger half.
pub(crate) fn without_managed_fields(json: &str) -> serde_json::Result<Box<str>> {
    replace_managed_fields(json, |_| Ok("[]".to_owned()))
}

/// The same, but for when each write was made. For some kinds nothing else dates a suspension.
pub(crate) fn with_write_times_only(json: &str) -> serde_json::Result<Box<str>> {
    #[derive(Deserialize, Serialize)]
    struct Entry {
        #[serde(skip_serializing_if = "Option::is_none")]
        subresource: Option<String>,
        time: Option<String>,
    }
    replace_managed_fields(json, |entries| {
        serde_json::to_string(&serde_json::from_str::<Vec<Entry>>(entries)?)
    })
}

fn replace_managed_fields(
    json: &str,
    replace: fn(&str) -> serde_json::Result<String>,
) -> serde_json::Result<Box<str>> {
    #[derive(Deserialize)]
    struct Object<'a> {
        #[serde(borrow)]
        metadata: Metadata<'a>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Metadata<'a> {
        #[serde(borrow)]
        managed_fields: Option<&'a RawValue>,
    }

    let Object { metadata } = serde_json::from_str(json)?;
    let Some(fields) = metadata.managed_fields.map(RawValue::get) else {
        return Ok(json.into());
    };
    // `fields` is a part of `json`.
    let start = fields.as_ptr().addr() - json.as_ptr().addr();
    Ok([
        &json[..start],
        &replace(fields)?,
        &json[start + fields.len()..],
    ]
    .concat()
    .into())
}

#[cfg(test)]
mod tests {
    use super::without_managed_fields;

    #[test]
    fn only_the_objects_own_managed_fields_go() {
        let object = |own| {
            format!(
                r#"{{"é":{{"managedFields":[1]}},"metadata":{{"managedFields": {own},"name":"a"}}}}"#
            )
        };
        assert_eq!(
            *without_managed_fields(&object("[1]")).unwrap(),
            object("[]")
        );
        assert_eq!(
            *without_managed_fields(&object("null")).unwrap(),
            object("null")
        );
    }
}
