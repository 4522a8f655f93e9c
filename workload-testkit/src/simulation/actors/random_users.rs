use std::collections::VecDeque;
use std::time::Duration;

use fastrand::Rng;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use workload_core::object::{ObjectRef, merge_patch};
use workload_core::reconcile::{ApiError, Write};

use super::{Actor, ActorError};
use crate::simulation::clock::later;
use crate::simulation::kinds::{NAMESPACE, POD, WORKLOAD};
use crate::simulation::object::slot;
use crate::simulation::{Change, Cluster, Object};

const QUEUE_NAME: &str = "kueue.x-k8s.io/queue-name";
const MANAGED: &str = "kueue.x-k8s.io/managed";
/// The seconds between two actions: none, or some within and beyond a grace period.
const PAUSES: [u64; 6] = [0, 0, 1, 5, 20, 45];
/// A pause may also end after up to this many changes, in the middle of somebody's work.
const MOST_CHANGES: usize = 12;

/// Users who submit objects, and then edit, copy, relabel, scale and delete them at random.
///
/// What they do follows from the schedule's seed, so skip [`Check::SameEndState`]. Their writes pass
/// the webhooks. A refusal is noted in the trace, and fails nothing.
///
/// | They | By |
/// |---|---|
/// | edit | flipping `spec.suspend`, changing a node selector, or deactivating and reactivating a Workload |
/// | copy | creating the stored object again under another name, with all that others have added |
/// | relabel | changing or removing the queue, or removing a pod's `managed` label |
/// | scale | changing the first `parallelism` or `replicas` in the spec |
/// | delete | one of their objects with any propagation policy, a pod, a Workload, or the namespace |
///
/// [`Check::SameEndState`]: crate::simulation::Check::SameEndState
#[derive(Clone, Debug)]
#[must_use]
pub struct RandomUsers {
    manifests: VecDeque<Value>,
    actions: usize,
    submitted: Vec<ObjectRef>,
    /// Until a time, or until the history has a length.
    pause: Option<(Timestamp, usize)>,
}

impl RandomUsers {
    /// Users who create these objects in order, and take five actions.
    pub fn new(manifests: impl IntoIterator<Item = Value>) -> Self {
        Self {
            manifests: manifests.into_iter().collect(),
            actions: 5,
            submitted: Vec::new(),
            pause: None,
        }
    }

    /// Sets how many actions they take.
    pub fn actions(self, actions: usize) -> Self {
        Self { actions, ..self }
    }

    fn submit(&mut self, cluster: &mut Cluster, manifest: Value) -> Result<Object, ApiError> {
        let object = cluster.create(manifest)?;
        self.submitted.push(object.pinned().object.clone());
        Ok(object)
    }

    /// `None` if there is nothing to take the chosen action on.
    fn take_action(
        &mut self,
        cluster: &mut Cluster,
        rng: &mut Rng,
    ) -> Option<Result<Object, ApiError>> {
        let address = rng.choice(&self.submitted)?;
        let own = cluster.get(&address.gvk, &address.namespace, &address.name);
        let namespace = cluster.get(&NAMESPACE, "", &address.namespace)?;
        let mut any = |gvk| {
            let mut objects = cluster.list(gvk);
            objects.retain(|object| object.namespace() == namespace.name());
            rng.choice(objects)
        };
        let (pod, workload) = (any(&POD), any(&WORKLOAD));
        let labels = |labels| json!({"metadata": {"labels": labels}});
        Some(match rng.u8(..25) {
            0..=2 => {
                let own = own.filter(|own| *own.gvk() != POD && own.gvk().group() != "apps")?;
                cluster.patch(
                    &own,
                    json!({"spec": {"suspend": own["spec"]["suspend"] != true}}),
                )
            }
            3..=4 => cluster.patch(own.as_ref()?, with_selector(own.as_ref()?, rng)?),
            5..=7 => {
                let workload = workload?;
                cluster.patch(
                    &workload,
                    json!({"spec": {"active": workload["spec"]["active"] == false}}),
                )
            }
            8..=10 => self.submit(cluster, copy(&own?, self.submitted.len())),
            11..=12 => {
                let queue = rng.choice([Some("main"), Some("other"), None])?;
                cluster.patch(&own?, labels(json!({QUEUE_NAME: queue})))
            }
            13 => cluster.patch(
                &pod.filter(|pod| pod.label(MANAGED).is_some())?,
                labels(json!({MANAGED: null})),
            ),
            14..=16 => cluster.patch(own.as_ref()?, scaled(own.as_ref()?, rng)?),
            17 => cluster.delete(&own?),
            18 => cluster.write(&Write::delete_in_foreground(own?.pinned())),
            19 => cluster.delete_orphaning(&own?),
            20..=21 => cluster.delete(&pod?),
            22..=23 => cluster.delete(&workload?),
            _ => cluster.delete(&namespace),
        })
    }
}

