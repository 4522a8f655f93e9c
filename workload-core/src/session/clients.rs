//! The ways in which a runtime or a submission reaches a cluster.

#![allow(clippy::ref_option_ref, reason = "mockall generates it")]

use async_trait::async_trait;
use futures_util::stream::BoxStream;
use serde_json::Value;

use super::apply::check_session;
use super::{
    Answer, Applied, Desired, Error, Explanation, Finding, Inquiry, Key, Keys, Lookup, PodSummary,
    RunEvent, Wait,
};
use crate::object::{Gvk, ObjectRef};

/// Brings objects to their desired state.
#[cfg_attr(feature = "mock", mockall::automock)]
#[async_trait]
pub trait ApplyClient: Send + Sync {
    /// Reads the live object and does what [`Desired::decide`] says.
    async fn apply(&self, desired: &Desired) -> Result<Applied, Error>;
}

/// Deletes objects, and in the background their pods.
#[cfg_attr(feature = "mock", mockall::automock)]
#[async_trait]
pub trait DeleteClient: Send + Sync {
    /// Asks for the deletion of an object of any kind, and does not wait for it.
    #[doc(alias = "DeleteByRef")]
    async fn delete_by_ref(&self, object: &ObjectRef, options: &DeleteOptions)
    -> Result<(), Error>;

    /// The same for a kind named as in kubectl: `pod`, `job`, `pvc` or `persistentvolumeclaim`, in
    /// any case, or their plurals.
    async fn delete(
        &self,
        namespace: &str,
        kind: &str,
        name: &str,
        options: &DeleteOptions,
    ) -> Result<(), Error> {
        let gvk = match kind.trim().to_ascii_lowercase().as_str() {
            "pod" | "pods" => super::pod::POD,
            "job" | "jobs" => Gvk::from_static("batch/v1", "Job"),
            "pvc" | "persistentvolumeclaim" | "persistentvolumeclaims" => {
                Gvk::from_static("v1", "PersistentVolumeClaim")
            }
            _ => {
                let problem = format!("{kind:?} needs an apiVersion; delete it by reference");
                return Err(Error::setting("kind", problem));
            }
        };
        self.delete_by_ref(&ObjectRef::namespaced(gvk, namespace, name), options)
            .await
    }
}

/// Watches pods.
#[cfg_attr(feature = "mock", mockall::automock)]
#[async_trait]
pub trait WaitClient: Send + Sync {
    /// Shows `wait` its pods until it decides, or until its timeout has passed. [`Wait`] describes
    /// the protocol. Dropping the future stops all work.
    #[doc(alias = "WaitReadyWithProgress")]
    async fn wait<'a>(&self, wait: &mut Wait<'a>) -> Result<(), Error>;
}

/// Reads pods.
#[cfg_attr(feature = "mock", mockall::automock)]
#[async_trait]
pub trait TargetClient: Send + Sync {
    /// One pod, or [`Error::NotFound`].
    #[doc(alias = "GetPodSummary")]
    async fn get_pod(&self, namespace: &str, name: &str) -> Result<PodSummary, Error>;

    /// The pods that match a label selector, in one namespace or, with `None`, in all.
    #[doc(alias = "ListPods")]
    async fn list_pods<'a>(
        &self,
        namespace: Option<&'a str>,
        selector: &str,
    ) -> Result<Vec<PodSummary>, Error>;
}

/// Reads objects of any kind.
#[cfg_attr(feature = "mock", mockall::automock)]
#[async_trait]
pub trait ReadClient: Send + Sync {
    /// One object, if it exists.
    async fn get_object(&self, object: &ObjectRef) -> Result<Option<Value>, Error>;

    /// The objects of a kind that match a label selector. A cluster-scoped kind ignores `namespace`.
    async fn list_objects(
        &self,
        gvk: &Gvk,
        namespace: &str,
        selector: &str,
    ) -> Result<Vec<Value>, Error>;
}

/// Says why an object waits.
#[cfg_attr(feature = "mock", mockall::automock)]
#[async_trait]
pub trait ExplainClient: Send + Sync {
    /// Makes one read. A refusal, or a kind that is not served, is an answer and no error.
    async fn look_up(&self, lookup: &Lookup) -> Result<Answer, Error>;

