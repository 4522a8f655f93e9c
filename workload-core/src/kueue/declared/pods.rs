//! The pods that a description finds in an object.

use serde_json::Value;

use super::beside;
use super::fields::{Fields, HelperPod};
use crate::kinds::{Assembly, ExpectedPods, KnownKind, LocatedTemplate, Scaling, TemplateLayout};
use crate::kueue::{JobError, PodSet};
use crate::path::FieldPath;

impl Fields {
    pub(super) fn assembly(&self) -> Option<&'static Assembly> {
        self.table_pods?.assembly()
    }

    pub(super) fn scaling(&self) -> Scaling {
        let known = self.table.map_or(Scaling::Fixed, KnownKind::scaling);
        match (self.elastic, known) {
            (Some(false), _) => Scaling::Fixed,
            (Some(true), Scaling::Fixed) => Scaling::BySpec,
            _ => known,
        }
    }

    pub(super) fn pods(&self, object: &Value) -> Result<Vec<ExpectedPods>, JobError> {
        let pods = match self.table_pods {
            Some(table) => table.pods_without_helper(object)?,
            None => beside::pods(&self.pod_sets, object)?,
        };
        self.with_helpers(pods, object)
    }

    /// The pods by the object's own counts and containers, without what its controller makes of
    /// them. Version 0.1.0 charged for these, and so does Kueue.
    pub(super) fn pods_as_written(&self, object: &Value) -> Result<Vec<ExpectedPods>, JobError> {
        let Some(table) = self.table_pods.filter(|table| table.assembly().is_none()) else {
            return self.pods(object);
        };
        let layouts: Vec<_> = table
            .layouts()
            .iter()
            .map(TemplateLayout::as_written)
            .collect();
        self.with_helpers(ExpectedPods::of(&layouts, object)?, object)
    }

    fn with_helpers(
        &self,
        mut pods: Vec<ExpectedPods>,
        object: &Value,
    ) -> Result<Vec<ExpectedPods>, JobError> {
        if let (Some(table), []) = (self.table, self.helper_pods.as_slice()) {
            pods.extend(table.helper_pod(object));
        }
        for helper in &self.helper_pods {
            if helper.when.holds(object) {
                pods.push(helper.pod(object)?);
            }
        }
        Ok(pods)
    }
}

impl HelperPod {
    fn pod(&self, object: &Value) -> Result<ExpectedPods, JobError> {
        let default = || {
            let mut template = self.default.clone();
            if let Some(Value::Object(container)) = template.pointer_mut("/spec/containers/0")
                && let Some(image) = text(self.image_from.as_ref(), object)
            {
                container.insert("image".to_owned(), image.into());
            }
            template
        };
        Ok(ExpectedPods {
            template: self.template.find(object)?.cloned().unwrap_or_else(default),
            located: LocatedTemplate::single(&self.name, self.template.clone()),
        })
    }
}

pub(super) fn pod_sets(pods: &[ExpectedPods]) -> Result<Vec<PodSet>, JobError> {
    let pod_set = |ExpectedPods { located, template }: &ExpectedPods| {
        Ok(PodSet::new(&located.name, located.count, template)?.with_indexing(&located.indexing))
    };
    pods.iter().map(pod_set).collect()
}

/// The text at `path`, unless it is absent or empty.
pub(super) fn text<'a>(path: Option<&FieldPath>, object: &'a Value) -> Option<&'a str> {
    let found = path?.get(object).ok()?.as_str();
    found.filter(|text| !text.is_empty())
}
