//! Sound jobs pass the conformance check, and each flaw fails the requirement that is about it.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use workload_core::admission::FieldError;
use workload_core::kueue::{
    Completion, GenericJob, JobError, JobKind, PodSet, PodSetInfo, StopReason,
};
use workload_core::object::ApiResource;
use workload_testkit::conformance::{JobConformance, Nonconformance, Requirement};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Flaw {
    None,
    SuspendsInMemory,
    HashOrder,
    BadName,
    StaysSuspended,
    SwapsInfos,
    DropsTolerations,
    OverwritesSelector,
    IgnoresInfoCount,
    RefusesOwnStart,
    RestoresFirstOnly,
    UnmarkedStop,
    InactiveWhenSuspended,
    FailureIsSuccess,
    WritesStatus,
    SkipsWhenManaged,
    SizedByManager,
}

#[derive(Clone, Serialize, Deserialize)]
struct Team {
    spec: Spec,
    #[serde(default)]
    status: Value,
    #[serde(skip)]
    held: bool,
}

#[derive(Clone, Serialize, Deserialize)]
struct Spec {
    flaw: Flaw,
    #[serde(default)]
    suspend: bool,
    roles: BTreeMap<String, Value>,
    #[serde(rename = "managedBy")]
    managed_by: Option<String>,
}

impl Team {
    fn is_managed(&self) -> bool {
        self.spec.managed_by.is_some()
    }
}

impl GenericJob for Team {
    fn is_suspended(&self) -> bool {
        self.spec.suspend || self.held
    }

    fn suspend(&mut self) {
        self.held = true;
        self.spec.suspend = self.spec.flaw != Flaw::SuspendsInMemory;
    }

    fn pod_sets(&self) -> Result<Vec<PodSet>, JobError> {
        let mut roles: Vec<&String> = self.spec.roles.keys().collect();
        if self.spec.flaw == Flaw::HashOrder {
            roles = roles
                .into_iter()
                .collect::<HashSet<_>>()
                .into_iter()
                .collect();
        }
        let name = |role: &String| match self.spec.flaw {
            Flaw::BadName => role.to_uppercase(),
            _ => role.clone(),
        };
        let count = 1 + i32::from(self.spec.flaw == Flaw::SizedByManager && self.is_managed());
        let sets = roles
            .into_iter()
            .map(|role| PodSet::new(name(role), count, &self.spec.roles[role]));
        sets.collect()
    }

    fn run(&mut self, infos: &[PodSetInfo]) -> Result<(), JobError> {
        let (flaw, mut infos) = (self.spec.flaw, infos.to_vec());
        if flaw != Flaw::IgnoresInfoCount {
            PodSetInfo::exactly::<2>(&infos)?;
        }
        match flaw {
            Flaw::SwapsInfos => infos.reverse(),
            Flaw::WritesStatus => self.status = json!({"started": true}),
            _ => {}
        }
        for (template, mut info) in self.spec.roles.values_mut().zip(infos) {
            match flaw {
                Flaw::DropsTolerations => info.tolerations.clear(),
                Flaw::OverwritesSelector => template["spec"]["nodeSelector"] = json!({}),
                _ => {}
            }
            info.merge_into(template)?;
        }
        self.spec.suspend = flaw == Flaw::StaysSuspended;
        Ok(())
    }

    fn restore(&mut self, infos: &[PodSetInfo]) -> Result<bool, JobError> {
        let count = 2 - usize::from(self.spec.flaw == Flaw::RestoresFirstOnly);
        let mut pairs = self.spec.roles.values_mut().zip(infos).take(count);
        pairs.try_fold(false, |changed, (template, info)| {
            Ok(info.restore(template)? | changed)
        })
    }

    fn stop_steps(&self, original: Option<&[PodSetInfo]>, _: StopReason) -> Vec<Self> {
        let mut suspended = self.clone();
        suspended.suspend();
        let mut restored = suspended.clone();
        restored.restore(original.unwrap_or_default()).unwrap();
        match self.spec.flaw {
            Flaw::UnmarkedStop => vec![suspended, restored],
            _ => vec![restored],
        }
    }

    fn finished(&self) -> Option<Completion> {
        let succeeded = self.status["ok"].as_bool()? || self.spec.flaw == Flaw::FailureIsSuccess;
        let completion = if succeeded {
            Completion::Succeeded
        } else {
            Completion::Failed
        };
        Some(completion(String::new()))
    }

    fn is_active(&self) -> bool {
        let hidden = self.spec.flaw == Flaw::InactiveWhenSuspended && self.spec.suspend;
        self.status["pods"].as_i64() > Some(0) && !hidden
    }

    fn pods_ready(&self) -> bool {
        self.status["pods"] == 2
    }

    fn skip(&self) -> bool {
        self.spec.flaw == Flaw::SkipsWhenManaged && self.is_managed()
    }

