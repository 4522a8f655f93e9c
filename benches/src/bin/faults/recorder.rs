//! Follows every version of every Job, pod and Workload, and reads it without the code under test.

use std::collections::HashMap;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, bail, ensure};
use futures_util::StreamExt;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::Value;
use tokio::time::sleep;
use workload_core::kueue::Workload;
use workload_core::kueue::pod::keys::GROUP_NAME;

use crate::history::{Progress, Quota, State, Version};

const RECONNECT: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct Recorder(Mutex<Record>);

#[derive(Default)]
struct Record {
    history: Vec<Version>,
    /// The latest of each Job and each pod of a group, by name.
    progress: HashMap<String, Progress>,
    /// The pods that a node runs: since when, and their latest version.
    on_nodes: HashMap<String, (Instant, u64)>,
}

/// Reads an object, which may have just been removed.
type Read = fn(&DynamicObject, bool) -> State;

impl Recorder {
    /// Returns only if the record would have a gap.
    pub(crate) async fn follow(&self, client: Client, namespace: &str) -> Error {
        let follow = |kind: ApiResource, read| {
            self.follow_kind(Api::namespaced_with(client.clone(), namespace, &kind), read)
        };
        let Err(error) = tokio::try_join!(
            follow(ApiResource::erase::<Job>(&()), job),
            follow(ApiResource::erase::<Pod>(&()), pod),
            follow(ApiResource::erase::<Workload>(&()), workload),
        );
        error
    }

    pub(crate) fn history(&self) -> Vec<Version> {
        self.record().history.clone()
    }

    pub(crate) fn progress(&self, name: &str) -> Option<Progress> {
        self.record().progress.get(name).copied()
    }

    /// The names and versions of the pods that have run for `time`.
    pub(crate) fn pods_older_than(&self, time: Duration) -> Vec<(String, u64)> {
        let record = self.record();
        let old = (record.on_nodes.iter()).filter(|(_, (since, _))| since.elapsed() >= time);
        old.map(|(name, (_, revision))| (name.clone(), *revision))
            .collect()
    }

    async fn follow_kind(&self, api: Api<DynamicObject>, read: Read) -> Result<Infallible> {
        let url = api.resource_url().to_owned();
        let mut events = pin!(watcher(api, watcher::Config::default()));
        let mut is_listed = false;
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => ensure!(!is_listed, "the watch on {url} could not resume"),
                Ok(Event::InitApply(_)) => bail!("the watch on {url} began too late"),
                Ok(Event::InitDone) => is_listed = true,
                Ok(Event::Apply(object)) => self.add(&object, false, read)?,
                Ok(Event::Delete(object)) => self.add(&object, true, read)?,
                Err(_) => sleep(RECONNECT).await,
            }
        }
        bail!("the watch on {url} ended")
    }

    fn add(&self, object: &DynamicObject, is_gone: bool, read: Read) -> Result<()> {
        let (name, state) = (object.name_any(), read(object, is_gone));
        let revision = object.resource_version().context("no version")?.parse()?;
        let mut owners = object.owner_references().iter();
        let controller = owners.find(|owner| owner.controller == Some(true));
        let owner = (object.labels().get(GROUP_NAME)).or(controller.map(|owner| &owner.name));

        let mut record = self.record();
        if let State::Work(progress) = state {
            record.progress.insert(name.clone(), progress);
        }
        let is_deleted = is_gone || object.metadata.deletion_timestamp.is_some();
        if object.data["status"]["phase"] == "Running" && !is_deleted {
            let seen = record.on_nodes.entry(name.clone());
            seen.or_insert((Instant::now(), revision)).1 = revision;
        } else if !matches!(state, State::Workload(_)) {
            record.on_nodes.remove(&name);
        }
        record.history.push(Version {
            revision,
            job: owner.unwrap_or(&name).clone(),
            name,
            state,
        });
        Ok(())
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn job(job: &DynamicObject, is_gone: bool) -> State {
    let active = job.data["status"]["active"].as_u64().unwrap_or(0);
    State::Work(if holds(&job.data, "Complete") {
        Progress::Succeeded
    } else if is_gone || holds(&job.data, "Failed") {
        Progress::Lost
    } else if job.data["spec"]["suspend"] != true {
        Progress::Running
    } else if active > 0 {
        Progress::Stopping
    } else {
        Progress::Waiting
    })
}

fn pod(pod: &DynamicObject, is_gone: bool) -> State {
    if !pod.labels().contains_key(GROUP_NAME) {
        return State::Child;
    }
    let (spec, phase) = (&pod.data["spec"], &pod.data["status"]["phase"]);
    let is_deleting = pod.metadata.deletion_timestamp.is_some();
    State::Work(if phase == "Succeeded" {
        Progress::Succeeded
    } else if is_deleting && phase == "Running" && !is_gone {
        Progress::Stopping
    } else if is_gone || is_deleting || phase == "Failed" {
        Progress::Lost
    } else if spec["schedulingGates"][0].is_null() {
        Progress::Running
    } else {
        Progress::Waiting
    })
}

fn workload(workload: &DynamicObject, is_gone: bool) -> State {
    State::Workload(if is_gone || holds(&workload.data, "Finished") {
        Quota::Done
    } else if holds(&workload.data, "Admitted") {
        Quota::Admitted
    } else {
        Quota::Wanted
    })
}

pub(crate) fn holds(object: &Value, type_: &str) -> bool {
    let mut conditions = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions.any(|condition| condition["type"] == type_ && condition["status"] == "True")
}
