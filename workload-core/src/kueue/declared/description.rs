use std::sync::Arc;

use serde::{Deserialize, Deserializer, de};
use serde_json::{Value, json};

use super::expected::sizing_fields;
use super::fields::Fields;
use super::validation::{DescriptionError, fault, require};
use crate::kinds::KnownKind;
use crate::manifest;
use crate::names::NameRule;
use crate::object::{ApiResource, Gvk};
use crate::path::{ExpectedField, FieldPath};

/// Programs queue all of these, so one more would need a CRD and permissions that they lack.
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
/// For a [known kind](crate::kinds) that can be suspended, and for `SparkApplication`,
/// `FlinkDeployment` and Kubeflow's Notebook, `apiVersion` and `kind` are enough: a
/// description without `active` takes every key that it leaves out from the table, and adds to the
/// table's `refuse` and `skip`. One with `active` takes only `plural` and `podSets`.
///
/// | Key | Meaning |
/// |---|---|
/// | `apiVersion`, `kind`, `plural` | The kind. A [known kind](crate::kinds) needs no plural. |
/// | `suspend` | The [path](FieldPath) of the boolean that holds the job back. Or `{field, suspended, running}`: a path and its two values. Or `{annotation}`: a key that stops the job while it is there. |
/// | `podSets` | A list of [`TemplateLayout`](crate::kinds::TemplateLayout)s. Each may also have the keys of the next table. A known kind needs none. |
/// | `active` | A test: some pod still runs. |
/// | `ready` | A test: all pods are ready. By default, `active`. |
/// | `succeeded`, `failed` | Tests, tried in this order. A kind with neither never finishes. |
/// | `message` | The path of the text that says how it ended. By default, the condition's message. |
/// | `priorityClass` | The path of a PriorityClass name that overrides the templates'. |
/// | `controllerName` | What the kind's controller is called in `spec.managedBy`. It lets [MultiKueue](crate::kueue::GenericJob::controller_name) run the kind in other clusters. |
/// | `skip` | A test: leave this object alone. |
/// | `elastic` | `true` if the controller follows its counts while the job runs, so that a job may be [elastic](crate::kueue::Options::elastic_jobs). The Ray kinds have that from the table. |
/// | `refuse` | A list of `{when, message}`: tests that the validating webhook refuses a job for. |
/// | `helperPods` | A list of `{name, when, template, default, imageFrom}`: single pods that the controller runs `when` a test holds, from a `default` template if the job has none at `template`. |
///
/// | Key of a pod set | Meaning |
/// |---|---|
/// | `resources` | The path of `requests` and `limits` that the controller gives the first container. |
/// | `requests` | By resource, the path of an amount that it gives that container. With either key, the template may be absent. |
/// | `minCount` | The path of the fewest pods that the job accepts, or `{annotation}`. A partial admission is written to the one `count`. |
/// | `reclaimable` | The path, under `status`, of the number of pods that have ended and will not be replaced. |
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

impl JobDescription {
    /// Checks and loads a description, such as one of the objects that [`manifest::read`] gives.
    ///
    /// # Errors
    ///
    /// If a key is unknown, missing or wrong.
    pub fn from_json(description: &Value) -> Result<Self, DescriptionError> {
        let known = Gvk::of_json(description)
            .as_ref()
            .and_then(KnownKind::find_for_queueing);
        let table = known.filter(|_| description["active"].is_null());
        let mut description = description.clone();
        if let (Some(table), Value::Object(keys)) = (table, &mut description) {
            for (key, value) in [
                ("suspend", json!(table.switch())),
                ("priorityClass", json!(table.priority_class_field())),
                ("controllerName", json!(table.controller_name())),
            ] {
                if !value.is_null() {
                    keys.entry(key).or_insert(value);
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
            fields.table_pods =
                known.filter(|known| known.assembly().is_some() || !known.layouts().is_empty());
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

    /// The description of a kind whose `apiVersion` and `kind` are enough; `None` for any other.
    pub fn known(gvk: &Gvk) -> Option<Self> {
        Self::from_json(&json!({"apiVersion": gvk.api_version(), "kind": gvk.kind()})).ok()
    }

    /// The descriptions of JobSet, MPIJob, PyTorchJob, RayCluster, RayJob and TFJob. This list does
    /// not grow: ask for other kinds with [`known`](Self::known), or take their files from this
    /// crate's `descriptions` folder.
    pub fn shipped() -> Vec<Self> {
        let documents = SHIPPED
            .iter()
            .flat_map(|text| manifest::parse("shipped description", text))
            .flatten();
        documents
            .filter_map(|document| Self::from_json(&document).ok())
            .collect()
    }

    /// The paths of its `podSets` that lead to nothing in `job`. An absent count is taken as 1 and an
    /// absent request as none, so in a dry run each of these may be a misspelling.
    pub fn absent_from(&self, job: &Value) -> Vec<FieldPath> {
        let paths = self.fields.pod_sets.iter().flat_map(sizing_fields);
        let absent = paths.filter(|(path, _)| path.expand(job).is_ok_and(|found| found.is_empty()));
        absent.map(|(path, _)| path.clone()).collect()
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
