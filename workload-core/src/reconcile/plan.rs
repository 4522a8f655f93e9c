use k8s_openapi::jiff::Timestamp;

use super::{Pinned, Write};

/// What to do about one key, in order, and when to look again.
///
/// If a plan writes to one object twice, pin both writes to the version that was seen: the second
/// is then sent with the version that the first produced.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
#[non_exhaustive]
pub struct Plan {
    /// The effects. The first that fails ends the plan.
    pub effects: Vec<Effect>,
    /// When to reconcile the key again even if nothing changes.
    pub wake_at: Option<Timestamp>,
    /// Whether it must not be performed on cached reads. See [`confirming_live`](Self::confirming_live).
    pub confirm_live: bool,
}

/// One step of a [`Plan`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Effect {
    /// A change to the cluster.
    Write(Write),
    /// A note to the user. It may be lost, and never fails the plan.
    Event(Event),
    /// Writes that do not depend on each other. All are tried, and the step fails if any does.
    #[non_exhaustive]
    Parallel {
        /// The most that are in flight at once.
        limit: usize,
        /// The writes, each to another object.
        writes: Vec<Write>,
    },
}

/// A Kubernetes Event.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// The object that it is shown on.
    pub object: Pinned,
    /// Whether it reports trouble.
    pub type_: EventType,
    /// A word for machines, such as `Started`.
    pub reason: String,
    /// A sentence for people.
    pub message: String,
}

/// Whether an [`Event`] reports trouble.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventType {
    /// It does not.
    Normal,
    /// It does.
    Warning,
}

impl Plan {
    /// A plan that does nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an effect.
    pub fn push(&mut self, effect: impl Into<Effect>) {
        self.effects.push(effect.into());
    }

    /// This plan and then `effect`.
    pub fn then(mut self, effect: impl Into<Effect>) -> Self {
        self.push(effect);
        self
    }

    /// This plan and then `next`, waking at the earlier of their times. If either has to be
    /// confirmed, the whole has.
    pub fn and(mut self, next: Self) -> Self {
        self.effects.extend(next.effects);
        self.wake_at = self.wake_at.into_iter().chain(next.wake_at).min();
        self.confirm_live |= next.confirm_live;
        self
    }

    /// This plan, waking no later than `time`.
    pub fn waking_at(self, time: Timestamp) -> Self {
        self.and(Self {
            wake_at: Some(time),
            ..Self::new()
        })
    }

    /// This plan, to be confirmed by live reads before any of it is performed.
    ///
    /// It is for a step that cannot be undone and rests on something that no precondition covers,
    /// such as failing a job because the cache lacks its pods. The plan is set aside, `observe` runs
    /// again with [`Reader::is_confirming`](super::Reader::is_confirming) true, and what `decide` makes
    /// of that snapshot is performed instead, marked or not. So `decide` need not know which kind of
    /// snapshot it has, and a test of it checks [`confirm_live`](Self::confirm_live).
    ///
    /// Each pass that ends in such a plan costs those reads, so do not mark a settled object's plan.
    pub fn confirming_live(mut self) -> Self {
        self.confirm_live = true;
        self
    }

    /// Whether it has no effects.
    pub fn is_empty(&self) -> bool {
        self.effects.is_empty()
    }

    /// Its writes, in order.
    pub fn writes(&self) -> impl Iterator<Item = &Write> {
        self.effects.iter().flat_map(|effect| match effect {
            Effect::Write(write) => std::slice::from_ref(write),
            Effect::Parallel { writes, .. } => writes,
            Effect::Event(_) => &[],
        })
    }

    /// Its events, in order.
    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.effects.iter().filter_map(|effect| {
            if let Effect::Event(event) = effect {
                Some(event)
            } else {
                None
            }
        })
    }
}

impl<E: Into<Effect>> Extend<E> for Plan {
    fn extend<I: IntoIterator<Item = E>>(&mut self, effects: I) {
        self.effects.extend(effects.into_iter().map(Into::into));
    }
}

impl<E: Into<Effect>> FromIterator<E> for Plan {
    fn from_iter<I: IntoIterator<Item = E>>(effects: I) -> Self {
        Self {
            effects: effects.into_iter().map(Into::into).collect(),
            ..Self::new()
        }
    }
}

impl Effect {
    /// `writes`, up to `limit` at a time; `None` if there are none, so that a plan stays empty.
    pub fn parallel(limit: usize, writes: Vec<Write>) -> Option<Self> {
        (!writes.is_empty()).then_some(Self::Parallel { limit, writes })
    }
}

impl From<Write> for Effect {
    fn from(write: Write) -> Self {
        Self::Write(write)
    }
}

impl From<Event> for Effect {
    fn from(event: Event) -> Self {
        Self::Event(event)
    }
}

impl Event {
    /// An event that reports progress.
    pub fn normal(object: &Pinned, reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            object: object.clone(),
            type_: EventType::Normal,
            reason: reason.into(),
            message: message.into(),
        }
    }

    /// An event that reports trouble.
    pub fn warning(object: &Pinned, reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            type_: EventType::Warning,
            ..Self::normal(object, reason, message)
        }
    }
}
