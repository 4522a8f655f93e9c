//! The judge of a single, named pod.

use super::{Next, Observation, Progress, Stall, check_live};
use crate::object::ObjectRef;
use crate::session::{Error, PodSummary};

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

    pub(super) fn explain(&self, stall: &mut Stall) {
        stall.list_unready(&self.last);
    }
}
