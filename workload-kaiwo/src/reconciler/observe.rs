//! Reading all that a decision about one workload needs.

use workload_core::object::MetaExt;
use workload_core::reconcile::{Observed, ReadError, Reader};

use super::child::ChildState;
use super::decide::Situation;
use super::preemption::Lease;
use super::queue::Queue;
use super::report::{Obstacle, Subject};
use super::storage::StorageState;
use super::termination::Remains;
use super::{Owned, Stage, watches};
use crate::api::{CommonSpec, KaiwoConfig, KaiwoConfigSpec, WorkloadStatus};
use crate::handler::{Child, ObserveError, WorkloadHandler};
use crate::storage::Storage;
use crate::{ClusterContext, InvalidSpec, QueueConfig};

/// Why observing ended early.
pub(super) enum Halt {
    Blocked(Obstacle),
    Failed(ObserveError),
}

impl From<InvalidSpec> for Halt {
    fn from(error: InvalidSpec) -> Self {
        Self::Blocked(Obstacle {
            reason: "InvalidSpec",
            message: error.to_string(),
        })
    }
}

impl From<ObserveError> for Halt {
    fn from(error: ObserveError) -> Self {
        Self::Failed(error)
    }
}

impl From<ReadError> for Halt {
    fn from(error: ReadError) -> Self {
        Self::Failed(error.into())
    }
}

pub(super) async fn stage(
    subject: &mut Subject,
    cluster: &Reader<'_>,
    owned: &Owned,
) -> Result<Stage, ReadError> {
    let stage = async {
        let mut actual = None;
        if let Ok(handler) = &subject.handler {
            actual = handler.actual(cluster).await?;
            subject.child = actual
                .clone()
                .filter(|child| subject.controls(&child.metadata));
        }
        if subject.stored.status == WorkloadStatus::Terminating {
            return Ok(Stage::Terminating(
                Remains::find(subject, cluster, owned).await?,
            ));
        }
        let handler = subject.handler.as_deref().map_err(Clone::clone)?;
        actual.map_or(Ok(()), |child| require_control(&child, subject))?;
        let situation = situation(subject, handler, cluster, owned).await?;
        Ok(Stage::Live(Box::new(situation)))
    };
    match stage.await {
        Ok(stage) => Ok(stage),
        Err(Halt::Blocked(obstacle)) => Ok(Stage::Blocked(obstacle)),
        Err(Halt::Failed(ObserveError::Read(error))) => Err(error),
        Err(Halt::Failed(error)) => Ok(Stage::Unobservable(error)),
    }
}

async fn situation(
    subject: &Subject,
    handler: &dyn WorkloadHandler,
    cluster: &Reader<'_>,
    owned: &Owned,
) -> Result<Situation, Halt> {
    let config = cluster.get(&watches::configs(), "", KaiwoConfig::NAME)?;
    let config = config.map_or_else(KaiwoConfigSpec::unconfigured, |config| config.spec.clone());
    let spec = handler.common_spec();
    let context = context(spec, &config, cluster)?;

    let desired = handler.build_desired(&config, &context)?;
    let storage = Storage::of(handler.workload(), &config)?;
    let lease = Lease::observe(subject, spec, &config, cluster)?;
    let child = ChildState::observe(subject, handler, desired, cluster, owned).await?;
    let queue = Queue::observe(subject, spec, &config, &context, cluster).await?;
    let storage = StorageState::observe(subject, storage, cluster).await?;
    Ok(Situation {
        queue,
        storage,
        child,
        lease,
        failed_write: cluster.failed_write().cloned(),
    })
}

fn context(
    spec: &CommonSpec,
    config: &KaiwoConfigSpec,
    cluster: &Reader<'_>,
) -> Result<ClusterContext, ReadError> {
    let nodes = cluster.lookup(&watches::nodes(), &watches::WITH_GPUS, "", watches::ANY)?;
    let queue_config = cluster.get(&watches::queue_configs(), "", QueueConfig::NAME)?;
    Ok(ClusterContext {
        queue_config: queue_config.map(|queues| QueueConfig::clone(&queues)),
        ..ClusterContext::new(spec, config, nodes.iter().map(|node| &***node))
    })
}

/// Halts at an object that has a name which the workload needs, and is not the workload's.
pub(super) fn require_control(object: &Observed<Child>, subject: &Subject) -> Result<(), Halt> {
    if subject.controls(&object.metadata) {
        return Ok(());
    }
    let whose = match object.metadata.controller() {
        Some(owner) => format!(
            "belongs to {} {} (UID {})",
            owner.kind, owner.name, owner.uid
        ),
        None => "was made by somebody else".to_owned(),
    };
    let object = &object.pinned().object;
    Err(Halt::Blocked(Obstacle {
        reason: "NameTaken",
        message: format!("metadata.name: {object} {whose}: delete it, or use another name"),
    }))
}