    fn controller_name() -> Option<&'static str> {
        Some("example.com/team")
    }

    fn validate(&self, old: Option<&Self>) -> Vec<FieldError> {
        let edited = old.is_some_and(|old| old.spec.roles != self.spec.roles);
        let refused = edited && self.spec.flaw == Flaw::RefusesOwnStart;
        Vec::from_iter(refused.then(|| FieldError::forbidden("spec.roles", "it is immutable")))
    }
}

fn template() -> Value {
    let spec = json!({"nodeSelector": {"disk": "ssd"}, "priorityClassName": "p", "containers": [{"name": "c"}]});
    json!({"spec": spec})
}

fn check(flaw: Flaw) -> Result<(), Nonconformance> {
    let kind = JobKind::<Team>::new(ApiResource::from_static("example.com/v1", "Team", "teams"));
    let roles = json!({"leader": template(), "worker": template()});
    JobConformance::new(kind, json!({"spec": {"flaw": flaw, "roles": roles}}))
        .starting(json!({"pods": 1}))
        .ready(json!({"pods": 2}))
        .stopped(json!({"pods": 0}))
        .succeeded(json!({"ok": true}))
        .failed(json!({"ok": false}))
        .check()
}

#[test]
fn a_sound_job_conforms() {
    check(Flaw::None).unwrap();
}

#[test]
fn containers_that_stand_in_the_job_are_compared_in_full() {
    let kind = JobKind::<Team>::new(ApiResource::from_static("example.com/v1", "Team", "teams"));
    let roles = json!({"leader": template(), "worker": template()});
    let sample = json!({"spec": {"flaw": Flaw::None, "roles": roles}});
    let mut earlier = kind.decode(&sample).unwrap().pod_sets().unwrap();
    let check = |sets| JobConformance::new(kind.clone(), sample.clone()).earlier_pod_sets(sets);
    check(earlier.clone()).check().unwrap();
    earlier[1].template["spec"]["containers"][0]["image"] = json!("other");
    let failure = check(earlier).check().unwrap_err();
    assert_eq!(failure.requirement, Requirement::Upgrade, "{failure}");
    assert!(failure.problem.contains("earlier ones"), "{failure}");
}

#[test]
fn batch_jobs_conform_with_and_without_partial_admission() {
    for annotations in [
        json!({}),
        json!({"kueue.x-k8s.io/job-min-parallelism": "2"}),
    ] {
        let spec = json!({"parallelism": 3, "template": template()});
        let sample = json!({"metadata": {"annotations": annotations}, "spec": spec});
        JobConformance::new(JobKind::batch(), sample)
            .starting(json!({"active": 3, "ready": 2}))
            .ready(json!({"active": 3, "ready": 3}))
            .failed(json!({"conditions": [{"type": "Failed", "status": "True"}]}))
            .check()
            .unwrap();
    }
}

#[test]
fn a_sample_that_does_not_decode_is_refused() {
    let check = JobConformance::new(JobKind::batch(), json!({"spec": {"parallelism": "two"}}));
    let failure = check.check().unwrap_err();
    assert_eq!(failure.requirement, Requirement::Sample);
    assert!(failure.problem.contains("spec.parallelism"), "{failure}");
}

#[test]
fn each_flaw_fails_its_own_requirement() {
    use Requirement::{MultiKueue, Queueing, Restore, Run, StablePodSets, Status, Suspend};
    for (flaw, requirement, problem) in [
        (Flaw::SuspendsInMemory, Suspend, "stored and read back"),
        (Flaw::HashOrder, StablePodSets, r#"["worker", "leader"]"#),
        (Flaw::BadName, Queueing, "the name of a pod set"),
        (Flaw::StaysSuspended, Run, "still suspended"),
        (Flaw::SwapsInfos, Run, "leader does not get the annotation"),
        (Flaw::DropsTolerations, Run, "does not get the toleration"),
        (Flaw::OverwritesSelector, Run, "leader loses something"),
        (Flaw::IgnoresInfoCount, Run, "accepts 1 infos for 2"),
        (Flaw::RefusesOwnStart, Run, "spec.roles: Forbidden"),
        (Flaw::RestoresFirstOnly, Restore, "restore leaves behind"),
        (Flaw::UnmarkedStop, Restore, "a crash would end it"),
        (Flaw::InactiveWhenSuspended, Status, "is_active is false"),
        (
            Flaw::FailureIsSuccess,
            Status,
            "finished gives Some(Succeeded",
        ),
        (Flaw::WritesStatus, Queueing, "may not patch the status"),
        (Flaw::SkipsWhenManaged, MultiKueue, "to start on the worker"),
        (Flaw::SizedByManager, MultiKueue, "on spec.managedBy"),
    ] {
        let failure = check(flaw).unwrap_err();
        assert_eq!(failure.requirement, requirement, "{flaw:?}: {failure}");
        assert!(failure.problem.contains(problem), "{flaw:?}: {failure}");
    }
}
