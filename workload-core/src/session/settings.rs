//! What both runtimes add to a workload.

use k8s_openapi::api::core::v1::{ResourceRequirements, Volume};

use super::keys::check_labels;
use super::{Error, Key, Keys, Strings, WorkloadType, non_blank};

/// The identity of one run of a workload, and what is added to its pods.
#[derive(Clone, Debug)]
#[must_use]
pub struct Session {
    pub(super) name: String,
    pub(super) keys: Keys,
    workload_name: String,
    discoverable: bool,
    labels: Strings,
    pub(super) annotations: Strings,
    pub(super) sidecar: Option<Sidecar>,
    pub(super) pre_stop: String,
    pub(super) target_container: String,
    pub(super) last_applied_spec: String,
    pub(super) last_applied_hash: String,
}

impl Session {
    /// A session with no labels and no sidecar.
    pub fn new(name: impl AsRef<str>) -> Self {
        Self {
            name: name.as_ref().trim().to_owned(),
            keys: Keys::default(),
            workload_name: String::new(),
            discoverable: false,
            labels: Strings::new(),
            annotations: Strings::new(),
            sidecar: None,
            pre_stop: String::new(),
            target_container: String::new(),
            last_applied_spec: String::new(),
            last_applied_hash: String::new(),
        }
    }

    /// Adds the labels `managed`, `session` and `workload-type`, where you supply none of your own.
    ///
    /// [`GenericRuntime`](super::GenericRuntime) needs the `session` label to find its pods.
    pub fn discoverable(mut self) -> Self {
        self.discoverable = true;
        self
    }

    /// Uses keys with another prefix.
    pub fn keys(mut self, keys: Keys) -> Self {
        self.keys = keys;
        self
    }

    /// Names the pod of a [`PodRuntime`](super::PodRuntime), and fills `{{ .WorkloadName }}` in a
    /// manifest. The default is `okdev-<session>`.
    #[doc(alias = "WorkloadNameOverride")]
    pub fn workload_name(mut self, name: impl Into<String>) -> Self {
        self.workload_name = name.into();
        self
    }

    /// Adds labels to the workload and its pods. They win over the manifest's.
    pub fn labels(
        mut self,
        labels: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.labels.extend(labels.into_iter().map(owned));
        self
    }

    /// Adds annotations to the workload and its pods. They win over the manifest's.
    pub fn annotations(
        mut self,
        annotations: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.annotations.extend(annotations.into_iter().map(owned));
        self
    }

    /// Adds the okdev sidecar to the pods.
    pub fn sidecar(mut self, sidecar: Sidecar) -> Self {
        self.sidecar = Some(sidecar);
        self
    }

    /// Runs a shell command in the target container before it stops.
    pub fn pre_stop(mut self, command: impl Into<String>) -> Self {
        self.pre_stop = command.into();
        self
    }

    /// Names the container to attach to. The default is `dev` if there is one, else the first.
    pub fn target_container(mut self, name: impl Into<String>) -> Self {
        self.target_container = name.into();
        self
    }

    /// Records opaque text in the workload's `last-applied-spec` annotation.
    #[doc(alias = "LastAppliedSpecJSON")]
    pub fn last_applied_spec(mut self, spec: impl Into<String>) -> Self {
        self.last_applied_spec = spec.into();
        self
    }

    /// Records opaque text in the workload's `last-applied-spec-sha256` annotation.
    #[doc(alias = "LastAppliedSpecHash")]
    pub fn last_applied_hash(mut self, hash: impl Into<String>) -> Self {
        self.last_applied_hash = hash.into();
        self
    }

    pub(super) fn effective_workload_name(&self) -> String {
        non_blank(&self.workload_name).map_or_else(|| format!("okdev-{}", self.name), str::to_owned)
    }

    pub(super) fn checked_labels(&self, kind: WorkloadType) -> Result<Strings, Error> {
        let mut labels = Strings::new();
        if self.discoverable {
            self.keys.set(&mut labels, Key::Managed, "true");
            self.keys.set(&mut labels, Key::Session, &self.name);
            self.keys.set(&mut labels, Key::WorkloadType, kind.as_str());
        }
        labels.extend(self.labels.clone());
        check_labels(&labels)?;
        Ok(labels)
    }
}

fn owned((key, value): (impl Into<String>, impl Into<String>)) -> (String, String) {
    (key.into(), value.into())
}

/// okdev's file-syncing sidecar, and the workspace that it shares with the target container.
///
/// It is a privileged, ordinary container: the namespace must admit it, and it keeps a Job's pod
/// running after the main container exits.
#[derive(Clone, Debug)]
#[must_use]
pub struct Sidecar {
    pub(super) image: String,
    pub(super) resources: ResourceRequirements,
    pub(super) volumes: Vec<Volume>,
    pub(super) workspace_path: String,
    pub(super) tmux: bool,
}

impl Sidecar {
    /// A sidecar that runs `image`.
    #[doc(alias = "SidecarImage")]
    pub fn new(image: impl Into<String>) -> Self {
        Self {
            image: image.into(),
            resources: ResourceRequirements::default(),
            volumes: Vec::new(),
            workspace_path: String::new(),
            tmux: false,
        }
    }

    /// Sets the sidecar's requests and limits.
    #[doc(alias = "SidecarResources")]
    pub fn resources(mut self, resources: ResourceRequirements) -> Self {
        self.resources = resources;
        self
    }

    /// Adds a volume to the pods. One named `workspace` takes the place of the default `emptyDir`.
    pub fn volume(mut self, volume: Volume) -> Self {
        self.volumes.push(volume);
        self
    }

    /// Sets where the workspace is mounted, unless the target already mounts it. The default is
    /// `/workspace`.
    #[doc(alias = "WorkspaceMountPath")]
    pub fn workspace_path(mut self, path: impl Into<String>) -> Self {
        self.workspace_path = path.into();
        self
    }

    /// Sets `OKDEV_TMUX=1` in the target and the sidecar.
    pub fn tmux(mut self) -> Self {
        self.tmux = true;
        self
    }
}
