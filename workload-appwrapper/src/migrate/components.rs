//! Items as components, and how their pod sets compare with what the items declared.

use serde_json::Value;
use workload_core::admission::FieldError;
use workload_core::kinds::KnownKind;
use workload_core::kueue::MOST_POD_SETS;
use workload_core::object::{ApiResource, Gvk};
use workload_core::path::{FieldPath, Step};
use workload_core::resources::{PodRequests, ResourceList};

use super::Warning;
use crate::template::Template;
use crate::v1beta1::items::{self, ITEMS, pod_template_paths, pod_templates, template_field};
use crate::v1beta1::keys::{NAME_LABEL, NAMESPACE_LABEL};
use crate::v1beta1::{self, GenericItem};
use crate::v1beta2::inference::inferred_kind;
use crate::v1beta2::keys::OWNER_LABEL;
use crate::v1beta2::paths::spell;
use crate::v1beta2::{self, Component, PodSet};

pub(super) fn convert(
    old: &v1beta1::AppWrapper,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<Component>, Vec<FieldError>> {
    let name = old.metadata.name.as_deref().unwrap_or_default();
    let namespace = old.metadata.namespace.as_deref().unwrap_or_default();
    let items = &old.spec.resources.generic_items;
    let (mut components, mut errors) = (Vec::new(), Vec::new());

    let user_of = |label| {
        items
            .iter()
            .position(|item| refers_to(&item.generic_template, label, false))
    };
    for (label, field, value) in [
        (NAME_LABEL, "metadata.name", name),
        (NAMESPACE_LABEL, "metadata.namespace", namespace),
    ] {
        if let Some(item) = user_of(label).filter(|_| value.is_empty()) {
            let fix = format!(
                "{} refers to the label {label}, which takes its value from here",
                template_field(item)
            );
            errors.push(FieldError::required(field, fix));
        }
    }
    // One label's key begins with the other's, so this finds the users of both.
    let labelled = user_of(NAME_LABEL);
    warnings.extend(labelled.map(|item| Warning::LabelsWritten { item }));

    for (position, item) in items.iter().enumerate() {
        let pod_sets =
            Template::parse(&item.generic_template, &template_field(position), namespace)
                .and_then(|template| declare_pod_sets(template.gvk(), item, position, warnings));
        let mut component = Component::new(item.generic_template.clone());
        match pod_sets {
            Ok(pod_sets) => component.pod_sets = pod_sets,
            Err(error) => errors.push(error),
        }
        if let Some(current) = Gvk::of_json(&component.template).and_then(|it| successor(&it))
            && let Some(api_version) = component.template.get_mut("apiVersion")
        {
            *api_version = current.api_version().into();
            warnings.push(Warning::ApiVersionChanged {
                item: position,
                api_version: current.api_version().to_owned(),
            });
        }
        if labelled.is_some() {
            items::label(&mut component.template, name, namespace);
        }
        if !item.completion_status.is_empty() {
            warnings.push(Warning::CompletionStatusDropped { item: position });
        }
        warnings.extend(other_owner(&component.template, name).map(|owner| {
            Warning::OwnerLabelConflict {
                item: position,
                owner,
            }
        }));
        components.push(component);
    }
    if errors.is_empty() {
        Ok(components)
    } else {
        Err(errors)
    }
}

/// The version that operators create by default, if this is another known version of that kind.
fn successor(gvk: &Gvk) -> Option<&'static Gvk> {
    KnownKind::find(gvk).filter(|kind| !kind.is_wrapped_by_default())?;
    let mut current = KnownKind::wrapped_by_default().map(ApiResource::gvk);
    current.find(|it| it.group() == gvk.group() && it.kind() == gvk.kind())
}

/// Whether a selector, or a `fieldPath` of the downward API, mentions `label`.
fn refers_to(value: &Value, label: &str, is_reference: bool) -> bool {
    match value {
        Value::String(text) => is_reference && text.contains(label),
        Value::Array(items) => items
            .iter()
            .any(|item| refers_to(item, label, is_reference)),
        Value::Object(fields) => fields.iter().any(|(key, child)| {
            let opens =
                key.contains("elector") || key.ends_with("atchLabelKeys") || key == "fieldPath";
            (is_reference && key.contains(label)) || refers_to(child, label, is_reference || opens)
        }),
        _ => false,
    }
}

