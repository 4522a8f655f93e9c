use std::sync::Arc;

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use super::predicate::Predicate;
use crate::kinds::{KnownKind, TemplateLayout};
use crate::kueue::PodSet;
use crate::manifest;
use crate::names::NameRule;
use crate::object::{ApiResource, Gvk};
use crate::path::{ExpectedField, FieldPath, Step};

const SHIPPED: [&str; 6] = [
    include_str!("../../../descriptions/jobset.yaml"),
    include_str!("../../../descriptions/mpijob.yaml"),
    include_str!("../../../descriptions/pytorchjob.yaml"),
    include_str!("../../../descriptions/raycluster.yaml"),
    include_str!("../../../descriptions/rayjob.yaml"),
    include_str!("../../../descriptions/tfjob.yaml"),
];

/// Where a kind keeps what Kueue needs to know, so that it can be queued without any code.
///
/// ```
/// use workload_core::kueue::{JobDescription, JobKind};
///
/// let yaml = r#"
/// apiVersion: example.com/v1
/// kind: Render
/// plural: renders
/// suspend: spec.suspend
/// podSets:
///   - template: spec.roles.*.template
///     count: [{path: spec.roles.*.replicas}]
/// active: {field: status.running}
/// succeeded: {condition: Complete}
/// failed: {field: status.phase, in: [Failed, Lost]}
/// "#;
/// let description = JobDescription::from_json(&workload_core::manifest::parse("render.yaml", yaml)?[0])?;
/// assert_eq!(JobKind::declared(description).resource().to_string(), "renders.example.com");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// For a [known kind](crate::kinds) that can be suspended, `apiVersion` and `kind` are enough: a
/// description without `active` takes every key that it leaves out from the table, and adds to the
/// table's `refuse` and `skip`. One with `active` takes only `plural` and `podSets`.
///
/// | Key | Meaning |
/// |---|---|
/// | `apiVersion`, `kind`, `plural` | The kind. A [known kind](crate::kinds) needs no plural. |
/// | `suspend` | The [path](FieldPath) of the boolean that holds the job back. |
/// | `podSets` | A list of [`TemplateLayout`]s. A known kind needs none. |
/// | `active` | A test: some pod still runs. |
/// | `ready` | A test: all pods are ready. By default, `active`. |
/// | `succeeded`, `failed` | Tests, tried in this order. A kind with neither never finishes. |
/// | `message` | The path of the text that says how it ended. By default, the condition's message. |
/// | `priorityClass` | The path of a PriorityClass name that overrides the templates'. |
/// | `skip` | A test: leave this object alone. |
/// | `refuse` | A list of `{when, message}`: tests that the validating webhook refuses a job for. |
/// | `helperPods` | A list of `{name, when, template, default, imageFrom}`: single pods that the controller runs `when` a test holds, from a `default` template if the job has none at `template`. |
///
/// | Test | Holds when |
/// |---|---|
/// | `{condition: T}` | the status condition of type `T` is `True` |
/// | `{field: P}` | a value at `P` is not absent, false, zero or empty |
/// | `{field: P, in: [..]}`, `{field: P, notIn: [..]}` | a value at `P` is, or none is, in the list; absent counts as `""` |
/// | `{sum: [P, ..], atLeast: Q}` | the numbers at the `P`s add up to those at `Q`, and to at least 1 |
/// | `{all: [..]}`, `{any: [..]}` | all, or any, of these tests hold |
#[derive(Clone, Debug)]
pub struct JobDescription {
    pub(super) resource: ApiResource,
    pub(super) fields: Arc<Fields>,
    pub(super) expected: Vec<ExpectedField>,
}

