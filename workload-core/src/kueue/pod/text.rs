//! The JSON that is kept of a pod, stored as its difference from that of a sibling.
//!
//! The members of a role differ in a few bytes, such as a rank or the name of a token's volume.
//! So what a waiting pod costs does not depend on the size of its spec.

use std::borrow::Cow;
use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};

use crate::kueue::JobError;
use crate::resources::ResourceList;

#[derive(Clone, Debug)]
pub(super) enum Text {
    Plain(Box<str>),
    Packed {
        sample: Arc<Sample>,
        difference: Box<[u8]>,
    },
}

/// What the first pod of its sort had. It lives for as long as a pod refers to it.
#[derive(Debug)]
pub(super) struct Sample {
    text: Box<str>,
    requests: Option<Arc<ResourceList>>,
}

impl Text {
    pub(super) fn get(&self) -> Result<Cow<'_, str>, JobError> {
        match self {
            Self::Plain(text) => Ok(Cow::Borrowed(text)),
            Self::Packed { sample, difference } => {
                let bytes = decompress_size_prepended_with_dict(difference, sample.text.as_bytes());
                let text = String::from_utf8(bytes.map_err(JobError::other)?);
                Ok(text.map_err(JobError::other)?.into())
            }
        }
    }
}

impl PartialEq for Text {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

/// The samples in use, by a hash of their sort. A collision costs only memory.
#[derive(Default)]
pub(super) struct Samples(Mutex<HashMap<u64, Weak<Sample>>>);

impl Samples {
    /// Has a pod's `text` and `requests` share what they can with others of the same `sort`.
    pub(super) fn share(
        &self,
        sort: impl Hash,
        text: &mut Text,
        requests: &mut Option<Arc<ResourceList>>,
    ) {
        let Text::Plain(plain) = text else { return };
        let sample = self.sample(sort, || Sample {
            text: plain.clone(),
            requests: requests.clone(),
        });
        if *requests == sample.requests {
            requests.clone_from(&sample.requests);
        }
        let packed = compress_prepend_size_with_dict(plain.as_bytes(), sample.text.as_bytes());
        // A copy, since shrinking the compressor's buffer in place would leave a hole in the heap.
        let difference = packed.as_slice().into();
        *text = Text::Packed { sample, difference };
    }

    fn sample(&self, sort: impl Hash, first: impl FnOnce() -> Sample) -> Arc<Sample> {
        let mut samples = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let key = samples.hasher().hash_one(sort);
        samples
            .get(&key)
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| {
                if samples.len() == samples.capacity() {
                    samples.retain(|_, sample| sample.strong_count() > 0);
                    let in_use = samples.len();
                    samples.reserve(in_use);
                }
                let sample = Arc::new(first());
                samples.insert(key, Arc::downgrade(&sample));
                sample
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shared(samples: &Samples, sort: usize, plain: &str) -> Text {
        let mut text = Text::Plain(plain.into());
        samples.share(sort, &mut text, &mut None);
        assert_eq!(text.get().unwrap(), plain);
        text
    }

    #[test]
    fn a_sibling_costs_what_it_differs_in() {
        let samples = Samples::default();
        let spec = |rank: u64| {
            let noise = |n: u64| format!("{:x}", n.wrapping_mul(0x9e37_79b9_7f4a_7c15));
            let settings: String = (1..500).map(noise).collect();
            format!("é{settings} RANK={rank}")
        };
        let _first = shared(&samples, 0, &spec(0));
        let Text::Packed { difference, .. } = shared(&samples, 0, &spec(1)) else {
            panic!("it is not packed");
        };
        assert!(
            spec(1).len() > 7000 && difference.len() < 100,
            "{}",
            difference.len()
        );
        for unlike in ["", "other", &spec(2).repeat(20)] {
            shared(&samples, 0, unlike);
        }
    }

    #[test]
    fn the_samples_of_pods_that_are_gone_are_forgotten() {
        let samples = Samples::default();
        for sort in 0..1000 {
            shared(&samples, sort, "a pod");
        }
        assert!(samples.0.lock().unwrap().len() < 10);
    }
}
