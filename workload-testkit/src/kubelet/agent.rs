//! One watch on all bound pods, and one small task for each of them.

use std::{
    collections::{HashMap, HashSet},
    net::Ipv4Addr,
    sync::Arc,
    time::Duration,
};

use futures_util::StreamExt;
use http::Method;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use kube::{
    Api, ResourceExt,
    core::{ApiResource, GroupVersionKind},
    runtime::watcher::{self, Event, watcher},
};
use serde_json::json;
use tokio::{
    sync::{Semaphore, watch},
    task::JoinHandle,
    time::{Instant, sleep},
};

use super::{
    Behavior, Kubelets, Termination,
    logs::{self, Directory},
    rules::Rules,
    status::{self, Pod, State},
};
use crate::{Result, ServingCertificate, host::lock, objects::Rest};

const RETRY: Duration = Duration::from_millis(250);
const CONCURRENT_REQUESTS: usize = 16;
/// The shortest grace period that a pod can have, other than none.
const GRACE: Duration = Duration::from_secs(1);
/// The exit code of a process that SIGTERM ended.
const TERMINATED: i32 = 143;

/// Plays every kubelet until it is dropped.
pub(crate) struct Agent {
    kubelets: Kubelets,
    task: JoinHandle<()>,
    server: JoinHandle<std::io::Result<()>>,
}

impl Agent {
    pub(crate) async fn spawn(client: kube::Client, tls: &ServingCertificate) -> Result<Self> {
        let (rules, written) = (watch::Sender::default(), watch::Sender::default());
        let directory = Directory::default();
        let (port, server) = logs::bind(tls, (directory.clone(), written.subscribe())).await?;
        Ok(Self {
            task: tokio::spawn(follow_pods(client, rules.subscribe(), directory)),
            server: tokio::spawn(server),
            kubelets: Kubelets {
                rules,
                written,
                port,
            },
        })
    }

    pub(crate) fn kubelets(&self) -> &Kubelets {
        &self.kubelets
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.task.abort();
        self.server.abort();
    }
}

async fn follow_pods(client: kube::Client, rules: watch::Receiver<Rules>, directory: Directory) {
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", "Pod"));
    let bound = watcher::Config::default().fields("spec.nodeName!=");
    let mut events = watcher(Api::<Pod>::all_with(client.clone(), &kind), bound).boxed();
    let rest = Rest::over(client);
    let permits = Arc::new(Semaphore::new(CONCURRENT_REQUESTS));
    // By UID. Dropping a sender ends the pod's task.
    let mut pods: HashMap<Option<String>, watch::Sender<Arc<Pod>>> = HashMap::new();
    let mut unlisted = HashSet::new();
    // Loopback addresses, so that code under test which dials a pod stays on this machine.
    let mut addresses = (Ipv4Addr::new(127, 128, 0, 1)..Ipv4Addr::new(127, 255, 255, 255)).cycle();

    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Apply(pod) | Event::InitApply(pod)) => {
                let (uid, pod) = (pod.uid(), Arc::new(pod));
                unlisted.remove(&uid);
                if let Some(sender) = pods.get(&uid) {
                    sender.send_replace(pod);
                    continue;
                }
                let key = key_of(&pod);
                let (sender, updates) = watch::channel(pod);
                lock(&directory).insert(key, updates.clone());
                pods.insert(uid, sender);
                let worker = Worker {
                    rest: rest.clone(),
                    permits: permits.clone(),
                    ip: addresses.next().unwrap_or(Ipv4Addr::LOCALHOST),
                    arrived: Instant::now(),
                    deletion_seen: None,
                    reported: None,
                };
                tokio::spawn(worker.run(updates, rules.clone()));
            }
            Ok(Event::Delete(pod)) => {
                pods.remove(&pod.uid());
                lock(&directory).remove(&key_of(&pod));
            }
            Ok(Event::Init) => unlisted = pods.keys().cloned().collect(),
            Ok(Event::InitDone) => pods.retain(|uid, _| !unlisted.contains(uid)),
            Err(error) => {
                tracing::debug!(%error, "the simulated kubelets lost their watch");
                sleep(RETRY).await;
            }
        }
    }
}

fn key_of(pod: &Pod) -> (String, String) {
    (pod.namespace().unwrap_or_default(), pod.name_any())
}