/// The first object at or below `value` that has one of `keys`.
fn holder<'a>(value: &'a mut Value, keys: &[&str]) -> Option<&'a mut Value> {
    if keys.iter().any(|key| value.get(key).is_some()) {
        return Some(value);
    }
    match value {
        Value::Object(fields) => fields.values_mut().find_map(|field| holder(field, keys)),
        Value::Array(items) => items.iter_mut().find_map(|item| holder(item, keys)),
        _ => None,
    }
}

fn with_selector(object: &Object, rng: &mut Rng) -> Option<Value> {
    let mut edited = Value::clone(object);
    let pod_spec = holder(edited.get_mut("spec")?, &["containers"])?;
    let zone = slot(pod_spec, &["nodeSelector", "zone"]);
    // A pod's selector can only grow.
    if zone.is_null() || *object.gvk() != POD {
        *zone = rng.choice(["a", "b"])?.into();
    }
    merge_patch(object, &edited)
}

fn scaled(object: &Object, rng: &mut Rng) -> Option<Value> {
    let (mut edited, keys) = (Value::clone(object), ["parallelism", "replicas"]);
    let sized = holder(edited.get_mut("spec")?, &keys)?;
    let key = keys.into_iter().find(|key| sized.get(key).is_some())?;
    *slot(sized, &[key]) = rng.u8(..=3).into();
    merge_patch(object, &edited)
}

/// What `kubectl get -o yaml` gives, renamed, and less what the API server would refuse.
fn copy(object: &Object, serial: usize) -> Value {
    let mut copy = Value::clone(object);
    let name = format!("{}-copy{serial}", object.name());
    let patch = json!({"metadata": {"name": name}, "spec": {"nodeName": null}});
    json_patch::merge(&mut copy, &patch);
    copy
}

impl Actor for RandomUsers {
    fn name(&self) -> &'static str {
        "user"
    }

    fn act(&mut self, cluster: &mut Cluster) -> Result<(), ActorError> {
        let (now, changes) = (cluster.now(), cluster.history().len());
        if let Some((end, _)) = self
            .pause
            .filter(|(end, length)| now < *end && changes < *length)
        {
            cluster.wake_at(end);
            return Ok(());
        }
        let mut rng = Rng::with_seed(cluster.draw((self.manifests.len(), self.actions)));
        if let Some(manifest) = self.manifests.pop_front() {
            self.submit(cluster, manifest)?;
        } else if self.actions > 0 {
            self.actions -= 1;
            let taken = (0..8).find_map(|_| self.take_action(cluster, &mut rng));
            if let Some(Err(refusal)) = taken {
                cluster.note(format!("a user is refused: {refusal}"));
            }
        }
        if self.actions > 0 || !self.manifests.is_empty() {
            let end = later(now, Duration::from_secs(rng.choice(PAUSES).unwrap_or(0)));
            let length = if rng.bool() {
                changes + rng.usize(..=MOST_CHANGES)
            } else {
                usize::MAX
            };
            self.pause = Some((end, length));
            cluster.wake_at(end);
        }
        Ok(())
    }

    fn is_concerned(&self, _: &Change) -> bool {
        self.actions > 0 || !self.manifests.is_empty()
    }
}
