//! The optional methods of `GenericJob`.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use workload_core::kueue::{
    Completion, GenericJob, JobError, JobKind, Options, PodSet, PodSetInfo, Workload, keys,
};
use workload_core::object::Condition;
use workload_testkit::simulation::{Cluster, Kueue, Object, Script};

use super::render::{RENDERS, Render};
use super::scenario::{Job, kueue};
use super::{SCHEDULES, queueing};

/// A Render whose hooks are driven by its labels.
#[derive(Clone, Serialize, Deserialize)]
struct Hooked {
    metadata: Value,
    #[serde(flatten)]
    render: Render,
}

impl Hooked {
    fn label(&self, key: &str) -> Option<&str> {
        self.metadata["labels"][key].as_str()
    }
}

impl GenericJob for Hooked {
    fn is_suspended(&self) -> bool {
        self.render.is_suspended()
    }
    fn suspend(&mut self) {
        self.render.suspend();
    }
    fn pod_sets(&self) -> Result<Vec<PodSet>, JobError> {
        self.render.pod_sets()
    }
    fn run(&mut self, infos: &[PodSetInfo]) -> Result<(), JobError> {
        self.render.run(infos)
    }
    fn restore(&mut self, infos: &[PodSetInfo]) -> Result<bool, JobError> {
        self.render.restore(infos)
    }
    fn finished(&self) -> Option<Completion> {
        self.render.finished()
    }
    fn is_active(&self) -> bool {
        self.render.is_active()
    }
    fn pods_ready(&self) -> bool {
        self.render.pods_ready()
    }

    fn finalize(&mut self) {
        self.metadata["finalizers"] = json!([]);
    }
    fn skip(&self) -> bool {
        self.label("skip").is_some()
    }
    fn priority_class(&self) -> Option<String> {
        self.label("class").map(str::to_owned)
    }
    fn workload_active(&self) -> Option<bool> {
        self.label("active").map(|active| active == "yes")
    }

    fn workload_conditions(&self, _: &Workload) -> Vec<Condition> {
        vec![Condition::new("Busy", self.is_active(), "Counted", "")]
    }
}

fn settle(script: Script) -> Cluster {
    let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "gold"}, "value": 5});
    let simulation = queueing(&JobKind::<Hooked>::new(RENDERS), Options::new(), kueue())
        .object(class)
        .actor(script);
    simulation.explore(SCHEDULES / 4).unwrap();
    simulation.run().unwrap()
}

fn job() -> Job {
    Job(RENDERS.gvk().clone(), "low")
}

fn labelled(key: &str, value: &str) -> Value {
    let mut manifest = job().manifest();
    manifest["metadata"]["labels"] = json!({keys::QUEUE_NAME: "q", key: value});
    manifest
}

fn workload(cluster: &Cluster) -> Object {
    job().workload(cluster).unwrap()
}

#[test]
fn a_job_sets_its_workloads_priority_and_conditions_and_is_finalized() {
    let mut manifest = labelled("class", "gold");
    manifest["metadata"]["finalizers"] = json!(["example.com/frames"]);
    let busy = Script::new()
        .create(manifest)
        .until("it is busy", job().is("Busy"));
    let cluster = settle(job().run_to_its_end(busy));
    assert_eq!(workload(&cluster)["spec"]["priority"], 5);
    assert_eq!(job().get(&cluster).unwrap().finalizers().count(), 0);
}

#[test]
fn a_job_can_deactivate_its_workload() {
    let script = Script::new()
        .create(labelled("active", "yes"))
        .until("it runs", job().runs(2))
        .then("pause", |cluster| {
            let pause = json!({"metadata": {"labels": {"active": "no"}}});
            cluster.patch(&job().get(cluster)?, pause)
        });
    let cluster = settle(script);
    assert_eq!(workload(&cluster)["spec"]["active"], false);
    assert!(!workload(&cluster).is_true("QuotaReserved"));
}

#[test]
fn a_skipped_job_is_left_alone() {
    let mut manifest = labelled("skip", "yes");
    manifest["spec"]["suspend"] = json!(true);
    let cluster = settle(Script::new().create(manifest));
    assert!(cluster.list(&Kueue::WORKLOAD).is_empty());
}
