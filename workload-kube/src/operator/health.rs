use tokio::sync::watch;

/// The state of an [`Operator`](super::Operator), for probes of your own and for tests.
#[derive(Clone, Debug)]
pub struct Health(watch::Sender<State>);

/// How many [`Raised`] there are of each sort.
#[derive(Clone, Copy, Debug, Default)]
struct State {
    serving: usize,
    leading: usize,
    stale: usize,
    has_failed: bool,
}

impl State {
    fn is_ready(&self) -> bool {
        self.serving > 0 && self.stale == 0
    }
}

impl Health {
    pub(super) fn new() -> Self {
        Self(watch::Sender::default())
    }

    /// Whether none of the operator's tasks has died. After one has, it shuts down.
    pub fn is_alive(&self) -> bool {
        !self.0.borrow().has_failed
    }

    /// Whether the caches are synced and not stale, webhooks answer and shutdown has not begun. A
    /// replica that waits for the lease is ready too.
    pub fn is_ready(&self) -> bool {
        self.0.borrow().is_ready()
    }

    /// Whether this replica runs the reconcilers.
    pub fn is_leader(&self) -> bool {
        self.0.borrow().leading > 0
    }

    /// Waits until [`is_ready`](Self::is_ready), which is forever if the operator fails to start.
    pub async fn ready(&self) {
        // This handle is a sender, so the channel cannot close.
        let _ = self.0.subscribe().wait_for(State::is_ready).await;
    }

    /// Reports readiness for as long as the result lives.
    pub(super) fn while_ready(&self) -> Raised {
        self.raise(|state| &mut state.serving)
    }

    /// Reports leadership for as long as the result lives.
    pub(super) fn while_leading(&self) -> Raised {
        self.raise(|state| &mut state.leading)
    }

    /// Withholds readiness for as long as the result lives.
    pub(super) fn while_stale(&self) -> Raised {
        self.raise(|state| &mut state.stale)
    }

    pub(super) fn fail(&self) {
        self.0.send_modify(|state| state.has_failed = true);
    }

    fn raise(&self, count: fn(&mut State) -> &mut usize) -> Raised {
        self.0.send_modify(|state| *count(state) += 1);
        Raised(self.clone(), count)
    }
}

/// Lowers a count however the future that raised it ends.
pub(super) struct Raised(Health, fn(&mut State) -> &mut usize);

impl Drop for Raised {
    fn drop(&mut self) {
        let Self(Health(state), count) = self;
        state.send_modify(|state| *count(state) -= 1);
    }
}
