//! The keys of a description.

use serde::Deserialize;
use serde_json::Value;

use super::predicate::Predicate;
use crate::kinds::{KnownKind, Switch, TemplateLayout};
use crate::path::FieldPath;

#[derive(Debug, Deserialize)]
#[serde(
    rename_all = "camelCase",
    deny_unknown_fields,
    expecting = "a job description"
)]
pub(super) struct Fields {
    pub(super) api_version: String,
    pub(super) kind: String,
    pub(super) plural: Option<String>,
    pub(super) suspend: Switch,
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
    pub(super) controller_name: Option<String>,
    pub(super) skip: Option<Predicate>,
    pub(super) elastic: Option<bool>,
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
