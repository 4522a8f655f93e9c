//! The judge of a single, named pod.

use super::cause::Outline;
use super::protocol::{Next, Observation};
use super::report::Stall;
use crate::kinds::PodPhase;
use crate::object::ObjectRef;
use crate::session::pod::POD;
use crate::session::{Error, Obstacle, PodSummary, Progress};

#[derive(Default)]
pub(super) struct OnePod {
    last: Option<PodSummary>,
}

impl OnePod {
    pub(super) fn observe(
        &mut self,
        subject: &ObjectRef,
        seen: Observation,
    ) -> Result<Next, Error> {
        let now = match seen {
            Observation::Pods(pods) => pods.into_iter().find(|pod| pod.name == subject.name),
            Observation::Pod(pod) if pod.name == subject.name => Some(*pod),
            Observation::PodGone(name) if name == subject.name => None,
            _ => return Ok(Next::Watch),
        };
        // A new UID means that the pod was deleted while nobody was watching.
        let same = |pod: &PodSummary| self.last.as_ref().is_none_or(|last| last.uid == pod.uid);
        let pod = match now.filter(same) {
            Some(pod) => self.last.insert(pod),
            None if self.last.is_none() => return Err(Error::NotFound(subject.clone())),
            None => {
                return Err(Error::PodDeleted {
                    pod: subject.name.clone(),
                });
            }
        };
        check_live(pod)?;
        Ok(if pod.is_ready {
            Next::Ready
        } else {
            Next::Watch
        })
    }

    pub(super) fn progress(&self) -> Option<Progress> {
        self.last.as_ref().map(PodSummary::progress)
    }

    pub(super) fn outline(&self) -> Outline<'_> {
        Outline {
            present: self.last.is_some().into(),
            is_suspended: false,
            gravest: self.last.as_ref(),
        }
    }

    pub(super) fn explain(&self, stall: &mut Stall) {
        stall.list_unready(self.last.as_ref().and_then(obstacle));
    }
}

/// The name of a pod that is not ready, and why it is not.
pub(super) fn obstacle(pod: &PodSummary) -> Option<(String, Obstacle)> {
    Some((pod.name.clone(), pod.obstacle.as_deref()?.clone()))
}

/// The error for a pod that is no longer live, and so can be neither waited for nor attached to.
pub(in crate::session) fn check_live(pod: &PodSummary) -> Result<(), Error> {
    match pod.phase {
        _ if pod.deleting => Err(Error::PodDeleted {
            pod: pod.name.clone(),
        }),
        PodPhase::Failed => Err(Error::PodFailed {
            pod: pod.name.clone(),
            reason: pod
                .obstacle
                .as_ref()
                .map_or(&pod.reason, |why| &why.detail)
                .clone(),
        }),
        PodPhase::Succeeded => Err(Error::Completed(ObjectRef::namespaced(
            POD,
            &pod.namespace,
            &pod.name,
        ))),
        _ => Ok(()),
    }
}
