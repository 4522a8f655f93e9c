//! Reads the log of one container, across broken connections and restarts of the container.
//!
//! The end of a response proves nothing: the kubelet or the API server may have gone. A log counts as
//! read only by a request that was made after its container was known to have stopped.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use http_body_util::BodyExt;
use kube::client::Body;
use kube::core::subresource::LogParams;
use kube::core::{Request, Status};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::timeout;
use workload_core::session::driver::{ContainerState, LogCursor};
use workload_core::session::{LogSource, RunEvent};

use super::SessionClient;
use super::request::{Backoff, Failure, Outage};

/// After this long without a byte, the connection is taken to be dead and is made again.
const SILENCE: Duration = Duration::from_mins(2);
/// The same once the pod is gone, when only what is under way can still come.
const LAST_SILENCE: Duration = Duration::from_secs(5);
/// How many logs that no longer grow are read at once. A job may have thousands of finished pods.
const BACKLOGS: usize = 16;
/// How often in a row the server may refuse before that is reported.
const REFUSALS: u32 = 5;

/// What the run knows of a container.
#[derive(Clone, Copy)]
pub(super) struct Signal {
    pub(super) state: ContainerState,
    pub(super) phase: Phase,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    Live,
    JobEnded,
    PodGone,
}

/// What one request is for.
#[derive(Clone, Copy, PartialEq)]
enum Pass {
    /// The log from before this restart.
    Previous(u32),
    Following,
    /// All that there is in this state.
    Rest(ContainerState),
}

struct Response {
    pass: Pass,
    body: Body,
    _turn: Option<OwnedSemaphorePermit>,
}

/// What the readers of one run share.
pub(super) struct Logs {
    client: SessionClient,
    pods: Request,
    turns: Arc<Semaphore>,
}

struct Reader {
    shared: Arc<Logs>,
    source: Arc<LogSource>,
    cursor: LogCursor,
    signal: watch::Receiver<Signal>,
    open: Option<Response>,
    restarts_read: u32,
    read_through: Option<ContainerState>,
    /// Whether the last response came to its end.
    is_whole: bool,
    is_gone: bool,
    is_done: bool,
    refusals: u32,
    outage: Outage,
    backoff: Backoff,
    events: Vec<RunEvent>,
}

impl Logs {
    pub(super) fn new(client: SessionClient, pods: Request) -> Arc<Self> {
        let turns = Arc::new(Semaphore::new(BACKLOGS));
        Arc::new(Self {
            client,
            pods,
            turns,
        })
    }

    /// The lines of each chunk. Nothing is read until the last has been taken.
    pub(super) fn read(
        self: &Arc<Self>,
        source: Arc<LogSource>,
        signal: watch::Receiver<Signal>,
    ) -> BoxStream<'static, Vec<RunEvent>> {
        let reader = Box::new(Reader {
            shared: Arc::clone(self),
            cursor: LogCursor::new(Arc::clone(&source)),
            source,
            signal,
            open: None,
            restarts_read: 0,
            read_through: None,
            is_whole: false,
            is_gone: false,
            is_done: false,
            refusals: 0,
            outage: Outage::default(),
            backoff: Backoff::default(),
            events: Vec::new(),
        });
        let batches = stream::unfold(reader, |mut reader| async {
            while reader.events.is_empty() && !reader.is_done {
                match reader.open.take() {
                    Some(response) => reader.read(response).await,
                    None => Box::pin(reader.reopen()).await,
                }
            }
            let events = std::mem::take(&mut reader.events);
            (!events.is_empty()).then_some((events, reader))
        });
        batches.boxed()
    }
}

impl Reader {
    async fn read(&mut self, mut response: Response) {
        let pass = response.pass;
        let is_live = pass == Pass::Following && !self.is_gone;
        let patience = if self.is_gone { LAST_SILENCE } else { SILENCE };
        let frame = tokio::select! {
            biased;
            phase = past_life(&mut self.signal), if is_live => {
                // What is under way cannot be asked for again once the pod is gone.
                self.open = Some(response);
                self.is_gone = phase == Phase::PodGone;
                if !self.is_gone {
                    Box::pin(self.reopen()).await;
                }
                return;
            }
            frame = timeout(patience, response.body.frame()) => frame,
        };
        match frame {
            Ok(Some(Ok(frame))) => {
                let (bytes, events) = (frame.into_data().unwrap_or_default(), &mut self.events);
                (self.cursor).feed(&bytes, &mut |line| events.push(RunEvent::Log(line)));
                if !self.events.is_empty() {
                    self.backoff = Backoff::default();
                }
                self.open = Some(response);
            }
            Ok(None) => {
                drop(response);
                self.is_whole = true;
                match pass {
                    Pass::Following => return self.pause().await,
                    Pass::Previous(restarts) => self.restarts_read = restarts,
                    Pass::Rest(state) => self.read_through = Some(state),
                }
                self.flush();
            }
            Ok(Some(Err(_))) | Err(_) => self.pause().await,
        }
    }

