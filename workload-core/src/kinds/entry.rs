//! One row of the table, and how it is read.

use std::fmt;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::assembly::Assembly;
use super::fields::{grace_seconds, text, true_condition};
use super::layout::{LayoutError, LocatedTemplate, TemplateLayout};
use super::pods::ExpectedPods;
use super::scaling::Scaling;
use super::switch::Switch;
use crate::object::{ApiResource, Gvk};
use crate::path::{FieldPath, PathError, Step};

/// A condition's time is rounded down, and may precede the deletion of the pods.
const LAG_SECONDS: i64 = 2;
/// Controllers shorten a long name before they add to it, but keep at least this much.
const KEPT_OF_NAME: usize = 40;

/// What one kind means. Its methods take a whole object of that kind, as JSON.
#[derive(Debug)]
pub struct KnownKind {
    pub(super) resource: ApiResource,
    pub(super) owner_role: OwnerRole,
    pub(super) wrapped_by_default: bool,

    pub(super) layouts: Vec<TemplateLayout>,
    pub(super) assembly: Option<Assembly>,
    /// Finds templates under names that `layouts` lacks, which the controller runs all the same.
    pub(super) other_roles: Option<TemplateLayout>,
    /// Adds the controller's own containers.
    pub(super) complete_pods: fn(&Value, &mut [ExpectedPods]),
    pub(super) helper_pod: fn(&Value) -> Option<ExpectedPods>,
    pub(super) template_change: TemplateChange,
    /// The kinds that stand between an object and its pods, and own those in its place.
    pub(super) pod_owners: Vec<Gvk>,
    /// The labels, one for each group, that the controller gives its pods if there is no `spec.selector`.
    pub(super) pod_labels: fn(&Value) -> Vec<(&'static str, &str)>,

    pub(super) suspend: Option<FieldPath>,
    /// A field whose change makes the controller start new pods beside those that run.
    pub(super) surges_on: Option<FieldPath>,
    pub(super) priority_class: Option<FieldPath>,
    /// What the controller is called in `spec.managedBy`, if the kind has that field there.
    pub(super) controller_name: Option<&'static str>,
    /// A field, and the value with which the controller ends the pods that outlast the job.
    pub(super) clean_up: Option<(FieldPath, &'static str)>,
    /// How many seconds after its end the controller deletes the object.
    pub(super) time_to_live: Option<FieldPath>,
    pub(super) borrows_pods: fn(&Value) -> bool,
    pub(super) refusals: fn(&Value) -> Vec<Refusal>,
    pub(super) scaling: Scaling,
    /// Whether the controller makes a pod from a template once the object is being deleted.
    pub(super) cleans_up_in_a_pod: fn(&Value) -> bool,

    pub(super) active: fn(&Value) -> bool,
    /// When a suspension was reported, for a controller that does so while the pods terminate.
    pub(super) suspended_since: fn(&Value) -> Option<Timestamp>,
    pub(super) ready: fn(&Value) -> bool,
    /// How many pods of one template are done, and will never be made again.
    pub(super) reclaimable: fn(&Value, &LocatedTemplate) -> i32,
    pub(super) outcome: Option<fn(&Value) -> Option<Outcome>>,
}

/// What a kind is to the search for a queued ancestor, which needs permission to read all but
/// [`Neither`](Self::Neither).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum OwnerRole {
    /// Kueue queues it by default, and what it creates runs on its quota.
    Queued,
    /// It is never queued itself, but may belong to one that is.
    Relay,
    /// The search ends at it.
    Neither,
}

/// What becomes of running pods when their template changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TemplateChange {
    /// The controller replaces them.
    RolledOut,
    /// They stay as they are, or the change is refused.
    Ignored,
    /// As `Ignored`, and they belong to objects that the controller made, not to this one.
    IgnoredByChildren,
}

