//! What a description has to obey.

use serde_json::Value;

use super::fields::Fields;
use crate::kinds::{MinCount, Switch, TemplateLayout};
use crate::kueue::{PodSet, keys};
use crate::names::NameRule;
use crate::path::{FieldPath, Step};

/// What is wrong with a [`JobDescription`](super::JobDescription).
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}{}{problem}", if field.is_empty() { "" } else { ": " })]
#[non_exhaustive]
pub struct DescriptionError {
    /// The key at fault, such as `podSets[0].count[0].path`; empty for the whole description.
    pub field: String,
    /// The fault.
    pub problem: String,
}

pub(super) fn fault(field: impl Into<String>, problem: impl std::fmt::Display) -> DescriptionError {
    DescriptionError {
        field: field.into(),
        problem: problem.to_string(),
    }
}

pub(super) fn require(holds: bool, field: &str, problem: &str) -> Result<(), DescriptionError> {
    if holds {
        Ok(())
    } else {
        Err(fault(field, problem))
    }
}

impl Fields {
    pub(super) fn check(&self) -> Result<(), DescriptionError> {
        check_switch(&self.suspend)?;
        check_single("message", self.message.as_ref())?;
        check_single("priorityClass", self.priority_class.as_ref())?;
        require(
            (self.controller_name.as_ref())
                .is_none_or(|name| name.contains('/') && name != keys::MULTIKUEUE),
            "controllerName",
            "write what the kind's own controller is called in spec.managedBy, such as example.com/render",
        )?;
        for (index, layout) in self.pod_sets.iter().enumerate() {
            let at = format!("podSets[{index}]");
            check_layout(&at, layout)?;
            check_beside(&at, layout)?;
            let mut earlier = self.pod_sets.iter().take(index);
            require(
                !earlier.any(|other| other.template == layout.template),
                &format!("{at}.template"),
                "it is listed twice",
            )?;
            let is_unnamed = layout.name.is_none()
                && layout.name_from.is_none()
                && layout.template.wildcards().next().is_none();
            require(
                !is_unnamed || self.pod_sets.len() == 1,
                &format!("{at}.name"),
                "name each of several pod sets",
            )?;
            let mut earlier = self.pod_sets.iter().take(index);
            require(
                layout.name.is_none() || !earlier.any(|other| other.name == layout.name),
                &format!("{at}.name"),
                "it is used twice",
            )?;
        }
        for (index, helper) in self.helper_pods.iter().enumerate() {
            let at = |key| format!("helperPods[{index}].{key}");
            NameRule::DnsLabel
                .check(&helper.name)
                .map_err(|error| fault(at("name"), error))?;
            require(
                is_in_spec(&helper.template) && only_keys(&helper.template),
                &at("template"),
                "use keys under spec",
            )?;
            PodSet::new(&helper.name, 1, &helper.default)
                .map_err(|error| fault(at("default"), error))?;
            check_single(&at("imageFrom"), helper.image_from.as_ref())?;
        }
        Ok(())
    }
}

fn is_in_spec(path: &FieldPath) -> bool {
    matches!(path.steps(), [Step::Key(first), _, ..] if first == "spec")
}

fn only_keys(path: &FieldPath) -> bool {
    path.steps().iter().all(|step| matches!(step, Step::Key(_)))
}

fn check_annotation(field: &str, key: &str) -> Result<(), DescriptionError> {
    let checked = NameRule::LabelKey.check(key);
    checked.map_err(|error| fault(format!("{field}.annotation"), error))
}

fn check_switch(switch: &Switch) -> Result<(), DescriptionError> {
    let (key, field) = match switch {
        Switch::Annotation { annotation } => return check_annotation("suspend", annotation),
        Switch::Flag(field) => ("suspend", field),
        Switch::Value {
            field,
            suspended,
            running,
        } => {
            let is_plain = |value: &Value| !value.is_object() && !value.is_array();
            let differ = suspended != running && is_plain(suspended) && is_plain(running);
            require(
                differ,
                "suspend",
                "give suspended and running two different plain values",
            )?;
            ("suspend.field", field)
        }
    };
    require(
        is_in_spec(field) && only_keys(field),
        key,
        "use keys under spec, such as spec.suspend",
    )
}

