use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::beside::{Beside, blank_template};
use super::description::JobDescription;
use super::fields::Fields;
use super::placement::place;
use super::pods::{pod_sets, text};
use super::predicate::Predicate;
use crate::admission::FieldError;
use crate::kinds::{ExpectedPods, KnownKind, Refusal, Scaling, Switch};
use crate::kueue::elastic::marks::is_gated;
use crate::kueue::podset::equivalence;
use crate::kueue::{
    Completion, GenericJob, JobError, JobKind, PodSet, PodSetInfo, ReclaimablePods, Workload, keys,
};
use crate::path::{FieldPath, PathError};

/// The annotation of a job of a known kind, or one with a stop annotation, that has been started or stopped here.
const LAST_RUN: &str = "workload-core/last-run";
/// It was admitted for all the pods that the table of known kinds expects.
const FULLY_CHARGED: &str = "fully-charged";
const STOPPED: &str = "stopped";
const HANGS_WHEN_DELETED: &str = "turn fault tolerance off in an elastic job, since the pod that \
                                  cleans up after its deletion would stay gated";

/// An object read through a [`JobDescription`]. It serializes as the object.
#[derive(Clone, Debug)]
pub struct DeclaredJob {
    fields: Arc<Fields>,
    object: Value,
}

impl JobKind<DeclaredJob> {
    /// The kind that `description` describes. An operator refuses to start if the served schema
    /// lacks one of the description's paths, or has it with another type.
    pub fn declared(description: JobDescription) -> Self {
        let JobDescription {
            resource,
            fields,
            expected,
        } = description;
        let controller_name = fields.controller_name.clone();
        let may_scale = fields.scaling() != Scaling::Fixed;
        Self::with_decoder(resource, move |object| {
            fields.suspend.check(object)?;
            if let Some(assembly) = fields.assembly() {
                (assembly.check)(object)?;
            }
            Ok(DeclaredJob {
                fields: fields.clone(),
                object: object.clone(),
            })
        })
        .expecting(expected)
        .run_by(controller_name)
        .scalable(may_scale)
    }
}

impl DeclaredJob {
    /// Applies `change` to the template of each of `pods` with its info, or on an error to none.
    fn change_templates(
        &mut self,
        pods: Vec<ExpectedPods>,
        infos: &[PodSetInfo],
        change: impl Fn(&PodSetInfo, &mut Value) -> Result<(), JobError>,
    ) -> Result<bool, JobError> {
        if pods.len() != infos.len() {
            return Err(JobError::InfoCount {
                expected: pods.len(),
                found: infos.len(),
            });
        }
        let mut object = self.object.clone();
        for (pods, info) in pods.into_iter().zip(infos) {
            if let Some(assembly) = self.fields.assembly() {
                let mut assembled = pods.template.clone();
                change(info, &mut assembled)?;
                place(assembly, &mut object, &pods, &PodSetInfo::read(&assembled)?)?;
                continue;
            }
            let beside = Beside::of(&self.fields.pod_sets, &pods);
            let template = pods.located.path.entry(&mut object)?;
            if template.is_null() {
                *template = beside.map_or_else(|| pods.template.clone(), |_| blank_template());
            }
            change(info, template)?;
            if let Some(beside) = beside
                && beside.min_count(&object)?.is_some()
                && info.count != pods.located.count
                && !self.is_stopped_by_user()
            {
                beside.resize(&mut object, info.count)?;
            }
        }
        Ok(std::mem::replace(&mut self.object, object) != self.object)
    }

    fn last_run(&self) -> Option<&str> {
        self.object["metadata"]["annotations"][LAST_RUN].as_str()
    }

    fn set_last_run(&mut self, state: &str) -> Result<(), PathError> {
        if self.fields.table_pods.is_some()
            || matches!(self.fields.suspend, Switch::Annotation { .. })
        {
            let annotations = FieldPath::default().key("metadata").key("annotations");
            *annotations.key(LAST_RUN).entry(&mut self.object)? = state.into();
        }
        Ok(())
    }

    /// Whether it may have been admitted for its pods as they are written, which can be too few.
    fn may_be_undercharged(&self) -> bool {
        self.fields.table_pods.is_some() && self.last_run() != Some(FULLY_CHARGED)
    }