/// How an object ended. It displays as `succeeded`, or as `failed` and why.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcome {
    /// Whether it completed, rather than failed.
    pub succeeded: bool,
    /// The controller's reason, in one word; it may be empty.
    pub reason: String,
    /// The controller's message; it may be empty.
    pub message: String,
}

/// A setting with which an object's pods would not stay within their quota. It displays as what to
/// do about that.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub enum Refusal {
    /// This field turns on an autoscaler.
    Autoscaling(FieldPath),
    /// Without this field, the pods stay after the job has ended. That does no harm where an owner
    /// deletes the job, as an AppWrapper does.
    NoShutdown(FieldPath),
    /// This field has the driver run outside the job's pods.
    OutsideDriver(FieldPath),
}

impl KnownKind {
    /// An entry that says nothing, and that no generated role names.
    pub(super) fn new(api_version: &'static str, kind: &'static str, plural: &'static str) -> Self {
        Self {
            resource: ApiResource::from_static(api_version, kind, plural),
            owner_role: OwnerRole::Neither,
            wrapped_by_default: false,
            layouts: Vec::new(),
            assembly: None,
            other_roles: None,
            complete_pods: |_, _| {},
            helper_pod: |_| None,
            template_change: TemplateChange::Ignored,
            pod_owners: Vec::new(),
            pod_labels: |_| Vec::new(),
            suspend: None,
            surges_on: None,
            priority_class: None,
            controller_name: None,
            clean_up: None,
            time_to_live: None,
            borrows_pods: |_| false,
            refusals: |_| Vec::new(),
            scaling: Scaling::Fixed,
            cleans_up_in_a_pod: |_| false,
            active: |_| false,
            suspended_since: |_| None,
            ready: |_| false,
            reclaimable: |_, _| 0,
            outcome: None,
        }
    }

    /// The kind and its plural.
    pub fn resource(&self) -> &ApiResource {
        &self.resource
    }

    /// What it is to the search for a queued ancestor.
    #[doc(hidden)]
    pub fn owner_role(&self) -> OwnerRole {
        self.owner_role
    }

    /// Whether an AppWrapper may hold it without being configured to.
    #[doc(hidden)]
    pub fn is_wrapped_by_default(&self) -> bool {
        self.wrapped_by_default
    }

    /// Where objects of this kind keep pod templates, in the order that Kueue lists them.
    /// AppWrapper and `TrainJob` have no fixed place for them.
    #[doc(hidden)]
    pub fn layouts(&self) -> &[TemplateLayout] {
        &self.layouts
    }

    /// The pod templates that `object` has, and how many pods the controller makes of each.
    ///
    /// # Errors
    ///
    /// If a required template is missing, a field has the wrong type or a count is not one, and for
    /// a kind that has no fixed place for its templates.
    pub fn locate(&self, object: &Value) -> Result<Vec<LocatedTemplate>, LayoutError> {
        if self.layouts.is_empty() {
            let kind = self.resource.gvk().kind().to_owned();
            return Err(LayoutError::NoLayout { kind });
        }
        let mut found = TemplateLayout::locate_all(&self.layouts, object)?;
        let mut others = TemplateLayout::locate_all(self.other_roles.as_slice(), object)?;
        others.retain(|other| !found.iter().any(|known| known.path == other.path));
        found.extend(others);
        Ok(found)
    }

    /// All the pods that the controller runs for `object`, which is what to charge for it: those of
    /// [`locate`](Self::locate), and then any that it adds, such as a RayJob's submitter.
    ///
    /// # Errors
    ///
    /// As [`locate`](Self::locate).
    pub fn pods(&self, object: &Value) -> Result<Vec<ExpectedPods>, LayoutError> {
        let mut pods = self.pods_without_helper(object)?;
        pods.extend(self.helper_pod(object));
        Ok(pods)
    }