/// Whether the wildcards of `path` are the first of the template's.
fn can_bind(path: &FieldPath, layout: &TemplateLayout) -> bool {
    let mut available = layout.template.wildcards();
    path.wildcards()
        .all(|wildcard| available.next() == Some(wildcard))
}

fn check_beside(at: &str, layout: &TemplateLayout) -> Result<(), DescriptionError> {
    for resource in layout.requests.keys() {
        let checked = NameRule::LabelKey.check(resource);
        checked.map_err(|error| fault(format!("{at}.requests"), error))?;
    }
    if let Some(least) = &layout.min_count {
        let field = format!("{at}.minCount");
        let is_one_number = layout.count.len() == 1 && layout.hosts.is_none();
        require(
            is_one_number,
            &field,
            "it needs exactly one count to write to, and no hosts",
        )?;
        if let MinCount::Annotation { annotation } = least {
            check_annotation(&field, annotation)?;
        }
    }
    let is_in_status =
        |path: &FieldPath| matches!(path.steps(), [Step::Key(first), _, ..] if first == "status");
    require(
        (layout.reclaimable.as_ref())
            .is_none_or(|path| is_in_status(path) && can_bind(path, layout)),
        &format!("{at}.reclaimable"),
        "use a path under status whose wildcards are the first of the template's",
    )
}

fn check_single(field: &str, path: Option<&FieldPath>) -> Result<(), DescriptionError> {
    require(
        path.is_none_or(|path| !path.is_root() && path.wildcards().next().is_none()),
        field,
        "name one field, without wildcards",
    )
}

fn check_layout(at: &str, layout: &TemplateLayout) -> Result<(), DescriptionError> {
    require(
        is_in_spec(&layout.template),
        &format!("{at}.template"),
        "use a path under spec, such as spec.template",
    )?;
    require(
        layout.name.is_none() || layout.name_from.is_none(),
        &format!("{at}.nameFrom"),
        "set either it or name",
    )?;
    let texts = [
        (
            "name",
            layout.name.as_ref().map(|name| name.to_lowercase()),
            NameRule::DnsLabel,
        ),
        (
            "podIndexLabel",
            layout.pod_index_label.clone(),
            NameRule::LabelKey,
        ),
        (
            "subGroupIndexLabel",
            layout.sub_group_index_label.clone(),
            NameRule::LabelKey,
        ),
    ];
    for (key, text, rule) in texts {
        text.map_or(Ok(()), |text| rule.check(&text))
            .map_err(|error| fault(format!("{at}.{key}"), error))?;
    }

    let mut paths = vec![
        ("nameFrom".to_owned(), layout.name_from.as_ref()),
        ("hosts".to_owned(), layout.hosts.as_ref()),
        ("subGroupCount".to_owned(), layout.sub_group_count.as_ref()),
        ("resources".to_owned(), layout.resources.as_ref()),
    ];
    if let Some(MinCount::Field(path)) = &layout.min_count {
        paths.push(("minCount".to_owned(), Some(path)));
    }
    for (resource, path) in &layout.requests {
        paths.push((format!("requests.{resource}"), Some(path)));
    }
    for (index, factor) in layout.count.iter().enumerate() {
        paths.extend([
            (format!("count[{index}].path"), Some(&factor.path)),
            (format!("count[{index}].atMost"), factor.at_most.as_ref()),
        ]);
    }
    paths.into_iter().try_for_each(|(key, path)| {
        let fits = path.is_none_or(|path| is_in_spec(path) && can_bind(path, layout));
        require(
            fits,
            &format!("{at}.{key}"),
            "use a path under spec whose wildcards are the first of the template's",
        )
    })
}
