//! Where the pod templates and pod counts of well-known kinds are.
//!
//! Sessions, queueing and AppWrapper all read this one table. It covers Pod, Job, Deployment,
//! StatefulSet, JobSet, PyTorchJob, TFJob, MPIJob, RayCluster and RayJob.
//!
//! ```
//! use serde_json::json;
//! use workload_core::{kinds::KnownKind, object::Gvk};
//!
//! let job = json!({"spec": {"parallelism": 3, "completions": 2, "template": {"spec": {}}}});
//! let kind = KnownKind::find(&Gvk::new("batch/v1", "Job")).ok_or("unknown kind")?;
//! let templates = kind.locate(&job)?;
//! assert_eq!(templates[0].path.to_string(), "spec.template");
//! assert_eq!(templates[0].count, 2);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod layout;
mod table;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub use layout::{CountFactor, LayoutError, LocatedTemplate, PodIndexing, TemplateLayout};
pub(crate) use table::JOB_INDEX_LABEL;

use crate::object::{ApiResource, Gvk};

/// A row of the table.
#[derive(Debug)]
pub struct KnownKind {
    resource: ApiResource,
    layouts: Vec<TemplateLayout>,
}

impl KnownKind {
    /// The whole table.
    pub fn all() -> &'static [Self] {
        &table::KINDS
    }

    /// The row with exactly this group, version and kind.
    pub fn find(gvk: &Gvk) -> Option<&'static Self> {
        Self::all().iter().find(|kind| kind.resource.gvk() == gvk)
    }

    /// The kind and its plural.
    pub fn resource(&self) -> &ApiResource {
        &self.resource
    }

    /// Where objects of this kind keep pod templates, in the order that Kueue lists them.
    pub fn layouts(&self) -> &[TemplateLayout] {
        &self.layouts
    }

    /// The pod templates that `object` has.
    ///
    /// # Errors
    ///
    /// As [`TemplateLayout::locate`].
    pub fn locate(&self, object: &Value) -> Result<Vec<LocatedTemplate>, LayoutError> {
        TemplateLayout::locate_all(&self.layouts, object)
    }
}