    /// Whether its pods differ from those of `old` in a way that such an admission would not show.
    fn changes_unnoticed(&self, old: &Self) -> bool {
        let charge = |pods: Result<Vec<ExpectedPods>, JobError>| {
            let sets = pod_sets(&pods.ok()?).ok()?.into_iter();
            let sizes = sets.map(|set| Some((set.count, set.requests_per_pod().ok()?)));
            sizes.collect::<Option<Vec<_>>>()
        };
        let real = |job: &Self| charge(job.fields.pods(&job.object));
        let written = |job: &Self| charge(job.fields.pods_as_written(&job.object));
        !old.is_suspended()
            && !self.is_suspended()
            && self.may_be_undercharged()
            && real(self) != real(old)
            && written(self) == written(old)
    }

    fn refusals(&self) -> Vec<String> {
        let table = self.fields.table.iter();
        let known = table.flat_map(|table| table.refusals(&self.object));
        let own = self.fields.refuse.iter();
        let own = own.filter(|rule| rule.when.holds(&self.object));
        let is_elastic = self.is_elastic();
        let known = known.filter(|it| !(is_elastic && matches!(it, Refusal::Autoscaling(_))));
        let known = known.map(|refusal| refusal.to_string());
        let hangs = (self.fields.table)
            .filter(|table| is_elastic && table.cleans_up_in_a_pod(&self.object))
            .map(|_| HANGS_WHEN_DELETED.to_owned());
        let own = own.map(|rule| rule.message.clone());
        known.chain(hangs).chain(own).collect()
    }

    /// Whether the pods that it gains wait for quota. A child's do only if it has its owner's gate.
    fn is_elastic(&self) -> bool {
        let metadata = &self.object["metadata"];
        let is_gated = || self.pod_sets().is_ok_and(|sets| sets.iter().all(is_gated));
        metadata["annotations"][keys::ELASTIC_JOB] == "true"
            && self.scaling() != Scaling::Fixed
            && (metadata["ownerReferences"][0].is_null() || is_gated())
    }

    /// By the description's own test if it has one, and else by the table.
    fn test(&self, own: Option<&Predicate>, known: fn(&KnownKind, &Value) -> bool) -> Option<bool> {
        let own = own.map(|test| test.holds(&self.object));
        own.or_else(|| Some(known(self.fields.table?, &self.object)))
    }

    /// Whether somebody else, or a culler, has put the stop annotation on a job that has run. It then
    /// asks for no pods until they take that off. An admission would otherwise undo their stop.
    fn is_stopped_by_user(&self) -> bool {
        self.last_run().is_some() && self.fields.suspend.was_set_by_another(&self.object)
    }

    /// The field whose edit would have the controller start pods beside those that are charged.
    fn surge(&self, old: &Self) -> Option<&FieldPath> {
        let runs = !old.is_suspended() && !self.is_suspended();
        self.fields
            .table
            .filter(|_| runs)?
            .surge(&old.object, &self.object)
    }
}

impl GenericJob for DeclaredJob {
    fn is_suspended(&self) -> bool {
        self.fields.suspend.is_on(&self.object)
    }

    fn suspend(&mut self) {
        // Decoding has checked that the path leads through mappings.
        let _ = self.fields.suspend.set(&mut self.object, true);
    }

    fn pod_sets(&self) -> Result<Vec<PodSet>, JobError> {
        let pods = self.fields.pods(&self.object)?;
        let mut sets = pod_sets(&pods)?;
        for (set, pods) in sets.iter_mut().zip(&pods) {
            if self.is_stopped_by_user() {
                set.count = 0;
            } else if let Some(beside) = Beside::of(&self.fields.pod_sets, pods) {
                // Kueue takes no minimum below 1.
                let least = beside.min_count(&self.object)?.filter(|_| set.count > 0);
                set.min_count = least.map(|least| least.max(1));
            }
        }
        Ok(sets)
    }

    fn run(&mut self, infos: &[PodSetInfo]) -> Result<(), JobError> {
        if self.is_stopped_by_user() {
            return Ok(());
        }
        let mut started = self.clone();
        started.change_templates(
            self.fields.pods(&self.object)?,
            infos,
            PodSetInfo::merge_into,
        )?;
        self.fields.suspend.set(&mut started.object, false)?;
        if let Some(table) = self.fields.table {
            table.ask_for_clean_up(&mut started.object)?;
        }
        started.set_last_run(FULLY_CHARGED)?;
        *self = started;
        Ok(())
    }

