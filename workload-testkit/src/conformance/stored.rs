use serde_json::Value;
use workload_core::kueue::{GenericJob, JobError, JobKind, PodSet};
use workload_core::object::merge_patch;

use super::ensure;

/// A job as a cluster holds it: a change counts only as far as it is serialized and read back.
#[derive(Clone)]
pub(super) struct Stored<'a, J> {
    kind: &'a JobKind<J>,
    pub(super) json: Value,
    pub(super) job: J,
}

impl<'a, J: GenericJob> Stored<'a, J> {
    pub(super) fn new(kind: &'a JobKind<J>, json: Value) -> Result<Self, String> {
        let job = kind
            .decode(&json)
            .map_err(|error| format!("it does not decode: {error}"))?;
        Ok(Self { kind, json, job })
    }

    pub(super) fn patched(&self, patch: &Value) -> Result<Self, String> {
        let mut json = self.json.clone();
        json_patch::merge(&mut json, patch);
        Self::new(self.kind, json)
    }

    /// The job after `edited` has been stored.
    pub(super) fn storing(&self, edited: &J) -> Result<Self, String> {
        let [before, after] = [&self.job, edited].map(|job| {
            serde_json::to_value(job).map_err(|error| format!("it does not serialize: {error}"))
        });
        let nothing = || Value::Object(serde_json::Map::new());
        self.patched(&merge_patch(&before?, &after?).unwrap_or_else(nothing))
    }

    pub(super) fn reread(&self) -> Result<Self, String> {
        Self::new(self.kind, self.json.clone())
    }

    pub(super) fn after(
        &self,
        method: &str,
        call: impl FnOnce(&mut J) -> Result<(), JobError>,
    ) -> Result<Self, String> {
        let mut edited = self.job.clone();
        call(&mut edited).map_err(|error| format!("{method} fails: {error}"))?;
        self.storing(&edited)
    }

    pub(super) fn suspended(&self) -> Result<Self, String> {
        let mut edited = self.job.clone();
        edited.suspend();
        self.storing(&edited)
    }

    pub(super) fn pod_sets(&self) -> Result<Vec<PodSet>, String> {
        let sets = self.job.pod_sets();
        sets.map_err(|error| format!("pod_sets fails: {error}"))
    }

    /// Whether the job's own validation lets it be created, or replace `old`.
    pub(super) fn accepts(&self, old: Option<&Self>) -> Result<(), String> {
        let errors = self.job.validate(old.map(|old| &old.job));
        let errors: Vec<String> = errors.iter().map(ToString::to_string).collect();
        let problem = format!("validate refuses it: {}", errors.join("; "));
        ensure(errors.is_empty(), problem)
    }
}
