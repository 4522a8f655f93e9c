//! The order in which pods are worth attaching to.

use std::cmp::Ordering;

use k8s_openapi::jiff::Timestamp;

use super::PodSummary;
use crate::kinds::PodPhase;
use crate::session::{Key, Keys, non_blank};

/// Orders pods by score, then newest first in whole seconds, then by name.
///
/// | Score | If the pod |
/// |---|---|
/// | -16 | is being deleted |
/// | +8 | has a non-blank `last-attach` annotation |
/// | +4 | is `Running` and not being deleted |
/// | +2 | has containers, all of them ready |
#[derive(Clone, Debug)]
pub struct Ranking {
    last_attach: String,
}

/// A pod and the number that it is being sorted by.
type Entry<'a> = (u64, &'a PodSummary);

/// The bit of a sort key that says the pod was never attached to.
const UNATTACHED: u64 = 1 << 62;
/// How many bytes of a name are sorted as numbers before whole names are compared.
const RADIX_BYTES: usize = 64;

impl Default for Ranking {
    fn default() -> Self {
        Self::new(&Keys::default())
    }
}

impl Ranking {
    /// The ranking that reads `last-attach` under the prefix of `keys`.
    pub fn new(keys: &Keys) -> Self {
        Self {
            last_attach: keys.get(Key::LastAttach),
        }
    }

    /// `Less` if `a` goes first.
    #[doc(alias = "ComparePodPriority")]
    pub fn compare(&self, a: &PodSummary, b: &PodSummary) -> Ordering {
        self.key(a)
            .cmp(&self.key(b))
            .then_with(|| a.name.cmp(&b.name))
    }

    /// The pod that goes first, found in one pass and without allocating.
    pub fn best<'a>(
        &self,
        pods: impl IntoIterator<Item = &'a PodSummary>,
    ) -> Option<&'a PodSummary> {
        let mut pods = pods.into_iter();
        let mut best = pods.next()?;
        let mut best_key = self.key(best);
        for pod in pods {
            if best_case_key(pod) <= best_key {
                let key = self.key(pod);
                if (key, &pod.name) < (best_key, &best.name) {
                    (best, best_key) = (pod, key);
                }
            }
        }
        Some(best)
    }

    /// All the pods, best first. Each is scored once.
    pub fn rank<'a>(&self, pods: impl IntoIterator<Item = &'a PodSummary>) -> Vec<&'a PodSummary> {
        let mut entries: Vec<_> = pods.into_iter().map(|pod| (self.key(pod), pod)).collect();
        sort(&mut entries, 0);
        entries.into_iter().map(|(_, pod)| pod).collect()
    }

    /// Everything but the name, as one number that is lowest for the best pod.
    #[inline]
    fn key(&self, pod: &PodSummary) -> u64 {
        let key = best_case_key(pod);
        if pod.maybe_attached && !self.is_attached(pod) {
            key | UNATTACHED
        } else {
            key
        }
    }

    fn is_attached(&self, pod: &PodSummary) -> bool {
        pod.annotations
            .get(&self.last_attach)
            .is_some_and(|time| non_blank(time).is_some())
    }
}

/// The key, supposing that a `last-attach` annotation has our prefix.
///
/// Each term of the score outweighs all later ones together, so each is one bit.
#[inline]
fn best_case_key(pod: &PodSummary) -> u64 {
    // Timestamps span less than 2^40 seconds.
    let age = pod.created_at.map_or(1 << 40, |at| {
        Timestamp::MAX.as_second().abs_diff(at.as_second())
    });
    u64::from(pod.deleting) << 63
        | u64::from(!pod.maybe_attached) << 62
        | u64::from(pod.deleting || pod.phase != PodPhase::Running) << 61
        | u64::from(!pod.containers.is_full()) << 60
        | age
}

/// Sorts by number, then each run of equal numbers by the names from byte `start` on.
///
/// Pods made in the same second share long prefixes, which comparing names would read again and
/// again. Instead, the next eight bytes of each name become its number.
fn sort(entries: &mut [Entry<'_>], start: usize) {
    entries.sort_unstable_by_key(|(key, _)| *key);
    for run in entries
        .chunk_by_mut(|a, b| a.0 == b.0)
        .filter(|run| run.len() > 1)
    {
        if run.len() <= 2 || start >= RADIX_BYTES {
            run.sort_unstable_by(|(_, a), (_, b)| a.name.cmp(&b.name));
            continue;
        }
        for (key, pod) in run.iter_mut() {
            *key = eight_bytes(pod.name.as_bytes(), start);
        }
        sort(run, start + 8);
    }
}
/// The bytes of `name` from `start` on, padded with zeros, as a big-endian number.
fn eight_bytes(name: &[u8], start: usize) -> u64 {
    // Reads the eight bytes that end where the piece does, and shifts out those before `start`.
    let upto = name.get(..start + 8).unwrap_or(name);
    let word = match upto.last_chunk() {
        Some(bytes) => u64::from_be_bytes(*bytes),
        None => upto
            .iter()
            .fold(0, |word, byte| word << 8 | u64::from(*byte)),
    };
    let padding = u32::try_from(8 * (start + 8 - upto.len())).unwrap_or(u32::MAX);
    word.unbounded_shl(padding)
}
