/// A state of the cluster that a [`Rule`] forbids.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the quota audit fails in the namespace {namespace}: {detail}")]
#[non_exhaustive]
pub struct Breach {
    /// The rule.
    pub rule: Rule,
    /// Where the objects are.
    pub namespace: String,
    /// The objects and amounts.
    pub detail: String,
}

/// What the [`QuotaAudit`](super::QuotaAudit) demands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rule {
    /// The pods of a job that are ungated and have not ended request no more than its admission,
    /// less reclaimed pods.
    PodsAreCharged,
    /// Once all is quiet, no Workload holds quota for pods that can no longer run.
    QuotaIsReleased,
    /// Once all is quiet, no finalizer of a queueing integration holds a deleted object.
    FinalizersAreRemoved,
}