fn other_owner(template: &Value, name: &str) -> Option<String> {
    pod_templates(template).iter().find_map(|pod| {
        let owner = pod["metadata"]["labels"][OWNER_LABEL].as_str()?;
        (owner != name).then(|| owner.to_owned())
    })
}

fn declare_pod_sets(
    gvk: &Gvk,
    item: &GenericItem,
    position: usize,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<PodSet>, FieldError> {
    if inferred_kind(gvk).is_some() {
        return Ok(Vec::new());
    }
    let count = pod_templates(&item.generic_template).len();
    if count > MOST_POD_SETS {
        let problem = format!(
            "have {count} pod sets in item {position} alone, but at most {MOST_POD_SETS} can be queued"
        );
        return Err(FieldError::invalid(ITEMS, problem));
    }
    let paths = pod_template_paths(&item.generic_template);
    let declared = match (paths.as_slice(), item.custom_pod_resources.as_slice()) {
        ([_], [pods]) => Some(pods.replicas),
        _ => None,
    };
    let field = |path: &FieldPath| format!("{ITEMS}[{position}].generic{}", spell(path));
    let mut pod_sets = Vec::new();
    for path in &paths {
        let beside = path
            .parent()
            .filter(|_| matches!(path.steps().last(), Some(Step::Key(_))));
        let beside = beside.map(|parent| parent.key("replicas"));
        let stated = beside
            .as_ref()
            .and_then(|beside| Some((beside, beside.get(&item.generic_template).ok()?)));
        let replicas = match stated {
            Some((beside, count)) => count
                .as_u64()
                .and_then(|count| i32::try_from(count).ok())
                .ok_or_else(|| FieldError::invalid(field(beside), format!("is {count}, but a count is a whole number from 0 to {}", i32::MAX)))?,
            None => declared.ok_or_else(|| {
                let fix = "cannot tell how many pods this template makes; put `replicas` beside it or, if it is the \
                            item's only one, give the item one custompodresources entry";
                FieldError::invalid(field(path), fix)
            })?,
        };
        warnings.push(Warning::PodCountGuessed {
            item: position,
            path: spell(path),
            replicas,
        });
        pod_sets.push(PodSet::new(spell(path), replicas));
    }
    Ok(pod_sets)
}

/// Warns where the pod sets of the valid wrapper `new` say something else than `old` declared.
pub(super) fn compare(
    old: &v1beta1::AppWrapper,
    new: &v1beta2::AppWrapper,
    warnings: &mut Vec<Warning>,
) -> Result<(), FieldError> {
    let after = usize::try_from(new.expected_pods()?).unwrap_or_default();
    if let Some(before) = old
        .spec
        .scheduling
        .needed_pods()
        .filter(|before| *before != after)
    {
        warnings.push(Warning::NeededPodsChanged { before, after });
    }

    let mut declared = old.spec.total_requests()?;
    let mut templates = ResourceList::new();
    for (position, (component, pod_sets)) in new
        .spec
        .components
        .iter()
        .zip(new.component_pod_sets()?)
        .enumerate()
    {
        let invalid = |problem: &dyn std::fmt::Display| {
            FieldError::invalid(template_field(position), problem)
        };
        for (index, pod_set) in pod_sets.iter().enumerate() {
            let template = component.charged_template(pod_set, index)?;
            let PodRequests(each) =
                PodRequests::from_spec(template.get("spec").unwrap_or(&Value::Null))
                    .map_err(|error| invalid(&error))?;
            let all = each.checked_mul(pod_set.count().into());
            templates = all
                .and_then(|all| templates.checked_add(&all))
                .map_err(|error| invalid(&error))?;
        }
    }
    for total in [&mut declared, &mut templates] {
        total.retain(|_, amount| !amount.is_zero());
    }
    if declared != templates {
        warnings.push(Warning::RequestsChanged {
            declared,
            templates,
        });
    }
    Ok(())
}
