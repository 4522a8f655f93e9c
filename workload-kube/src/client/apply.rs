//! Performs what [`Desired::decide`] asks for.

use std::pin::pin;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use kube::core::params::{DeleteParams, Patch, PatchParams, PostParams};
use serde_json::Value;
use tokio::time::{Instant, timeout};
use workload_core::manifest;
use workload_core::session::{Applied, ApplyClient, ApplyStep, Desired, Error, Keys};

use super::SessionClient;
use super::follow::Change;
use super::request::{Backoff, Built, Failure, Located, Retries, meta};

/// How often an object is read again after losing a race.
const ATTEMPTS: u32 = 8;
/// How long an unknown kind is given to appear. A CRD is served a moment after it is created.
const NEW_KIND_PATIENCE: Duration = Duration::from_secs(5);

/// What the earlier attempts of one apply have done.
#[derive(Default)]
struct Trail {
    deleted: bool,
    /// What a write did if it took effect, although the server's answer was a failure.
    unconfirmed: Option<Applied>,
}

#[async_trait]
impl ApplyClient for SessionClient {
    async fn apply(&self, desired: &Desired) -> Result<Applied, Error> {
        let started = Instant::now();
        let mut backoff = Backoff::default();
        let (mut lost_races, mut trail) = (0, Trail::default());
        loop {
            match self.attempt(desired, &mut trail).await {
                Ok(Some(Applied::Created)) if trail.deleted => return Ok(Applied::Replaced),
                Ok(Some(applied)) => return Ok(applied),
                Err(Error::UnservedKind(_)) if started.elapsed() < NEW_KIND_PATIENCE => {}
                Ok(None) | Err(Error::Contended(_)) if lost_races < ATTEMPTS => lost_races += 1,
                Ok(None) => return Err(Error::Contended(desired.reference().clone())),
                Err(error) => return Err(error),
            }
            backoff.pause().await;
        }
    }
}

impl SessionClient {
    /// Applies every object of a YAML or JSON stream or `List`, in order, and says what became of
    /// each. `name` says in errors where the manifest came from, and `keys` which label holds the
    /// session.
    ///
    /// # Errors
    ///
    /// If any object is malformed, nothing is sent. Otherwise it stops at the first that fails.
    pub async fn apply_manifest(
        &self,
        namespace: &str,
        name: &str,
        manifest: &[u8],
        keys: &Keys,
    ) -> Result<Vec<Applied>, Error> {
        let check = |(object, number): (Value, usize)| {
            Desired::new(object, namespace, keys).map_err(|mut error| {
                if let Error::Field { manifest, .. } = &mut error {
                    *manifest = format!("{name}, object {number}");
                }
                error
            })
        };
        let objects = manifest::parse(name, manifest)?.into_iter().zip(1..);
        let mut outcomes = Vec::new();
        for desired in objects.map(check).collect::<Result<Vec<_>, _>>()? {
            outcomes.push(self.apply(&desired).await?);
        }
        Ok(outcomes)
    }

    /// Looks once and acts on it. `None` means that the old object is gone: look again.
    async fn attempt(
        &self,
        desired: &Desired,
        trail: &mut Trail,
    ) -> Result<Option<Applied>, Error> {
        let at = self.locate(desired.reference()).await?;
        let live = self.find(&at).await?;
        let uid = live.as_ref().map_or("", |live| meta(live, "uid"));
        match desired.decide(live.as_ref(), self.on_change)? {
            ApplyStep::Keep => return Ok(trail.unconfirmed.or(Some(Applied::Unchanged))),
            ApplyStep::Create => {
                let request = || self.creation(&at, desired, PostParams::default());
                let created = self.write(request, Applied::Created, trail).await;
                created.map_err(|failure| self.error_of("create", &at, failure))?;
                return Ok(Some(Applied::Created));
            }
            ApplyStep::ServerSideApply => {
                return self
                    .patch(&at, desired, live.as_ref(), trail)
                    .await
                    .map(Some);
            }
            ApplyStep::Delete => {
                self.rehearse(&at, desired).await?;
                let params = if desired.deletes_in_foreground() {
                    DeleteParams::foreground()
                } else {
                    DeleteParams::background()
                };
                match self.send_delete(&at, Some(uid), params).await {
                    Ok(()) | Err(Error::NotFound(_)) => trail.deleted = true,
                    Err(error) => return Err(error),
                }
            }
            ApplyStep::AwaitDeletion => {}
        }
        let waited = self.deletion_timeout;
        let gone = timeout(waited, self.await_deletion(&at, uid)).await;
        gone.map_err(|_| Error::DeletionTimedOut {
            object: at.object.clone(),
            waited,
        })??;
        Ok(None)
    }

