use std::{collections::HashSet, time::Duration};

use k8s_openapi::jiff::Timestamp;
use kube::core::ObjectMeta;
use tokio::sync::watch;

/// What a kubelet makes of a pod that is bound to its node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Behavior {
    /// `Running` and ready, at once.
    #[default]
    Ready,
    /// [`Creating`](Self::Creating) until this long after the kubelet first saw the pod, then ready.
    ReadyAfter(Duration),
    /// `Pending` in `ContainerCreating`.
    Creating,
    /// `Pending` in `ImagePullBackOff`.
    ImagePullFailure,
    /// `Running` but unready, in `CrashLoopBackOff` after three restarts with exit code 1.
    CrashLoop,
    /// `Running` but unready, as with a failing readiness probe.
    Unready,
    /// `Failed` with this exit code, whatever the restart policy. This is final.
    Fail(i32),
    /// `Succeeded`, whatever the restart policy. This is final.
    Succeed,
    /// The kubelet writes no status, so that the test can.
    Manual,
}

/// What a kubelet does when a pod on its node is deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Termination {
    /// The pod runs through its grace period, which is cut to one second to keep tests quick. Then
    /// the kubelet reports the containers killed (`Failed`, exit code 143) and completes the deletion.
    #[default]
    Graceful,
    /// The same, at once.
    Immediate,
    /// The same, this long after the kubelet saw the deletion begin.
    After(Duration),
    /// The containers exit with this code after this long. With 0 the pod is `Succeeded`.
    Exit(Duration, i32),
    /// Nothing, as on a lost node: the pod stays terminating until it is deleted by force, or a
    /// later rule lets it go.
    Never,
}

/// The pods that a rule of [`Kubelets`] is about. All the conditions given must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Pods {
    namespace: Option<String>,
    name: Option<String>,
    uid: Option<String>,
    node: Option<String>,
    labels: Vec<(String, String)>,
}

impl Pods {
    /// Every pod in the cluster.
    pub fn all() -> Self {
        Self::default()
    }

    /// Every pod in one namespace.
    pub fn in_namespace(namespace: &str) -> Self {
        Self {
            namespace: Some(namespace.to_owned()),
            ..Self::default()
        }
    }

    /// Only those with this label.
    pub fn labeled(mut self, key: &str, value: &str) -> Self {
        self.labels.push((key.to_owned(), value.to_owned()));
        self
    }

    /// Only those with this name, which includes a pod's replacement in a StatefulSet.
    pub fn named(mut self, name: &str) -> Self {
        self.name = Some(name.to_owned());
        self
    }

    /// Only the one with this UID.
    pub(crate) fn with_uid(mut self, uid: &str) -> Self {
        self.uid = Some(uid.to_owned());
        self
    }

    /// Only those bound to this node.
    pub fn on_node(mut self, node: &str) -> Self {
        self.node = Some(node.to_owned());
        self
    }

    pub(super) fn contains(&self, pod: &ObjectMeta, node: &str) -> bool {
        let fits = |wanted: &Option<String>, found: Option<&str>| {
            wanted.is_none() || wanted.as_deref() == found
        };
        let label = |key| pod.labels.as_ref()?.get(key);
        fits(&self.uid, pod.uid.as_deref())
            && fits(&self.namespace, pod.namespace.as_deref())
            && fits(&self.name, pod.name.as_deref())
            && fits(&self.node, Some(node))
            && self.labels.iter().all(|(k, v)| label(k) == Some(v))
    }
}

/// The controls of all simulated kubelets of a [`ControlPlane`](crate::ControlPlane).
///
/// A rule holds for present and future pods, and the latest one that matches a pod wins. With none,
/// pods turn ready and their deletions complete after a second. A kubelet writes only when its verdict on
/// a pod changes, so a status that a test writes by hand stays.
#[derive(Clone, Debug)]
pub struct Kubelets {
    pub(super) rules: watch::Sender<Rules>,
    pub(super) written: watch::Sender<Vec<Written>>,
    /// Where the API server fetches logs.
    pub(super) port: u16,
}

/// Lines in the logs of some containers.
#[derive(Debug)]
pub(super) struct Written {
    pub(super) pods: Pods,
    pub(super) container: String,
    pub(super) at: Timestamp,
    pub(super) text: String,
}

impl Kubelets {
    /// Decides how these pods run. [`Pods::all`] sets the default.
    pub fn run(&self, pods: Pods, behavior: Behavior) {
        self.rules
            .send_modify(|rules| rules.behaviors.push((pods, behavior)));
    }

    /// Decides what happens when these pods are deleted.
    pub fn terminate(&self, pods: Pods, termination: Termination) {
        self.rules
            .send_modify(|rules| rules.terminations.push((pods, termination)));
    }

    /// Adds lines to the log of this container in these pods, present and future. The API server
    /// serves it, with `follow`, `timestamps` and `sinceTime`; a restart does not begin another.
    pub fn log(&self, pods: Pods, container: &str, lines: &str) {
        let entry = Written {
            pods,
            container: container.to_owned(),
            at: Timestamp::now(),
            text: lines.to_owned(),
        };
        self.written.send_modify(|written| written.push(entry));
    }

    pub(super) fn serve(&self, node: &str) {
        self.rules
            .send_if_modified(|rules| rules.nodes.insert(node.to_owned()));
    }
}

#[derive(Debug, Default)]
pub(super) struct Rules {
    nodes: HashSet<String>,
    behaviors: Vec<(Pods, Behavior)>,
    terminations: Vec<(Pods, Termination)>,
}

impl Rules {
    /// Nothing for a pod on a node that is not one of ours.
    pub(super) fn verdict(&self, pod: &ObjectMeta, node: &str) -> Option<(Behavior, Termination)> {
        self.nodes.contains(node).then(|| {
            (
                latest(&self.behaviors, pod, node),
                latest(&self.terminations, pod, node),
            )
        })
    }
}

fn latest<T: Copy + Default>(rules: &[(Pods, T)], pod: &ObjectMeta, node: &str) -> T {
    let rule = rules.iter().rfind(|(pods, _)| pods.contains(pod, node));
    rule.map(|(_, verdict)| *verdict).unwrap_or_default()
}
