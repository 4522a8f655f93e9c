/// One of the programs of a [`ControlPlane`](crate::ControlPlane).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Component {
    /// etcd.
    Etcd,
    /// kube-apiserver.
    ApiServer,
    /// kube-controller-manager, with the Job, Deployment, ReplicaSet, StatefulSet and namespace
    /// controllers and the garbage collector.
    ControllerManager,
    /// kube-scheduler.
    Scheduler,
}

impl Component {
    pub(super) fn program(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Scheduler => "kube-scheduler",
        }
    }
}
