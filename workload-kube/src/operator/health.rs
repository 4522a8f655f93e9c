use tokio::sync::watch;

/// The state of an [`Operator`](super::Operator), for probes of your own and for tests.
#[derive(Clone, Debug)]
pub struct Health(watch::Sender<State>);

#[derive(Clone, Copy, Debug, Default)]
struct State {
    ready: bool,
    leading: bool,
}

impl Health {
    pub(super) fn new() -> Self {
        Self(watch::Sender::default())
    }

    /// Whether the caches are synced, webhooks answer and shutdown has not begun. A replica that
    /// waits for the lease is ready too.
    pub fn is_ready(&self) -> bool {
        self.0.borrow().ready
    }

    /// Whether this replica runs the reconcilers.
    pub fn is_leader(&self) -> bool {
        self.0.borrow().leading
    }

    /// Waits until [`is_ready`](Self::is_ready), which is forever if the operator fails to start.
    pub async fn ready(&self) {
        // This handle is a sender, so the channel cannot close.
        let _ = self.0.subscribe().wait_for(|state| state.ready).await;
    }

    /// Reports readiness for as long as the result lives.
    pub(super) fn while_ready(&self) -> Raised {
        self.raise(|state| &mut state.ready)
    }

    /// Reports leadership for as long as the result lives.
    pub(super) fn while_leading(&self) -> Raised {
        self.raise(|state| &mut state.leading)
    }

    fn raise(&self, flag: fn(&mut State) -> &mut bool) -> Raised {
        self.0.send_modify(|state| *flag(state) = true);
        Raised(self.clone(), flag)
    }
}

/// Lowers a flag however the future that raised it ends.
pub(super) struct Raised(Health, fn(&mut State) -> &mut bool);

impl Drop for Raised {
    fn drop(&mut self) {
        let Self(Health(state), flag) = self;
        state.send_modify(|state| *flag(state) = false);
    }
}
