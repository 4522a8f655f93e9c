use std::fmt;

use sha1::{Digest, Sha1};

use crate::object::Gvk;

/// The name that Kueue gives a job's Workload. [`Display`](fmt::Display) writes it.
///
/// ```
/// use workload_core::{kueue::WorkloadName, object::Gvk};
///
/// let job = Gvk::new("batch/v1", "Job");
/// assert_eq!(WorkloadName::new(&job, "name", "uid").to_string(), "job-name-ef3a1");
/// ```
#[derive(Clone, Copy, Debug)]
#[doc(alias = "GetWorkloadNameForOwnerWithGVK")]
pub struct WorkloadName<'a> {
    gvk: &'a Gvk,
    name: &'a str,
    uid: Option<&'a str>,
    extra: &'a str,
    longest_prefix: usize,
}

impl<'a> WorkloadName<'a> {
    /// The current scheme. A job that is created again gets a new name, through its UID.
    pub fn new(gvk: &'a Gvk, name: &'a str, uid: &'a str) -> Self {
        Self {
            uid: Some(uid),
            ..Self::without_uid(gvk, name)
        }
    }

    /// The scheme of Kueue v0.6, which differs from the current one with an empty UID.
    pub fn without_uid(gvk: &'a Gvk, name: &'a str) -> Self {
        Self {
            gvk,
            name,
            uid: None,
            extra: "",
            longest_prefix: 247,
        }
    }

    /// Also hashes `extra`, to tell several Workloads of one job apart.
    #[must_use]
    #[doc(hidden)]
    pub fn with_extra(self, extra: &'a str) -> Self {
        Self { extra, ..self }
    }

    /// Keeps to 63 characters, as Kueue's `ShortWorkloadNames` feature does.
    #[must_use]
    #[doc(hidden)]
    pub fn short(self) -> Self {
        Self {
            longest_prefix: 57,
            ..self
        }
    }
}

impl fmt::Display for WorkloadName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut prefix = format!("{}-{}", self.gvk.kind().to_lowercase(), self.name);
        prefix.truncate(prefix.floor_char_boundary(self.longest_prefix));
        let mut parts = vec![self.gvk.kind(), self.gvk.group(), self.name];
        parts.extend(self.uid);
        parts.extend(Some(self.extra).filter(|extra| !extra.is_empty()));
        // A cut just after a dot would leave ".-", which is not a name.
        write!(
            f,
            "{}-{:.5}",
            prefix.trim_end_matches('.'),
            hex::encode(Sha1::digest(parts.join("\n")))
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::names::NameRule;

    #[test]
    fn the_old_scheme_is_not_an_empty_uid() {
        let pod = Gvk::new("v1", "Pod");
        assert_eq!(
            WorkloadName::without_uid(&pod, "unit-test").to_string(),
            "pod-unit-test-7bb47"
        );
        assert_ne!(
            WorkloadName::new(&pod, "unit-test", "").to_string(),
            "pod-unit-test-7bb47"
        );
    }

    #[test]
    fn a_long_name_is_cut_to_a_valid_one() {
        let job = Gvk::new("batch/v1", "Job");
        for before_dot in 240..246 {
            let name = format!("{}.bbbbbb", "a".repeat(before_dot));
            NameRule::DnsSubdomain
                .check(&WorkloadName::new(&job, &name, "u").to_string())
                .unwrap();
        }
    }
}
