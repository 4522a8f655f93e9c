//! From an answer to the entry that Kueue gets.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;

use super::answer::{Answer, CheckState};
use super::views::Entry;
use crate::object::whole_seconds;

const LONGEST_MESSAGE: usize = 32 * 1024;
const LONGEST_DELAY_SECONDS: u32 = 60;

impl Entry {
    /// Whether an answer can still change it. Kueue resets the other two states when it has acted.
    pub(super) fn is_open(&self) -> bool {
        matches!(self.state, CheckState::Pending | CheckState::Ready)
    }

    /// Whether an answer with this state is to be written.
    pub(super) fn takes(&self, state: CheckState, admitted: bool) -> bool {
        match (self.state, state) {
            // Kueue refuses other updates now.
            (CheckState::Ready, CheckState::Ready) => false,
            // It would stop nothing, and would drop the updates that a pod group's later pods need.
            (CheckState::Ready, CheckState::Pending) => !admitted,
            _ => true,
        }
    }

    /// The entry that says `answer`; `None` if this one does.
    pub(super) fn saying(&self, answer: Answer, admitted: bool, now: Timestamp) -> Option<Self> {
        let Answer {
            state,
            mut message,
            updates,
            ..
        } = answer;
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        let is_new = state != self.state;
        // Kueue puts off the eviction for this long, so a job that runs gets no delay.
        let is_delayed = state == CheckState::Retry && !admitted;
        (is_new || message != self.message).then(|| Self {
            name: self.name.clone(),
            state,
            last_transition_time: if is_new {
                Time(whole_seconds(now))
            } else {
                self.last_transition_time.clone()
            },
            message,
            pod_set_updates: updates,
            requeue_after_seconds: Some(if is_delayed { self.back_off() } else { 0 }),
            retry_count: self.retry_count,
        })
    }

    /// Without it, a check that keeps asking for a retry has Kueue evict and reserve without pause.
    fn back_off(&self) -> u32 {
        match self.retry_count {
            0 => 0,
            retries => 2u32.saturating_pow(retries).min(LONGEST_DELAY_SECONDS),
        }
    }
}
