use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::fields;
use crate::path::{FieldPath, PathError, Step};

/// Where a kind keeps one pod template, or with wildcards several, and how many pods each makes.
///
/// Wildcards in the other paths take the values that those of `template` took, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct TemplateLayout {
    /// The pod template: a mapping with `metadata` and `spec`.
    pub template: FieldPath,
    /// Whether an object without this template is an error rather than one with fewer pods.
    #[serde(default)]
    pub required: bool,
    /// The name of the pod set. Without it or `name_from`, the name is made of the keys and
    /// indexes that the wildcards took, or else is `main`. Names are put in lower case.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The field that holds the name of the pod set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name_from: Option<FieldPath>,
    /// Fields whose product is the number of replicas. With none, there is one.
    #[serde(default)]
    pub count: Vec<CountFactor>,
    /// The field that gives each replica several pods, as Ray's `numOfHosts` does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hosts: Option<FieldPath>,
    /// The pod label that holds a pod's rank, for topology-aware scheduling.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod_index_label: Option<String>,
    /// The pod label that holds the rank of a pod's sub-group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sub_group_index_label: Option<String>,
    /// The field that holds the number of sub-groups.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sub_group_count: Option<FieldPath>,
    // These four are keys of a job description, and only queueing reads them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) resources: Option<FieldPath>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) requests: BTreeMap<String, FieldPath>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) min_count: Option<MinCount>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reclaimable: Option<FieldPath>,
    #[serde(skip)]
    pub(super) rule: CountRule,
}

/// Where an object says with how few pods it can run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "write a path such as spec.minWorkers, or {annotation}"
)]
pub(crate) enum MinCount {
    Field(FieldPath),
    Annotation { annotation: String },
}

/// How a controller departs from the counts that are written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum CountRule {
    #[default]
    AsWritten,
    /// `replicas` is 0 if it is absent or the group is suspended, and is kept between `minReplicas`
    /// and `maxReplicas`.
    RayWorkers,
    /// One pod of each replica comes from the `leaderTemplate` beside this one, if there is one.
    LessTheLeader,
}

/// One factor of a pod count.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct CountFactor {
    /// The field that holds the number; 1 if it is absent.
    pub path: FieldPath,
    /// A field that caps the number when present, as a Job's `completions` caps `parallelism`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at_most: Option<FieldPath>,
}

/// How the pods of one template are ranked, for topology-aware scheduling.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PodIndexing {
    /// The pod label that holds a pod's rank.
    pub pod_index_label: Option<String>,
    /// The pod label that holds the rank of a pod's sub-group.
    pub sub_group_index_label: Option<String>,
    /// The number of sub-groups.
    pub sub_group_count: Option<i32>,
}

/// A pod template found in an object.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LocatedTemplate {
    /// Where it is, without wildcards.
    pub path: FieldPath,
    /// The name of its pod set.
    pub name: String,
    /// The number of replicas as it is written, where an absent count is 1. Go's AppWrapper takes
    /// this for the number of pods.
    pub replicas: i32,
    /// The number of pods: what the controller makes of `replicas`, times the hosts of each.
    pub count: i32,
    /// How its pods are ranked.
    pub indexing: PodIndexing,
}

/// An object that does not have the shape that its [`TemplateLayout`] describes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LayoutError {
    /// A field is missing or of the wrong type.
    #[error(transparent)]
    Path(#[from] PathError),
    /// A count is negative, fractional, too large or not a number.
    #[error("{path} is {found}, but a count is a whole number from 0 to 2147483647")]
    BadCount {
        /// Where the count is.
        path: FieldPath,
        /// What is there.
        found: Value,
    },
    /// A field that sizes the pods cannot be read.
    #[error("{path} is {found}, but it must be {expected}")]
    #[non_exhaustive]
    BadValue {
        /// Where it is.
        path: FieldPath,
        /// What is there.
        found: Value,
        /// What it should be.
        expected: &'static str,
    },
    /// A field that the kind leaves optional is needed for queueing.
    #[error("{path} is missing: {why}")]
    #[non_exhaustive]
    Needed {
        /// The field.
        path: FieldPath,
        /// What it is needed for.
        why: &'static str,
    },
    /// The counts of one template multiply to more than Kubernetes can hold.
    #[error("{template} would make more than 2147483647 pods")]
    TooManyPods {
        /// Where the template is.
        template: FieldPath,
    },
    /// The kind has no fixed place for pod templates.
    #[error("the kind {kind} has no fixed place for pod templates")]
    NoLayout {
        /// Its name.
        kind: String,
    },
}

impl CountFactor {
    pub(super) fn new(path: FieldPath) -> Self {
        Self {
            path,
            at_most: None,
        }
    }
}

impl LocatedTemplate {
    pub(crate) fn single(name: &str, path: FieldPath) -> Self {
        Self {
            path,
            name: name.to_owned(),
            replicas: 1,
            count: 1,
            indexing: PodIndexing::default(),
        }
    }
}

