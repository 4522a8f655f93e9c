//! Kubeflow's Notebook.

use serde_json::{Value, json};

use crate::kinds::assembly::Assembly;
use crate::kinds::entry::KnownKind;
use crate::kinds::fields::{items, number, path, text};
use crate::kinds::layout::{LayoutError, LocatedTemplate};
use crate::kinds::pods::ExpectedPods;
use crate::kinds::switch::Switch;
use crate::path::PathError;

/// The CRD has no place for a template's metadata, where an admission leaves its marks.
const POD_METADATA: &str = "workload-core/pod-metadata";

pub(in crate::kinds) fn notebook() -> KnownKind {
    KnownKind {
        assembly: Some(Assembly {
            switch: Switch::Annotation {
                annotation: "kubeflow-resource-stopped".to_owned(),
            },
            check: |_| Ok(()),
            pods,
            read,
            write,
        }),
        // The conditions are those of the pod, for as long as there is one.
        active: |notebook| {
            is_ready(notebook) || !items(&notebook["status"]["conditions"]).is_empty()
        },
        ready: is_ready,
        ..KnownKind::new("kubeflow.org/v1", "Notebook", "notebooks")
    }
}

fn is_ready(notebook: &Value) -> bool {
    number(&notebook["status"]["readyReplicas"]) != 0
}

fn pods(notebook: &Value) -> Result<Vec<ExpectedPods>, LayoutError> {
    let located = LocatedTemplate::single("main", path("spec.template"));
    located.path.key("spec").get(notebook)?;
    let template = read(notebook, &located);
    Ok(vec![ExpectedPods { located, template }])
}

fn read(notebook: &Value, _: &LocatedTemplate) -> Value {
    let noted = text(&notebook["metadata"]["annotations"][POD_METADATA]);
    let metadata: Value = serde_json::from_str(noted).unwrap_or_default();
    json!({"metadata": metadata, "spec": notebook["spec"]["template"]["spec"]})
}

fn write(
    notebook: &mut Value,
    located: &LocatedTemplate,
    template: Value,
) -> Result<(), PathError> {
    let Value::Object(mut parts) = template else {
        return Ok(());
    };
    *located.path.key("spec").entry(notebook)? = parts.remove("spec").unwrap_or_default();
    let metadata = parts.get("metadata");
    let metadata = metadata.filter(|it| it.as_object().is_some_and(|it| !it.is_empty()));
    let annotations = json!({POD_METADATA: metadata.map(Value::to_string)});
    json_patch::merge(notebook, &json!({"metadata": {"annotations": annotations}}));
    Ok(())
}