    async fn reopen(&mut self) {
        let Signal { state, phase } = *self.signal.borrow_and_update();
        if self.is_gone || phase == Phase::PodGone {
            let lost = "the pod was deleted before all of it was read";
            return self.end((!self.is_whole).then(|| lost.to_owned()));
        }
        if self.read_through == Some(state) {
            self.is_done = phase != Phase::Live || self.signal.changed().await.is_err();
            return;
        }
        let pass = if state.restarts > self.restarts_read {
            Pass::Previous(state.restarts)
        } else if state.is_running && phase == Phase::Live {
            Pass::Following
        } else {
            Pass::Rest(state)
        };
        let failure = match self.request(pass).await {
            Ok(response) => {
                self.cursor.reopened();
                (self.open, self.is_whole, self.refusals) = (Some(response), false, 0);
                return;
            }
            Err(failure) if failure.is_absence_of("pods", &self.source.pod) => {
                self.is_gone = true;
                return;
            }
            Err(failure) => failure,
        };
        self.open = None;
        tracing::debug!(pod = self.source.pod, %failure, "the log cannot be opened");
        match (failure.code(), pass) {
            _ if self.outage.covers(&failure) => {}
            (None | Some(401 | 403), _) => return self.end(Some(failure.to_string())),
            // The kubelet has removed that container.
            (Some(400 | 404), Pass::Previous(restarts)) => {
                self.restarts_read = restarts;
                return self.flush();
            }
            // The node may be back while the job runs.
            (Some(_), _) => {
                self.refusals = self.refusals.saturating_add(1);
                if self.refusals == REFUSALS {
                    self.report(failure.to_string());
                }
                if self.refusals >= REFUSALS && phase == Phase::JobEnded {
                    return self.end(None);
                }
            }
        }
        self.pause().await;
    }

    async fn request(&mut self, pass: Pass) -> Result<Response, Failure> {
        let Logs {
            client,
            pods,
            turns,
        } = &*self.shared;
        let turn = match pass {
            Pass::Following => None,
            _ => Arc::clone(turns).acquire_owned().await.ok(),
        };
        let params = LogParams {
            container: Some(self.source.container.clone()),
            follow: pass == Pass::Following,
            previous: matches!(pass, Pass::Previous(_)),
            since_time: self.cursor.since(),
            timestamps: true,
            ..LogParams::default()
        };
        let request = pods.logs(&self.source.pod, &params);
        let request = request.map_err(kube::Error::BuildRequest)?.map(Body::from);
        let (head, body) = client
            .in_time(client.client.send(request))
            .await?
            .into_parts();
        if head.status.is_success() {
            return Ok(Response {
                pass,
                body,
                _turn: turn,
            });
        }
        let said = client.in_time(body.collect_bytes()).await?;
        let plain = || Status::failure(&String::from_utf8_lossy(&said), "");
        let status = serde_json::from_slice::<Status>(&said).unwrap_or_else(|_| plain());
        Err(Failure::Status(
            status.with_code(head.status.as_u16()).boxed(),
        ))
    }

    async fn pause(&mut self) {
        tokio::select! {
            () = self.backoff.pause() => {}
            _ = self.signal.changed() => {}
        }
    }

    fn flush(&mut self) {
        let events = &mut self.events;
        (self.cursor).flush(&mut |line| events.push(RunEvent::Log(line)));
    }

    fn report(&mut self, message: String) {
        let source = Arc::clone(&self.source);
        self.events.push(RunEvent::LogLost { source, message });
    }

    fn end(&mut self, problem: Option<String>) {
        self.flush();
        if let Some(problem) = problem {
            self.report(problem);
        }
        self.is_done = true;
    }
}

async fn past_life(signal: &mut watch::Receiver<Signal>) -> Phase {
    let changed = signal.wait_for(|signal| signal.phase != Phase::Live).await;
    changed.map_or(Phase::PodGone, |signal| signal.phase)
}
