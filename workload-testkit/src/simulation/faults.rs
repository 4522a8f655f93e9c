use std::time::Duration;

use fastrand::Rng;

/// Something that goes wrong around a reconciler. Actors never meet faults.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Fault {
    /// The operator dies right after a write or a watch event. It comes back a little later with
    /// new reconcilers, and without its caches, its queue and its memory of writes.
    Crash,
    /// A write happens, and the reconciler is told that the server is unavailable.
    LostReply,
    /// A read or write fails without reaching the server.
    Outage,
    /// Somebody else writes to an object just before the reconciler does.
    Conflict,
    /// One watch falls behind for a while, so that its cache is stale and the others are not.
    StaleCache,
    /// One watch is lost for a while and then lists again, skipping the events in between.
    MissedEvents,
}

impl Fault {
    pub(super) const ALL: [Self; 6] = [
        Self::Crash,
        Self::LostReply,
        Self::Outage,
        Self::Conflict,
        Self::StaleCache,
        Self::MissedEvents,
    ];
}

/// The chances of a fault, in thousandths. A crash is often harmless only because another one hides
/// its effect, so each schedule leaves some faults out and makes others common.
const RATES: [u32; 6] = [0, 0, 15, 40, 100, 250];

/// All the randomness of one schedule.
pub(super) struct Dice {
    /// `None` in the run without faults, where the first choice is always taken.
    rng: Option<Rng>,
    rates: Vec<(Fault, u32)>,
    longest_delay: Duration,
    /// While set, every request reaches the server.
    pub(super) lull: bool,
    pub(super) injected: Vec<Fault>,
}

impl Dice {
    pub(super) fn new(seed: Option<u64>, faults: &[Fault], longest_delay: Duration) -> Self {
        let mut rng = seed.map(Rng::with_seed);
        let rate = |&fault| Some((fault, rng.as_mut()?.choice(RATES)?));
        Self {
            rates: faults.iter().filter_map(rate).collect(),
            rng,
            longest_delay,
            lull: false,
            injected: Vec::new(),
        }
    }

    /// Whether `fault` happens at this opportunity.
    pub(super) fn strikes(&mut self, fault: Fault) -> bool {
        self.strikes_one_in(1, fault)
    }

    /// Like [`strikes`](Self::strikes), at an opportunity that comes `times` as often as others.
    pub(super) fn strikes_one_in(&mut self, times: u32, fault: Fault) -> bool {
        let rate = self.rates.iter().find(|(known, _)| *known == fault);
        let strikes = (self.rng.as_mut().zip(rate))
            .is_some_and(|(rng, (_, rate))| rng.u32(..1000 * times) < *rate)
            && !(self.lull && fault == Fault::Outage);
        if strikes {
            self.injected.push(fault);
        }
        strikes
    }

    pub(super) fn stop_faults(&mut self) {
        self.rates.clear();
    }

    /// How long a fault lasts. Half are short, so that they overlap with quick retries.
    pub(super) fn delay(&mut self) -> Duration {
        let longest = u64::try_from(self.longest_delay.as_millis()).unwrap_or(u64::MAX);
        let millis = self.rng.as_mut().map_or(0, |rng| {
            let limit = if rng.bool() { longest } else { longest.min(50) };
            rng.u64(..=limit)
        });
        Duration::from_millis(millis)
    }

    /// How eager one party is throughout a schedule. Uneven speeds reach orders of events that a
    /// fair coin almost never would.
    pub(super) fn weight(&mut self) -> u32 {
        self.rng.as_mut().map_or(1, |rng| 1 << (2 * rng.u32(..4)))
    }

    /// One of the weighted `choices`.
    pub(super) fn pick<T>(&mut self, choices: &mut Vec<(T, u32)>) -> Option<T> {
        let total: u32 = choices.iter().map(|(_, weight)| weight).sum();
        let mut left = match &mut self.rng {
            Some(rng) if total > 0 => rng.u32(..total),
            _ => 0,
        };
        choices.drain(..).find_map(|(choice, weight)| {
            let chosen = left < weight;
            left = left.saturating_sub(weight);
            chosen.then_some(choice)
        })
    }
}
