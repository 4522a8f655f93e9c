use workload_core::kueue::{GenericJob, JobKind, JobReconciler, JobWebhook, Options};

use super::Operator;

impl Operator {
    /// Has Kueue queue a kind of job: adds its [`JobReconciler`] and both of its [`JobWebhook`]s.
    pub fn queue_jobs<J: GenericJob>(self, kind: JobKind<J>, options: Options) -> Self {
        self.webhook(JobWebhook::defaulting(kind.clone(), options.clone()))
            .webhook(JobWebhook::validating(kind.clone(), options.clone()))
            .reconciler(JobReconciler::new(kind, options))
    }
}