    /// Reads what an [`Inquiry`] asks for, until that has its explanation.
    ///
    /// Lacking a permission, or Kueue, makes the answer shorter. Only the object itself has to be
    /// there, and readable.
    async fn explain(&self, object: &ObjectRef) -> Result<Explanation, Error> {
        let mut inquiry = Inquiry::new(object.clone());
        loop {
            match inquiry.explain()? {
                Finding::Explained(explanation) => return Ok(explanation),
                Finding::Needs(lookup) => {
                    let answer = self.look_up(&lookup).await?;
                    inquiry.record(lookup, answer);
                }
            }
        }
    }
}

/// Follows jobs.
#[cfg_attr(feature = "mock", mockall::automock)]
pub trait RunClient: Send + Sync {
    /// The events of a job of a [known kind](crate::kinds) that exists, with its logs from their
    /// start. The stream ends after [`RunEvent::Finished`] or an error.
    ///
    /// Nothing is read ahead of the caller, and dropping the stream leaves the job running.
    fn follow(&self, job: &ObjectRef) -> BoxStream<'static, Result<RunEvent, Error>>;
}

/// What it means that the object to delete does not exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(alias = "ignoreNotFound")]
pub enum IfMissing {
    /// [`Error::NotFound`].
    Fail,
    /// Success. A kind that is not served is still an error.
    Ignore,
}

/// The conditions of a deletion.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct DeleteOptions {
    if_missing: IfMissing,
    /// The key and value of the session label.
    session: Option<(String, String)>,
}

impl DeleteOptions {
    /// Deletes the object whoever made it.
    pub fn new(if_missing: IfMissing) -> Self {
        Self {
            if_missing,
            session: None,
        }
    }

    /// Deletes the object only if its session label is `session`; if that is empty, only if it has
    /// none.
    pub fn only_of_session(mut self, keys: &Keys, session: &str) -> Self {
        self.session = Some((keys.get(Key::Session), session.to_owned()));
        self
    }

    /// What a missing object means.
    pub fn if_missing(&self) -> IfMissing {
        self.if_missing
    }

    /// Whether the client has to read the object and [`permit`](Self::permit) it first.
    pub fn is_conditional(&self) -> bool {
        self.session.is_some()
    }

    /// Checks that `live`, found at `object`, may be deleted.
    ///
    /// # Errors
    ///
    /// [`Error::ForeignObject`] if it belongs to another session.
    pub fn permit(&self, object: &ObjectRef, live: &Value) -> Result<(), Error> {
        match &self.session {
            Some((key, ours)) => check_session(object, live, key, ours),
            None => Ok(()),
        }
    }
}

#[cfg(feature = "mock")]
mockall::mock! {
    /// One mock of all the client traits, for code that takes a single client.
    pub Client {}

    #[async_trait]
    impl ApplyClient for Client {
        async fn apply(&self, desired: &Desired) -> Result<Applied, Error>;
    }

    #[async_trait]
    impl DeleteClient for Client {
        async fn delete_by_ref(&self, object: &ObjectRef, options: &DeleteOptions) -> Result<(), Error>;
    }

    #[async_trait]
    impl WaitClient for Client {
        async fn wait<'a>(&self, wait: &mut Wait<'a>) -> Result<(), Error>;
    }

    #[async_trait]
    impl ReadClient for Client {
        async fn get_object(&self, object: &ObjectRef) -> Result<Option<Value>, Error>;
        async fn list_objects(&self, gvk: &Gvk, namespace: &str, selector: &str) -> Result<Vec<Value>, Error>;
    }

    #[async_trait]
    impl ExplainClient for Client {
        async fn look_up(&self, lookup: &Lookup) -> Result<Answer, Error>;
    }

    impl RunClient for Client {
        fn follow(&self, job: &ObjectRef) -> BoxStream<'static, Result<RunEvent, Error>>;
    }

    #[async_trait]
    impl TargetClient for Client {
        async fn get_pod(&self, namespace: &str, name: &str) -> Result<PodSummary, Error>;
        async fn list_pods<'a>(
            &self,
            namespace: Option<&'a str>,
            selector: &str,
        ) -> Result<Vec<PodSummary>, Error>;
    }
}
