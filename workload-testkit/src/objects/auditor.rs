//! The quota audit of a control plane.
//!
//! It follows etcd, not the API server: one stream has every kind, in the true order, and outlives
//! a restart of the API server.

use std::{
    collections::{HashMap, HashSet},
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use futures_util::{AsyncBufReadExt, StreamExt};
use http::Method;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::{
    sync::watch,
    task::JoinHandle,
    time::{sleep, timeout},
};

use super::{Rest, text_at};
use crate::{
    Error, Result, eventually,
    host::in_background,
    json::items,
    poll::PATIENCE,
    quota::{Breach, QuotaAudit},
};

/// A zero byte in base64. From this key to this key is all of etcd.
const EVERY_KEY: &str = "AA==";
const RETRY: Duration = Duration::from_millis(250);
/// Large or frequent, and never a pod's owner.
const SKIPPED: [&str; 3] = ["apiextensions.k8s.io/", "events/", "leases/"];

/// The way to the audit's findings. The default is that of a control plane without an audit.
#[derive(Clone, Default)]
pub(crate) struct Auditor(Option<(Rest, Arc<watch::Sender<Findings>>)>);

/// Feeds the audit until it is dropped.
pub(crate) struct Follower(JoinHandle<()>);

#[derive(Default)]
struct Findings {
    audit: QuotaAudit,
    /// The last revision that the audit has seen.
    revision: u64,
    /// By key, enough of each object to report its removal.
    stored: HashMap<String, Value>,
    breaches: Vec<Breach>,
    skipped: HashSet<String>,
    /// Why the audit could not go on.
    failure: Option<String>,
}

impl Auditor {
    /// Call this on the kit's own thread.
    pub(crate) fn spawn(etcd: SocketAddr) -> Result<(Self, Follower)> {
        let (etcd, findings) = (Rest::plain(etcd)?, Arc::<watch::Sender<_>>::default());
        let task = tokio::spawn(follow(etcd.clone(), findings.clone()));
        Ok((Self(Some((etcd, findings))), Follower(task)))
    }

    pub(crate) fn skip(&self, namespace: &str) {
        if let Some((_, findings)) = &self.0 {
            findings.send_modify(|findings| {
                findings.skipped.insert(namespace.to_owned());
            });
        }
    }

    /// Waits until the audit has seen every write so far.
    pub(crate) async fn catch_up(&self) -> Result<()> {
        let Some((etcd, findings)) = self.0.clone() else {
            return Ok(());
        };
        in_background(Box::pin(async move {
            let nothing = json!({"key": EVERY_KEY});
            let answer = etcd.send(Method::POST, "/v3/kv/range", Some(&nothing));
            let latest = revision(&answer.await?, "/header/revision")?;
            let mut seen = findings.subscribe();
            let is_done = |seen: &Findings| seen.revision >= latest || seen.failure.is_some();
            let is_late = timeout(PATIENCE, seen.wait_for(is_done)).await.is_err();
            let findings = findings.borrow();
            match &findings.failure {
                Some(failure) => Err(Error::invalid("the quota audit's input", failure)),
                None if is_late => Err(Error::Timeout {
                    what: format!("the quota audit to reach revision {latest}"),
                    waited: PATIENCE,
                    last_seen: findings.revision.to_string(),
                }),
                None => Ok(()),
            }
        }))
        .await
    }

    /// Fails if pods have ever run uncharged in `namespace`, or in any if there is none.
    pub(crate) async fn check(&self, namespace: Option<&str>) -> Result<()> {
        self.catch_up().await?;
        let breach = self.first(namespace, |findings| findings.breaches.clone());
        breach.map_or(Ok(()), |breach| Err(breach.into()))
    }

    /// Waits until the rules for a quiet cluster hold too.
    pub(crate) async fn settle(&self, namespace: Option<&str>) -> Result<()> {
        let once_quiet = |findings: &Findings| {
            let breaches = findings.audit.once_quiet(Timestamp::now());
            breaches.collect()
        };
        let probe = || async {
            let checked = self.check(namespace).await;
            Ok::<_, Error>(checked.map(|()| self.first(namespace, once_quiet)))
        };
        let is_final = |outcome: &Result<Option<Breach>>| !matches!(outcome, Ok(Some(_)));
        match eventually("the quota audit to pass", probe, is_final).await {
            Ok(outcome) => outcome.map(drop),
            Err(late) => Err(self.first(namespace, once_quiet).map_or(late, Error::from)),
        }
    }

    fn first(
        &self,
        namespace: Option<&str>,
        among: impl Fn(&Findings) -> Vec<Breach>,
    ) -> Option<Breach> {
        let findings = self.0.as_ref()?.1.borrow();
        among(&findings).into_iter().find(|breach| {
            namespace.is_none_or(|name| name == breach.namespace)
                && !findings.skipped.contains(&breach.namespace)
        })
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.0.abort();
    }
}

async fn follow(etcd: Rest, findings: Arc<watch::Sender<Findings>>) {
    while findings.borrow().failure.is_none() {
        let next = findings.borrow().revision + 1;
        let range = json!({"key": EVERY_KEY, "range_end": EVERY_KEY, "start_revision": next});
        let request = json!({"create_request": range});
        match etcd.stream("/v3/watch", &request).await {
            Ok(stream) => {
                let mut lines = Box::pin(stream).lines();
                while let Some(Ok(line)) = lines.next().await {
                    findings.send_modify(|findings| {
                        if let Err(error) = findings.take_in(&line) {
                            findings.failure.get_or_insert(error.to_string());
                        }
                    });
                }
            }
            Err(error) => tracing::debug!(?error, "the quota audit will try again"),
        }
        sleep(RETRY).await;
    }
}

impl Findings {
    fn take_in(&mut self, line: &str) -> Result<()> {
        let message: Value =
            serde_json::from_str(line).map_err(|error| Error::invalid("etcd's answer", error))?;
        let result = &message["result"];
        if !result["compact_revision"].is_null() {
            return Err(Error::invalid("etcd's history", "it was compacted unread"));
        }
        for event in items(&result["events"]) {
            let key = String::from_utf8_lossy(&bytes(event, "/kv/key")?).into_owned();
            let path = key.strip_prefix("/registry/");
            if path.is_some_and(|path| !SKIPPED.iter().any(|kind| path.starts_with(kind))) {
                let verdict = self.audit(key, event)?;
                self.breaches.extend(verdict.err());
            }
            self.revision = revision(event, "/kv/mod_revision")?;
        }
        Ok(())
    }

    fn audit(&mut self, key: String, event: &Value) -> Result<Result<(), Breach>> {
        let now = Timestamp::now();
        if event["type"] == "DELETE" {
            let last = self.stored.remove(&key);
            return Ok(last.map_or(Ok(()), |last| self.audit.removed(&last, now)));
        }
        let object: Value = serde_json::from_slice(&bytes(event, "/kv/value")?).map_err(|_| {
            let fix = "it is not stored as JSON; build the control plane `without_quota_audit`";
            Error::invalid(&key, fix)
        })?;
        let metadata = &object["metadata"];
        let identity = json!({"namespace": metadata["namespace"], "uid": metadata["uid"]});
        self.stored.insert(key, json!({"metadata": identity}));
        Ok(self.audit.changed(&object, now))
    }
}

fn bytes(message: &Value, pointer: &str) -> Result<Vec<u8>> {
    let decoded = STANDARD.decode(text_at(message, pointer)?);
    decoded.map_err(|error| Error::invalid(pointer, error))
}

fn revision(message: &Value, pointer: &str) -> Result<u64> {
    let parsed = text_at(message, pointer)?.parse();
    parsed.map_err(|error| Error::invalid(pointer, error))
}
