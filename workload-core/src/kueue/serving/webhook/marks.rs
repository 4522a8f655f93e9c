//! The marks on a template that have the pod integration gate its pods.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Map, Value, json};

use crate::admission::Keep::{self, All, Only};
use crate::kueue::keys::{POD_SET_GROUP, PRIORITY_CLASS, QUEUE_NAME};
use crate::kueue::pod::keys::{GROUP_SERVING, MANAGED, SUSPENDING_PARENT, TRUE};
use crate::kueue::serving::kind::ServingKind;
use crate::object::MetaExt;

/// Template annotation: the rank of its first pod, for topology-aware scheduling.
const POD_INDEX_OFFSET: &str = "kueue.x-k8s.io/pod-index-offset";
const LEADER: &str = "/spec/leaderWorkerTemplate/leaderTemplate";

const TEMPLATE: Keep = Only(&[("metadata", Only(&[("annotations", All), ("labels", All)]))]);
const GROUP: Keep = Only(&[("leaderTemplate", TEMPLATE), ("workerTemplate", TEMPLATE)]);
/// All that is decoded into a tree. A pod spec can be large enough to exhaust the memory that way.
pub(super) const OUTLINE: Keep = Only(&[
    (
        "metadata",
        Only(&[("deletionTimestamp", All), ("labels", All)]),
    ),
    (
        "spec",
        Only(&[("leaderWorkerTemplate", GROUP), ("template", TEMPLATE)]),
    ),
    ("status", Only(&[("readyReplicas", All), ("replicas", All)])),
]);

/// Where the template is that every object of the kind has.
fn template_of(kind: ServingKind) -> &'static str {
    match kind {
        ServingKind::LeaderWorkerSet => "/spec/leaderWorkerTemplate/workerTemplate",
        _ => "/spec/template",
    }
}

fn annotation<'a>(object: &'a Value, template: &str, key: &str) -> Option<&'a str> {
    object.pointer(template)?["metadata"]["annotations"][key].as_str()
}

/// The integration that has marked the object.
pub(super) fn parent(kind: ServingKind, object: &Value) -> Option<&str> {
    annotation(object, template_of(kind), SUSPENDING_PARENT)
}

pub(super) fn marked(
    kind: ServingKind,
    object: &Value,
    metadata: &ObjectMeta,
    queue: &str,
) -> Value {
    let class = metadata.label(PRIORITY_CLASS).unwrap_or_default();
    let parent = (SUSPENDING_PARENT, kind.framework());
    let marks = match kind {
        ServingKind::Deployment => patch(
            &[
                (MANAGED, TRUE),
                (QUEUE_NAME, queue),
                (PRIORITY_CLASS, class),
            ],
            &[parent],
        ),
        ServingKind::StatefulSet => patch(&[], &[parent]),
        ServingKind::LeaderWorkerSet => patch(
            &[(QUEUE_NAME, queue), (PRIORITY_CLASS, class)],
            &[parent, (GROUP_SERVING, TRUE)],
        ),
    };
    let (mut marked, workers) = (object.clone(), template_of(kind));
    let mut merge = |pointer, patch: &Value| {
        if let Some(found) = marked.pointer_mut(pointer).filter(|it| it.is_object()) {
            json_patch::merge(found, patch);
        }
    };
    if !queue.is_empty() {
        merge("", &patch(&[(QUEUE_NAME, queue)], &[]));
    }
    merge(workers, &marks);
    merge(LEADER, &marks);
    // Pod sets that are placed as a group are ranked as one.
    if object.pointer(LEADER).is_some_and(Value::is_object)
        && annotation(object, workers, POD_SET_GROUP).is_none()
    {
        merge(workers, &patch(&[], &[(POD_INDEX_OFFSET, "1")]));
    }
    marked
}

/// A merge patch that sets those labels and annotations that are not empty.
fn patch(labels: &[(&str, &str)], annotations: &[(&str, &str)]) -> Value {
    let mut metadata = Map::new();
    for (field, entries) in [("labels", labels), ("annotations", annotations)] {
        let entries = entries.iter().filter(|(_, value)| !value.is_empty());
        let entries: Map<_, _> = entries
            .map(|(key, value)| ((*key).to_owned(), json!(value)))
            .collect();
        if !entries.is_empty() {
            metadata.insert(field.to_owned(), entries.into());
        }
    }
    json!({"metadata": metadata})
}