    /// Succeeds only if the server would create the object but for its name, so that running work is
    /// never given up for a replacement that may not come.
    async fn rehearse(&self, at: &Located, desired: &Desired) -> Result<(), Error> {
        let dry_run = PostParams {
            dry_run: true,
            field_manager: None,
        };
        let request = || self.creation(at, desired, dry_run.clone());
        match self.insist::<Value>(request).await {
            Ok(_) => Ok(()),
            // The name is checked last, after validation and admission.
            Err(Failure::Status(status)) if status.reason == "AlreadyExists" => Ok(()),
            Err(failure) => Err(self.error_of("replace", at, failure)),
        }
    }

    /// A create that refuses unknown fields, where the server would drop them.
    fn creation(&self, at: &Located, desired: &Desired, mut params: PostParams) -> Built {
        params.field_manager = Some(self.field_manager.clone());
        let body = desired.object().to_string().into_bytes();
        let request = at.collection.create(&params, body)?;
        // kube's parameters lack this one.
        http::Request::post(format!("{}&fieldValidation=Strict", request.uri()))
            .header(http::header::CONTENT_TYPE, "application/json")
            .body(request.into_body())
            .map_err(kube::core::request::Error::BuildRequest)
    }

    /// If the write arrives twice, the second is a conflict, and the next look finds the first.
    async fn write(
        &self,
        request: impl Fn() -> Built,
        effect: Applied,
        trail: &mut Trail,
    ) -> Result<Value, Failure> {
        let mut retries = Retries::default();
        let answer = retries.run(|| self.send(request())).await;
        if retries.leave_doubt() {
            trail.unconfirmed = Some(effect);
        }
        answer
    }

    async fn patch(
        &self,
        at: &Located,
        desired: &Desired,
        live: Option<&Value>,
        trail: &mut Trail,
    ) -> Result<Applied, Error> {
        // The version ties the write to the object whose session was checked. With no object, the
        // server creates one whatever the version, and answers 409 if another has appeared since.
        let version = live.map_or("1", |live| meta(live, "resourceVersion"));
        let mut object =
            live.map_or_else(|| desired.object().clone(), |live| desired.update_of(live));
        if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.insert("resourceVersion".to_owned(), version.into());
            if at.object.namespace.is_empty() {
                metadata.remove("namespace");
            }
        }
        let params = PatchParams::apply(&self.field_manager).force();
        let patch = Patch::Apply(object);
        let request = || at.collection.patch(&at.object.name, &params, &patch);
        let effect = live.map_or(Applied::Created, |_| Applied::Updated);
        let stored = self.write(request, effect, trail).await;
        let stored = stored.map_err(|failure| self.error_of("apply", at, failure))?;
        let is_same = live.is_some() && meta(&stored, "resourceVersion") == version;
        Ok(if is_same { Applied::Unchanged } else { effect })
    }

    async fn await_deletion(&self, at: &Located, uid: &str) -> Result<(), Error> {
        let mut changes = pin!(self.follow_object(&at.object));
        while let Some(change) = changes.next().await {
            match change? {
                Change::Listed(objects) if !objects.iter().any(|o| meta(o, "uid") == uid) => break,
                Change::Deleted(_) => break,
                _ => {}
            }
        }
        Ok(())
    }
}
