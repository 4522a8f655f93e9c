//! Recognising the objects that Go's MCAD created. It sets no owner references.

use serde_json::{Value, json};
use workload_core::object::MetaExt;
use workload_core::reconcile::{Observed, Write};

use crate::components::ComponentObject;
use crate::v1beta1::items::pod_templates;
use crate::v1beta1::keys::{NAME_LABEL, NAMESPACE_LABEL, OWNED_ATTEMPT_ANNOTATION};
use crate::v1beta1::wrapper::Wrapper;
use crate::v1beta1::{State, Step};

fn attempt(wrapper: &Observed<Wrapper>) -> String {
    format!("{}/{}", wrapper.uid(), wrapper.status.restarts)
}

/// Records that the objects of this attempt get owner references, so that no other is taken for one.
pub(super) fn claim_attempt(wrapper: &Observed<Wrapper>) -> Write {
    let annotations = json!({OWNED_ATTEMPT_ANNOTATION: attempt(wrapper)});
    Write::patch(
        wrapper.pinned(),
        json!({"metadata": {"annotations": annotations}}),
    )
}

/// Whether the wrapper may have objects that another runner created.
pub(super) fn is_inherited(wrapper: &Observed<Wrapper>) -> bool {
    let status = &wrapper.status;
    let has_objects = status.state == State::Succeeded
        || matches!(status.step, Step::Creating | Step::Created | Step::Deleting);
    has_objects && wrapper.owned_attempt != Some(attempt(wrapper))
}

fn is_free_and_newer(object: &ComponentObject, wrapper: &Wrapper) -> bool {
    object.metadata.controller().is_none() && wrapper.created <= object.created()
}

/// Whether an object that has an item's name is the wrapper's if it [has its labels](has_labels).
pub(super) fn may_be_inherited(object: &ComponentObject, wrapper: &Observed<Wrapper>) -> bool {
    is_inherited(wrapper) && is_free_and_newer(object, wrapper)
}

/// Whether an object that has the name of an item without pods was there during an earlier attempt,
/// or one of another runner. MCAD gives such an object no label, so it may be used but not deleted.
pub(super) fn is_left_over(object: &ComponentObject, wrapper: &Observed<Wrapper>) -> bool {
    let requeued = wrapper.status.requeue_timestamp.as_ref();
    let has_outlasted = requeued.is_some_and(|time| object.created() <= Some(time.0));
    is_free_and_newer(object, wrapper) && (has_outlasted || is_inherited(wrapper))
}

/// Whether the object, or each of its pod templates, has both of the wrapper's labels.
pub(super) fn has_labels(object: &Value, wrapper: &Observed<Wrapper>) -> bool {
    let is_labelled = |holder: &Value| {
        let label = |key| holder.pointer("/metadata/labels")?.get(key)?.as_str();
        label(NAME_LABEL) == Some(wrapper.name())
            && label(NAMESPACE_LABEL) == Some(wrapper.namespace())
    };
    let templates = pod_templates(object);
    is_labelled(object) || (!templates.is_empty() && templates.into_iter().all(is_labelled))
}
