//! Answers KubeRay in the place of Ray, which simulated pods do not run.

use std::{
    collections::BTreeMap,
    net::Ipv4Addr,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    extract::{Path, State},
    http::{HeaderMap, StatusCode, header::HOST},
    routing::{get, post},
};
use serde_json::{Map, Value, json};
use tokio::{net::TcpListener, task::JoinHandle};

use crate::{
    Error, Result,
    host::lock,
    objects::{items_at, text_at},
};

/// A stand-in, on loopback, for the dashboard and the Serve proxy of every Ray cluster.
///
/// Unless it is told otherwise, each job runs for ever, and each Serve application runs as soon as
/// KubeRay has sent it. Get it from [`Peer::ray_dashboard`](super::Peer::ray_dashboard).
#[derive(Debug)]
pub struct RayDashboard {
    reports: Shared,
    port: u16,
    server: JoinHandle<std::io::Result<()>>,
}

/// What Ray says of a job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum RayJobStatus {
    /// It has not ended.
    #[default]
    Running,
    /// Its entrypoint exited with 0.
    Succeeded,
    /// Its entrypoint exited with another code.
    Failed,
    /// Someone stopped it through Ray.
    Stopped,
}

/// What Ray says of a Serve application.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ServeStatus {
    /// It serves.
    #[default]
    Running,
    /// It is starting.
    Deploying,
    /// It could not be started.
    DeployFailed,
}

type Shared = Arc<Mutex<Reports>>;

#[derive(Debug, Default)]
struct Reports {
    /// By namespace and job ID.
    jobs: BTreeMap<(String, String), RayJobStatus>,
    /// By namespace.
    serve: BTreeMap<String, ServeStatus>,
    /// The names of the applications that each cluster was sent.
    applications: BTreeMap<Head, Vec<String>>,
}

/// The Service that KubeRay meant to call.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Head {
    service: String,
    namespace: String,
}

impl RayDashboard {
    /// Sets what Ray says of the current run of `ray_job`, a RayJob as it is stored.
    ///
    /// KubeRay ends a RayJob that has a submitter only once the submitter has ended too.
    ///
    /// # Errors
    ///
    /// If KubeRay has not yet given it a `status.jobId`.
    pub fn set_job(&self, ray_job: &Value, status: RayJobStatus) -> Result<()> {
        let namespace = text_at(ray_job, "/metadata/namespace")?.to_owned();
        let id = text_at(ray_job, "/status/jobId")?.to_owned();
        lock(&self.reports).jobs.insert((namespace, id), status);
        Ok(())
    }

    /// Sets what Ray says of all Serve applications in a namespace.
    pub fn set_applications(&self, namespace: &str, status: ServeStatus) {
        let mut reports = lock(&self.reports);
        reports.serve.insert(namespace.to_owned(), status);
    }

    pub(super) async fn start() -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await;
        let listener = listener.map_err(Error::NoPort)?;
        let port = listener.local_addr().map_err(Error::NoPort)?.port();
        let reports = Shared::default();
        let routes = Router::new()
            .route("/api/jobs/{id}", get(job))
            .route("/api/jobs/{id}/stop", post(stop))
            .route("/api/serve/applications/", get(applications).put(deploy))
            .route("/-/healthz", get(async || "success"))
            .with_state(reports.clone());
        Ok(Self {
            reports,
            port,
            server: tokio::spawn(axum::serve(listener, routes).into_future()),
        })
    }

    pub(super) fn port(&self) -> u16 {
        self.port
    }
}

impl Drop for RayDashboard {
    fn drop(&mut self) {
        self.server.abort();
    }
}

impl Head {
    fn of(headers: &HeaderMap) -> Result<Self, StatusCode> {
        let host = headers.get(HOST).and_then(|host| host.to_str().ok());
        let mut labels = host.into_iter().flat_map(|host| host.split('.'));
        let mut label = || {
            labels
                .next()
                .map(str::to_owned)
                .ok_or(StatusCode::BAD_REQUEST)
        };
        Ok(Self {
            service: label()?,
            namespace: label()?,
        })
    }
}

type Answer = Result<String, StatusCode>;

async fn job(State(reports): State<Shared>, Path(id): Path<String>, headers: HeaderMap) -> Answer {
    let key = (Head::of(&headers)?.namespace, id);
    let status = match lock(&reports).jobs.get(&key) {
        None | Some(RayJobStatus::Running) => "RUNNING",
        Some(RayJobStatus::Succeeded) => "SUCCEEDED",
        Some(RayJobStatus::Failed) => "FAILED",
        Some(RayJobStatus::Stopped) => "STOPPED",
    };
    let message = format!("the job is {status}");
    Ok(json!({"submission_id": key.1, "status": status, "message": message}).to_string())
}

async fn stop(State(reports): State<Shared>, Path(id): Path<String>, headers: HeaderMap) -> Answer {
    let key = (Head::of(&headers)?.namespace, id);
    lock(&reports).jobs.insert(key, RayJobStatus::Stopped);
    Ok(json!({"stopped": true}).to_string())
}

async fn deploy(State(reports): State<Shared>, headers: HeaderMap, body: String) -> Answer {
    let sent: Value = serde_json::from_str(&body).map_err(|_| StatusCode::BAD_REQUEST)?;
    // Ray's own name for an application that has none.
    let name = |application: &Value| application["name"].as_str().unwrap_or("default").to_owned();
    let names = items_at(&sent, "/applications").iter().map(name).collect();
    let head = Head::of(&headers)?;
    lock(&reports).applications.insert(head, names);
    Ok(String::new())
}

async fn applications(State(reports): State<Shared>, headers: HeaderMap) -> Answer {
    let (head, reports) = (Head::of(&headers)?, lock(&reports));
    let status = match reports.serve.get(&head.namespace) {
        None | Some(ServeStatus::Running) => "RUNNING",
        Some(ServeStatus::Deploying) => "DEPLOYING",
        Some(ServeStatus::DeployFailed) => "DEPLOY_FAILED",
    };
    let names = reports.applications.get(&head).into_iter().flatten();
    let report = |name: &String| (name.clone(), json!({"name": name, "status": status}));
    let applications: Map<_, _> = names.map(report).collect();
    Ok(json!({"applications": applications}).to_string())
}