#[derive(Debug, Deserialize)]
#[serde(
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = "a job description"
)]
pub(super) struct Fields {
    api_version: String,
    kind: String,
    plural: Option<String>,
    pub(super) suspend: FieldPath,
    #[serde(default)]
    pub(super) pod_sets: Vec<TemplateLayout>,
    #[serde(default)]
    pub(super) helper_pods: Vec<HelperPod>,
    pub(super) active: Option<Predicate>,
    pub(super) ready: Option<Predicate>,
    pub(super) succeeded: Option<Predicate>,
    pub(super) failed: Option<Predicate>,
    pub(super) message: Option<FieldPath>,
    pub(super) priority_class: Option<FieldPath>,
    pub(super) skip: Option<Predicate>,
    #[serde(default)]
    pub(super) refuse: Vec<Refusal>,
    /// The entry that says which pods there are, if the description has no `podSets`.
    #[serde(skip)]
    pub(super) table_pods: Option<&'static KnownKind>,
    /// The entry that stands in for every other key left out, if the description has no `active`.
    #[serde(skip)]
    pub(super) table: Option<&'static KnownKind>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct HelperPod {
    pub(super) name: String,
    pub(super) when: Predicate,
    pub(super) template: FieldPath,
    pub(super) default: Value,
    pub(super) image_from: Option<FieldPath>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Refusal {
    pub(super) when: Predicate,
    pub(super) message: String,
}

/// What is wrong with a [`JobDescription`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}{}{problem}", if field.is_empty() { "" } else { ": " })]
#[non_exhaustive]
pub struct DescriptionError {
    /// The key at fault, such as `podSets[0].count[0].path`; empty for the whole description.
    pub field: String,
    /// The fault.
    pub problem: String,
}

fn fault(field: impl Into<String>, problem: impl std::fmt::Display) -> DescriptionError {
    DescriptionError {
        field: field.into(),
        problem: problem.to_string(),
    }
}

fn require(holds: bool, field: &str, problem: &str) -> Result<(), DescriptionError> {
    if holds {
        Ok(())
    } else {
        Err(fault(field, problem))
    }
}

impl JobDescription {
    /// Checks and loads a description, such as one of the objects that [`manifest::read`] gives.
    ///
    /// # Errors
    ///
    /// If a key is unknown, missing or wrong.
    pub fn from_json(description: &Value) -> Result<Self, DescriptionError> {
        let known = Gvk::of_json(description).as_ref().and_then(KnownKind::find);
        let table = known.filter(|_| description["active"].is_null());
        let mut description = description.clone();
        if let (Some(table), Value::Object(keys)) = (table, &mut description) {
            for (key, path) in [
                ("suspend", table.suspend_field()),
                ("priorityClass", table.priority_class_field()),
            ] {
                if let Some(path) = path {
                    keys.entry(key).or_insert_with(|| path.to_string().into());
                }
            }
        }
        let mut fields: Fields =
            serde_path_to_error::deserialize(&description).map_err(|error| {
                fault(
                    error.path().to_string().trim_start_matches('.'),
                    error.inner(),
                )
            })?;
        fields.table = table;
        require(
            fields.active.is_some() || table.is_some(),
            "",
            "missing field `active`",
        )?;
        let gvk = Gvk::new(&fields.api_version, &fields.kind);
        let named = NameRule::DnsSubdomain.accepts(gvk.group())
            && NameRule::DnsLabel.accepts(gvk.version());
        require(
            named,
            "apiVersion",
            "write the group and version of the kind, such as example.com/v1",
        )?;
        require(
            NameRule::DnsLabel.accepts(&fields.kind.to_lowercase()),
            "kind",
            "write the kind's name, such as Render",
        )?;

        let plural = fields
            .plural
            .as_deref()
            .or(known.map(|known| known.resource().plural()));
        let plural = plural.ok_or_else(|| {
            fault(
                "plural",
                "write the plural that the CRD has, such as renders",
            )
        })?;
        NameRule::DnsLabel
            .check(plural)
            .map_err(|error| fault("plural", error))?;
        let resource = ApiResource::new(gvk, plural);

        if fields.pod_sets.is_empty() {
            fields.table_pods = known.filter(|known| !known.layouts().is_empty());
            let problem = "say where at least one pod template is";
            require(fields.table_pods.is_some(), "podSets", problem)?;
        }
        let expected = fields.expected();
        fields.check()?;
        Ok(Self {
            resource,
            fields: Arc::new(fields),
            expected,
        })
    }

    /// The descriptions of JobSet, MPIJob, PyTorchJob, RayCluster, RayJob and TFJob. They are also
    /// files in this crate's `descriptions` folder.
    pub fn shipped() -> Vec<Self> {
        let documents = SHIPPED
            .iter()
            .flat_map(|text| manifest::parse("shipped description", text))
            .flatten();
        documents
            .filter_map(|document| Self::from_json(&document).ok())
            .collect()
    }

    /// The kind that it describes.
    pub fn resource(&self) -> &ApiResource {
        &self.resource
    }
}

impl<'de> Deserialize<'de> for JobDescription {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_json(&Value::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

impl Fields {
    fn check(&self) -> Result<(), DescriptionError> {
        let only_keys =
            |path: &FieldPath| path.steps().iter().all(|step| matches!(step, Step::Key(_)));
        require(
            is_in_spec(&self.suspend) && only_keys(&self.suspend),
            "suspend",
            "use keys under spec, such as spec.suspend",
        )?;
        check_single("message", self.message.as_ref())?;
        check_single("priorityClass", self.priority_class.as_ref())?;
        for (index, layout) in self.pod_sets.iter().enumerate() {
            let at = format!("podSets[{index}]");
            check_layout(&at, layout)?;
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
    ];
    for (index, factor) in layout.count.iter().enumerate() {
        paths.extend([
            (format!("count[{index}].path"), Some(&factor.path)),
            (format!("count[{index}].atMost"), factor.at_most.as_ref()),
        ]);
    }
    paths.into_iter().try_for_each(|(key, path)| {
        let mut available = layout.template.wildcards();
        let fits = path.is_none_or(|path| {
            is_in_spec(path)
                && path
                    .wildcards()
                    .all(|wildcard| available.next() == Some(wildcard))
        });
        require(
            fits,
            &format!("{at}.{key}"),
            "use a path under spec whose wildcards are the first of the template's",
        )
    })
}