    pub(crate) fn pods_without_helper(
        &self,
        object: &Value,
    ) -> Result<Vec<ExpectedPods>, LayoutError> {
        if let Some(assembly) = &self.assembly {
            return (assembly.pods)(object);
        }
        let located = self.locate(object)?.into_iter();
        let pods = located.map(|located| ExpectedPods::at(located, object));
        let mut pods = pods.collect::<Result<Vec<_>, _>>()?;
        (self.complete_pods)(object, &mut pods);
        Ok(pods)
    }

    pub(crate) fn helper_pod(&self, object: &Value) -> Option<ExpectedPods> {
        (self.helper_pod)(object)
    }

    pub(crate) fn assembly(&self) -> Option<&Assembly> {
        self.assembly.as_ref()
    }

    pub(crate) fn switch(&self) -> Option<Switch> {
        let own = self.assembly.as_ref().map(|it| it.switch.clone());
        own.or_else(|| self.suspend.clone().map(Switch::Flag))
    }

    /// The field that must not change, as it does from `old` to `new`, while the pods run.
    pub(crate) fn surge(&self, old: &Value, new: &Value) -> Option<&FieldPath> {
        let changes = |field: &&FieldPath| field.get(old).ok() != field.get(new).ok();
        self.surges_on.as_ref().filter(changes)
    }

    pub(crate) fn reclaimable(&self, object: &Value, pods: &LocatedTemplate) -> i32 {
        (self.reclaimable)(object, pods)
    }

    pub(crate) fn pod_labels<'a>(&self, object: &'a Value) -> Vec<(&'static str, &'a str)> {
        (self.pod_labels)(object)
    }

    pub(crate) fn controls_its_pods(&self) -> bool {
        self.pod_owners.is_empty() && !self.layouts.is_empty()
    }

    pub(crate) fn controller_name(&self) -> Option<&'static str> {
        self.controller_name
    }

    pub(crate) fn scaling(&self) -> Scaling {
        self.scaling
    }

    pub(crate) fn cleans_up_in_a_pod(&self, object: &Value) -> bool {
        (self.cleans_up_in_a_pod)(object)
    }

    pub(crate) fn template_change(&self) -> TemplateChange {
        self.template_change
    }

    /// Has the controller end the pods that outlast the job, unless `object` says what to do.
    pub(crate) fn ask_for_clean_up(&self, object: &mut Value) -> Result<(), PathError> {
        if let Some((field, value)) = &self.clean_up
            && field.find(object)?.is_none()
        {
            *field.entry(object)? = (*value).into();
        }
        Ok(())
    }

    /// Whether the controller may have made `owner`, a pod's, for the object called `name`, as a
    /// Deployment's makes a ReplicaSet. Only its kind and name are looked at.
    #[doc(hidden)]
    pub fn may_have_made(&self, name: &str, owner: &OwnerReference) -> bool {
        let stem: String = name.chars().take(KEPT_OF_NAME).collect();
        let found = Gvk::of_owner(owner);
        let is_found = |kind: &Gvk| (kind.group(), kind.kind()) == (found.group(), found.kind());
        self.pod_owners.iter().any(is_found) && owner.name.starts_with(&stem)
    }

    /// How long after its end the controller deletes `object`, if that says so in a valid way.
    #[doc(hidden)]
    pub fn time_to_live(&self, object: &Value) -> Option<Duration> {
        let seconds = self.time_to_live.as_ref()?.get(object).ok()?.as_u64()?;
        Some(Duration::from_secs(seconds))
    }

    /// Removes the [`time_to_live`](Self::time_to_live). One that is malformed stays, for the API
    /// server to refuse.
    #[doc(hidden)]
    pub fn remove_time_to_live(&self, object: &mut Value) {
        if self.time_to_live(object).is_some()
            && let Some(field) = &self.time_to_live
            && let (Some(Step::Key(key)), Some(holder)) = (field.steps().last(), field.parent())
            && let Ok(Value::Object(fields)) = holder.get_mut(object)
        {
            fields.remove(key);
        }
    }

    /// Whether `object` runs on the pods of another, as a RayJob with a `clusterSelector` does.
    #[doc(hidden)]
    pub fn borrows_pods(&self, object: &Value) -> bool {
        (self.borrows_pods)(object)
    }

    /// Why `object` cannot be queued as it is.
    #[doc(hidden)]
    pub fn refusals(&self, object: &Value) -> Vec<Refusal> {
        (self.refusals)(object)
    }

    /// The boolean that makes the controller stop an object's pods, if the kind has one.
    #[doc(hidden)]
    pub fn suspend_field(&self) -> Option<&FieldPath> {
        self.suspend.as_ref()
    }

    /// The field that names a PriorityClass for all of an object's pods, if the kind has one.
    #[doc(hidden)]
    pub fn priority_class_field(&self) -> Option<&FieldPath> {
        self.priority_class.as_ref()
    }

    /// Whether `object` is asked to be suspended. It may still be [active](Self::is_active).
    pub fn is_suspended(&self, object: &Value) -> bool {
        let field = self.suspend.as_ref();
        field.is_some_and(|field| field.get(object).is_ok_and(|suspend| *suspend == true))
    }

    /// Whether, by its status, `object` may still have pods.
    pub fn is_active(&self, object: &Value) -> bool {
        (self.active)(object)
    }

    /// For a suspended object whose status leaves out terminating pods, when their grace period ends.
    pub(crate) fn terminating_until(&self, object: &Value) -> Option<Timestamp> {
        let since = (self.suspended_since)(object)?;
        let grace = |pods: &ExpectedPods| grace_seconds(&pods.template);
        let longest = self.pods(object).ok()?.iter().map(grace).max()?;
        let allowed = SignedDuration::from_secs(longest.saturating_add(LAG_SECONDS));
        Some(since.checked_add(allowed).unwrap_or(Timestamp::MAX))
    }

    /// Whether, by its status, the pods of `object` are ready or have succeeded.
    pub fn is_ready(&self, object: &Value) -> bool {
        (self.ready)(object)
    }

    /// Whether objects of this kind run to an end.
    #[doc(hidden)]
    pub fn can_finish(&self) -> bool {
        self.outcome.is_some()
    }

    /// How `object` ended, if it has. Only its `status` is read.
    pub fn outcome(&self, object: &Value) -> Option<Outcome> {
        self.outcome?(object)
    }
}