    fn restore(&mut self, infos: &[PodSetInfo]) -> Result<bool, JobError> {
        let pods = self.fields.pods(&self.object)?;
        let restore = |info: &PodSetInfo, template: &mut Value| info.restore(template).map(drop);
        // A new elastic job is given its gate this way.
        let has_run = !self.is_suspended()
            || self.last_run().is_some()
            || pod_sets(&pods)?
                .iter()
                .any(|set| set.started_by().is_some());
        let changed = self.change_templates(pods, infos, restore)?;
        if has_run {
            self.set_last_run(STOPPED)?;
        }
        Ok(changed)
    }

    fn finished(&self) -> Option<Completion> {
        let (fields, object) = (&self.fields, &self.object);
        let own_message = text(fields.message.as_ref(), object);
        if let (Some(table), None, None) = (fields.table, &fields.succeeded, &fields.failed) {
            let mut outcome = table.outcome(object)?;
            outcome.message = own_message.map_or(outcome.message, str::to_owned);
            return Some(outcome.into());
        }
        let message = |test: &Option<Predicate>| {
            let met = test.as_ref().filter(|test| test.holds(object))?;
            Some(
                own_message
                    .or_else(|| met.message(object))
                    .unwrap_or_default()
                    .to_owned(),
            )
        };
        message(&fields.succeeded)
            .map(Completion::Succeeded)
            .or_else(|| message(&fields.failed).map(Completion::Failed))
    }

    fn is_active(&self) -> bool {
        self.test(self.fields.active.as_ref(), KnownKind::is_active) == Some(true)
    }

    fn terminating_until(&self) -> Option<Timestamp> {
        // One that has never run is reported as suspended too.
        self.last_run()?;
        self.fields.table?.terminating_until(&self.object)
    }

    /// The containers that a known kind's controller adds follow from the job, not from our version.
    fn computes_pods(&self) -> bool {
        false
    }

    fn accepts_running(&self, workload: &Workload) -> bool {
        let as_written = || pod_sets(&self.fields.pods_as_written(&self.object)?);
        self.may_be_undercharged()
            && as_written().is_ok_and(|sets| equivalence::matches(&sets, false, workload, None))
    }

    fn pods_ready(&self) -> bool {
        let ready = self.test(self.fields.ready.as_ref(), KnownKind::is_ready);
        self.is_stopped_by_user() || ready.unwrap_or_else(|| self.is_active())
    }

    fn reclaimable_pods(&self) -> Vec<ReclaimablePods> {
        let (fields, object) = (&self.fields, &self.object);
        let done = |pods: &ExpectedPods| {
            let count = match fields.table.and(fields.table_pods) {
                Some(table) => table.reclaimable(object, &pods.located),
                None => Beside::of(&fields.pod_sets, pods)?.reclaimable(object)?,
            };
            let count = count.min(pods.located.count);
            (count > 0).then(|| ReclaimablePods::new(&pods.located.name, count))
        };
        fields
            .pods(object)
            .iter()
            .flatten()
            .filter_map(done)
            .collect()
    }

    fn scaling(&self) -> Scaling {
        self.fields.scaling()
    }

    fn skip(&self) -> bool {
        let (fields, object) = (&self.fields, &self.object);
        fields.skip.as_ref().is_some_and(|skip| skip.holds(object))
            || fields.table.is_some_and(|table| table.borrows_pods(object))
    }

    fn priority_class(&self) -> Option<String> {
        text(self.fields.priority_class.as_ref(), &self.object).map(str::to_owned)
    }

    fn validate(&self, old: Option<&Self>) -> Vec<FieldError> {
        if self.skip() {
            return Vec::new();
        }
        let tolerated = old.map(Self::refusals).unwrap_or_default();
        let mut refusals = self.refusals();
        refusals.retain(|refusal| !tolerated.contains(refusal));
        if old.is_some_and(|old| self.changes_unnoticed(old)) {
            refusals.push(
                "suspend the job for this edit, which changes the quota that it needs".to_owned(),
            );
        }
        if let Some(field) = old.and_then(|old| self.surge(old)) {
            let switch = self.fields.suspend.path();
            refusals.push(format!(
                "set {switch} in the edit that changes {field}, or new pods would start beside those that have the quota"
            ));
        }
        let forbid = |message| FieldError::forbidden("spec", message);
        refusals.iter().map(forbid).collect()
    }
}

impl Serialize for DeclaredJob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.object.serialize(serializer)
    }
}
