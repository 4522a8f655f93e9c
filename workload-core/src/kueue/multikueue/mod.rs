//! What the webhooks do for jobs that MultiKueue sends from a manager cluster to a worker.

pub(super) mod managed_by;
mod queues;

pub(super) use queues::Dispatching;
