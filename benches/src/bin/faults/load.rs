//! The users: they submit Jobs and pod groups, and replace the pods that preemption takes.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::sleep;
use workload_benches::jobs;
use workload_core::kueue::keys::PRIORITY_CLASS;
use workload_testkit::{ControlPlane, Namespace, eventually};

use crate::history::Progress;
use crate::recorder::Recorder;

/// The priority class of every fifth submission, which preempts.
pub(crate) const URGENT: &str = "urgent";
/// The pods of each Job and group.
pub(crate) const SIZE: u16 = 2;
const RUNNING_TIME: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(250);
const REQUESTS: usize = 8;
/// With nothing finishing for this long, the rest is taken to be stuck.
const PATIENCE: Duration = Duration::from_mins(3);

pub(crate) struct Load<'a> {
    namespace: &'a Namespace,
    pods: Api<Pod>,
    recorder: &'a Recorder,
    requests: Semaphore,
    submitted: Cell<usize>,
    unfinished: RefCell<BTreeSet<String>>,
    last_finish: Cell<Instant>,
    is_winding_down: Cell<bool>,
}

impl<'a> Load<'a> {
    pub(crate) fn new(
        plane: &ControlPlane,
        namespace: &'a Namespace,
        recorder: &'a Recorder,
    ) -> Result<Self> {
        Ok(Self {
            namespace,
            pods: Api::namespaced(plane.client()?, namespace.name()),
            recorder,
            requests: Semaphore::new(REQUESTS),
            submitted: Cell::new(0),
            unfinished: RefCell::default(),
            last_finish: Cell::new(Instant::now()),
            is_winding_down: Cell::new(false),
        })
    }

    /// Each user submits anew as soon as their last has finished, until [`Self::wind_down`].
    pub(crate) async fn run(&self, users: u16) -> Result<()> {
        tokio::select! {
            done = try_join_all((0..users).map(|_| self.user())) => done.map(drop),
            Err(error) = self.finish_pods() => Err(error),
        }
    }

    /// Waits until the cluster has the first submission of every user.
    pub(crate) async fn until_begun(&self, users: u16) -> Result<()> {
        let exists = |number| {
            let names = [job_name(number), member_name(&group_name(number), 0, 0)];
            names
                .iter()
                .any(|name| self.recorder.progress(name).is_some())
        };
        let missing = || async { anyhow::Ok((0..users.into()).filter(|&n| !exists(n)).count()) };
        eventually("the first submissions", missing, |&missing| missing == 0).await?;
        Ok(())
    }

    pub(crate) fn wind_down(&self) {
        self.is_winding_down.set(true);
    }

    pub(crate) fn submitted(&self) -> usize {
        self.submitted.get()
    }

    pub(crate) fn finished(&self) -> usize {
        self.submitted() - self.unfinished.borrow().len()
    }

    async fn user(&self) -> Result<()> {
        while !self.is_winding_down.get() {
            let number = self.submitted.replace(self.submitted() + 1);
            let (is_job, is_urgent) = (number.is_multiple_of(2), number % 5 == 4);
            let name = if is_job { job_name } else { group_name }(number);
            self.unfinished.borrow_mut().insert(name.clone());
            if is_job {
                let job = jobs::job(&name, SIZE);
                ensure!(self.succeeds(&name, job, is_urgent).await?, "{name} failed");
            } else {
                try_join_all((0..SIZE).map(|rank| self.member(&name, rank, is_urgent))).await?;
            }
            self.unfinished.borrow_mut().remove(&name);
            self.last_finish.set(Instant::now());
        }
        Ok(())
    }

    async fn member(&self, group: &str, rank: u16, is_urgent: bool) -> Result<()> {
        for attempt in 0..u16::MAX {
            let name = member_name(group, rank, attempt);
            let pod = jobs::member(&name, group, SIZE);
            if self.succeeds(&name, pod, is_urgent).await? {
                return Ok(());
            }
        }
        bail!("the pods of {group} are lost without end")
    }

    /// Creates `object`, and waits for its end.
    async fn succeeds(&self, name: &str, mut object: Value, is_urgent: bool) -> Result<bool> {
        if is_urgent {
            object["metadata"]["labels"][PRIORITY_CLASS] = URGENT.into();
        }
        let permit = self.requests.acquire().await?;
        create(self.namespace, &object).await?;
        drop(permit);
        loop {
            match self.recorder.progress(name) {
                Some(Progress::Succeeded) => return Ok(true),
                Some(Progress::Lost) => return Ok(false),
                _ => sleep(POLL).await,
            }
        }
    }

    /// Plays the containers, which succeed after a while. Returns only if the rest is stuck.
    async fn finish_pods(&self) -> Result<Infallible> {
        let params = PatchParams::default();
        while self.last_finish.get().elapsed() < PATIENCE {
            let finish = async |(name, revision): (String, u64)| {
                let patch = Patch::Merge(json!({
                    "metadata": {"resourceVersion": revision.to_string()},
                    "status": {"phase": "Succeeded"},
                }));
                // A pod that was missed is due again in the next round.
                drop(self.pods.patch_status(&name, &params, &patch).await);
            };
            let due = stream::iter(self.recorder.pods_older_than(RUNNING_TIME));
            due.for_each_concurrent(REQUESTS, finish).await;
            sleep(POLL).await;
        }
        bail!("these never finished: {:?}", self.unfinished.borrow())
    }
}

/// Tries until the object exists, through outages of the API server and of the webhooks.
pub(crate) async fn create(namespace: &Namespace, object: &Value) -> Result<()> {
    let create = || async {
        match namespace.create(object).await {
            Err(error) if error.status().is_none_or(|s| !s.is_already_exists()) => Err(error),
            _ => Ok(()),
        }
    };
    Ok(eventually("an object to be accepted", create, |()| true).await?)
}

fn job_name(number: usize) -> String {
    format!("job-{number}")
}

fn group_name(number: usize) -> String {
    format!("group-{number}")
}

fn member_name(group: &str, rank: u16, attempt: u16) -> String {
    format!("{group}-{rank}-{attempt}")
}