impl Outcome {
    /// With the `reason` and `message` of a condition or a status.
    pub(super) fn new(succeeded: bool, report: &Value) -> Self {
        Self {
            succeeded,
            reason: text(&report["reason"]).to_owned(),
            message: text(&report["message"]).to_owned(),
        }
    }

    /// By the condition `success`, or else `Failed`.
    pub(super) fn of_conditions(object: &Value, success: &str) -> Option<Self> {
        let ended = |type_, succeeded| Some(Self::new(succeeded, true_condition(object, type_)?));
        ended(success, true).or_else(|| ended("Failed", false))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.succeeded {
            return f.write_str("succeeded");
        }
        f.write_str("failed")?;
        let mut said = [&self.reason, &self.message].into_iter();
        said.try_for_each(|text| {
            if text.is_empty() {
                Ok(())
            } else {
                write!(f, ": {text}")
            }
        })
    }
}

impl Refusal {
    /// The field to change.
    pub fn field(&self) -> &FieldPath {
        match self {
            Self::Autoscaling(field) | Self::NoShutdown(field) | Self::OutsideDriver(field) => {
                field
            }
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Autoscaling(field) => write!(
                f,
                "turn {field} off, since the autoscaler would add pods that have no quota"
            ),
            Self::OutsideDriver(field) => {
                write!(
                    f,
                    "set {field} to cluster, or the driver would run without quota"
                )
            }
            Self::NoShutdown(field) => {
                write!(f, "set {field}, or the cluster would outlive its quota")
            }
        }
    }
}
