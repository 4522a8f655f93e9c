//! Reading objects as JSON.

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

/// The entry of an object's `status.conditions` with this type, or `null` if there is none.
///
/// ```
/// use serde_json::json;
/// use workload_testkit::condition;
///
/// let job = json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}});
/// assert_eq!(condition(&job, "Complete")["status"], "True");
/// assert!(condition(&job, "Failed").is_null());
/// ```
pub fn condition<'a>(object: &'a Value, type_: &str) -> &'a Value {
    let mut conditions = items(&object["status"]["conditions"]).iter();
    let found = conditions.find(|condition| condition["type"] == type_);
    found.unwrap_or(&Value::Null)
}

/// The items of a list; none of anything else.
pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The time in a field, if it holds one.
pub(crate) fn time_of(field: &Value) -> Option<Timestamp> {
    field.as_str()?.parse().ok()
}

/// The name of the slice that a Workload of an elastic job was made to replace.
pub(crate) fn predecessor(workload: &Value) -> Option<&str> {
    let annotations = &workload["metadata"]["annotations"];
    let key = annotations["kueue.x-k8s.io/workload-slice-replacement-for"].as_str()?;
    Some(key.split_once('/')?.1)
}
