//! The rules of RBAC roles.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde_json::{Value, json};
use workload_core::object::ApiResource;
use workload_core::reconcile::{Permission, Verb};

/// The rules that grant `permissions`: one for each resource, in a stable order.
pub(super) fn rules(permissions: impl Iterator<Item = Permission>) -> Vec<Rule> {
    let mut rules = BTreeMap::new();
    for permission in permissions {
        let mut rule = Rule::new(&permission.resource, []);
        rule.subresource = permission.subresource;
        let key = (rule.group.clone(), rule.plural.clone(), rule.subresource);
        let merged: &mut Rule = rules.entry(key).or_insert(rule);
        merged.verbs.extend(permission.verbs);
    }
    let granted = rules.into_values().filter(|rule| !rule.verbs.is_empty());
    granted.collect()
}

/// One rule of a role.
pub(super) struct Rule {
    pub(super) group: String,
    pub(super) plural: String,
    pub(super) subresource: Option<&'static str>,
    pub(super) name: Option<String>,
    pub(super) verbs: BTreeSet<Verb>,
}

impl Rule {
    pub(super) fn new(resource: &ApiResource, verbs: impl Into<BTreeSet<Verb>>) -> Self {
        Self {
            group: resource.gvk().group().to_owned(),
            plural: resource.plural().to_owned(),
            subresource: None,
            name: None,
            verbs: verbs.into(),
        }
    }

    pub(super) fn to_json(&self) -> Value {
        let resource = match self.subresource {
            Some(subresource) => format!("{}/{subresource}", self.plural),
            None => self.plural.clone(),
        };
        let verbs = self.verbs.iter().map(|verb| verb.as_str()).collect();
        let fields = [
            ("apiGroups", json!([self.group])),
            ("resources", json!([resource])),
            ("verbs", verbs),
        ];
        let name = self
            .name
            .iter()
            .map(|name| ("resourceNames", json!([name])));
        fields.into_iter().chain(name).collect()
    }
}

/// Written like `jobs.batch/status`.
impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.plural)?;
        if !self.group.is_empty() {
            write!(f, ".{}", self.group)?;
        }
        (self.subresource).map_or(Ok(()), |subresource| write!(f, "/{subresource}"))
    }
}
