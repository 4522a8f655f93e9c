use serde_json::Value;

use super::Component;
use crate::Node;

/// The options of a [`ControlPlane`](crate::ControlPlane).
///
/// By default all four components run, with two [`Node`]s of the default size, `node-1` and `node-2`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct ControlPlaneBuilder {
    pub(super) nodes: Vec<Node>,
    pub(super) crds: Vec<Value>,
    pub(super) controllers: bool,
    pub(super) scheduler: bool,
    pub(super) quota_audit: bool,
    pub(super) args: Vec<(Component, String)>,
}

impl Default for ControlPlaneBuilder {
    fn default() -> Self {
        Self {
            nodes: vec![Node::new("node-1"), Node::new("node-2")],
            crds: Vec::new(),
            controllers: true,
            scheduler: true,
            quota_audit: true,
            args: Vec::new(),
        }
    }
}

impl ControlPlaneBuilder {
    /// Replaces the default nodes.
    pub fn nodes(mut self, nodes: impl IntoIterator<Item = Node>) -> Self {
        self.nodes = nodes.into_iter().collect();
        self
    }

    /// Adds CRDs to install before the controllers start.
    ///
    /// The garbage collector then knows their kinds from the outset. It takes up to 30 seconds to
    /// notice one that [`install_crd`](crate::ControlPlane::install_crd) adds later.
    pub fn crds(mut self, crds: impl IntoIterator<Item = Value>) -> Self {
        self.crds.extend(crds);
        self
    }

    /// Leaves out kube-controller-manager: nothing makes pods, collects garbage or empties a
    /// deleted namespace.
    pub fn without_controllers(mut self) -> Self {
        self.controllers = false;
        self
    }

    /// Leaves out kube-scheduler: only pods that name their node run.
    pub fn without_scheduler(mut self) -> Self {
        self.scheduler = false;
        self
    }

    /// Leaves out both the controllers and the scheduler, for the quickest start.
    pub fn api_server_only(self) -> Self {
        self.without_controllers().without_scheduler()
    }

    /// Adds a command-line argument after the kit's own. It overrides a single-valued flag and
    /// extends a list such as `--controllers`.
    pub fn arg(mut self, component: Component, arg: impl Into<String>) -> Self {
        self.args.push((component, arg.into()));
        self
    }

    /// Leaves out the [quota audit](crate::quota), as a benchmark should. The audit reads every
    /// write, and has the API server store built-in kinds as JSON instead of protobuf.
    pub fn without_quota_audit(mut self) -> Self {
        self.quota_audit = false;
        self
    }
}
