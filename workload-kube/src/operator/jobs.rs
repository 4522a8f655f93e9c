use workload_core::kueue::serving::{
    RolloutReconciler, ServingGroupReconciler, ServingKind, ServingWebhook,
};
use workload_core::kueue::{GenericJob, JobKind, JobReconciler, JobWebhook, Options};

use super::Operator;

impl Operator {
    /// Has Kueue queue a kind of job: adds its [`JobReconciler`] and both of its [`JobWebhook`]s.
    pub fn queue_jobs<J: GenericJob>(self, kind: JobKind<J>, options: Options) -> Self {
        self.webhook(JobWebhook::defaulting(kind.clone(), options.clone()))
            .webhook(JobWebhook::validating(kind.clone(), options.clone()))
            .reconciler(JobReconciler::new(kind, options))
    }

    /// Has Kueue queue the pods of a serving kind: adds its reconciler and both of its
    /// [`ServingWebhook`]s. The pod integration has to be added too, with the same options.
    pub fn queue_serving(self, kind: ServingKind, options: Options) -> Self {
        let marking = self
            .webhook(ServingWebhook::defaulting(kind, options.clone()))
            .webhook(ServingWebhook::validating(kind, options.clone()));
        match kind {
            ServingKind::Deployment => marking.reconciler(RolloutReconciler::new(&options)),
            ServingKind::StatefulSet => {
                marking.reconciler(ServingGroupReconciler::stateful_sets(options))
            }
            ServingKind::LeaderWorkerSet => {
                marking.reconciler(ServingGroupReconciler::leader_worker_sets(options))
            }
        }
    }
}
