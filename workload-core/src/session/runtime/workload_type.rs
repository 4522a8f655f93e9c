use std::fmt;
use std::str::FromStr;

use crate::object::Gvk;
use crate::session::Error;
use crate::session::pod::POD;

/// How a runtime treats its workload.
///
/// All but `Generic` imply where the pod templates are, and end a wait when a pod fails or the work
/// is complete. It parses from its name in any case; blank text is `Generic`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WorkloadType {
    /// `pod`: the object is its own template.
    #[doc(alias = "TypePod")]
    Pod,
    /// `job`: the template is `spec.template`.
    #[doc(alias = "TypeJob")]
    Job,
    /// `pytorchjob`: the templates are those of `Master` and `Worker`.
    #[doc(alias = "TypePyTorchJob")]
    PyTorchJob,
    /// `generic`: any kind, whose controller is left to replace failed pods.
    #[default]
    #[doc(alias = "TypeGeneric")]
    Generic,
}

impl WorkloadType {
    const ALL: [Self; 4] = [Self::Pod, Self::Job, Self::PyTorchJob, Self::Generic];

    /// The name, as it appears in the `workload-type` label.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pod => "pod",
            Self::Job => "job",
            Self::PyTorchJob => "pytorchjob",
            Self::Generic => "generic",
        }
    }

    pub(in crate::session) fn of(gvk: &Gvk) -> Self {
        Self::ALL
            .into_iter()
            .find(|kind| kind.gvk().as_ref() == Some(gvk))
            .unwrap_or_default()
    }

    pub(in crate::session) fn gvk(self) -> Option<Gvk> {
        match self {
            Self::Pod => Some(POD),
            Self::Job => Some(Gvk::from_static("batch/v1", "Job")),
            Self::PyTorchJob => Some(Gvk::from_static("kubeflow.org/v1", "PyTorchJob")),
            Self::Generic => None,
        }
    }
}

impl FromStr for WorkloadType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let name = text.trim();
        let found = Self::ALL
            .into_iter()
            .find(|kind| kind.as_str().eq_ignore_ascii_case(name));
        found
            .or(name.is_empty().then_some(Self::Generic))
            .ok_or_else(|| {
                Error::setting(
                    "workload type",
                    format!("{name:?} is not pod, job, pytorchjob or generic"),
                )
            })
    }
}

impl fmt::Display for WorkloadType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
