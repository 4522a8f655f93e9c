//! Naming and labelling the templates of items.

use serde_json::Value;
use workload_core::path::{FieldPath, Step};

use super::keys::{NAME_LABEL, NAMESPACE_LABEL};

pub(crate) const ITEMS: &str = "spec.resources.GenericItems";

pub(crate) fn template_field(position: usize) -> String {
    format!("{ITEMS}[{position}].generictemplate")
}

fn is_pod_template(value: &Value) -> bool {
    value["spec"]["containers"].is_array()
}

/// The objects in `template` that have a `spec.containers`, at any depth.
pub(crate) fn pod_templates(template: &Value) -> Vec<&Value> {
    let (mut found, mut left) = (Vec::new(), vec![template]);
    while let Some(value) = left.pop() {
        found.extend(is_pod_template(value).then_some(value));
        match value {
            Value::Object(fields) => left.extend(fields.values().rev()),
            Value::Array(items) => left.extend(items.iter().rev()),
            _ => {}
        }
    }
    found
}

/// Where the [`pod_templates`] are. Count them first: each path repeats all the keys above it.
pub(crate) fn pod_template_paths(template: &Value) -> Vec<FieldPath> {
    fn search(value: &Value, path: &mut Vec<Step>, found: &mut Vec<FieldPath>) {
        if is_pod_template(value) {
            found.push(path.iter().cloned().collect());
        }
        let fields = value
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, child)| (Step::Key(key.clone()), child));
        let items = value
            .as_array()
            .into_iter()
            .flatten()
            .enumerate()
            .map(|(index, child)| (Step::Index(index), child));
        for (step, child) in fields.chain(items) {
            path.push(step);
            search(child, path, found);
            path.pop();
        }
    }
    let mut found = Vec::new();
    search(template, &mut Vec::new(), &mut found);
    // serde_json keeps insertion order if any crate in the build asks for that.
    found.sort();
    found
}

/// Whether a template that has been [labelled](label) is a pod, or hands the name label to any.
pub(crate) fn labels_pods(template: &Value) -> bool {
    fn has_label(value: &Value) -> bool {
        match value {
            Value::Object(fields) => {
                fields
                    .get("labels")
                    .is_some_and(|it| it.get(NAME_LABEL).is_some())
                    || fields.values().any(has_label)
            }
            Value::Array(items) => items.iter().any(has_label),
            _ => false,
        }
    }
    let mut fields = template.as_object().into_iter().flatten();
    template.pointer("/spec/containers").is_some()
        || fields.any(|(key, value)| key != "metadata" && has_label(value))
}

/// Gives the wrapper's labels to every pod template, and to every other map of labels that has the
/// name label. An empty `namespace` is one not yet known, and is not written.
pub(crate) fn label(value: &mut Value, name: &str, namespace: &str) {
    if is_pod_template(value) {
        let labels = FieldPath::default().key("metadata").key("labels");
        // Metadata of the wrong type is left for the API server to refuse.
        if let Ok(label) = labels.key(NAME_LABEL).entry(value) {
            *label = name.into();
        }
    }
    match value {
        Value::Object(fields) => {
            if let Some(Value::Object(labels)) = fields.get_mut("labels")
                && let Some(label) = labels.get_mut(NAME_LABEL)
            {
                *label = name.into();
                if !namespace.is_empty() {
                    labels.insert(NAMESPACE_LABEL.to_owned(), namespace.into());
                }
            }
            fields
                .values_mut()
                .for_each(|child| label(child, name, namespace));
        }
        Value::Array(items) => items
            .iter_mut()
            .for_each(|child| label(child, name, namespace)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn labels_reach_pod_templates_at_any_depth_and_maps_that_ask_for_them() {
        let pod = json!({"spec": {"containers": []}});
        let mut template = json!({
            "metadata": {"labels": {NAME_LABEL: "old"}},
            "spec": {"groups": [{"template": pod}], "selector": {"matchLabels": {NAME_LABEL: "old"}}, "labels": {"a": "b"}},
        });
        label(&mut template, "aw", "team");
        let both = json!({"labels": {NAME_LABEL: "aw", NAMESPACE_LABEL: "team"}});
        let expected = json!({
            "metadata": both,
            "spec": {
                "groups": [{"template": {"metadata": both, "spec": {"containers": []}}}],
                "selector": {"matchLabels": {NAME_LABEL: "old"}},
                "labels": {"a": "b"},
            },
        });
        assert_eq!(template, expected);
    }

    #[test]
    fn metadata_of_the_wrong_type_is_left_as_it_is() {
        let before = json!({"metadata": {"labels": 7}, "spec": {"containers": []}});
        let mut template = before.clone();
        label(&mut template, "aw", "team");
        assert_eq!(template, before);
    }
}