impl TemplateLayout {
    /// `template`, and `replicas` beside it.
    pub(super) fn replicated(parent: &str) -> Self {
        let parent = fields::path(parent);
        Self {
            template: parent.key("template"),
            count: vec![CountFactor::new(parent.key("replicas"))],
            ..Self::default()
        }
    }

    pub(super) fn required(self) -> Self {
        Self {
            required: true,
            ..self
        }
    }

    /// This layout with its counts taken as they are written.
    pub(crate) fn as_written(&self) -> Self {
        Self {
            rule: CountRule::AsWritten,
            ..self.clone()
        }
    }

    /// The templates that this layout finds in `object`.
    ///
    /// # Errors
    ///
    /// If a required template is missing, a field has the wrong type, or a count is not one.
    pub fn locate(&self, object: &Value) -> Result<Vec<LocatedTemplate>, LayoutError> {
        let paths = self.template.expand(object)?;
        if self.required && paths.is_empty() {
            return Err(PathError::Missing {
                path: self.template.clone(),
            }
            .into());
        }
        paths
            .into_iter()
            .map(|path| self.read(object, path))
            .collect()
    }

    pub(crate) fn locate_all(
        layouts: &[Self],
        object: &Value,
    ) -> Result<Vec<LocatedTemplate>, LayoutError> {
        let mut found = Vec::new();
        for layout in layouts {
            found.extend(layout.locate(object)?);
        }
        Ok(found)
    }

    fn read(&self, object: &Value, path: FieldPath) -> Result<LocatedTemplate, LayoutError> {
        if !path.get(object)?.is_object() {
            return Err(PathError::WrongType {
                path,
                expected: "a mapping",
            }
            .into());
        }
        let number = |field: Option<&FieldPath>| match field {
            Some(field) => read_count(object, field.bind(&self.template, &path)),
            None => Ok(None),
        };
        let times = |a: i32, b| {
            a.checked_mul(b).ok_or_else(|| LayoutError::TooManyPods {
                template: path.clone(),
            })
        };

        let mut replicas = 1;
        for factor in &self.count {
            let cap = number(factor.at_most.as_ref())?.unwrap_or(i32::MAX);
            replicas = times(replicas, number(Some(&factor.path))?.unwrap_or(1).min(cap))?;
        }
        let hosts = number(self.hosts.as_ref())?.unwrap_or(1).max(1);
        let count = match (self.rule, path.parent()) {
            (CountRule::RayWorkers, Some(group)) => times(ray_replicas(object, &group)?, hosts)?,
            (CountRule::LessTheLeader, Some(group)) => {
                let has_leader = group.key("leaderTemplate").find(object)?.is_some();
                times(replicas, hosts - i32::from(has_leader))?
            }
            _ => times(replicas, hosts)?,
        };
        let indexing = PodIndexing {
            pod_index_label: self.pod_index_label.clone(),
            sub_group_index_label: self.sub_group_index_label.clone(),
            sub_group_count: number(self.sub_group_count.as_ref())?
                .or(self.sub_group_count.as_ref().map(|_| 1)),
        };
        Ok(LocatedTemplate {
            name: self.name_at(object, &path)?.to_lowercase(),
            path,
            replicas,
            count,
            indexing,
        })
    }

    fn name_at(&self, object: &Value, template: &FieldPath) -> Result<String, PathError> {
        if let Some(field) = &self.name_from {
            let path = field.bind(&self.template, template);
            let name = path.get(object)?.as_str().map(str::to_owned);
            return name.ok_or(PathError::WrongType {
                path,
                expected: "a string",
            });
        }
        let choices = self
            .template
            .choices(template)
            .filter_map(|choice| match choice {
                Step::Key(key) => Some(key.clone()),
                Step::Index(index) => Some(index.to_string()),
                Step::AnyKey | Step::AnyIndex => None,
            });
        let parts: Vec<String> = self.name.iter().cloned().chain(choices).collect();
        Ok(if parts.is_empty() {
            "main".to_owned()
        } else {
            parts.join("-")
        })
    }
}

fn ray_replicas(object: &Value, group: &FieldPath) -> Result<i32, LayoutError> {
    if group.key("suspend").find(object)? == Some(&Value::Bool(true)) {
        return Ok(0);
    }
    let count = |key| read_count(object, group.key(key));
    let wanted = count("replicas")?.max(count("minReplicas")?).unwrap_or(0);
    Ok(wanted.min(count("maxReplicas")?.unwrap_or(i32::MAX)))
}

fn read_count(object: &Value, path: FieldPath) -> Result<Option<i32>, LayoutError> {
    let Some(found) = path.find(object)? else {
        return Ok(None);
    };
    match found.as_u64().and_then(|count| i32::try_from(count).ok()) {
        Some(count) => Ok(Some(count)),
        None => Err(LayoutError::BadCount {
            path,
            found: found.clone(),
        }),
    }
}