struct Worker {
    rest: Rest,
    permits: Arc<Semaphore>,
    ip: Ipv4Addr,
    arrived: Instant,
    deletion_seen: Option<Instant>,
    reported: Option<State>,
}

impl Worker {
    async fn run(
        mut self,
        mut updates: watch::Receiver<Arc<Pod>>,
        mut rules: watch::Receiver<Rules>,
    ) {
        let permits = self.permits.clone();
        loop {
            // Taken first, so that what is read below is fresh however long the queue was.
            let permit = permits.acquire().await;
            let pod = updates.borrow_and_update().clone();
            let verdict = (rules.borrow_and_update()).verdict(&pod.metadata, &pod.spec.node_name);
            let outcome = match verdict {
                None => Ok(None),
                Some((_, how)) if pod.metadata.deletion_timestamp.is_some() => {
                    self.terminate(&pod, how).await
                }
                Some((behavior, _)) => self.behave(&pod, behavior).await,
            };
            drop(permit);
            let pause = outcome.unwrap_or_else(|error| {
                tracing::debug!(?error, "a simulated kubelet will try again");
                Some(RETRY)
            });
            let open = tokio::select! {
                biased;
                changed = updates.changed() => changed.is_ok(),
                changed = rules.changed() => changed.is_ok(),
                () = sleep(pause.unwrap_or_default()), if pause.is_some() => true,
            };
            if !open {
                return;
            }
        }
    }

    /// Returns how soon to look again even if nothing changes.
    async fn behave(&mut self, pod: &Pod, behavior: Behavior) -> Result<Option<Duration>> {
        let mut pause = None;
        let state = match behavior {
            Behavior::Manual => {
                self.reported = self.reported.filter(|state| state.is_final());
                return Ok(None);
            }
            Behavior::ReadyAfter(delay) => {
                pause = delay.checked_sub(self.arrived.elapsed());
                pause.map_or(State::Ready, |_| State::Creating)
            }
            Behavior::Ready => State::Ready,
            Behavior::Creating => State::Creating,
            Behavior::ImagePullFailure => State::PullFailing,
            Behavior::CrashLoop => State::Crashing,
            Behavior::Unready => State::Unready,
            Behavior::Fail(code) => State::Failed(code),
            Behavior::Succeed => State::Succeeded,
        };
        self.report(pod, state).await?;
        Ok(pause)
    }

    async fn terminate(&mut self, pod: &Pod, how: Termination) -> Result<Option<Duration>> {
        let since = self.deletion_seen.get_or_insert_with(Instant::now);
        let (delay, exit_code) = match how {
            Termination::Never => return Ok(None),
            Termination::Graceful if pod.metadata.deletion_grace_period_seconds != Some(0) => {
                (GRACE, TERMINATED)
            }
            Termination::Graceful | Termination::Immediate => (Duration::ZERO, TERMINATED),
            Termination::After(delay) => (delay, TERMINATED),
            Termination::Exit(delay, exit_code) => (delay, exit_code),
        };
        if let Some(left) = delay.checked_sub(since.elapsed()) {
            return Ok(Some(left));
        }
        let end = match exit_code {
            0 => State::Succeeded,
            code => State::Failed(code),
        };
        // A pod that finalizers keep must show that it no longer runs.
        self.report(pod, end).await?;
        if pod.metadata.deletion_grace_period_seconds != Some(0) {
            let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid()}});
            let path = path_of(pod);
            self.rest
                .send(Method::DELETE, &path, Some(&options))
                .await?;
        }
        Ok(None)
    }

    async fn report(&mut self, pod: &Pod, state: State) -> Result<()> {
        let settled = |reported: State| reported == state || reported.is_final();
        if status::has_finished(pod) || self.reported.is_some_and(settled) {
            return Ok(());
        }
        let body = status::patch(pod, state, self.ip, &Time(Timestamp::now()));
        let path = format!("{}/status?fieldManager=kubelet", path_of(pod));
        let format = "application/strategic-merge-patch+json";
        self.rest
            .send_as(Method::PATCH, &path, format, Some(&body))
            .await?;
        self.reported = Some(state);
        Ok(())
    }
}

/// The API server has validated both names, so they need no escaping.
fn path_of(pod: &Pod) -> String {
    let namespace = pod.namespace().unwrap_or_default();
    format!("/api/v1/namespaces/{namespace}/pods/{}", pod.name_any())
}
