//! What holds a wait up: what its client was told, for as long as that holds, or else what the pods show.

use crate::session::{Explanation, ObstacleKind, PodSummary, Reason};

/// As much of a wait's state as an explanation rests on.
pub(super) struct Outline<'a> {
    pub(super) present: u32,
    pub(super) is_suspended: bool,
    /// The pod with the gravest obstacle.
    pub(super) gravest: Option<&'a PodSummary>,
}

type Key = (u32, bool, Option<(String, ObstacleKind)>);

impl Outline<'_> {
    fn key(&self) -> Key {
        let of_pod = |pod: &PodSummary| Some((pod.uid.clone(), pod.obstacle.as_ref()?.kind));
        (
            self.present,
            self.is_suspended,
            self.gravest.and_then(of_pod),
        )
    }

    /// Every pod is starting for a moment, which is not worth a word.
    fn shown_by_pods(&self) -> Option<Reason> {
        let pod = self.gravest?;
        let obstacle = pod.obstacle.as_deref()?;
        let is_grave = (ObstacleKind::Crashing..=ObstacleKind::Gated).contains(&obstacle.kind);
        is_grave.then(|| Reason::Pod {
            name: pod.name.clone(),
            obstacle: obstacle.clone(),
        })
    }
}

#[derive(Default)]
pub(super) struct Cause(Option<(Key, Box<Explanation>)>);

impl Cause {
    pub(super) fn tell(&mut self, explanation: Box<Explanation>, now: &Outline<'_>) {
        self.0 = explanation.is_wait().then(|| (now.key(), explanation));
    }

    pub(super) fn current(&mut self, now: &Outline<'_>) -> Option<Box<Explanation>> {
        self.0.take_if(|(then, _)| *then != now.key());
        match (&self.0, now.shown_by_pods()) {
            // The watch is newer than what the client read of the same pod.
            (Some((_, told)), Some(shown)) if matches!(told.reason, Reason::Pod { .. }) => {
                Some(Box::new(shown.into()))
            }
            (Some((_, told)), _) => Some(told.clone()),
            (None, shown) => shown.map(|reason| Box::new(reason.into())),
        }
    }
}
