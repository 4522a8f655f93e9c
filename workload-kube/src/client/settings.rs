//! The client and its settings.

use std::fmt;
use std::time::Duration;

use workload_core::session::OnChange;

use crate::discovery::Discovery;

/// Applies, waits for, explains, follows and deletes workloads of any kind.
///
/// It implements the client traits of [`workload_core::session`]. Clones share one cache of
/// API discovery.
///
/// ```no_run
/// use std::time::Duration;
/// use workload_core::session::{GenericRuntime, Runtime, Session};
/// use workload_kube::SessionClient;
///
/// # async fn run() -> Result<(), Box<dyn std::error::Error>> {
/// let client = SessionClient::new(kube::Client::try_default().await?);
/// let job = GenericRuntime::from_file(Session::new("demo").discoverable(), "job.yaml").infer()?;
///
/// job.apply(&client, "default").await?;
/// job.wait_ready(&client, "default", Duration::from_mins(10), &|now| eprintln!("{now}")).await?;
/// println!("{}", job.select_target(&client, "default").await?.pod_name);
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct SessionClient {
    pub(super) client: kube::Client,
    pub(super) discovery: Discovery,
    pub(super) field_manager: String,
    pub(super) on_change: OnChange,
    pub(super) deletion_timeout: Duration,
    pub(super) request_timeout: Duration,
}

impl SessionClient {
    /// A client that never replaces running work.
    pub fn new(client: kube::Client) -> Self {
        Self {
            discovery: Discovery::new(client.clone()),
            client,
            field_manager: "workload-kube".to_owned(),
            on_change: OnChange::default(),
            deletion_timeout: Duration::from_mins(5),
            request_timeout: Duration::from_mins(1),
        }
    }

    /// Sets the field manager of writes. The default is `workload-kube`.
    pub fn field_manager(mut self, name: impl Into<String>) -> Self {
        self.field_manager = name.into();
        self
    }

    /// Sets what apply does about a change that running pods cannot follow.
    pub fn on_change(mut self, on_change: OnChange) -> Self {
        self.on_change = on_change;
        self
    }

    /// Sets how long apply waits for an object that is being deleted. The default is five minutes.
    pub fn deletion_timeout(mut self, timeout: Duration) -> Self {
        self.deletion_timeout = timeout;
        self
    }

    /// Sets how long one request may take, with kube's own retries. The default is one minute.
    pub fn request_timeout(mut self, timeout: Duration) -> Self {
        self.request_timeout = timeout;
        self
    }
}

impl fmt::Debug for SessionClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SessionClient")
            .field("field_manager", &self.field_manager)
            .field("on_change", &self.on_change)
            .finish_non_exhaustive()
    }
}
