use std::fmt;

use serde::{Deserialize, Deserializer};

/// A pod's `status.phase`. It deserializes from any text, and from null.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PodPhase {
    /// There is none, or it is one that we do not know. Its text is empty.
    #[default]
    Unreported,
    /// Not all containers have started.
    Pending,
    /// A container is running or restarting.
    Running,
    /// All containers have exited with 0.
    Succeeded,
    /// All containers have exited, and one with another code.
    Failed,
    /// The node cannot be reached.
    Unknown,
}

impl PodPhase {
    /// The text that Kubernetes uses.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Unreported => "",
            Self::Pending => "Pending",
            Self::Running => "Running",
            Self::Succeeded => "Succeeded",
            Self::Failed => "Failed",
            Self::Unknown => "Unknown",
        }
    }

    /// Whether the pod has succeeded or failed.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }

    pub(crate) fn parse(text: &str) -> Self {
        [
            Self::Pending,
            Self::Running,
            Self::Succeeded,
            Self::Failed,
            Self::Unknown,
        ]
        .into_iter()
        .find(|phase| phase.as_str().eq_ignore_ascii_case(text))
        .unwrap_or(Self::Unreported)
    }
}

impl fmt::Display for PodPhase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl<'de> Deserialize<'de> for PodPhase {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Option::<String>::deserialize(deserializer)?;
        Ok(text.as_deref().map_or(Self::Unreported, Self::parse))
    }
}
